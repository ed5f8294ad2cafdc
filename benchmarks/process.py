"""Measures a whole process."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def compile_bytecode() -> None:
    """An installed package has its bytecode, as the incumbent does. A checkout may not."""
    compileall.compile_dir(Path(__file__).parents[1] / "inspector", quiet=1)


def measure(*command: object) -> tuple[float, float]:
    """Seconds and peak megabytes. The peak is at least the caller's own, so keep that small."""
    began = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise ChildProcessError(log.read().decode()[-2000:])
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
