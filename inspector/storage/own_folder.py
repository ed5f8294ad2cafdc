"""Folders that are written again. A list of digests says which files in them are ours to replace."""

from __future__ import annotations

import contextlib
import io
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.formats.captured_runs import digest, is_captured_runs
from inspector.formats.source import open_source
from inspector.formats.tensors.torch_file import read_torch_file


def saved(value: Any, save: Any = torch.save) -> bytes:
    content = io.BytesIO()
    save(value, content)
    return content.getvalue()


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Makes all of the moves, or none."""
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


@dataclass(frozen=True)
class OwnFolder:
    """`listing` names the JSON or torch file whose `files` has the digests. `writer` names us in errors."""

    path: Path
    listing: str
    writer: str

    def check(self, names: Iterable[str]) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InspectorError(f"{self.path} is a file. Choose a folder.")
        own = self._own_files()
        for path in (self.path / name for name in (*names, self.listing)):
            if path.exists() and path not in own:
                raise InspectorError(
                    f"{path} is not a file that {self.writer} wrote, or has changed since, "
                    "and would be lost. Move it, or choose another folder."
                )

    def write(self, contents: Mapping[str, bytes | Path], document: Mapping[str, Any]) -> list[Path]:
        """Writes the new files beside the old ones, and then swaps them. A failure leaves the old ones."""
        listed = {
            **document,
            "files": {name: digest(open_source(content).data) for name, content in contents.items()},
        }
        listing = json.dumps(listed, indent=1).encode() if self.listing.endswith(".json") else saved(listed)
        files, old = {self.listing: listing, **contents}, self._own_files()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".etinspect-", dir=self.path) as scratch:
                drafts = {self.path / name: Path(scratch, f"new-{n}") for n, name in enumerate(files)}
                for draft, content in zip(drafts.values(), files.values(), strict=True):
                    if isinstance(content, Path):
                        shutil.copyfile(content, draft)
                    else:
                        draft.write_bytes(content)
                moves = [(path, Path(scratch, f"old-{n}")) for n, path in enumerate(old)]
                _move_all([*moves, *((draft, path) for path, draft in drafts.items())])
        except OSError as error:
            raise InspectorError(
                f"{self.path} cannot be written: {error.strerror}. Its files are as they were. "
                "Make room, or choose another folder."
            ) from None
        for subfolder in {path.parent for path in old} - {self.path}:
            with contextlib.suppress(OSError):
                subfolder.rmdir()
        return list(drafts)

    def has_contents(self) -> bool:
        """Whether an earlier write left more than its listing."""
        return len(self._own_files()) > 1

    def _own_files(self) -> list[Path]:
        try:
            source = open_source(self.path / self.listing)
            document = read_torch_file(source) if is_captured_runs(source) else json.loads(bytes(source.data))
            digests = dict(document["files"]) if str(document["format"]).startswith("etinspect.") else None
        except (InspectorError, ValueError, KeyError, TypeError):
            return []
        if digests is None:
            return []
        # Only what is really in the folder counts, wherever a name in the listing points.
        present = [
            *self.path.glob("*"),
            *(each for each in self.path.glob("*/*") if not each.parent.is_symlink()),
        ]
        listed = {
            path: digests.get(path.relative_to(self.path).as_posix()) for path in present if path.is_file()
        }
        own = [path for path, known in listed.items() if known and digest(open_source(path).data) == known]
        return [*own, self.path / self.listing]
