"""Calls a function in the worker process, which is started once and again after it dies."""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import IO, Any, TypeVar

import torch

from inspector.device.endings import crashed, hung, refused
from inspector.device.errors import DeviceError, RunError, last_words
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.device.worker import Outcome
from inspector.errors import InspectorError

T = TypeVar("T")
_STARTUP_SECONDS = 300
_DIED = object()
_SERVE = "from inspector.device.worker import serve; serve()"
_log = logging.getLogger(__name__)


class WorkerError(Exception):
    """Our own code raised in the worker. The message has the traceback from there."""


class _Worker:
    def __init__(self) -> None:
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        # Not multiprocessing, which imports the user's script again.
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; {_SERVE}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            start_new_session=True,
        )
        self.owner = os.getpid()
        self._ready = False
        self._replies: queue.Queue[Any] = queue.Queue()
        threading.Thread(target=self._listen, args=(self.process.stdout,), daemon=True).start()

    def _listen(self, stream: IO[bytes]) -> None:
        with stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(stream))
        self._replies.put(_DIED)

    def log(self) -> str:
        """What the worker has printed since the latest call began."""
        self._output.seek(0)
        return self._output.read().decode("utf-8", "replace")

    def _reply(self, timeout: float) -> Any:
        try:
            reply = self._replies.get(timeout=timeout)
        except queue.Empty:
            raise hung(timeout, self.log()) from None
        if reply is _DIED:
            raise crashed(self.process.wait(), self.log())
        return reply

    def call(self, request: bytes, timeout: float) -> bytes:
        if not self._ready:
            try:
                self._reply(_STARTUP_SECONDS)
            except RunError:
                raise DeviceError(
                    "ExecuTorch's runtime does not start. Install a torch and an executorch that "
                    f"belong together.{last_words(self.log())}"
                ) from None
            self._ready = True
        self._output.seek(0)
        self._output.truncate()
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            pickle.dump((sorted(torch.ops.loaded_libraries), timeout, request), self.process.stdin)
            self.process.stdin.flush()
        reply: bytes = self._reply(timeout)
        return reply

    def stop(self) -> None:
        if self.owner == os.getpid():
            self.process.kill()
            self.process.wait()
            with contextlib.suppress(OSError):
                assert self.process.stdin is not None
                self.process.stdin.close()
            self._output.close()


_workers: list[_Worker] = []
_lock = threading.RLock()


def start_worker() -> _Worker:
    """Returns at once, so that the worker's imports overlap with lowering."""
    with _lock:
        if _workers and (_workers[0].owner != os.getpid() or _workers[0].process.poll() is not None):
            stop_worker()
        if not _workers:
            _workers.append(_Worker())
        return _workers[0]


@atexit.register
def stop_worker() -> None:
    while _workers:
        _workers.pop().stop()


def isolated(function: Callable[..., T], *arguments: Any, timeout: float = DEFAULT_TIMEOUT) -> T:
    """Raises `RunError` only where the runtime is at fault."""
    request = pickle.dumps((function, arguments))
    with _lock:
        try:
            worker = start_worker()
            outcome, result = pickle.loads(worker.call(request, timeout))
        except BaseException:
            stop_worker()
            raise
        if outcome is Outcome.RETURNED:
            answer: T = result
            return answer
        log = worker.log()
    message, traceback = result
    _log.debug("%s raised in the worker:\n%s", function.__name__, traceback)
    if outcome is Outcome.RUNTIME_REFUSED:
        raise refused(message, log)
    if outcome is Outcome.UNUSABLE_DEVICE:
        raise DeviceError(message)
    if outcome is Outcome.UNUSABLE_INPUT:
        raise InspectorError(message)
    raise WorkerError(f"This is a bug in etinspect, not in the model or the runtime.\n{traceback}")
