"""Runs random small graphs on awkward inputs, and checks every alarm against float64.

    python -m benchmarks.random_graphs [--graphs N] [--first SEED]

Graphs are lowered ten to a program, to portable kernels and to XNNPACK in turn. An alarm is confirmed when
the device is much farther from a float64 replay than torch's float32 is. Any other alarm is our bug.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import click
import torch
from torch import Tensor, nn

import inspector
from benchmarks.operators import OPERATORS
from inspector.api.result import view_of
from inspector.diff.result import Diagnosis
from inspector.findings import Cause, Severity
from inspector.numerics.metrics import Metrics, compare
from inspector.numerics.replay import replay_of
from inspector.numerics.rounding import EPS, in_float64
from inspector.replay.evaluate import Evaluator, weight_lookup
from inspector.views.wording import Wording

SHAPE = (2, 4, 6, 8)
GRAPHS_A_PROGRAM = 10
# The device must be this many times as far from float64 as torch's float32 is, or as one ulp.
MUCH_FARTHER = 10
INPUTS: dict[str, Callable[[], Tensor]] = {
    "normal": lambda: torch.randn(SHAPE),
    "constant": lambda: torch.full(SHAPE, float(torch.rand(())) * 10),
    "zero": lambda: torch.zeros(SHAPE),
    "large mean": lambda: torch.randn(SHAPE) + 1000,
    "near-canceling": lambda: torch.randn(SHAPE) * 1e-3 + 100 * torch.tensor([1.0] * 4 + [-1.0] * 4),
    "ties": lambda: torch.randint(-2, 3, SHAPE) / 2,
}


class RandomGraph(nn.Module):
    """Each step reads the result before it, and any earlier one."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.steps: list[tuple[str, int]] = []
        chooser, names, values = random.Random(seed), list(OPERATORS), [torch.rand(SHAPE), torch.rand(SHAPE)]
        # The seed picks the first operator, so that enough seeds cover them all.
        name, length = names[seed % len(names)], chooser.randint(2, 5)
        while len(self.steps) < length:
            other = chooser.randrange(len(values) - 1)
            if (result := _tried(name, values[-1], values[other])) is not None:
                self.steps.append((name, other))
                values.append(result)
            name = chooser.choice(names)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        values = [y, x]
        for name, other in self.steps:
            result = OPERATORS[name](values[-1], values[other])
            values.append(result if result.is_floating_point() else result.float())
        return values[-1]


def _tried(name: str, x: Tensor, y: Tensor) -> Tensor | None:
    try:
        result = OPERATORS[name](x, y).float()
    except (RuntimeError, IndexError, ValueError, ZeroDivisionError):
        return None
    return result if 0 < result.numel() < 5000 else None


class SideBySide(nn.ModuleDict):
    def forward(self, x: Tensor, y: Tensor) -> list[Tensor]:
        return [graph(x, y) for graph in self.values()]


@dataclass(frozen=True)
class Alarm:
    backend: str
    what: str
    is_confirmed: bool
    where: str


@dataclass
class Outcome:
    alarms: list[Alarm]
    operators: set[str]
    # The seeds of the graphs that ExecuTorch cannot lower or run.
    refused: list[int]


def examine(seeds: Sequence[int], backend: str) -> Outcome:
    torch.manual_seed(seeds[0])
    model = SideBySide({f"graph{seed}": RandomGraph(seed) for seed in seeds})
    runs = [(draw(), draw()) for draw in INPUTS.values()]
    try:
        run = inspector.capture(model, runs, partitioner=backend, timing_runs=0)
    except inspector.InspectorError:
        if len(seeds) == 1:
            return Outcome([], set(), list(seeds))
        first, second = (examine(half, backend) for half in (seeds[::2], seeds[1::2]))
        return Outcome(
            first.alarms + second.alarms, first.operators | second.operators, first.refused + second.refused
        )
    diagnosis = view_of(run.diff()).subject
    alarms = [*_blamed_rows(diagnosis, runs, backend), *_other_alarms(diagnosis, model, runs, backend)]
    return Outcome(alarms, {op.rpartition(".")[0] for op in run.graph("exported_program").op}, [])


def _blamed_rows(diagnosis: Diagnosis, runs: list[tuple], backend: str) -> Iterator[Alarm]:
    for number, paired in diagnosis.runs.items():
        rows = {at: row for at, row in enumerate(diagnosis.rows) if row.run == number}
        blamed = [row for row in rows.values() if row.status == "culprit"]
        logged = {rows[at].value: each.device for at, each in diagnosis.tensors(rows)} if blamed else {}
        known = (
            dict(zip((each.name for each in paired.program.user_inputs), runs[number], strict=True)) | logged
        )
        graph, weight = paired.program.graph, weight_lookup(paired.program)
        for row in blamed:
            lookup = lambda name, known=known, weight=weight: known[name] if name in known else weight(name)  # noqa: E731
            replay = replay_of(graph, row.value, known.__contains__, lookup, Evaluator())
            exact = replay.again(partial(in_float64, graph))[row.value]
            device, single = (compare(each, exact) for each in (logged[row.value], replay.values[row.value]))
            errors = (
                f"device {device.rel_l2:.1e}, float32 {single.rel_l2:.1e}, allowed {row.allowance or 0:.1e}"
            )
            where = (
                f"{row.module} on {list(INPUTS)[number]}: {errors}. {Wording().paragraph(row.finding) or ''}"
            )
            yield Alarm(row.backend, row.op, _is_much_farther(device, single), where)


def _is_much_farther(device: Metrics, single: Metrics) -> bool:
    nearest = max(single.error_norm, EPS * device.reference_norm)
    return device.mismatched > single.mismatched or device.error_norm > MUCH_FARTHER * nearest


def _other_alarms(
    diagnosis: Diagnosis, model: SideBySide, runs: list[tuple], backend: str
) -> Iterator[Alarm]:
    for each in diagnosis.findings:
        if each.severity <= Severity.DOUBT and each.cause is not Cause.OPERATOR:
            is_confirmed = each.code == "step_changes_node" and _lowering_changes(
                model[each["place"]["name"]], runs
            )
            yield Alarm(backend, each.code, is_confirmed, f"{list(model)}: {Wording().sentence(each)}")


def _lowering_changes(graph: nn.Module, runs: list[tuple]) -> bool:
    """Asks torch and ExecuTorch alone."""
    from executorch.exir import to_edge

    edge = to_edge(torch.export.export(graph, runs[0])).exported_program().module()
    return any(
        _is_much_farther(*(compare(each(x, y), graph(x.double(), y.double())) for each in (edge, graph)))
        for x, y in runs
    )


@click.command(help=__doc__)
@click.option("--graphs", default=300, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first seed.")
def main(graphs: int, first: int) -> None:
    outcomes = []
    for start in range(first, first + graphs, GRAPHS_A_PROGRAM):
        backend = ("portable", "xnnpack")[start // GRAPHS_A_PROGRAM % 2]
        outcomes.append(examine(range(start, start + GRAPHS_A_PROGRAM), backend))
        for alarm in outcomes[-1].alarms:
            click.echo(
                f"{'confirmed' if alarm.is_confirmed else 'UNCONFIRMED'}  {alarm.backend}  {alarm.what}  "
                f"{alarm.where}"
            )
    alarms = [alarm for each in outcomes for alarm in each.alarms]
    refused = [seed for each in outcomes for seed in each.refused]
    click.echo(
        f"\n{graphs - len(refused)} graphs ran, with "
        f"{len(set().union(*(each.operators for each in outcomes)))} "
        f"ATen operators. ExecuTorch refused {refused}.\n{sum(not each.is_confirmed for each in alarms)} of "
        f"{len(alarms)} alarms are unconfirmed. The confirmed ones:"
    )
    for (backend, what), count in Counter(
        (a.backend, a.what) for a in alarms if a.is_confirmed
    ).most_common():
        click.echo(f"  {count:3}  {backend}  {what}")


if __name__ == "__main__":
    main()
