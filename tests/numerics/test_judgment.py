"""The allowance and the one judgment, on hand-built graphs."""

import dataclasses

import numpy as np
import pytest
import torch

from inspector.backends import backend_of
from inspector.backends.record import Numerics
from inspector.diff.options import Options
from inspector.ir.graph import Graph, Ref, TorchConstant, make_node
from inspector.numerics.judgment import judge, sensitivity_of
from inspector.numerics.replay import replay_of
from inspector.replay.evaluate import Evaluator
from tests.support.replays import INT8, drawn, node, replay

XNNPACK, PORTABLE, UNKNOWN = (backend_of(name).numerics for name in ("XnnpackBackend", "portable", "Vendor"))


def expectation(nodes, numerics=PORTABLE, operators=None, **values):
    return replay(nodes, numerics, operators, **values).expectation(nodes[-1].outputs[-1])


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


@pytest.mark.parametrize(
    ("numerics", "fails"), [(Numerics(fixed_point=True), False), (XNNPACK, True), (UNKNOWN, True)]
)
def test_only_a_fixed_point_backend_that_we_cannot_imitate_may_round_to_the_neighboring_step(numerics, fails):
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
    chosen = replay_of(
        Graph(("x",), (choose,), (), {}),
        "zero",
        "x".__eq__,
        {"x": x}.get,
        Evaluator(),
        policy=lambda _: PORTABLE,
    )
    assert judge(torch.tensor([scale], dtype=torch.float64), chosen.expectation("zero")).failed is fails


def test_a_floored_quotient_may_be_an_ulp_from_its_integer():
    x, w = torch.tensor([3.4, 7.9]), torch.tensor([0.3, 0.9])
    expected = expectation([node("y", "aten.floor_divide.default", self="x", other="w")], x=x, w=w)
    assert not judge(expected.value.nextafter(torch.tensor(99.0)), expected).failed
    assert judge(expected.value + 1, expected).failed


def masked_product(fill, dtype=torch.float32):
    mask = torch.zeros(8, 50).index_fill(1, torch.arange(3, 50), fill)
    nodes = [
        node("p", "aten.mm.default", self="x", mat2="w"),
        node("y", "aten.add.Tensor", self="p", other="m"),
    ]
    values = {"x": drawn(8, 64), "w": drawn(64, 50, seed=1), "m": mask}
    return expectation(nodes, XNNPACK, **{name: each.to(dtype) for name, each in values.items()}), values


@pytest.mark.parametrize("fill", [-1e4, -1e9, torch.finfo().min, -torch.inf])
def test_a_mask_excuses_no_other_element(fill):
    expected, values = masked_product(fill)
    product = (values["x"].double() @ values["w"].double()).float()
    assert not judge(product + values["m"], expected).failed
    assert judge(product * 1.001 + values["m"], expected).failed
    product[2, 1] *= 1.01
    assert judge(product + values["m"], expected).failed


@pytest.mark.parametrize(("dtype", "factor"), [(torch.float32, 1.001), (torch.float16, 1.2)])
def test_small_scores_beside_large_boxes_have_a_scale_of_their_own(dtype, factor):
    nodes = [
        node("p", "aten.mm.default", self="x", mat2="w"),
        node("boxes", "aten.mul.Tensor", self="p", other=640.0),
        node("scores", "aten.sigmoid.default", self="s"),
        make_node("y", "aten.cat.default", (("tensors", (Ref("boxes"), Ref("scores"))), ("dim", 1)), ("y",)),
    ]
    values = {"x": drawn(50, 16), "w": drawn(16, 40, seed=1) / 4, "s": drawn(50, 1, seed=2)}
    expected = expectation(nodes, XNNPACK, **{name: each.to(dtype) for name, each in values.items()})
    device = expected.value.clone()
    device[:, -1] *= factor
    assert codes(judge(device, expected))[-1] == "small_elements_off"


def test_an_integer_is_exact_however_large_it_is():
    cast = node("y", "aten._to_copy.default", self="e", dtype=TorchConstant("int64"))
    nodes = [
        node("e", "aten.exp.default", self="x"),
        cast,
        node("z", "aten.add.Tensor", self="y", other=10**9),
    ]
    expected = expectation(nodes, x=drawn(100))
    assert judge(expected.value + (torch.arange(100) == 7), expected).failed


def test_a_wide_allowance_vouches_only_for_a_tensor_that_is_plainly_equal():
    nodes = [
        node("big", "aten.add.Tensor", self="x", other=1e6),
        node("y", "aten.sub.Tensor", self="big", other=1e6),
    ]
    expected = expectation(nodes, x=drawn(200))
    same, off = (judge(expected.value + noise * drawn(200, seed=1), expected) for noise in (0, 0.03))
    assert (same.is_blunt, off.failed, off.is_blunt) == (False, False, True)
    assert sensitivity_of(same, expected) == 1e-4


def test_a_tensor_of_flushed_subnormals_passes_sharply():
    expected = expectation([node("y", "aten.exp.default", self="x")], x=torch.full((100,), -100.0))
    judgment = judge(torch.zeros(100), expected)
    assert (judgment.error.rel_l2, judgment.failed, judgment.is_blunt) == (1.0, False, False)


@pytest.mark.parametrize("seed", range(12))
def test_the_estimate_covers_the_ties_that_only_later_replays_flip(seed):
    grid = {"scale": 0.05, "zero_point": 0, **INT8}
    nodes = [
        node("product", "aten.mm.default", self="x", mat2="w"),
        node("q", "quantized_decomposed.quantize_per_tensor.default", input="product", **grid),
        node("y", "quantized_decomposed.dequantize_per_tensor.default", input="q", **grid),
        node("z", "aten.tanh.default", self="y"),
    ]
    expected = expectation(nodes, x=drawn(16, 4096, seed=seed), w=drawn(4096, 64, seed=99) / 40)
    estimate = expected.estimate()
    far_off = judge(expected.value * 2, expected)
    assert far_off.allowance <= max(estimate, expected.floor) * 1.001


def test_a_mask_does_not_make_the_check_look_sharper():
    nodes = [
        node("product", "aten.mm.default", self="x", mat2="w"),
        node("y", "aten.add.Tensor", self="product", other="mask"),
    ]
    mask = torch.zeros(256).index_fill(0, torch.arange(4), torch.finfo(torch.float32).min)
    sensitivities = []
    for each in (torch.zeros(256), mask):
        expected = expectation(nodes, x=drawn(8, 256), w=drawn(256, 256, seed=1), mask=each)
        sensitivities.append(sensitivity_of(judge(expected.value, expected), expected))
    assert sensitivities[1] == pytest.approx(sensitivities[0], rel=0.1)


def test_the_zero_point_of_unsigned_zeros_is_the_lowest_integer():
    choose = node(
        "scale zero",
        "quantized_decomposed.choose_qparams.tensor",
        input="x",
        eps=1e-9,
        quant_min=0,
        quant_max=255,
        dtype=TorchConstant("uint8"),
    )
    assert expectation([choose], x=torch.zeros(4)).value.item() == 0
