"""Searches each run of a model in turn, up to the first that fails."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from inspector.device.interface import Device
from inspector.errors import InspectorError
from inspector.findings import DIVERGED, Finding, remark, verdict_of
from inspector.formats.files import Files
from inspector.lowering.prepare import explained, split_options
from inspector.lowering.quiet import quietly
from inspector.lowering.subjects import recorded_backend, subjects_of
from inspector.lowering.units import Unit
from inspector.minimizer.dissection import Dissection
from inspector.minimizer.guarded import warm_up
from inspector.minimizer.output_checker import OutputChecker
from inspector.minimizer.reproduction import recipe_of
from inspector.minimizer.result import SearchResult, search_result, trial_row
from inspector.minimizer.search import Search, Settings
from inspector.minimizer.trials import Bench, Trial
from inspector.progress import progress_counter
from inspector.views.wording import counted


def minimized(
    model: Any,
    inputs: Any,
    options: Mapping[str, Any],
    settings: Settings,
    device: Device,
    unreproduced: Callable[[], Sequence[Finding]],
) -> SearchResult:
    """`model` may be the `Files` of a record. `options` are those of export and lowering.

    `unreproduced` gives the fault that the files show, for a search that finds none.
    """
    if isinstance(model, Files) and options.get("partitioner") is None and options.get("lower") is None:
        options = {**options, "partitioner": recorded_backend(model)}
    preparation, lowering = split_options("minimize", options)
    device.start()
    searches: list[Search] = []
    trials: list[dict[str, Any]] = []
    state: dict[str, torch.Tensor] = {}
    interrupted = False
    with quietly(), progress_counter("Minimizing", "lowerings") as advance:

        def note_trial(dissection: Dissection, trial: Trial) -> None:
            trials.append(trial_row(dissection, trial, len(searches) - 1))
            advance(f"{trial.purpose}, {counted(len(trial.units), 'node')}: {trial.kind}")

        recipe = recipe_of(lowering, settings.tolerance)
        warm_up(lowering, device.timeout)
        try:
            for subject in subjects_of(model, inputs, **preparation):
                with explained("Running the graph in PyTorch"):
                    dissection = Dissection(subject, state, lowering.returns_quantized)
                checker = OutputChecker(dissection, settings.tolerance, settings.precision)
                bench = Bench(
                    checker, lowering, device, settings.accumulate, functools.partial(note_trial, dissection)
                )
                units, notes = _chosen(dissection, settings)
                searches.append(Search(bench, settings, units, findings=notes))
                searches[-1].run()
                if searches[-1].culprits or verdict_of(searches[-1].findings) == DIVERGED:
                    break
        except KeyboardInterrupt:
            if not searches:
                raise
            interrupted = True
    return search_result(searches, trials, recipe, interrupted, unreproduced)


def _chosen(dissection: Dissection, settings: Settings) -> tuple[tuple[Unit, ...], list[Finding]]:
    skip, start, end = settings.skip, settings.start, settings.end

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
