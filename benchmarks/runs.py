"""Captures the models that the benchmarks measure, once, into benchmarks/out/runs/.

    python -m benchmarks.runs [NAME ...]

Prints each run's verdict, and for a planted fault its culprits.
"""

from __future__ import annotations

import copy
import json
import time
from pathlib import Path

import click
import torch
from torch import Tensor, nn

import inspector
from benchmarks.faults import UNSIZED_FAULTS
from benchmarks.real_models import MODELS, Pretrained, image
from tests.support.lowering import Subject, lower_model

OUT = Path(__file__).parent / "out" / "runs"
NAMES = (
    *(f"{model}-{backend}" for model in ("resnet18", "minilm") for backend in ("portable", "xnnpack")),
    *("resnet18-int8", "distilgpt2-xnnpack", "chain500-portable", "chain5000-portable"),
    *("wide400-portable", "wide4000-portable"),
)


class Chain(nn.Module):
    """A graph of the given number of edge nodes, five to a layer."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(32, 32) for _ in range(nodes // 5))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = (layer(x).tanh() + x).sin()
        return x


class Wide(nn.Module):
    """125 elementwise nodes, whose tensors fill a large debug buffer."""

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(25):
            x = ((x * x).neg() + x).abs().sqrt()
        return x


def _build(model: str) -> Pretrained:
    torch.manual_seed(0)
    if model.startswith("chain"):
        return Pretrained(Chain(int(model.removeprefix("chain"))), (torch.randn(4, 32),), "layers.50.weight")
    if model.startswith("wide"):
        megabytes = int(model.removeprefix("wide"))
        return Pretrained(Wide(), (torch.rand(megabytes, 2000),), "")
    return MODELS[model]()


def _forward_seconds(built: Pretrained, inputs: tuple) -> float:
    model = copy.deepcopy(built.model)
    with torch.no_grad():
        start = time.perf_counter()
        model(*inputs)
    return time.perf_counter() - start


def _lower(built: Pretrained, model: str, backend: str) -> tuple[Subject, list[tuple], bytes | None]:
    """The lowered model, the inputs of its runs, and a faulty program."""
    if backend == "int8":
        from tests.support.quantizing import lower_quantized, quantized

        program = quantized(built.model, built.inputs, "per channel", [(image(seed),) for seed in range(4)])
        subject = lower_quantized(program, built.inputs)
        kernels = [
            each
            for each in program.state_dict.values()
            if each.dtype == torch.int8 and each.shape[2:] == (3, 3)
        ]
        faulty = subject.with_weight(kernels[len(kernels) // 2], UNSIZED_FAULTS["flipped layout"])
        return subject, [(image(seed),) for seed in (0, 10, 11)], faulty
    runs, shapes = [built.inputs], None
    if model == "distilgpt2":
        # A prefill of eight tokens, then three steps that read the cache.
        runs = [
            tuple(each[part].clone() for each in built.inputs)
            for part in (slice(8), slice(8, 9), slice(9, 10), slice(10, 11))
        ]
        shapes = ({0: torch.export.Dim("tokens", max=24)},) * 2
    subject = lower_model(built.model, runs[0], backend, dynamic_shapes=shapes)
    try:
        return subject, runs, subject.with_weight(built.faulty_weight, lambda weight: weight * 1.01)
    except LookupError:  # There is no such weight, or XNNPACK has folded a batch norm into it.
        return subject, runs, None


def prepare(name: str) -> Path:
    folder = OUT / name
    if not (folder / "floor.json").exists():
        model, backend = name.split("-")
        built = _build(model)
        subject, runs, faulty = _lower(built, model, backend)
        subject.write(folder, runs)
        if len(runs) > 1:
            subject.write(folder / "first", runs[:1])
        if faulty:
            subject.write(OUT / f"{name}-faulty", runs, faulty)
        weights = sum(each.nbytes for each in built.model.parameters())
        (folder / "floor.json").write_text(
            json.dumps({"forward_seconds": _forward_seconds(built, runs[0]), "weight_bytes": weights})
        )
    return folder


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(names: tuple[str, ...]) -> None:
    for name in names or NAMES:
        for folder in filter(Path.exists, (prepare(name), OUT / f"{name}-faulty")):
            start = time.perf_counter()
            diff = inspector.load(folder).diff()
            click.echo(f"\n{folder.name}: {time.perf_counter() - start:.1f} s\n{diff!r}")


if __name__ == "__main__":
    main()
