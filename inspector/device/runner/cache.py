"""The folders on this machine in which downloads and builds are kept."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from inspector.device.errors import DeviceError


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """Calls `fill` with an empty folder unless the result is there. It appears only when it is whole."""
    root = user_cache_path("etinspect")
    folder = root / name
    if folder.is_dir():
        return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{name}.lock"), tempfile.TemporaryDirectory(prefix=".", dir=root) as scratch:
            if not folder.is_dir():
                (draft := Path(scratch, name)).mkdir()
                fill(draft)
                draft.rename(folder)
    except OSError as error:
        raise DeviceError(
            f"{root} cannot be written: {error.strerror}. Make room, or set XDG_CACHE_HOME to another folder."
        ) from None
    return folder
