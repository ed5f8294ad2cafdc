"""Writes an output file whole or not at all."""

from __future__ import annotations

import json
import math
import os
import uuid
from pathlib import Path
from typing import Any

from inspector.errors import InspectorError
from inspector.formats.recognize import EMPTY, OTHER, recognize
from inspector.formats.source import is_used_text, open_source, was_opened


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> Path:
    target = Path(path).expanduser()
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    try:
        if target.exists() and not target.is_file():
            # A pipe or /dev/stdout must be written to, not replaced.
            target.write_bytes(data)
        else:
            _refuse_an_input(target, data)
            _replace(target.resolve(), data)
    except OSError as error:
        raise InspectorError(f"{target} cannot be written: {error.strerror}. Choose another path.") from None
    return target


def _refuse_an_input(target: Path, data: bytes) -> None:
    """A folder that is read may hold an earlier output too, so a file may be replaced by one of its kind."""
    if not target.exists() or not was_opened(target):
        return
    kind = recognize(open_source(target))
    is_of_other_kind = kind not in (EMPTY, OTHER) and kind != recognize(open_source(data))
    if is_of_other_kind or (is_used_text(target) and target.read_bytes() != data):
        raise InspectorError(
            f"{target} is one of the files that were read, and would be lost. Choose another path."
        )


def _replace(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: str | os.PathLike[str], document: dict[str, Any]) -> Path:
    return write_whole(path, json.dumps(strict_json(document), allow_nan=False) + "\n")


def strict_json(value: Any) -> Any:
    """The value with `None` for each number that JSON cannot hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return value
