"""How many lowerings the minimizer needs on larger models: python -m benchmarks.minimizer [CASE...]."""

import gc
import math
import sys
import time

import torch
from torch import nn

import inspector
from tests.support.faulty_passes import ATEN, Refuses, WrongActivation, WrongFusion, module_of, tower
from tests.support.models import Block

LAYERS = 34


class TanhBlock(Block):
    def __init__(self):
        super().__init__()
        self.activation = nn.GELU(approximate="tanh")

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.qkv(self.norm1(x)).chunk(3, dim=-1)
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(attended.transpose(1, 2).reshape(batch, length, width))
        return x + self.down(self.activation(self.up(self.norm2(x))))


class Residual(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)) for _ in range(2)
        )

    def forward(self, x):
        return (x + self.second(self.first(x).relu())).relu()


class AddsTwice(WrongActivation):
    def call_operator(self, op, args, kwargs, meta):
        wrong = op == ATEN.add.Tensor and module_of(meta.data) in self.modules
        return super().call_operator(op, (args[0], args[0]) if wrong else args, kwargs, meta)


def planted(fault, **options):
    return lambda: (*tower(LAYERS), {"transform_passes": [fault], **options})


def transformer(middle):
    return lambda: (nn.Sequential(Block(), middle(), Block()), torch.randn(1, 12, 16), {})


def residual_network(**options):
    def build():
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)]
        body = [nn.Conv2d(3, 16, 3), nn.MaxPool2d(2), *(Residual() for _ in range(8))]
        return nn.Sequential(*body, *head), torch.randn(1, 3, 32, 32), options

    return build


# Each has what it builds, and the culprits that are right.
CASES = {
    "one": (planted(WrongActivation(["21.gate"])), [["sigmoid_21"]]),
    "one-unexposed": (planted(WrongActivation(["21.gate"]), expose=False), [["sigmoid_21"]]),
    "two": (planted(WrongActivation(["5.gate", "28.gate"]), find_all=True), [["sigmoid_5"], ["sigmoid_28"]]),
    "raises": (planted(Refuses(["21.gate"])), [["sigmoid_21"]]),
    "pair": (planted(WrongFusion(["21.gate"])), [["linear_21", "sigmoid_21"]]),
    "tanh-gelu": (transformer(TanhBlock), [["gelu_1"]]),
    "int8": (residual_network(quantizer="int8", transform_passes=[AddsTwice(["5"])]), [["add_3", "relu_7"]]),
    "healthy": (transformer(Block), []),
    "healthy-dynamic-int8": (lambda: (*transformer(Block)()[:2], {"quantizer": "int8-dynamic"}), []),
    "healthy-int8": (residual_network(quantizer="int8"), []),
}


def main():
    gc.set_threshold(200_000)
    print("| Case | Nodes | Found | Right | Lowerings | Bound | Seconds |\n|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or CASES:
        torch.manual_seed(0)
        build, truth = CASES[name]
        model, inputs, options = build()
        start = time.perf_counter()
        result = inspector.minimize(model, inputs, partitioner="xnnpack", **options).to_dict()
        found = [each["aten_nodes"] for each in result["culprits"]]
        right = found == truth and result["verdict"] == ("diverged" if truth else "match")
        bound = max(len(truth), 1) * int(2 * math.log2(result["nodes"]) + 4)
        cells = (
            name,
            result["nodes"],
            found,
            right,
            result["lowerings"],
            bound,
            round(time.perf_counter() - start),
        )
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        print(*result["notes"], result["keep_off"] or "", file=sys.stderr)


if __name__ == "__main__":
    main()
