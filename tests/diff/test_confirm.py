"""The one test of a guess, and the one gate to a verdict, on hand-built graphs."""

import pytest
import torch

from inspector.backends import backend_of
from inspector.diff.causes.confirm import Hypothesis, Observation, confirm
from inspector.diff.causes.flush import flushed_to_zero
from inspector.diff.causes.kernel_variants import kernel_variants
from inspector.diff.causes.undefined_cast import undefined_casts
from inspector.findings import Cause, fault, remark, verdict_of, warning
from inspector.ir.graph import TorchConstant
from inspector.verdict import Grounds, weighed
from tests.support.replays import INT8, drawn, node, replay

X, OTHER = drawn(64), drawn(64, seed=1)
EXP, SIN = (replay([node("y", f"aten.{op}.default", self="x")], x=X) for op in ("exp", "sin"))


@pytest.mark.parametrize(
    ("exp_of", "sin_of", "fitted_to", "confirmed", "only_fitted"),
    [
        (OTHER, OTHER, [], True, False),
        (OTHER, OTHER, [EXP], True, False),
        (OTHER, OTHER, [EXP, SIN], False, True),
        # One reader contradicts the guess.
        (OTHER, X, [], False, False),
        # The guess is near, but not within rounding.
        (OTHER * 1.0001, OTHER * 1.0001, [], False, False),
    ],
)
def test_a_guess_must_fit_all_readers_and_one_that_it_was_not_fitted_to(
    exp_of, sin_of, fitted_to, confirmed, only_fitted
):
    observed = [Observation("y", exp_of.exp(), EXP), Observation("y", sin_of.sin(), SIN)]
    found = confirm(Hypothesis(None, {"x": OTHER}, fitted_to=fitted_to), observed)
    assert (found.is_confirmed, found.is_only_fitted) == (confirmed, only_fitted)


def test_a_guess_that_changes_nothing_is_not_confirmed():
    assert not confirm(Hypothesis(None, {"x": X.clone()}), [Observation("y", X.exp(), EXP)]).is_confirmed


def confirmed_by(cause, plain, device):
    observed = [Observation(next(iter(plain.wanted)), device, plain)]
    return next((each.finding for each in cause(plain) if confirm(each, observed).is_confirmed), None)


def test_an_integer_kernel_that_rounds_ties_up_is_a_variant_and_two_steps_are_not():
    dequantize, quantize = (
        f"quantized_decomposed.{each}_per_tensor.default" for each in ("dequantize", "quantize")
    )
    nodes = [
        node("a", dequantize, input="x", scale=1.0, zero_point=0, **INT8),
        node("b", dequantize, input="w", scale=0.5, zero_point=0, **INT8),
        node("c", "aten.linear.default", input="a", weight="b"),
        node("y", quantize, input="c", scale=1.0, zero_point=0, **INT8),
    ]
    x = torch.arange(-20, 20, dtype=torch.int8)[:, None]
    plain = replay(nodes, backend_of("XnnpackBackend").numerics, x=x, w=torch.ones(1, 1, dtype=torch.int8))
    assert plain.values["y"].equal((x / 2).round().char())
    ties_up = (x / 2 + 0.5).floor().char()
    assert confirmed_by(kernel_variants, plain, ties_up)["variants"] == (remark("variant_ties_up"),)
    assert confirmed_by(kernel_variants, plain, ties_up + 1) is None


def test_vulkan_s_gelu_and_its_erased_quantization_are_named():
    vulkan = backend_of("VulkanBackend").numerics
    gelu = replay([node("y", "aten.gelu.default", self="x")], vulkan, x=X * 2)
    device = torch.nn.functional.gelu(X * 2, approximate="tanh")
    assert confirmed_by(kernel_variants, gelu, device)["variants"] == (remark("variant_tanh_gelu"),)
    assert confirmed_by(kernel_variants, gelu, device * 1.01) is None
    grid = {"scale": 0.05, "zero_point": 0, **INT8}
    pair = [
        node("q", "quantized_decomposed.quantize_per_tensor.default", input="x", **grid),
        node("d", "quantized_decomposed.dequantize_per_tensor.default", input="q", **grid),
        node("y", "aten.tanh.default", self="d"),
    ]
    found = confirmed_by(kernel_variants, replay(pair, vulkan, x=X), X.tanh())
    assert found["variants"] == (remark("variant_erased_pairs"),)


@pytest.mark.parametrize(("factor", "code"), [(1, "flushed_to_zero"), (1.1, None)])
def test_flushed_float16_values_are_named_unless_something_else_is_wrong_too(factor, code):
    x = (drawn(500) * 0.01).half()
    plain = replay([node("y", "aten.mul.Tensor", self="x", other="x")], x=x)
    found = confirmed_by(flushed_to_zero, plain, torch.where(x * x < 6.104e-5, 0, x * x) * factor)
    assert (found and found.code) == code


@pytest.mark.parametrize(("last", "code"), [(3, "undefined_cast"), (4, None)])
def test_a_cast_that_is_undefined_is_named_unless_a_defined_element_differs(last, code):
    cast = node("y", "aten._to_copy.default", self="x", dtype=TorchConstant("int32"))
    plain = replay([cast], x=torch.tensor([torch.nan, 1e20, -1e20, 3.5]))
    other_cpu = [0, 2**31 - 1] if plain.values["y"][0] else [-(2**31)] * 2
    found = confirmed_by(
        undefined_casts, plain, torch.tensor([*other_cpu, -(2**31), last], dtype=torch.int32)
    )
    assert (found and found.code) == code


GAP, FAULT = [remark("interrupted")], [fault("lost_initial_value", Cause.STATE)]


@pytest.mark.parametrize(
    ("findings", "grounds", "verdict", "count"),
    [
        ([], Grounds(3), "match", 0),
        ([warning("nan_from_model")], Grounds(3), "match", 1),
        ([], Grounds(0), "inconclusive", 1),
        ([], Grounds(3, skipped=GAP), "inconclusive", 1),
        ([], Grounds(3, blunt=GAP), "inconclusive", 1),
        ([], Grounds(3, other_program=GAP), "inconclusive", 1),
        (FAULT, Grounds(3, skipped=GAP), "diverged", 2),
        (FAULT, Grounds(3, other_program=GAP), "diverged", 1),
    ],
)
def test_a_match_needs_all_three_grounds_and_a_fault_needs_none(findings, grounds, verdict, count):
    found = weighed(findings, grounds)
    assert (verdict_of(found), len(found)) == (verdict, count)
