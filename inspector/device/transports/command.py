"""One script on a device. Its own exit status is told apart from a connection that broke."""

from __future__ import annotations

import contextlib
import io
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from inspector.device.errors import DeviceError
from inspector.device.transports.interface import Transport

# How long a device may stay silent where nothing slow is running.
PATIENCE_SECONDS = 60.0
# How long a script gets to end once its stdin is closed.
GRACE_SECONDS = 10.0
_CHUNK = 2**18
# A shell reports signal n as this plus n.
_SIGNALED = 128
# ssh exits with 255 both for a signal and for a lost connection, so the script reports its status itself.
_STATUS_LABEL = "etinspect-exit-status"
_STATUS = re.compile(rf"{_STATUS_LABEL} (\d+)\r?\n")


@dataclass(frozen=True)
class Ending:
    # Negative for a signal, as in `subprocess`.
    status: int
    log: str


class ShellCommand:
    """Closing it closes the script's stdin, which is what makes the runner end."""

    def __init__(self, transport: Transport, script: str) -> None:
        self._transport, self.timed_out = transport, False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        words = transport.shell(f'( {script} ); echo "{_STATUS_LABEL} $?" >&2')
        try:
            # In a session of its own, Ctrl-C reaches only us, and we end the script in good order.
            self._process = subprocess.Popen(
                words,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,
            )
        except OSError as error:
            raise DeviceError(f"{words[0]} cannot be run: {error.strerror}. Install it.") from None
        # Stdin has no buffer, so that another thread can close it while a write is stuck.
        self._input = cast(io.FileIO, self._process.stdin)
        self.output = io.BufferedReader(cast(io.FileIO, self._process.stdout), _CHUNK)
        self._last_progress = time.monotonic()

    def __enter__(self) -> ShellCommand:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def write(self, content: bytes | memoryview) -> bool:
        """False where the script has stopped reading. `ending` then says why."""
        rest = memoryview(content)
        try:
            while rest:
                rest = rest[self._input.write(rest[:_CHUNK]) :]
                self._last_progress = time.monotonic()
        except (OSError, ValueError):
            return False
        return True

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Stops the script unless the block ends this long after its last write. Reads then find the end."""
        done = threading.Event()

        def left() -> float:
            return min(self._last_progress + seconds - time.monotonic(), threading.TIMEOUT_MAX)

        def watch() -> None:
            while left() > 0:
                if done.wait(left()):
                    return
            self.timed_out = True
            self._stop()

        self._last_progress = time.monotonic()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def ending(self) -> Ending:
        """Waits for the script to end. Raises `DeviceError` where the connection ended first."""
        with self.within(PATIENCE_SECONDS):
            self._input.close()
            while self.output.read(_CHUNK):
                pass
            self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode("utf-8", "replace")
        if statuses := _STATUS.findall(log):
            status = int(statuses[-1])
            return Ending(_SIGNALED - status if status > _SIGNALED else status, _STATUS.sub("", log))
        problem = "stopped answering" if self.timed_out else "cannot be reached, or its connection was lost"
        raise DeviceError(
            f"{self._transport.name} {problem}. {self._transport.remedy}", original=last_lines(log)
        )

    def close(self) -> None:
        # With its stdout closed too, a runner that is in the middle of a reply does not wait for a reader.
        self.output.close()
        self._stop()
        self._log.close()

    def _stop(self) -> None:
        self._input.close()
        try:
            self._process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            # Its children would keep its stdout open. Windows has no process groups.
            with contextlib.suppress(AttributeError, OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()


def last_lines(log: str, count: int = 5) -> str:
    return "\n".join(log.strip().splitlines()[-count:])
