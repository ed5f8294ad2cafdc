"""How well `capture(inside=True)` places the int8 faults of `benchmarks.accuracy`, and what it costs.

python -m benchmarks.inside [ARCHITECTURE ...]
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import torch

import inspector
from benchmarks import faults
from benchmarks.accuracy import INT8, build, logged_tensors
from benchmarks.architectures import ARCHITECTURES
from inspector.lowering.inside import expose
from tests.support.quantizing import lower_quantized, quantized

SIZES = (0.003, 0.01, 0.03, 0.1, 0.3)
HEALTHY_RUNS, NOTABLE_STEPS = 5, 3


@dataclass(frozen=True)
class Trial:
    # The most steps by which the fault moves an element: of any tensor, and of the first that it changes.
    steps: float
    first_steps: float
    # The ATen nodes of the culprit that holds the fault: all of them, and those that do not quantize.
    span: tuple[int, int] | None
    innocent: int


def changes() -> Iterator:
    yield faults.UNSIZED_FAULTS["flipped layout"]
    for size in SIZES:
        for kind in ("noise", "scale"):
            change = faults.WEIGHT_FAULTS[kind]
            yield lambda w, c=change, s=size: c(w.float(), -s).round().clamp(-127, 127).to(w.dtype)


def trials(architecture: str, folder: Path) -> tuple[list[Trial], int, float]:
    """The faulty trials, the number of healthy runs that were blamed, and the time over a plain capture's."""
    (model, inputs), draw = build(architecture), ARCHITECTURES[architecture][1]
    calibration = [inputs, *((draw(),) for _ in range(7))]
    program = quantized(model, inputs, "per channel", calibration)
    subject = lower_quantized(expose({"forward": program}, True)["forward"], inputs)
    blamed = sum(subject.run(folder, [(draw(),)]).diff().verdict != "match" for _ in range(HEALTHY_RUNS))
    healthy, found = integers_of(subject.run(folder)), []
    for name, readers in faults.readers(program).items():
        weight = program.state_dict[name]
        for change in changes() if weight.dtype == torch.int8 and faults.is_stored(subject, weight) else ():
            run = subject.run(folder, program=subject.with_weight(weight, change))
            steps = [np.abs(a - b).max() for a, b in zip(healthy, integers_of(run), strict=True)]
            culprits = list(run.diff(stages=False).culprits.aten_nodes)
            right = [nodes for nodes in culprits if not readers.isdisjoint(nodes)]
            spans = [(len(nodes), sum("quantize" not in each for each in nodes)) for nodes in right]
            first = next(filter(None, steps), 0)
            found.append(Trial(max(steps), first, min(spans, default=None), len(culprits) - len(right)))
    seconds = {False: [], True: []}
    for inside in (False, True, True, False):
        start = time.perf_counter()
        options = {"partitioner": "xnnpack", "quantizer": "int8", "calibration": calibration}
        inspector.capture(model, inputs, inside=inside, **options)
        seconds[inside].append(time.perf_counter() - start)
    return found, blamed, min(seconds[True]) / min(seconds[False])


def integers_of(run: inspector.Run) -> list[np.ndarray]:
    """The int8 tensors that the run logged."""
    events = run._session.files.dump.runs[0].debug_events
    dtypes = [value.dtype for event in events for value in event.values]
    return [each for each, dtype in zip(logged_tensors(run), dtypes, strict=True) if dtype == "int8"]


@click.command(help=__doc__)
@click.argument("architectures", nargs=-1, type=click.Choice(INT8))
def main(architectures: tuple[str, ...]) -> None:
    for name in architectures or INT8:
        with tempfile.TemporaryDirectory() as folder:
            found, blamed, ratio = trials(name, Path(folder))
        spans = [each.span for each in found if each.span]
        click.echo(f"{name}: {len(spans)} of {len(found)} faults named")
        for label, key in (("any tensor", "steps"), ("the first tensor that they change", "first_steps")):
            notable = [each for each in found if getattr(each, key) >= NOTABLE_STEPS]
            named = sum(each.span is not None for each in notable)
            click.echo(f"  {named} of {len(notable)} that move {label} by {NOTABLE_STEPS} steps or more")
        medians = [statistics.median(each) for each in zip(*spans, strict=True)]
        click.echo(f"  median culprit: {medians[0]:g} ATen nodes, {medians[1]:g} without quantization")
        click.echo(f"  innocent culprits: {sum(each.innocent for each in found)}")
        click.echo(f"  healthy runs that are no match: {blamed} of {HEALTHY_RUNS}")
        click.echo(f"  capture takes {ratio:.2f} times as long as a plain one")


if __name__ == "__main__":
    main()
