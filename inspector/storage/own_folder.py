"""Folders that are written again. A list of digests says which files in them are ours to replace."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.formats.captured_runs import digest, is_captured_runs
from inspector.formats.source import Source, open_source
from inspector.formats.tensors.torch_file import read_torch_file


def saved(value: Any, save: Any = torch.save) -> bytes:
    content = io.BytesIO()
    save(value, content)
    return content.getvalue()


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Makes all of the moves, or none. No target exists beforehand."""

    def undo_move(source: Path, target: Path) -> None:
        if os.path.lexists(target) and not os.path.lexists(source):
            target.replace(source)

    with contextlib.ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            # Noted first, because Ctrl-C can come between a move and the statement after it.
            undo.callback(undo_move, source, target)
            source.replace(target)
        undo.pop_all()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Makes writers of one folder take turns. The lock is on the folder itself, so it leaves no file."""
    with contextlib.ExitStack() as stack:
        # Windows and some network file systems cannot lock a folder, and neither can one that is not there.
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@dataclass(frozen=True)
class OwnFolder:
    """`listing` names the JSON or torch file whose `files` has the digests. `writer` names us in errors."""

    path: Path
    listing: str
    writer: str

    def check(self, names: Iterable[str]) -> None:
        """Raises where writing these files would lose one that is not ours."""
        self._require_a_folder()
        with _locked(self.path):
            self._refuse_others(names, self._own_files())

    def write(self, contents: Mapping[str, bytes | Path], document: Mapping[str, Any]) -> list[Source]:
        """Writes the new files beside the old ones, and then swaps them. A failure leaves the old ones.

        The files are returned open, so they stay this call's even if another one replaces them.
        """
        listed = {
            **document,
            "files": {name: digest(open_source(content).data) for name, content in contents.items()},
        }
        listing = json.dumps(listed, indent=1).encode() if self.listing.endswith(".json") else saved(listed)
        files = {self.listing: listing, **contents}
        self._require_a_folder()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with _locked(self.path):
                old = self._own_files()
                self._refuse_others(contents, old)
                self._swap(old, files)
                return [open_source(self.path / name) for name in files]
        except OSError as error:
            raise InspectorError(
                f"{self.path} cannot be written: {error.strerror}. Its files are as they were. "
                "Make room, or choose another folder."
            ) from None

    def has_contents(self) -> bool:
        """Whether an earlier write left more than its listing."""
        return len(self._own_files()) > 1

    def holds(self, name: str) -> bool:
        """Whether an earlier write left this file, and it has not changed."""
        return self.path / name in self._own_files()

    def _require_a_folder(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InspectorError(f"{self.path} is a file. Choose a folder.")

    def _refuse_others(self, names: Iterable[str], own: Sequence[Path]) -> None:
        for path in (self.path / name for name in (*names, self.listing)):
            if path.exists() and path not in own:
                raise InspectorError(
                    f"{path} is not a file that {self.writer} wrote, or has changed since, "
                    "and would be lost. Move it, or choose another folder."
                )

    def _swap(self, old: Sequence[Path], files: Mapping[str, bytes | Path]) -> None:
        scratch = Path(tempfile.mkdtemp(prefix=".etinspect-", dir=self.path))
        set_aside = [(path, scratch / "old" / path.relative_to(self.path)) for path in old]
        is_done = False
        try:
            drafts = [(scratch / f"new-{number}", self.path / name) for number, name in enumerate(files)]
            for (draft, _), content in zip(drafts, files.values(), strict=True):
                if isinstance(content, Path):
                    shutil.copyfile(content, draft)
                else:
                    draft.write_bytes(content)
            _move_all([*set_aside, *drafts])
            is_done = True
        finally:
            # If putting the old files back was interrupted too, their only copy is in here.
            if is_done or not any(place.exists() for _, place in set_aside):
                shutil.rmtree(scratch, ignore_errors=True)
        for subfolder in {path.parent for path in old} - {self.path}:
            with contextlib.suppress(OSError):
                subfolder.rmdir()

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
