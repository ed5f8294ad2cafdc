"""The process in which the runtime runs, so that its crashes and its chatter stay there."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import pickle
import sys
from importlib import import_module

# A worker that hangs ends itself this long after its parent should have ended it.
_GRACE_SECONDS = 30


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    gc.set_threshold(200_000)
    import torch

    import_module("inspector.lab.host")
    import_module("executorch.kernels.quantized")
    pickle.dump(None, replies)
    replies.flush()
    while True:
        try:
            libraries, timeout, request = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        faulthandler.dump_traceback_later(timeout + _GRACE_SECONDS, exit=True)
        # Custom kernels register when their library is loaded.
        for library in set(libraries) - torch.ops.loaded_libraries:
            with contextlib.suppress(OSError):
                torch.ops.load_library(library)
        try:
            function, arguments = pickle.loads(request)
            reply = pickle.dumps((True, function(*arguments)))
        except Exception as error:
            reply = pickle.dumps((False, str(error) or type(error).__name__))
        faulthandler.cancel_dump_traceback_later()
        replies.write(reply)
        replies.flush()
