"""The process in which the runtime runs, so that its crashes and its log messages stay there."""

from __future__ import annotations

import faulthandler
import gc
import logging
import os
import pickle
import sys
import traceback
from enum import Enum, auto
from importlib import import_module
from typing import Any

from inspector.device.errors import DeviceError
from inspector.errors import InspectorError

# A worker that hangs ends itself this long after its parent should have ended it.
_GRACE_SECONDS = 30
_log = logging.getLogger(__name__)


class Outcome(Enum):
    """How a call ended. All but `RETURNED` come with a message and a traceback."""

    RETURNED = auto()
    RUNTIME_REFUSED = auto()
    UNUSABLE_DEVICE = auto()
    UNUSABLE_INPUT = auto()
    OUR_BUG = auto()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    gc.set_threshold(200_000)
    import_module("inspector.device.host")
    import_module("executorch.kernels.quantized")
    pickle.dump(b"", replies)
    replies.flush()
    while True:
        try:
            libraries, timeout, request = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        faulthandler.dump_traceback_later(timeout + _GRACE_SECONDS, exit=True)
        _load_libraries(libraries)
        reply = _answer(request)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies)
        replies.flush()


def _load_libraries(libraries: list[str]) -> None:
    """Custom kernels register when their library is loaded."""
    import torch

    for library in set(libraries) - torch.ops.loaded_libraries:
        try:
            torch.ops.load_library(library)
        except OSError as error:
            # The program may not need it. If it does, the runtime's refusal will quote this line.
            _log.warning("The library %s did not load: %s", library, error.__cause__ or error)


def _answer(request: bytes) -> bytes:
    result: Any
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps((Outcome.RETURNED, function(*arguments)))
    except Exception as error:
        result = _outcome_of(error), (str(error) or type(error).__name__, traceback.format_exc())
    return pickle.dumps(result)


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, DeviceError):
        return Outcome.UNUSABLE_DEVICE
    if isinstance(error, InspectorError):
        return Outcome.UNUSABLE_INPUT
    modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
    return Outcome.RUNTIME_REFUSED if "executorch.runtime" in modules else Outcome.OUR_BUG
