"""`inspector.minimize`: checks the options and searches each run."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from inspector.api.run import Run
from inspector.diff.options import Options
from inspector.errors import InspectorError
from inspector.findings import Finding, remark
from inspector.lab.isolation import DEFAULT_TIMEOUT
from inspector.lab.minimizer.dissection import Dissection
from inspector.lab.minimizer.output_checker import OutputChecker
from inspector.lab.minimizer.progress import progress_counter
from inspector.lab.minimizer.reproduction import recipe_of
from inspector.lab.minimizer.result import Minimized, reproduction_folder, trial_row
from inspector.lab.minimizer.search import Search, Settings
from inspector.lab.minimizer.strategies import STRATEGIES
from inspector.lab.minimizer.subjects import opened, recorded_backend, subjects_of
from inspector.lab.minimizer.trials import Bench, Subgraph, Trial
from inspector.lab.prepare import explained, split_options
from inspector.lab.quiet import quietly
from inspector.lab.runners import Device, Runner
from inspector.lab.units import Unit
from inspector.numerics.tolerance import Tolerance
from inspector.views.wording import counted


def minimize(
    model: Any,
    inputs: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    find_all: bool = False,
    strategy: str = "bisect",
    expose: bool | str | Sequence[str] = True,
    accumulate: bool = False,
    skip: str | Sequence[str] = (),
    start: str | None = None,
    end: str | None = None,
    tolerance: Tolerance | None = None,
    precision: str | None = None,
    runner: Runner | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    on_failure: Callable[[Subgraph], Any] | None = None,
    **options: Any,
) -> Minimized:
    """Searches for the smallest subgraph that still fails once it is lowered and run.

    model: what `capture` takes; a `Run`; or the path of a `.pt2`, which is trusted, or of an ETRecord.
    inputs: as for `capture`. The runs are searched in order, up to the first that fails.
    out: the folder for the reproduction.
    find_all: go on after the first culprit.
    options: `partitioner`, `lower`, `quantizer` and the others of `capture` for export and lowering.

    docs/minimizer.md has the rest. An interrupt returns the best so far.
    """
    Options(precision=precision, tolerance=tolerance)
    if strategy not in STRATEGIES:
        raise InspectorError(f"There is no strategy {strategy!r}. Use one of: {', '.join(STRATEGIES)}.")
    if out is not None:
        reproduction_folder(out)
    model = opened(model)
    if isinstance(model, Run) and options.get("partitioner") is None and options.get("lower") is None:
        options["partitioner"] = recorded_backend(model)
    preparation, lowering = split_options("minimize", options)
    settings = Settings(strategy, find_all, [expose] if isinstance(expose, str) else expose, on_failure)
    device = Device(runner, timeout)
    device.start()
    searches: list[Search] = []
    trials: list[dict[str, Any]] = []
    state: dict[str, torch.Tensor] = {}
    interrupted = False
    with quietly(), progress_counter("Minimizing", "lowerings") as advance:

        def note_trial(dissection: Dissection, trial: Trial) -> None:
            trials.append(trial_row(dissection, trial, len(searches) - 1))
            advance(f"{trial.purpose}, {counted(len(trial.units), 'node')}: {trial.kind}")

        recipe = recipe_of(lowering, tolerance)
        try:
            for subject in subjects_of(model, inputs, **preparation):
                with explained("Running the graph in PyTorch"):
                    dissection = Dissection(subject, state, lowering.returns_quantized)
                checker = OutputChecker(dissection, tolerance, precision)
                bench = Bench(
                    checker, lowering, device, accumulate, functools.partial(note_trial, dissection)
                )
                units, notes = _chosen(
                    dissection, [skip] if isinstance(skip, str) else skip, start, end, settings
                )
                searches.append(Search(bench, settings, units, findings=notes))
                searches[-1].run()
                if searches[-1].culprits:
                    break
        except KeyboardInterrupt:
            if not searches:
                raise
            interrupted = True
    result = Minimized(searches, trials, recipe, interrupted)
    if out is not None:
        result.save(out)
    return result


def _chosen(
    dissection: Dissection, skip: Sequence[str], start: str | None, end: str | None, settings: Settings
) -> tuple[tuple[Unit, ...], list[Finding]]:
    def matching(pattern: str) -> list[Unit]:
        found = [unit for unit in dissection.units if dissection.matches(unit, pattern)]
        if not found:
            raise InspectorError(
                f"The pattern {pattern!r} matches no ATen node, operator or module. Check it."
            )
        return found

    for pattern in () if isinstance(settings.expose, bool) else settings.expose:
        matching(pattern)
    first, last = matching(start)[0].index if start else 0, matching(end)[-1].index + 1 if end else None
    skipped = {unit for pattern in skip for unit in matching(pattern)}
    asked = [unit for unit in dissection.units[first:last] if unit not in skipped]
    random = [unit for unit in asked if dissection.is_random(unit)]
    units = tuple(unit for unit in asked if unit not in random)
    if not units:
        raise InspectorError("There is no node to search. Check the model, and skip, start and end.")
    notes = []
    if len(asked) < len(dissection.units):
        notes.append(remark("partly_searched", count=len(asked), total=len(dissection.units)))
    if random:
        notes.append(remark("random_nodes_skipped", names=tuple(dissection.names(random))))
    return units, notes
