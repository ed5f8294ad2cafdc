"""Lowers a program in a child process, so that a crash or a hang there is an outcome of the search."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch

from inspector.device.errors import how_it_ended
from inspector.errors import InspectorError, summary
from inspector.lowering.lower import Lowering, data_files

_warm_backends: set[str] = set()


@dataclass(frozen=True)
class LoweringOutcome:
    content: bytes = b""
    data: list[bytes] = field(default_factory=list)
    # What went wrong, and the part of that which stays the same as a failing graph shrinks.
    error: str | None = None
    signature: str = ""


def lowered_guardedly(lower: Callable[[], Any], timeout: float) -> LoweringOutcome:
    """Only a fork can take the user's passes along as they are, and forking is safe only on Linux."""
    if sys.platform != "linux":
        return _outcome_of(lower)
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings(), receiver:
        # Python warns of any fork beside threads. The child uses none of them.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = multiprocessing.get_context("fork").Process(target=_serve, args=(lower, sender))
        with sender:
            child.start()
        try:
            if not receiver.poll(timeout):
                return LoweringOutcome(error=f"Lowering did not finish in {timeout:g} s.", signature="hang")
            answer: LoweringOutcome | BaseException = receiver.recv()
        except EOFError:
            child.join()
            return LoweringOutcome(
                error=f"Lowering crashed ({how_it_ended(child.exitcode or 0)}).", signature="crash"
            )
        finally:
            child.kill()
            child.join()
    if isinstance(answer, BaseException):
        raise answer
    return answer


def warm_up(lowering: Lowering, timeout: float) -> None:
    """The first lowering in a process takes seconds to fill caches, which each child then inherits."""
    name = lowering.backend_name if lowering.function is None else None
    if name in _warm_backends or sys.platform != "linux":
        return
    program = torch.export.export(torch.nn.Linear(1, 1), (torch.ones(1, 1),))
    lower = partial(Lowering(name) if name else lowering, {"forward": program}, record=False)
    # The user's own lowering runs in this process only once it has worked in a child.
    with contextlib.suppress(Exception):
        if name or lowered_guardedly(lower, timeout).error is None:
            lower()
    _warm_backends.update([name] if name else [])


def _serve(lower: Callable[[], Any], sender: Connection) -> None:
    # The parent's thread pool did not come along.
    torch.set_num_threads(1)
    try:
        sender.send(_outcome_of(lower))
    except (InspectorError, KeyboardInterrupt) as error:
        sender.send(error)
    os._exit(0)


def _outcome_of(lower: Callable[[], Any]) -> LoweringOutcome:
    try:
        result = lower()
    except InspectorError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = type(cause).__name__ + str(cause).strip().partition("\n")[0]
        return LoweringOutcome(error=summary(error), signature=re.sub(r"[^A-Za-z]", "", first_line)[:48])
    content = getattr(result, "buffer", result)
    if not isinstance(content, bytes | bytearray):
        raise InspectorError(
            f"lower= returned a {type(result).__name__}. Return a program manager, or a .pte's bytes."
        )
    return LoweringOutcome(bytes(content), list(data_files(result).values()))
