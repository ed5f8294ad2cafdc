"""How often a planted fault is named, and how often an innocent node is.

    python -m benchmarks.accuracy [--incumbent] [ARCHITECTURE ...]

Trials are kept in benchmarks/out/accuracy/, and the summary covers all that are there.
"""

from __future__ import annotations

import json
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

import click
import numpy as np
import torch

import inspector
from benchmarks import faults
from benchmarks.accuracy_summary import CAUSES, summarize
from benchmarks.architectures import ARCHITECTURES, REPORTED
from benchmarks.causes import planted_causes
from benchmarks.faults import Fault
from inspector.formats.debug_buffer import stored_in
from inspector.formats.etdump import LoggedTensor
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.replay.tensors import load_tensor
from tests.support.lowering import BACKENDS, Subject, lower_model

OUT = Path(__file__).parent / "out" / "accuracy"
HEALTHY_RUNS = 5
INT8 = ("mlp", "resnet", "mobile", "convnext")


@dataclass(frozen=True)
class Trial:
    architecture: str
    backend: str
    kind: str
    size: float | None
    # The largest relative L2 change of a logged tensor, against the healthy program's run.
    moved: float
    verdict: str
    named: bool
    innocent: int
    span: int | None
    # For the incumbent: each row's gap, and whether the row holds the faulty node.
    gaps: list[tuple[float, bool]] | None = None


def logged_tensors(run: inspector.Run) -> list[np.ndarray]:
    files = run._session.files
    values = (value for event in files.dump.runs[0].debug_events for value in event.values)
    return [
        load_tensor(stored_in(files.debug_buffer, v)).double().numpy()
        for v in values
        if isinstance(v, LoggedTensor)
    ]


def instructions(program: bytes) -> list[str]:
    return [each.name for each in read_program(open_source(program)).methods["forward"].instructions]


def moved(healthy: list[np.ndarray], faulty: list[np.ndarray]) -> float:
    changes = [0.0]
    for before, after in zip(healthy, faulty, strict=True):
        finite = np.isfinite(before) & np.isfinite(after)
        changes.append(
            np.linalg.norm(after[finite] - before[finite]) / (np.linalg.norm(before[finite]) or 1.0)
        )
    return float(max(changes))


def incumbent_gaps(folder: Path, handles: set[int]) -> list[tuple[float, bool]]:
    from executorch.devtools import Inspector

    other = Inspector(
        str(folder / "run.etdp"),
        etrecord=str(folder / "model.etrecord"),
        debug_buffer_path=str(folder / "run.bin"),
    )
    try:
        table = other.calculate_numeric_gap("MSE")
    except Exception:  # A diagnosis that raises has named nothing.
        return []
    return [
        (float(np.nanmax([0, *row.gap])), not handles.isdisjoint(row.aot_debug_handle))
        for row in table.itertuples()
    ]


def judge(
    label: tuple[str, str], subject: Subject, planted: Iterator[Fault], draw, incumbent: bool
) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        healthy = subject.run(folder)
        tensors, method = logged_tensors(healthy), healthy._session.methods["forward"]
        gaps = incumbent_gaps(folder, set()) if incumbent else None
        for index in range(HEALTHY_RUNS):
            diff = subject.run(folder, [(draw(),)] if index else None).diff()
            yield Trial(
                *label,
                "healthy",
                None,
                0.0,
                diff.verdict,
                False,
                len(diff.culprits),
                None,
                None if index else gaps,
            )
        for index, fault in enumerate(planted):
            subject.write(folder, program=fault.program)
            # A fault that changes the instructions, as one that XNNPACK refuses does, has no known answer.
            if instructions(fault.program) != instructions(subject.lowered.program):
                continue
            run = inspector.load(folder)
            change = moved(tensors, logged_tensors(run))
            diff = run.diff()
            right = [nodes for nodes in diff.culprits.aten_nodes if not fault.nodes.isdisjoint(nodes)]
            handles = {
                node.handle
                for node in method.program.graph.nodes
                if method.origins[node].aten_node in fault.nodes
            }
            # The incumbent takes seconds a run, so it gets every fifth, which rotates through the sizes.
            gaps = incumbent_gaps(folder, handles) if incumbent and index % 5 == 0 else None
            span = min(map(len, right), default=None)
            yield Trial(
                *label,
                fault.kind,
                fault.size,
                change,
                diff.verdict,
                bool(right),
                len(diff.culprits) - len(right),
                span,
                gaps,
            )


def build(architecture: str) -> tuple[torch.nn.Module, tuple[torch.Tensor]]:
    torch.manual_seed(zlib.crc32(architecture.encode()))
    make, draw = ARCHITECTURES[architecture]
    model = make().eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        # Fresh norms hold ones and zeros, which a program stores once for all of them.
        if parameter.std() == 0:
            parameter.add_(
                0.1 * torch.randn_like(parameter) if "bias" in name else torch.rand_like(parameter) - 0.5
            )
    return model, (draw(),)


def float_trials(
    architecture: str, backend: str, *, quick: bool = False, incumbent: bool = False
) -> Iterator[Trial]:
    model, inputs = build(architecture)
    subject, program = lower_model(model, inputs, backend), torch.export.export(model, inputs)
    planted = faults.weight_faults(
        subject, faults.readers(program), faults.SIZES[1::2] if quick else faults.SIZES, seed=len(backend)
    )
    planted = planted if quick else chain(planted, faults.attribute_faults(subject, program, backend))
    return judge((architecture, backend), subject, planted, ARCHITECTURES[architecture][1], incumbent)


def int8_trials(architecture: str) -> Iterator[Trial]:
    from tests.support.quantizing import lower_quantized, quantized

    (model, inputs), draw = build(architecture), ARCHITECTURES[architecture][1]
    program = quantized(model, inputs, "per channel", [inputs, *((draw(),) for _ in range(7))])
    subject, by_weight, weights = (
        lower_quantized(program, inputs),
        faults.readers(program),
        program.state_dict,
    )

    def planted() -> Iterator[Fault]:
        for name in (
            name
            for name in by_weight
            if weights[name].dtype == torch.int8 and faults.is_stored(subject, weights[name])
        ):
            yield Fault(
                "flipped layout",
                None,
                by_weight[name],
                subject.with_weight(weights[name], faults.UNSIZED_FAULTS["flipped layout"]),
            )
            for size in (0.003, 0.01, 0.03, 0.1, 0.3):
                for kind in ("noise", "scale"):

                    def change(w: torch.Tensor, kind: str = kind, size: float = size) -> torch.Tensor:
                        return (
                            faults.WEIGHT_FAULTS[kind](w.float(), -size).round().clamp(-127, 127).to(w.dtype)
                        )

                    yield Fault(kind, size, by_weight[name], subject.with_weight(weights[name], change))

    return judge((architecture, "xnnpack int8"), subject, planted(), draw, False)


def cause_trials(architecture: str) -> Iterator[Trial]:
    for backend in BACKENDS:
        for cause, diff in planted_causes(*build(architecture), backend):
            found = {each for each in diff.findings.cause if isinstance(each, str)}
            innocent = 0 if cause in ("operator", "constant") else len(diff.culprits)
            yield Trial(
                architecture, CAUSES, cause, None, 0.0, diff.verdict, found == {cause}, innocent, None
            )


@click.command(help=__doc__)
@click.argument("architectures", nargs=-1, type=click.Choice(list(ARCHITECTURES)))
@click.option("--incumbent", is_flag=True, help="Also ask executorch.devtools.Inspector.")
def main(architectures: tuple[str, ...], incumbent: bool) -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    for name in architectures or ARCHITECTURES:
        trials = [trial for backend in BACKENDS for trial in float_trials(name, backend, incumbent=incumbent)]
        trials += int8_trials(name) if name in INT8 else []
        trials += cause_trials(name) if name in REPORTED else []
        (OUT / f"{name}.json").write_text(json.dumps(list(map(asdict, trials))))
    click.echo(
        summarize([trial for path in sorted(OUT.glob("*.json")) for trial in json.loads(path.read_text())])
    )


if __name__ == "__main__":
    main()
