"""Attacks the verdict: is a run with a real fault ever a `match`, and is a healthy one ever anything else?

    python -m benchmarks.verdicts [MODEL ...]

The truth is the faulty program's outputs against the healthy program's, on the traced input. Trials are
kept in benchmarks/out/verdicts/, and the summary covers all that are there.
"""

from __future__ import annotations

import json
import random
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import click
import pandas as pd
import torch
from torch import Tensor

import inspector
from benchmarks import faults
from benchmarks.verdict_models import CONDITIONS, FIRST_WRONG_RUN, MODELS, REPORTED, RUNS, Late
from inspector.device.session import DeviceSession
from inspector.formats.captured_runs import CapturedRun
from tests.support.editing import load_bare
from tests.support.lowering import Subject, lower_model
from tests.support.quantizing import lower_quantized, quantized
from tests.support.tracing import InProcess

OUT = Path(__file__).parent / "out" / "verdicts"
# A fault counts when it moves the median output element by this share of itself.
MUST_FIND = 0.01
SIZES = (0.02, 0.05, 0.3)
COMMANDS = ("diff", "diff, no program", "diff, no inputs", "stages", "verify", "verify, no record")


@dataclass(frozen=True)
class Trial:
    model: str
    condition: str
    command: str
    # "healthy", a kind of fault, or "twice the sensitivity".
    kind: str
    moved: float
    verdict: str
    innocent: int = 0


class Bench:
    """One model under one condition, lowered once. A fault is a changed weight in the program's bytes."""

    def __init__(self, model: str, condition: str, folder: Path) -> None:
        self.names, self._folder = (model, condition), folder
        seed = zlib.crc32(f"{model} {condition}".encode())
        torch.manual_seed(seed)
        self._random, (make, self._draw), how = random.Random(seed), MODELS[model], CONDITIONS[condition]
        inner, example = make().eval().requires_grad_(False), (self._draw(),)
        self._wrapper = how.wrapper(inner, inner(*example).numel())
        if how.scheme:
            program = quantized(self._wrapper, example, how.scheme, [example, *self._fresh(7)])
            self.subject: Subject = lower_quantized(program, example)
        else:
            program = torch.export.export(self._wrapper, example)
            self.subject = lower_model(self._wrapper, example, how.backend)
        self._readers, self._weights = faults.readers(program), program.state_dict
        self._is_late = how.wrapper is Late

    def trials(self, count: int) -> Iterator[Trial]:
        commands = COMMANDS[:2] if self._is_late else COMMANDS
        for number in range(count // 8 if self._is_late else count):
            command = commands[number % len(commands)]
            runs = (
                [self.subject.inputs]
                if command == "diff, no inputs"
                else self._fresh(RUNS if self._is_late else 1)
            )
            if self._random.random() < 0.25:
                yield Trial(
                    *self.names, command, "healthy", 0.0, *self._ask(command, runs, None, frozenset())
                )
                continue
            kind, name, program = self._fault()
            try:
                healthy, faulty = (self._last_output(each, runs) for each in (None, program))
            except RuntimeError:
                # XNNPACK refuses to load a scale that is not positive.
                continue
            moved = float(((faulty - healthy).abs() / healthy.abs()).nan_to_num(0, 1, 1).median())
            yield Trial(
                *self.names,
                command,
                kind,
                moved,
                *self._ask(command, runs, program, self._faulty_nodes(name)),
            )
        if not self._is_late:
            yield from self._at_twice_the_sensitivity(max(count // 12, 1))

    def is_right_as_lowered(self) -> bool:
        """ExecuTorch itself gets a few models wrong, and those have no healthy run to start from."""
        expected = self._wrapper.own(self.subject.model(*self.subject.inputs)).double()
        return bool((self._last_output(None, [self.subject.inputs]) - expected).norm() <= expected.norm() / 2)

    def _faulty_nodes(self, name: str) -> frozenset[str]:
        """Equal weights, such as the ones of two norms, are stored once, so a fault goes into all of them."""
        changed = self._weights[name]
        equals = [
            each
            for each, weight in self._weights.items()
            if weight.dtype == changed.dtype and weight.equal(changed)
        ]
        return frozenset().union(*(self._readers.get(each, ()) for each in equals))

    def _fresh(self, count: int) -> list[tuple[Tensor]]:
        return [(self._draw(),) for _ in range(count)]

    def _fault(self) -> tuple[str, str, bytes]:
        size = self._random.choice(SIZES)
        if self._is_late:
            factors = torch.ones(RUNS).index_fill(0, torch.arange(FIRST_WRONG_RUN, RUNS), 1 + size)
            return "late gain", "gains", self.subject.with_weight("gains", lambda gains: gains * factors)
        names = [
            name
            for name, weight in self._weights.items()
            if name in self._readers and name not in ("mask", "anchors") and weight.numel() > 4
            if weight.dtype in (torch.float32, torch.int8) and faults.is_stored(self.subject, weight)
        ]
        name, kind = (
            self._random.choice(names),
            self._random.choice([*faults.WEIGHT_FAULTS, *faults.UNSIZED_FAULTS]),
        )

        def change(weight: Tensor) -> Tensor:
            sized = faults.WEIGHT_FAULTS.get(kind)
            changed = sized(weight.float(), size) if sized else faults.UNSIZED_FAULTS[kind](weight.float())
            return (
                changed if weight.is_floating_point() else changed.round().clamp(-127, 127).to(weight.dtype)
            )

        return kind, name, self.subject.with_weight(self._weights[name], change)

    def _last_output(self, program: bytes | None, runs: list[tuple[Tensor]]) -> Tensor:
        with DeviceSession(InProcess(), program or self.subject.lowered.program) as session:
            outputs = session.run([CapturedRun("forward", each) for each in runs])
        return self._wrapper.own(outputs[-1][0]).double()

    def _ask(
        self, command: str, runs: list[tuple[Tensor]], program: bytes | None, nodes: frozenset[str]
    ) -> tuple[str, int]:
        """The verdict, and how many culprits hold none of the faulty nodes."""
        if command.startswith("verify"):
            return self._verified(runs[0], program, with_record=command == "verify"), 0
        self.subject.write(self._folder, runs, program)
        ask: dict[str, Callable[[], inspector.Diff | inspector.Stages]] = {
            "diff": lambda: inspector.load(self._folder).diff(),
            "diff, no program": lambda: load_bare(self._folder).diff(inputs=runs),
            "diff, no inputs": lambda: load_bare(self._folder).diff(),
            "stages": lambda: inspector.load(self._folder).stages(),
        }
        result = ask[command]()
        return result.verdict, sum(nodes.isdisjoint(each) for each in result.culprits.aten_nodes)

    def _verified(self, inputs: tuple[Tensor], program: bytes | None, *, with_record: bool) -> str:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.pte").write_bytes(program or self.subject.lowered.program)
            if with_record:
                Path(folder, "model.etrecord").write_bytes(self.subject.lowered.record)
            torch.save(inputs, Path(folder, "input_0.pt"))
            torch.save((self.subject.model(*inputs),), Path(folder, "output_ref_0.pt"))
            status = inspector.verify(folder).status[0]
        return {"pass": "match", "fail": "diverged", "unchecked": "inconclusive"}[status]

    def _at_twice_the_sensitivity(self, count: int) -> Iterator[Trial]:
        """Adds noise to one logged tensor. Only its own row counts, since its readers differ anyway."""
        self.subject.write(self._folder)
        healthy, buffer = (
            load_bare(self._folder).diff(inputs=self.subject.inputs),
            (self._folder / "run.bin").read_bytes(),
        )
        rows = healthy.table.index[healthy.table.dtype == "float32"]
        for row in self._random.choices(rows, k=count) if healthy.sensitivity and len(rows) else ():
            tensor = healthy.tensors(row).device.contiguous()
            noise = torch.randn_like(tensor)
            size = 2 * healthy.sensitivity * tensor.nan_to_num(0, 0, 0).double().norm() / noise.norm()
            changed = buffer.replace(
                tensor.numpy().tobytes(), (tensor + noise * float(size)).numpy().tobytes()
            )
            if changed != buffer:
                table = load_bare(self._folder, debug_buffer=changed).diff(inputs=self.subject.inputs).table
                # A partition's logged input repeats a tensor, so the first row that changed is the one to
                # ask.
                first = table.status[table.own_rel_l2 != healthy.table.own_rel_l2].iloc[0]
                verdict = {"culprit": "diverged", "unchecked": "inconclusive"}.get(first, "match")
                yield Trial(*self.names, "diff", "twice the sensitivity", 1.0, verdict)


def trials_of(model: str, condition: str, count: int) -> list[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(model, condition, Path(folder))
        if not bench.is_right_as_lowered():
            click.echo(f"Left out: {model}, {condition}. The runtime's outputs are not PyTorch's.")
            return []
        return list(bench.trials(count))


def summary(trials: pd.DataFrame) -> str:
    trials["set"] = trials.model.map(lambda name: "reported" if name in REPORTED else "tuned")
    healthy, planted = trials[trials.kind == "healthy"], trials[trials.kind == "twice the sensitivity"]
    counted = trials[(trials.moved >= MUST_FIND) & (trials.kind != "twice the sensitivity")]
    tables = {
        "Healthy runs": pd.crosstab(healthy.set, healthy.verdict),
        "Faults that move a typical output by 1%": pd.crosstab(counted.set, counted.verdict),
        "The same by command": pd.crosstab(counted.command, counted.verdict),
        "The same by condition": pd.crosstab(counted.condition, counted.verdict),
        "Twice the sensitivity": pd.crosstab(planted.set, planted.verdict),
        "Wrong answers": pd.concat(
            [
                counted[counted.verdict == "match"],
                healthy[healthy.verdict != "match"],
                planted[planted.verdict == "match"],
                trials[trials.innocent > 0],
            ]
        ),
    }
    lines = [f"{len(trials):,} trials; {int((trials.innocent > 0).sum())} blame an innocent node."]
    return "\n\n".join([*lines, *(f"{title}\n{table.to_string()}" for title, table in tables.items())])


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--count", default=36, show_default=True, help="Trials for each model and condition.")
def main(models: tuple[str, ...], count: int) -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    for name in models or MODELS:
        trials = [each for condition in CONDITIONS for each in trials_of(name, condition, count)]
        (OUT / f"{name}.json").write_text(json.dumps(list(map(asdict, trials))))
    click.echo(summary(pd.concat(map(pd.read_json, sorted(OUT.glob("*.json"))), ignore_index=True)))


if __name__ == "__main__":
    main()
