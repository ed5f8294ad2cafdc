"""Holds the ranking of layers to the slow truth, and to ranges that were spoiled on purpose.

    python -m benchmarks.quantization MODEL truth|spoiled [--seconds N]

The truth quantizes one layer at a time with the real quantizer. It is saved as it goes, so a run that
`--seconds` ends can be continued. `minilm-attention` quantizes only the query, key and value projections.
"""

from __future__ import annotations

import argparse
import copy
import json
import time
from pathlib import Path
from typing import Any

import torch
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

import inspector
from benchmarks import real_models
from tests.support.layer_truth import observe, output_sqnr, spoiled, sqnr_with_only

OUT = Path(__file__).parent / "out"
SENTENCES = (
    "A small model runs on the phone without a network.",
    "Rain is expected in the north tomorrow, with strong winds along the coast.",
    "She asked whether the library would open again before the end of the summer.",
    "Prices rose by three percent last year.",
    "He plays the violin badly, but every single evening.",
    "Turn left after the bridge and follow the river for two miles.",
)
CAUSES = {"outlier": "wide range", "narrow": "clipping"}


def subject(name: str) -> tuple[torch.nn.Module, list[tuple[Any, ...]]]:
    if name == "resnet18":
        return real_models.resnet18().model, [(real_models.image(seed),) for seed in range(6)]
    from transformers import AutoTokenizer

    tokenize = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoded = [tokenize(each, return_tensors="pt", padding="max_length", max_length=32) for each in SENTENCES]
    return real_models.minilm().model, [(each["input_ids"], each["attention_mask"]) for each in encoded]


class Bench:
    def __init__(self, name: str) -> None:
        self.name = name
        model, inputs = subject(name)
        # The samples that are judged were not seen in calibration.
        self.calibration, self.samples = inputs[:4], inputs[4:]
        self.config = {"is_per_channel": True, "is_dynamic": name.endswith("dynamic")}
        self.program = torch.export.export(model.requires_grad_(False), inputs[0])
        self.module = self.program.module()
        only = [
            node.name
            for node in self.module.graph.nodes
            if name.endswith("attention")
            and node.name.startswith("linear")
            and ".attention.self." in node.args[1].target
        ]
        self.observed, self.layers = observe(self.module, self.calibration, only, **self.config)

    def truth(self, deadline: float) -> None:
        path = OUT / f"quantization-truth-{self.name}.json"
        truth = json.loads(path.read_text()) if path.exists() else {}
        for layer in (each for each in self.layers if each not in truth):
            if time.monotonic() > deadline:
                print(f"{len(truth)} of {len(self.layers)} layers are measured. Run this again.")
                return
            start = time.monotonic()
            sqnr = sqnr_with_only(layer, self.module, self.calibration, self.samples, **self.config)
            truth[layer] = {"sqnr_db": sqnr, "seconds": time.monotonic() - start}
            OUT.mkdir(exist_ok=True)
            path.write_text(json.dumps(truth))
        quantized = convert_pt2e(copy.deepcopy(self.observed))
        start = time.monotonic()
        cost = inspector.quantization_cost(self.program, quantized, self.samples, exact=True)
        seconds = time.monotonic() - start
        table = cost.table.assign(truth=[truth.get(node, {}).get("sqnr_db") for node in cost.table.node])
        both = table.dropna(subset="truth")
        print(
            cost, table[["layer", "node", "output_sqnr_db", "truth", "cause"]].head(6).to_string(), sep="\n"
        )
        print("top three, truth:", sorted(truth, key=lambda layer: truth[layer]["sqnr_db"])[:3])
        print("top three, ours: ", list(table.node[:3]))
        print(f"{len(table)} layers, {len(truth)} in the truth, {len(both)} in both")
        gaps = (both.output_sqnr_db - both.truth).abs().set_axis(both.layer)
        print(f"median gap {gaps.median():.3f} dB; over 0.1 dB: {gaps[gaps > 0.1].round(2).to_dict()}")
        print(f"rank correlation {both.truth.rank().corr(both.index.to_series().rank()):.3f}")
        whole = output_sqnr(self.module, quantized, self.samples)
        print(f"whole model {cost.sqnr_db:.2f} dB, truth {whole:.2f}")
        print(f"{seconds:.1f} s, truth {sum(each['seconds'] for each in truth.values()):.0f} s")

    def spoil(self) -> None:
        """An early, a middle and a late layer."""
        weighted = [layer for layer in self.layers if layer.startswith(("conv", "linear"))]
        for layer in (weighted[len(weighted) * sixths // 6] for sixths in (1, 3, 5)):
            for fault, cause in CAUSES.items():
                quantized = spoiled(self.observed, layer, fault)
                table = inspector.quantization_cost(
                    self.program, quantized, self.samples[:1], exact=True
                ).table
                rank = list(table.node).index(layer)
                row = table.iloc[rank]
                print(
                    f"{'right' if (rank, row.cause) == (0, cause) else 'WRONG'}  {fault:8} {row.layer}: "
                    f"rank {rank + 1}, {row.cause}, {row.output_sqnr_db:.1f} dB; first is {table.layer[0]} "
                    f"at {table.output_sqnr_db[0]:.1f} dB",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["resnet18", "minilm", "minilm-attention", "minilm-dynamic"])
    parser.add_argument("check", choices=["truth", "spoiled"])
    parser.add_argument("--seconds", type=float, default=float("inf"))
    given = parser.parse_args()
    deadline = time.monotonic() + given.seconds
    bench = Bench(given.model)
    if given.check == "truth":
        bench.truth(deadline)
    else:
        bench.spoil()


if __name__ == "__main__":
    main()
