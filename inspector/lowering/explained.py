"""Turns a failure of the user's model, or of a library on it, into an error with findings."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from inspector.errors import InspectorError, summary
from inspector.findings import Cause, Finding, Phase, Quoted, fault

_PHASES = {
    "Export": (Phase.EXPORT, Cause.EXPORT),
    "Quantization": (Phase.QUANTIZE, Cause.QUANTIZATION),
    "Lowering": (Phase.LOWER, None),
}
_DIAGNOSIS = "etinspect_diagnosis"


@contextlib.contextmanager
def diagnosable(diagnose: Callable[[Exception], Sequence[Finding]]) -> Iterator[None]:
    """Lets an error pass as it is, and attaches the way to find its causes.

    That takes another export or lowering, which only `explained` spends. The minimizer expects most of
    its lowerings to fail.
    """
    try:
        yield
    except Exception as error:
        vars(error).setdefault(_DIAGNOSIS, diagnose)
        raise


@contextlib.contextmanager
def explained(step: str) -> Iterator[None]:
    """Raises our error, with the original as its cause and its text below ours."""
    try:
        yield
    except InspectorError:
        raise
    except Exception as error:
        diagnose = vars(error).pop(_DIAGNOSIS, None)
        if findings := diagnose and diagnose(error):
            raise InspectorError(*findings, original=f"{step} failed with {summary(error)}") from error
        phase, cause = _PHASES.get(step, (None, None))
        failed = fault("step_failed", cause, step=step, text=Quoted(summary(error)))
        raise InspectorError(failed.at(phase)) from error
