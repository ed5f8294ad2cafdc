"""Holds a plan to what the real quantizer makes of it, to the ranking's top layers, and to a greedy search.

    python -m benchmarks.plans MODEL [--samples N] [--tokens N] [--gain DB] [--no-search] [--exact]

The target is `--gain` decibels above the quantized model; for SmolLM2, half its KL divergence. The greedy
search is that of NNCF's accuracy control: restore each layer in turn, rank, and restore in that order until
the target is met. Each of its trials runs the real quantizer. All times are CPU seconds.
"""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

import click
import torch
from torch import nn
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

import inspector
from benchmarks import quantization, real_models, smollm
from inspector.api.result import view_of
from inspector.numerics.outputs import noise
from inspector.quantization.plan.apply import following
from inspector.quantization.plan.gauge import mean_divergence
from inspector.quantization.plan.parts import Parts
from inspector.quantization.plan.result import FLOAT_LEVEL, Level
from inspector.quantization.statistics import decibels
from tests.support.layer_truth import _Quantizer
from tests.support.planning import Chain, converted, static_quantizer


class Logits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from transformers import AutoModelForCausalLM

        self.llm = AutoModelForCausalLM.from_pretrained(smollm.NAME, dtype=torch.float32)
        self.llm.lm_head.weight = nn.Parameter(self.llm.lm_head.weight.clone())

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.llm(tokens, use_cache=False).logits


class Subject:
    def __init__(self, name: str, count: int, tokens: int) -> None:
        torch.manual_seed(0)
        self.is_language = name == "smollm"
        if self.is_language:
            from transformers import AutoTokenizer

            ids = AutoTokenizer.from_pretrained(smollm.NAME)(" ".join(quantization.SENTENCES * 4)).input_ids
            model, inputs = Logits(), [(each[None],) for each in torch.tensor(ids).split(tokens)]
        elif name == "minilm":
            model, inputs = quantization.subject(name)
        elif name == "resnet18":
            model, inputs = (
                real_models.resnet18().model,
                [(real_models.image(seed),) for seed in range(count + 2)],
            )
        else:
            model, inputs = Chain(), [(torch.randn(1, 3, 32, 32),) for _ in range(count + 2)]
        self.model = model.eval().requires_grad_(False)
        self.samples, self.calibration = inputs[:count], inputs[-2:]
        self.program = torch.export.export(self.model, self.samples[0])
        self.recipe: Any = (
            Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))
            if self.is_language
            else static_quantizer(_Quantizer)
        )

    def quantized(self, recipe: Any) -> nn.Module:
        if not self.is_language:
            return converted(self.program.module(), recipe, self.calibration)
        quantize_(model := copy.deepcopy(self.model), recipe, filter_fn=None)
        return model

    def error(self, quantized: nn.Module, samples: list[Any]) -> float:
        """The KL divergence, or the SQNR's negative."""
        pairs = [(quantized(*each), self.model(*each)) for each in samples]
        if self.is_language:
            return fmean(mean_divergence(*pair) for pair in pairs)
        return -decibels(fmean(noise([ours], [exact]) for ours, exact in pairs))


@contextlib.contextmanager
def timed(label: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{label}: {time.process_time() - start:.1f} s", flush=True)


def compare(subject: Subject, cost: Any, gain: float, search: bool) -> None:
    now = cost.plan(extra_bytes=0).metric if subject.is_language else None
    target = {"metric_bound": now / 2} if now else {"sqnr_db": cost.sqnr_db + gain}
    with timed("plan"):
        plan = cost.plan(**target)
    print(target, plan, plan.keep, sep="\n")
    made = view_of(plan).subject
    searching, checking = subject.samples[: made.search_samples], subject.samples[-made.check_samples :]
    print(f"applied: {abs(subject.error(subject.quantized(plan.apply(subject.recipe)), checking)):.4g}")
    sizes = {part.name: part.extra_bytes for part in Parts(view_of(cost).subject.make_plan.args[0]).all}

    def raised(names: list[str], level: Level) -> nn.Module:
        assignments = [
            replace(each, level=level if each.name in names else None) for each in made.assignments
        ]
        return subject.quantized(following(assignments, subject.recipe))

    def size(names: list[str], level: Level) -> int:
        return sum(sizes[name][level] for name in names)

    level = Level(8) if subject.is_language else FLOAT_LEVEL
    top = [name for name in cost.table.layer if name in sizes]
    while size(top, level) > plan.extra_bytes:
        top.pop()
    error = subject.error(raised(top, level), checking)
    print(f"the ranking's top {len(top)}: {abs(error):.4g}, {size(top, level):,} bytes", flush=True)
    if not search:
        return
    limit = target.get("metric_bound") or -target["sqnr_db"]
    with timed("greedy search"):
        order = sorted(sizes, key=lambda name: subject.error(raised([name], level), searching))
        for count in range(1, len(order) + 1):
            if subject.error(quantized := raised(order[:count], level), searching) <= limit:
                break
    error = subject.error(quantized, checking)
    print(f"greedy search: {count} layers, {abs(error):.4g}, {size(order[:count], level):,} bytes")


@click.command(help=__doc__)
@click.argument("model", type=click.Choice(["chain", "resnet18", "minilm", "smollm"]))
@click.option("--samples", default=4)
@click.option("--tokens", default=32)
@click.option("--gain", default=10.0)
@click.option("--search/--no-search", default=True)
@click.option("--exact", is_flag=True, help="Also rank with every layer measured.")
def main(model: str, samples: int, tokens: int, gain: float, search: bool, exact: bool) -> None:
    with torch.no_grad():
        subject = Subject(model, samples, tokens)
        with timed("one run of the quantizer"):
            quantized = subject.quantized(subject.recipe)
        program = torch.export.export(quantized, subject.samples[0])
        for choice in (True, None) if exact else (None,):
            with timed(f"ranking, exact={choice}"):
                cost = inspector.quantization_cost(subject.program, program, subject.samples, exact=choice)
            print(f"{cost.sqnr_db:.2f} dB, {len(cost.table)} layers; top six:", list(cost.table.layer[:6]))
        compare(subject, cost, gain, search)


if __name__ == "__main__":
    main()
