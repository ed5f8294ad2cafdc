"""Repairs a corrupt dump from the other files that the user gave, or says what is missing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from inspector.errors import InspectorError
from inspector.formats.etdump import Dump, read_dump
from inspector.formats.files import Files
from inspector.formats.program import Plan
from inspector.formats.repair.layout import Facts, could_have_run, dynamic_values
from inspector.formats.repair.rebuild import rebuild_dump
from inspector.formats.repair.salvage import salvage_runs
from inspector.formats.source import Source

# Gives the sizes that a method's dynamic tensors may have had, by value id, for each set of inputs at hand.
SizeFinder = Callable[[Files, Plan], Iterable[dict[int, tuple[int, ...]]]]


def repair_dump(source: Source, files: Files, find_sizes: SizeFinder) -> Dump:
    if files.program is None:
        raise _refusal(source, "Add the .pte that ran, from which the dump can be repaired")
    runs, buffers = salvage_runs(source), files.named_buffers or files.found_buffers
    plans = [
        plan for plan in files.program.methods.values() if any(could_have_run(plan, run) for run in runs)
    ]
    if not plans:
        raise _refusal(source, f"It cannot be repaired from {files.program.name}. Pass the .pte that ran")
    if not buffers:
        raise _refusal(source, "Add its debug buffer, from which the dump can be repaired")
    guesses = [facts for plan in plans for facts in _guesses(plan, files, find_sizes)]
    for buffer in buffers:
        if content := rebuild_dump(runs, lambda _: guesses, buffer):
            return read_dump(replace(source, data=memoryview(content)))
    if any(map(dynamic_values, plans)):
        raise _refusal(
            source,
            "The program has dynamic sizes, so a repair also needs the record and the inputs of every run, "
            "and those at hand do not fit the debug buffer. Add them",
        )
    raise _refusal(
        source,
        "The debug buffer does not confirm a repair. Check that it is whole and holds intermediate outputs",
    )


def _guesses(plan: Plan, files: Files, find_sizes: SizeFinder) -> Iterator[Facts]:
    if dynamic_values(plan):
        distinct = {tuple(sizes.items()): sizes for sizes in find_sizes(files, plan)}
        yield from (Facts(plan, sizes) for sizes in distinct.values())
    # The stacked results of a loop count as dynamic, and always reach their upper bounds.
    if not any(getattr(plan.values[each], "dynamic", False) for each in plan.inputs):
        yield Facts(plan)


def _refusal(source: Source, remedy: str) -> InspectorError:
    return InspectorError(
        f"{source.name} is corrupt: ExecuTorch's tracer breaks a dump when it logs a float16 or bfloat16 "
        f"tensor, or one of a float8, complex, uint32 or uint64 type. {remedy}; or trace the model with "
        "inspector.capture; or run it without a debug buffer, for timings alone."
    )
