"""A data set's scores at every stage."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from inspector.api.capture import capture
from inspector.api.load import load
from inspector.api.result import ResultWithJson, view_of
from inspector.api.run import Run
from inspector.api.tables import data_frame
from inspector.device.choose import chosen_device
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.device.user_runner import Runner
from inspector.errors import InspectorError
from inspector.quantization.metric import Metric
from inspector.stages.names import method_named
from inspector.sweeps.result import SCORE_COLUMNS, SweepResult
from inspector.sweeps.samples import Sample
from inspector.sweeps.sweep import swept
from inspector.views.sweep import sweep_notes, sweep_view
from inspector.views.view import View

if TYPE_CHECKING:
    import pandas as pd


class Sweep(ResultWithJson[SweepResult]):
    """What `inspector.sweep` returns."""

    def __init__(self, view: View[SweepResult], trace: Callable[[Any], Run]) -> None:
        super().__init__(view)
        self._trace = trace

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By stage: the mean score, its change from the first stage, and their 95% confidence intervals."""
        return data_frame(SCORE_COLUMNS, map(vars, self._view.subject.scores)).set_index("stage")

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each sample, with its score at each stage."""
        floats = [*self._view.subject.stages, "sqnr_db"]
        return data_frame(*self._view.table(self._view.audience("python")), floats=floats)

    @property
    def complete(self) -> bool:
        """False where the sweep stopped early. `notes` says why, and the tables hold what was done."""
        return self._view.subject.stop is None

    @property
    def notes(self) -> list[str]:
        return list(map(self._view.audience("python").sentence, sweep_notes(self._view.subject)))

    def worst(self, out: str | os.PathLike[str] | None = None) -> Run:
        """Traces the sample that lost most, on the sweep's device. `out` is a folder to keep it in.

        A `runner=` cannot trace, so after a sweep with one, this machine's runtime does.
        """
        return self._trace(out)


def sweep(
    run: Any,
    samples: Any,
    metric: Metric | None = None,
    labeled: bool = False,
    executor: Executor | None = None,
    *,
    method: str | None = None,
    runner: Runner | None = None,
    operators: Mapping[str, Callable[..., Any]] | None = None,
    device: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Sweep:
    """Scores a data set at every stage, from the float model to the device. This runs the program.

    run: a `Run` with a record and its program, or their folder.
    samples: a `DataLoader`, any other iterable of samples, or a folder with a file for each.
    metric: `(output, float_output) -> number`, by default the relative error. With `labeled=True` each
        sample is `(inputs, label)`, and it is `(output, label) -> number`, by default the accuracy.
    executor: a `concurrent.futures.Executor`, such as Dask's `client.get_executor()`.
    device: where the program runs: "host", "qemu:CPU", "ssh://[user@]host[:port]", "adb" or "adb:SERIAL".
    runner: a function or a command that runs the program on your device, in place of this machine.
    """
    run = run if isinstance(run, Run) else load(run)
    session = view_of(run).subject
    chosen = method_named({name: session.methods[name] for name in session.record.methods}, method)
    target = chosen_device(runner, timeout, device)
    result, worst = swept(session.files, chosen, samples, metric, labeled, executor, target, operators or {})
    session.latest_sweep = result
    trace = partial(_trace, run, chosen.name, worst, device, timeout)
    return Sweep(replace(sweep_view(result), methods=session.methods), trace)


def _trace(run: Run, method: str, sample: Sample | None, device: str | None, timeout: float, out: Any) -> Run:
    if sample is None:
        raise InspectorError(
            "No sample ran through every stage, so none is the worst. See the table's errors."
        )
    return capture(run, [(method, sample.inputs)], out=out, timing_runs=0, device=device, timeout=timeout)
