"""Runs a slow tool on this machine, and tells the user what is going on."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from inspector.device.errors import DeviceError
from inspector.progress import progress_counter

_QUOTED_LINES = 12


def run_step(announcement: str, words: Sequence[str | Path], failure: str) -> None:
    """`failure` begins the error's message, and the end of the tool's output follows it."""
    print(announcement, file=sys.stderr)
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
        progress_counter("Waiting", "seconds") as advance,
    ):
        while not _ends_within_a_second(process):
            advance("")
        if process.returncode:
            log.seek(0)
            said = log.read().decode("utf-8", "replace").splitlines()[-_QUOTED_LINES:]
            raise DeviceError(failure, original="\n".join(said))


def _ends_within_a_second(process: subprocess.Popen[bytes]) -> bool:
    try:
        process.wait(1)
    except subprocess.TimeoutExpired:
        return False
    return True
