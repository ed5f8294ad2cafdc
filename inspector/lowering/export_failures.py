"""Why a module does not export. A draft export goes on past each such line, so that all are found."""

from __future__ import annotations

import logging
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode

from inspector.errors import summary
from inspector.findings import Cause, Finding, Phase, Quoted, fault
from inspector.inputs.calls import Arguments
from inspector.lowering.places import innermost_line

Frames = list[tuple[Any, int]]
_DEPENDS_ON_VALUES = fault("depends_on_values", Cause.EXPORT).with_remedy("use_where_or_cond")


def export_blockers(
    module: nn.Module, example: Arguments, shapes: Any, error: Exception
) -> tuple[list[Finding], ExportedProgram | None]:
    """The findings, and a draft that follows the example's path through the model, if one can be made."""
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            module(*example[0], **example[1])
    except Exception as in_pytorch:
        found = fault("fails_in_pytorch", Cause.INPUT, text=Quoted(_first_line(in_pytorch)))
        return [_placed(found.with_remedy("fix_in_pytorch"), module, _frames_of(in_pytorch))], None
    watcher, draft = _Watcher(module), None
    try:
        with _listening(watcher), _NumpyStandIn(watcher), torch.no_grad():
            draft = torch.export.draft_export(module, *example, dynamic_shapes=shapes, strict=False)
    except Exception as later:
        error = later
    findings = [*watcher.findings, *watcher.violated_guards(str(error))]
    stopped = _placed(_stopped_by(error), module, _frames_of(error))
    if not findings or (draft is None and stopped.source not in (None, *(each.source for each in findings))):
        findings.append(stopped)
    return findings, draft


def _stopped_by(error: Exception) -> Finding:
    if type(error).__name__ == "GuardOnDataDependentSymNode":
        return _DEPENDS_ON_VALUES
    return fault("export_stopped", Cause.EXPORT, text=Quoted(_first_line(error)))


def _first_line(error: BaseException) -> str:
    return summary(error).partition("\n")[0]


def _frames_of(error: BaseException) -> Frames:
    return list(traceback.walk_tb(error.__traceback__))


def _placed(finding: Finding, model: nn.Module, frames: Frames) -> Finding:
    names = {id(each): name for name, each in model.named_modules()}
    owners = (names.get(id(frame.f_locals.get("self"))) for frame, _ in reversed(frames))
    module = next((name for name in owners if name is not None), "")
    return finding.saying(module=module).at(Phase.EXPORT, innermost_line(frames))


class _Watcher(logging.Handler):
    """Hears what export assumes. Torch's own report keeps three frames, often none of them the model's."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._model = model
        self.findings: list[Finding] = []
        self._guards: list[tuple[str, Finding]] = []

    def here(self, finding: Finding) -> Finding:
        stack = traceback.walk_stack(sys._getframe())
        inside = takewhile(lambda each: each[0].f_code is not export_blockers.__code__, stack)
        return _placed(finding, self._model, list(inside)[::-1])

    def emit(self, record: logging.LogRecord) -> None:
        events = getattr(record, "metadata", {})
        if "propagate_real_tensors_provenance" in events:
            self.findings.append(self.here(_DEPENDS_ON_VALUES))
        if "missing_fake_kernel" in events:
            text = Quoted(f"{events['missing_fake_kernel']['op']} has no fake kernel (register_fake)")
            self.findings.append(self.here(fault("export_stopped", Cause.EXPORT, text=text)))
        if (guard := events.get("guard_added")) and guard["symbol_to_sources"]:
            condition = guard["expr"]
            for symbol, source in guard["symbol_to_sources"].items():
                condition = re.sub(rf"\b{symbol}\b", source.replace("\\", ""), condition)
            readable = re.sub(r"L\['(\w+)'\]", r"\1", condition).replace(".size()", ".shape")
            readable = re.sub(r"^Eq\((.*), (\d+)\)$", r"\1 == \2", readable)
            found = fault("size_fixed", Cause.EXPORT, condition=readable).with_remedy("compute_size")
            self._guards.append((condition, self.here(found)))

    def violated_guards(self, message: str) -> list[Finding]:
        """Most guards hold for the whole range, except those that fix a size or that torch names."""
        if not re.search("Constraints violated|specialized|conflict", message, re.IGNORECASE):
            return []
        fixing = [
            each for text, each in self._guards if re.fullmatch(r"Eq\(.*, \d+\)", text) or text in message
        ]
        placed = [each for each in fixing if each.source]
        every = {each.source: each for _, each in self._guards if each.source}
        return placed or (list(every.values()) if len(every) == 1 else fixing[:1])


class _NumpyStandIn(TorchFunctionMode):
    """Gives NumPy the example's values, where export would stop."""

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        real = (
            getattr(args[0], "real_tensor", None)
            if func in (torch.Tensor.numpy, torch.Tensor.__array__)
            else None
        )
        if real is None:
            return func(*args, **(kwargs or {}))
        found = fault("leaves_torch", Cause.EXPORT).with_remedy("use_torch_operators")
        self._watcher.findings.append(self._watcher.here(found))
        with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
            return real.detach().numpy().copy()


@contextmanager
def _listening(watcher: _Watcher) -> Iterator[None]:
    """Torch's events go to the watcher, its trace file to a temporary folder, and its advice nowhere."""
    events, torch_log = logging.getLogger("torch.__trace"), logging.getLogger("torch")
    handlers, disabled = list(events.handlers), logging.root.manager.disable
    loggers = [each for name, each in logging.root.manager.loggerDict.items() if name.startswith("torch.")]
    muted = [
        each for each in (torch_log, *loggers) if isinstance(each, logging.Logger) and each is not events
    ]
    outputs = {handler for each in muted for handler in each.handlers}

    def nothing(record: logging.LogRecord) -> bool:
        return False

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, TORCH_DTRACE=folder),
    ):
        events.handlers = [watcher]
        logging.disable(logging.NOTSET)
        for handler in outputs:
            handler.addFilter(nothing)
        try:
            yield
        finally:
            events.handlers = handlers
            logging.disable(disabled)
            for handler in outputs:
                with suppress(ValueError):
                    handler.removeFilter(nothing)
