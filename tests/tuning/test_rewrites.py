"""Each rewrite applies where its condition holds, keeps the meaning there, and leaves the rest alone."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from inspector.tuning.reexport import edited, functional
from inspector.tuning.rewrites import (
    attention,
    constants,
    copies,
    float64,
    layer_norm,
    mean,
    padding,
    pooling,
    powers,
    shared_heads,
    slices,
    softmax_axis,
)

sdpa = F.scaled_dot_product_attention


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def rewritten(rewrite, model, inputs, dynamic_shapes=None):
    """The edited module, how many nodes the rewrite changed, and the operators that are left."""
    model = model if isinstance(model, nn.Module) else Function(model)
    program = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    changed = []

    def edit(module, method):
        changed.extend(rewrite.REWRITE.function(module))
        return module

    result = edited(functional({"forward": program}), edit)["forward"]
    return (
        result.module(),
        len(changed),
        " ".join(str(node.target) for node in result.graph.nodes if node.op == "call_function"),
    )


def repeated(x, times=2):
    batch, heads, length, width = x.shape
    return x[:, :, None].expand(batch, heads, times, length, width).reshape(batch, -1, length, width)


def tiled(x):
    return x[:, None].expand(1, 2, 2, 5, 8).reshape(1, 4, 5, 8)


Q, K, V = random(1, 4, 5, 8), random(1, 4, 6, 8, seed=1), random(1, 4, 6, 3, seed=2)
SHARED, IMAGE, WEIGHT = random(1, 2, 5, 8, seed=3), random(1, 3, 7, 8), random(2, 3, 3, 3)
HIDES_A_ROW = torch.ones(5, 6, dtype=torch.bool).tril(-1)

APPLIES = {
    "no mask": (attention, sdpa, (Q, K, V), "scaled_dot"),
    "causal": (attention, lambda *x: sdpa(*x, is_causal=True, scale=0.3), (Q, K, V), "scaled_dot"),
    "constant mask": (attention, lambda *x: sdpa(*x, HIDES_A_ROW), (Q, K, V), "scaled_dot"),
    "grouped": (attention, lambda q, k: sdpa(q, k, k, enable_gqa=True), (Q, SHARED), "scaled_dot"),
    "repeated": (shared_heads, lambda q, k: sdpa(q, repeated(k), repeated(-k)), (Q, SHARED), "expand"),
    "positions": (constants, lambda x: x + torch.arange(8).float().sin(), (Q,), "sin"),
    "dropout": (copies, lambda x: F.dropout(x + 1, 0.5, False).expand(1, 4, 5, 8).relu(), (Q,), "clone"),
    "one product": (float64, lambda x: (x.double() * x.double()).float(), (Q,), "aten.to"),
    "norm": (layer_norm, lambda x, w: F.layer_norm(x + 3, [8], w, -w), (Q, random(8)), "layer_norm"),
    "mean": (mean, lambda x: x.mean(-1) + x.mean(3, keepdim=True).sum(), (Q,), "mean"),
    "pad": (padding, lambda x: F.conv2d(F.pad(x, (2, 2, 1, 1)), WEIGHT, None, 2, (0, 1)), (IMAGE,), "pad"),
    "pool": (pooling, lambda x: F.avg_pool2d(x, (3, 2), 2, 1, divisor_override=5), (IMAGE,), "avg_pool"),
    "cube": (powers, lambda x: x**3.0 + x**4, (Q,), "pow"),
    "channels": (softmax_axis, lambda x: x.softmax(1), (Q,), "log"),
    "select": (slices, lambda x: x[:, -1] + x.unbind(1)[2] + x.split([1, 3], 1)[1].sum(), (Q,), "select"),
}
REFUSES = {
    "dropout in attention": (attention, lambda *x: sdpa(*x, dropout_p=0.5), (Q, K, V)),
    "a batch that is broadcast": (attention, sdpa, (random(2, 4, 5, 8), K, V)),
    "float16": (attention, sdpa, (Q.half(), K.half(), V.half())),
    "heads in another order": (shared_heads, lambda q, k: sdpa(q, tiled(k), tiled(k)), (Q, SHARED)),
    "random numbers": (constants, lambda x: x + torch.rand(8), (Q,)),
    "a large result": (constants, lambda x: x.sum() + torch.ones(1024, 1024), (Q,)),
    "a real expansion": (copies, lambda x: x.expand(2, 4, 5, 8).relu(), (Q,)),
    "two operations": (float64, lambda x: (x.double() + 2.0**30 - 2.0**30).float(), (Q,)),
    "a number that float32 lacks": (float64, lambda x: (x.double() * 0.1).float(), (Q,)),
    "a norm over two axes": (layer_norm, lambda x: F.layer_norm(x, [5, 8]), (Q,)),
    "a mean along another axis": (mean, lambda x: x.mean(1), (Q,)),
    "uneven padding": (padding, lambda x: F.conv2d(F.pad(x, (0, 1, 0, 1)), WEIGHT), (IMAGE,)),
    "padding with ones": (padding, lambda x: F.conv2d(F.pad(x, (1, 1), value=1.0), WEIGHT), (IMAGE,)),
    "reflection": (padding, lambda x: F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), WEIGHT), (IMAGE,)),
    "uncounted padding": (pooling, lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False), (IMAGE,)),
    "ceil mode": (pooling, lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), (IMAGE,)),
    "a root": (powers, lambda x: x**2.5, (Q,)),
    "the last axis": (softmax_axis, lambda x: x.softmax(3), (Q,)),
    "integers": (slices, lambda x: x.long()[:, 1], (Q,)),
}


@pytest.mark.parametrize("case", APPLIES)
def test_a_rewrite_keeps_the_outputs(case):
    rewrite, function, inputs, removed = APPLIES[case]
    module, count, operators = rewritten(rewrite, function, inputs)
    assert count and removed not in operators
    others = [3 * random(*each.shape, seed=9 + number) for number, each in enumerate(inputs)]
    torch.testing.assert_close(module(*others), function(*others))


@pytest.mark.parametrize("case", REFUSES)
def test_a_rewrite_leaves_alone_what_it_cannot_prove(case):
    assert rewritten(*REFUSES[case])[1] == 0


@pytest.mark.parametrize("is_boolean", [True, False])
def test_a_mask_that_is_an_input_keeps_the_guard(is_boolean):
    def mask(visible):
        return visible if is_boolean else torch.where(visible, random(5, 6), -math.inf)

    module, count, _ = rewritten(attention, sdpa, (Q, K, V, mask(torch.ones_like(HIDES_A_ROW))))
    result = module(Q, K, V, mask(HIDES_A_ROW))
    assert count == 1 and not result[:, :, 0].any()
    torch.testing.assert_close(result, sdpa(Q, K, V, mask(HIDES_A_ROW)))


def test_causal_attention_keeps_its_dynamic_length():
    def function(x):
        return sdpa(x, x, x, is_causal=True)

    shapes = (({2: torch.export.Dim("length", max=32)},),)
    module, count, _ = rewritten(attention, function, (Q,), shapes)
    longer = random(1, 4, 32, 8)
    assert count == 1
    torch.testing.assert_close(module(longer), function(longer))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(8))

    def forward(self, x):
        before = self.total.clone()
        self.total.add_(x)
        return before.view(2, 4), self.total.exp() * x


@pytest.mark.parametrize("rewrite", [constants, copies])
def test_a_buffer_that_is_written_to_is_neither_folded_nor_aliased(rewrite):
    module, model = rewritten(rewrite, Counter(), (random(8),))[0], Counter()
    for seed in range(3):
        torch.testing.assert_close(module(random(8, seed=seed)), model(random(8, seed=seed)))


def test_a_buffer_that_another_method_writes_to_is_not_folded():
    class Reader(Counter):
        def forward(self, x):
            return self.total.exp() * x

    folded = []

    def edit(module, method):
        folded.extend(constants.fold_constants(module))
        return module

    models = {"write": Counter(), "read": Reader()}
    edited(functional({name: torch.export.export(each, (random(8),)) for name, each in models.items()}), edit)
    assert folded == []
