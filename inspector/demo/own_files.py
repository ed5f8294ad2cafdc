"""The files that a demo adds to its capture. It replaces those of an earlier demo, and never the user's."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from inspector.capturing.folder import check_folder
from inspector.storage.own_folder import OwnFolder

REPORT, TOKENIZER = "report.html", "tokenizer.json"


def check_demo_folder(out: Path, language: bool) -> None:
    check_folder(out)
    _folder(out).check([REPORT, TOKENIZER] if language else [REPORT])


def write_demo_files(out: Path, contents: Mapping[str, Path]) -> None:
    _folder(out).write(contents, {"format": "etinspect.demo", "format_version": 1})


def _folder(out: Path) -> OwnFolder:
    return OwnFolder(out, ".demo.json", "the demo")
