"""The file in which `capture` keeps each run's method, inputs and eager outputs. It is a `torch.save`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.errors import InspectorError
from inspector.formats.source import Source
from inspector.formats.tensors.torch_file import is_torch_file, read_torch_file

FORMAT = "etinspect.runs"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class CapturedRun:
    method: str
    inputs: tuple[Any, ...]
    # What the module returned in eager PyTorch. Version 1 of the file has none.
    outputs: tuple[Any, ...] | None = None
    # What the program returned without its exposed values, where it has some.
    plain_outputs: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class CapturedRuns:
    name: str
    runs: tuple[CapturedRun, ...]
    # The inputs are certain only for the dump that was written with them.
    dump_digest: str
    # Of the other files that `capture` wrote, by name.
    digests: Mapping[str, str]


def digest(dump: bytes | memoryview) -> str:
    return hashlib.sha256(dump).hexdigest()


def to_document(runs: Sequence[CapturedRun], dump: bytes) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "dump_sha256": digest(dump),
        "runs": [
            {"method": run.method, "inputs": list(run.inputs), "outputs": run.outputs and list(run.outputs)}
            | ({"plain_outputs": list(run.plain_outputs)} if run.plain_outputs else {})
            for run in runs
        ],
    }


def is_captured_runs(source: Source) -> bool:
    return is_torch_file(source) and FORMAT.encode() in bytes(source.data[:512])


def read_captured_runs(source: Source) -> CapturedRuns:
    document = read_torch_file(source)
    try:
        if document["format_version"] > FORMAT_VERSION:
            raise InspectorError(
                f"{source.name} was written by a newer etinspect. Upgrade, or remove the file."
            )
        runs = tuple(
            CapturedRun(
                str(run["method"]),
                tuple(run["inputs"]),
                *(tuple(run.get(key) or ()) or None for key in ("outputs", "plain_outputs")),
            )
            for run in document["runs"]
        )
        return CapturedRuns(source.name, runs, str(document["dump_sha256"]), dict(document.get("files", {})))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InspectorError(
            f"{source.name} is damaged: it lists no runs. Capture the model again."
        ) from None
