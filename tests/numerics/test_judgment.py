"""The allowance and the one judgment, on hand-built graphs."""

import dataclasses

import numpy as np
import pytest
import torch

from inspector.backends import backend_of
from inspector.backends.record import Numerics
from inspector.diff.options import Options
from inspector.ir.graph import Graph, Ref, TensorMeta, TorchConstant, make_node
from inspector.numerics.judgment import judge
from inspector.numerics.replay import replay_of
from inspector.replay.evaluate import Evaluator
from inspector.replay.tensors import dtype_name

XNNPACK, PORTABLE, UNKNOWN = (backend_of(name).numerics for name in ("XnnpackBackend", "portable", "Vendor"))
INT8 = {"quant_min": -128, "quant_max": 127, "dtype": TorchConstant("int8")}


def drawn(*sizes, seed=0):
    return torch.randn(sizes, generator=torch.Generator().manual_seed(seed))


def node(outputs, op, **args):
    """An argument that is text names a value."""
    args = tuple((key, Ref(each) if isinstance(each, str) else each) for key, each in args.items())
    return make_node(outputs.split()[0], op, args, tuple(outputs.split()))


def expectation(nodes, numerics=PORTABLE, operators=None, **values):
    metas = {name: TensorMeta(dtype_name(each), tuple(each.shape)) for name, each in values.items()}
    graph, last = Graph(tuple(values), tuple(nodes), (), metas), nodes[-1].outputs[-1]
    replay = replay_of(
        graph, last, values.__contains__, values.get, Evaluator(operators), policy=lambda _: numerics
    )
    return replay.expectation(last)


def codes(judgment):
    return [each.code for each in judgment.evidence]


@pytest.mark.parametrize(
    ("op", "args", "passes", "fails"),
    [
        ("aten.neg.default", {}, 0, 2e-7),
        ("aten.mul.Tensor", {"other": 3.0}, 1.2e-7, 2e-6),
        ("aten.exp.default", {}, 7e-7, 1e-5),
        ("aten._softmax.default", {"dim": -1, "half_to_float": False}, 2e-6, 2e-5),
        ("aten.sum.dim_IntList", {"dim": (1,)}, 1e-6, 2e-5),
    ],
)
def test_each_family_may_err_by_its_own_amount(op, args, passes, fails):
    expected = expectation([node("y", op, self="x", **args)], x=drawn(128, 64))
    assert not judge(expected.value * (1 + passes), expected).failed
    assert judge(expected.value * (1 + fails), expected).failed


def in_sequence(terms):
    return torch.from_numpy(np.cumsum(terms.numpy(), -1, np.float32)[..., -1].copy())


CANCELING = torch.cat([drawn(1, 2000) + 50, drawn(1, 2000, seed=1) - 50], 1)
CONSTANT = torch.full((2, 500), 7.3)


@pytest.mark.parametrize(
    ("last", "x", "device"),
    [
        (node("y", "aten.sum.dim_IntList", self="x", dim=(1,)), CANCELING, in_sequence(CANCELING)),
        (node("y", "aten.mm.default", self="x", mat2="w"), CANCELING, in_sequence(CANCELING)[None]),
        (
            node("y", "aten.var.correction", self="x", dim=(1,)),
            CONSTANT,
            (in_sequence(CONSTANT) / 500 - 7.3) ** 2,
        ),
    ],
    ids=["sum", "product", "variance of a constant"],
)
def test_adding_the_terms_in_sequence_is_right(last, x, device):
    expected = expectation([last], x=x, w=torch.ones(4000, 1))
    assert not judge(device, expected).failed
    assert judge(device + 1, expected).failed


@pytest.mark.parametrize(("mean", "fails"), [(4, False), (1500, True)])
def test_a_one_pass_variance_is_a_fault_only_at_a_large_mean(mean, fails):
    x = drawn(8, 256) + mean
    norm = node("y", "aten.layer_norm.default", input="x", normalized_shape=(256,))
    means, squares = (in_sequence(each)[:, None] / 256 for each in (x, x * x))
    assert judge((x - means) / (squares - means**2 + 1e-5).sqrt(), expectation([norm], x=x)).failed is fails


def test_an_error_under_the_allowance_comes_with_the_test_that_it_failed():
    expected = expectation([node("y", "aten.exp.default", self="x")], x=drawn(100_000) / 100)
    device = expected.value.clone()
    device[5] += 1e-4
    judgment = judge(device, expected)
    assert judgment.failed
    assert judgment.error.rel_l2 < judgment.allowance
    assert codes(judgment) == ["one_element", "one_element_off"]


def test_a_custom_kernel_never_gets_float64():
    def kernel(x):
        return x * 2 if x.dtype == torch.float32 else torch.full_like(x, 1e3)

    nodes = [node("e", "aten.exp.default", self="x"), node("y", "vendor.double.default", x="e")]
    expected = expectation(nodes, operators={"vendor.double": kernel}, x=drawn(200))
    assert judge(expected.value * 1.001, expected).failed


def test_a_measurement_that_fails_blames_nothing():
    expected = expectation([node("y", "aten.exp.default", self="x")], x=drawn(200))
    broken = dataclasses.replace(expected, measure=lambda _: 1 / 0)
    assert judge(expected.value * 2, broken).excuse.code == "unmeasured"


def test_any_position_of_an_equal_value_is_right():
    expected = expectation([node("y", "aten.argmax.default", self="x")], x=torch.tensor([1.0, 5, 5, 2]))
    assert [judge(torch.tensor(each), expected).failed for each in range(4)] == [True, False, False, True]


@pytest.mark.parametrize(("numerics", "hint"), [(UNKNOWN, True), (XNNPACK, False), (PORTABLE, False)])
def test_float16_is_suggested_only_for_a_backend_that_can_have_it(numerics, hint):
    x, w = drawn(16, 64), drawn(64, 32, seed=1)
    product, device = [node("y", "aten.mm.default", self="x", mat2="w")], (x.half() @ w.half()).float()
    judgment = judge(device, expectation(product, numerics, x=x, w=w))
    assert (judgment.failed, judgment.fits_float16) == (True, hint)
    assert not judge(device, expectation(product, Numerics("float16"), x=x, w=w)).failed


@pytest.mark.parametrize(
    ("specs", "scale", "failed", "excuse"),
    [
        ({}, 1, True, "precision_open"),
        ({}, 1.1, True, None),
        ({"inference_precision": b"bf16"}, 1, False, None),
        ({"inference_precision": b"f32"}, 1, True, None),
    ],
)
def test_a_backend_that_picks_its_precision_is_not_blamed_for_it(specs, scale, failed, excuse):
    x, w = drawn(16, 64), drawn(64, 32, seed=1)
    product, device = [node("y", "aten.mm.default", self="x", mat2="w")], x.bfloat16() @ w.bfloat16()
    numerics = Options().numerics_of(backend_of("OpenvinoBackend"), specs)
    judgment = judge(device.float() * scale, expectation(product, numerics, x=x, w=w))
    assert (judgment.failed, judgment.excuse and judgment.excuse.code) == (failed, excuse)


@pytest.mark.parametrize(
    ("backend", "specs", "precision"),
    [
        ("CoreMLBackend", {}, "float16"),
        ("CoreMLBackend", {"model_compute_precision": b"float32"}, "float32"),
        ("VulkanBackend", {"force_fp16": b"\1"}, "float16"),
        ("VulkanBackend", {"force_fp16": b"\0"}, "float32"),
        ("Vendor", {"force_fp16": b"\1"}, None),
    ],
)
def test_the_precision_comes_from_the_compile_specs(backend, specs, precision):
    assert backend_of(backend).precision_in(specs) == precision


def requantized(source):
    op = "quantized_decomposed.quantize_per_tensor.default"
    return node("q", op, input=source, scale=0.05, zero_point=0, **INT8)


@pytest.mark.parametrize(("numerics", "fails"), [(XNNPACK, False), (UNKNOWN, True)])
def test_only_a_fixed_point_backend_may_round_to_the_neighboring_step(numerics, fails):
    x = (drawn(400) * 10).round() / 40
    expected = expectation(
        [node("y", "aten.mul.Tensor", self="x", other=2.0), requantized("y")], numerics, x=x
    )
    device = expected.value.clone()
    device[:2] += torch.tensor([1, -1], dtype=torch.int8)
    assert judge(device, expected).failed is fails
    assert judge(expected.value + 1, expected).failed


def dynamic_linear(source, result):
    scale, zero, q, dq = (f"{result}_{each}" for each in ("scale", "zero", "q", "dq"))
    grid = {"scale": scale, "zero_point": zero, **INT8}
    return [
        node(f"{scale} {zero}", "quantized_decomposed.choose_qparams.tensor", input=source, eps=1e-7, **INT8),
        node(q, "quantized_decomposed.quantize_per_tensor.tensor", input=source, **grid),
        node(dq, "quantized_decomposed.dequantize_per_tensor.tensor", input=q, **grid),
        node(result, "aten.mm.default", self=dq, mat2="w"),
    ]


def test_a_scale_far_below_the_noise_of_quantizing_is_found():
    x, nodes = drawn(64, 256), [each for pair in ("xa", "ab", "bc", "cd") for each in dynamic_linear(*pair)]
    x[:, 0] = 40
    expected = expectation(nodes, XNNPACK, x=x, w=drawn(256, 256, seed=1) / 16)
    judgment = judge(expected.value * 1.004, expected)
    assert judgment.failed
    assert judgment.allowance > 0.004
    assert codes(judgment) == ["scaled", "scale_bias"]


@pytest.mark.parametrize(
    ("spread", "scale", "fails"), [(0, 0.1, False), (0.005, 6.1e-5, False), (1e-5, 6.1e-5, True)]
)
def test_the_runtime_s_scale_for_a_small_range_is_right_while_it_costs_little(spread, scale, fails):
    choose = node("zero scale", "quantized_decomposed.choose_qparams.tensor", input="x", eps=1e-9, **INT8)
    x = torch.tensor([-spread, spread], dtype=torch.float32)
    replay = replay_of(
        Graph(("x",), (choose,), (), {}),
        "zero",
        "x".__eq__,
        {"x": x}.get,
        Evaluator(),
        policy=lambda _: PORTABLE,
    )
    assert judge(torch.tensor([scale], dtype=torch.float64), replay.expectation("zero")).failed is fails


def test_a_floored_quotient_may_be_an_ulp_from_its_integer():
    x, w = torch.tensor([3.4, 7.9]), torch.tensor([0.3, 0.9])
    expected = expectation([node("y", "aten.floor_divide.default", self="x", other="w")], x=x, w=w)
    assert not judge(expected.value.nextafter(torch.tensor(99.0)), expected).failed
    assert judge(expected.value + 1, expected).failed
