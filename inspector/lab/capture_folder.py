"""The folder that `capture` writes. Its list of inputs also says which files are capture's own."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import torch

from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun, digest, is_captured_runs, to_document
from inspector.formats.source import open_source
from inspector.formats.torch_file import read_torch_file
from inspector.views.output import write_whole

RECORD, PROGRAM, DUMP, BUFFER = "model.etrecord", "model.pte", "run.etdp", "run.bin"
TIMING, INPUTS = "timing.etdp", "inputs.pt"


def check_folder(out: Path, names: Iterable[str] = (RECORD, PROGRAM, DUMP, BUFFER, TIMING)) -> None:
    if out.exists() and not out.is_dir():
        raise InspectorError(f"{out} is a file. Choose a folder.")
    own = _own_files(out)
    for name in (*names, INPUTS):
        if (out / name).exists() and out / name not in own:
            raise InspectorError(
                f"{out / name} is not a file that capture wrote, and would be lost. "
                "Move it, or choose another folder."
            )


def _own_files(out: Path) -> list[Path]:
    try:
        source = open_source(out / INPUTS)
        digests = read_torch_file(source).get("files", {}) if is_captured_runs(source) else None
    except InspectorError:
        return []
    if digests is None:
        return []
    listed = [path for path in out.iterdir() if path.name in digests and path.is_file()]
    return [*(path for path in listed if digest(open_source(path).data) == digests[path.name]), out / INPUTS]


def write_folder(out: Path, contents: Mapping[str, bytes], runs: Sequence[CapturedRun]) -> list[Path]:
    """Replaces an earlier capture. The list goes first, so that an interrupted write can be repeated."""
    inputs = io.BytesIO()
    digests = {name: digest(content) for name, content in contents.items()}
    torch.save(to_document(runs, contents[DUMP]) | {"files": digests}, inputs)
    for path in _own_files(out):
        try:
            path.unlink()
        except OSError as error:
            raise InspectorError(
                f"{path} cannot be replaced: {error.strerror}. Choose another folder."
            ) from None
    return [write_whole(out / name, data) for name, data in {INPUTS: inputs.getvalue(), **contents}.items()]
