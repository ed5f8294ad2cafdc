"""Replays that differ from torch's only as another correct implementation could."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch

from inspector.backends.record import Numerics
from inspector.ir.graph import CLAMPS, Graph, Node, Ref
from inspector.numerics import families
from inspector.numerics.families import Family, family_of
from inspector.numerics.grids import grid_of, step_size
from inspector.numerics.metrics import MASK_MAGNITUDE
from inspector.replay.evaluate import Apply
from inspector.replay.kernels import ROUNDS_EXACTLY
from inspector.replay.operators import takes_float64
from inspector.replay.tensors import torch_dtype

# The numerics of the backend that ran a node.
Policy = Callable[[Node], Numerics]
EPS = torch.finfo(torch.float32).eps

# `python -m benchmarks.rounding` measures the next three.
# Adding n terms in sequence errs by about this times sqrt(n) ulps: of the terms' root sum of squares
# where they cancel, and of the sum where they do not.
CANCELING_SUM, GROWING_SUM = 0.15, 0.12
# Many kernels take the variance in one pass, which errs by the square of mean over deviation.
# Error up to this limit is accepted.
ONE_PASS_LIMIT = 1.2e-5
# A value this near to a tie, in steps, may round either way: one that the device logged, one that it
# computed in floats, and one that it requantized in fixed point.
_LOGGED_TIE, _COMPUTED_TIE, _FIXED_POINT_TIE = 1e-4, 2e-4, 1e-2
# What rounding moves a value by, in steps.
_ROUNDING_RMS = 12**-0.5
_STEP_ULPS = 16
_SAMPLED_SUMS = 16
# Of weights that share a scale. A kernel sums each group in integers, and rounds once for it.
_SMALLEST_GROUP = 32
# A prime, so that the signs do not repeat along any dimension.
_POOL = 16381
_DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"


def in_float64(graph: Graph, node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
    """An interceptor. A custom kernel may answer float64 with uninitialized memory, so it never gets any."""
    if takes_float64(node.op):
        return apply([_widened(arg) for arg in args])
    return apply([_as_recorded(graph, ref, arg) for (_, ref), arg in zip(node.args, args, strict=True)])


def _as_recorded(graph: Graph, ref: Any, arg: Any) -> Any:
    if isinstance(arg, list):
        return [_as_recorded(graph, *pair) for pair in zip(ref, arg, strict=True)]
    meta = graph.tensors.get(ref.name) if isinstance(ref, Ref) else None
    return arg.to(torch_dtype(meta.dtype) if meta else torch.float32) if _is_float(arg) else arg


def _widened(arg: Any) -> Any:
    if isinstance(arg, list):
        return [_widened(item) for item in arg]
    if _is_float(arg):
        return arg.double()
    return torch.float64 if arg is torch.float32 else arg


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() > 1


def epsilon(dtype: torch.dtype, declared: float) -> float:
    """`declared` is that of the narrower type in which the backend is said to compute, or 0."""
    return max(torch.finfo(dtype).eps, declared) if dtype.is_floating_point else 0.0


def requantizes(node: Node, numerics: Numerics) -> bool:
    """Whether a quantize node's result may come from an integer kernel that the replay does not imitate."""
    return numerics.fixed_point and isinstance(node.arg("scale"), float) and not node.arg(ROUNDS_EXACTLY)


@cache
def _sign_pool(seed: int) -> tuple[torch.Tensor, Mapping[str, Any]]:
    """Random signs, and the generator's state after them. Drawing them costs more than a small replay."""
    random = np.random.default_rng(seed)
    signs = random.integers(2, size=2 * _POOL, dtype=np.int8) * 2 - 1
    return torch.from_numpy(signs.astype(np.float32)), random.bit_generator.state


class Nudge:
    """An interceptor. `direction` is where near-ties go: 1 up, -1 down, 0 each its own way."""

    def __init__(self, seed: int, direction: int, policy: Policy, graph: Graph) -> None:
        self._graph = graph
        self._random = np.random.default_rng(seed)
        self._pool, self._random.bit_generator.state = _sign_pool(seed)
        self._direction = direction
        self._policy = policy
        self._numerics = Numerics()
        # Values that this replay computed. The others were logged, and are exact.
        self._computed: set[str] = set()
        self._steps: dict[str, Any] = {}

    def __call__(self, node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        family, self._numerics = family_of(node), self._policy(node)
        for value in (
            node.inputs if family in (Family.PRODUCT, Family.SOFTMAX) or node.base_op in CLAMPS else ()
        ):
            # A backend that folds quantization logs real numbers, which still lie on their grid.
            if value not in self._steps and (grid := grid_of(self._graph, value)):
                self._steps[value] = grid.scale
        if self._numerics.epsilon:
            args = [self._scaled(arg, self._numerics.epsilon / 2) if _is_float(arg) else arg for arg in args]
        if self._numerics.fuses_clamps and node.base_op in CLAMPS and node.inputs[0] in self._steps:
            args = [args[0] + self._signs(args[0]) * _ROUNDING_RMS * self._steps[node.inputs[0]], *args[1:]]
        results = self._nudged(node, family, args, apply)
        is_exact = family is Family.MOVES or node.arg(ROUNDS_EXACTLY) or self._is_exact_dequantize(node)
        if not is_exact or (family is not Family.QUANTIZE and self._computed.intersection(node.inputs)):
            self._computed.update(node.outputs)
        self._follow_steps(node, family, args)
        return results

    def _is_exact_dequantize(self, node: Node) -> bool:
        maker = self._graph.producers.get(node.inputs[0]) if node.op == _DEQUANTIZE else None
        return maker is not None and self._numerics.kernel_for(self._graph, maker) is not None

    def _nudged(self, node: Node, family: Family, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        if family is Family.QUANTIZE:
            return apply([self._toward_ties(node, args), *args[1:]])
        if family is Family.STEP:
            inexact = node.base_op in families.DIVIDES or self._computed.intersection(node.inputs)
            return apply([self._shifted(args[0]), *args[1:]] if inexact and _is_float(args[0]) else args)
        results = apply(args)
        if family is Family.MOVES or not _is_float(results[0]):
            return results
        eps = epsilon(results[0].dtype, self._numerics.epsilon)
        if family is Family.ARITHMETIC:
            if node.base_op.startswith("dequantize") and eps <= EPS:
                if self._has_dynamic_range(node):
                    return (results[0] + self._zero_point_error(args, apply),)
                # The sum that reads it errs by more than this one rounding, which the floor covers.
                return results
            return (self._scaled(results[0], eps / 2),)
        return self._with_error(node, family, args, apply, results[0], eps)

    def _has_dynamic_range(self, node: Node) -> bool:
        """Whether an integer kernel gets this tensor with a scale and a zero point that the run computes."""
        return self._numerics.fixed_point and any(each in self._graph.producers for each in node.inputs[1:])

    def _zero_point_error(self, args: list[Any], apply: Apply) -> torch.Tensor:
        """A kernel for grouped weights adds up the stored integers in float, apart from the zero point.

        So each term is rounded as if it were as large as the zero point, however small its real value.
        """
        [offset] = apply([torch.zeros_like(args[0]), *args[1:]])
        groups = (offset.shape[-1] if offset.dim() else 1) / _SMALLEST_GROUP
        # There are two sums: of the stored integers, and of the weights that the zero point multiplies.
        amount = EPS * (1 + 2 * CANCELING_SUM * math.sqrt(groups))
        # The signs stand for terms that cancel, and the 1 for weights that mostly have one sign.
        error: torch.Tensor = offset * amount * (self._signs(offset) + 1)
        return error

    def _with_error(
        self, node: Node, family: Family, args: list[Any], apply: Apply, plain: torch.Tensor, eps: float
    ) -> tuple[Any, ...]:
        terms = term_count(node, family, args, plain)
        changed = list(args)
        floats = [index for index, arg in enumerate(args) if _is_float(arg)]
        if family is Family.PRODUCT:
            self._round_bias(node, changed)
            floats = [i for i in floats if node.args[i][0] == "bias"] + floats[
                : families.first_factor(node) + 1
            ]
        for index in floats if family is not Family.SOFTMAX else ():
            changed[index] = self._scaled(changed[index], eps * (1 + CANCELING_SUM * math.sqrt(terms)))
        ulps = 1 if family in (Family.SUM, Family.PRODUCT) or eps > EPS else 3
        amount = max(eps * (ulps + GROWING_SUM * math.sqrt(terms)), _drift(node, family, args, terms))
        if family is Family.NORM and terms > 1:
            amount = max(amount, min(amount * _squared_mean_over_variance(args[0], terms), ONE_PASS_LIMIT))
        results = [self._scaled(each, amount) if _is_float(each) else each for each in apply(changed)]
        if family is Family.SOFTMAX and node.inputs[0] in self._steps:
            results[0] = results[0] * (1 + self._direction * self._numerics.softmax_error)
        if node.base_op in families.ERRS_LIKE_ONE:
            results[0] = results[0] + self._signs(results[0]) * (eps / 2)
        elif node.base_op in families.ERRS_LIKE_INPUT:
            results[0] = results[0] + self._signs(results[0]) * args[0].nan_to_num(0, 0, 0).abs() * eps
        return tuple(results)

    def _signs(self, like: torch.Tensor) -> torch.Tensor:
        # Drawing a sign for each element would cost more than the replay itself.
        start = int(self._random.integers(_POOL))
        signs = self._pool[start : start + min(like.numel(), _POOL)].to(like.dtype)
        if like.numel() > _POOL:
            signs = signs.repeat(like.numel() // _POOL + 1)[: like.numel()]
        return signs.reshape(like.shape)

    def _scaled(self, tensor: torch.Tensor, amount: float) -> torch.Tensor:
        # Half an ulp would round away, so the least nudge is a whole one.
        amount = max(amount, 0.75 * torch.finfo(tensor.dtype).eps)
        nudged = torch.addcmul(tensor, tensor, self._signs(tensor), value=amount)
        if _is_moderate(nudged):
            return nudged
        return torch.where((tensor.abs() < MASK_MAGNITUDE) & nudged.isfinite(), nudged, tensor)

    def _toward(self, like: torch.Tensor) -> torch.Tensor | int:
        return self._direction or self._signs(like)

    def _shifted(self, tensor: torch.Tensor) -> torch.Tensor:
        magnitude = tensor.nan_to_num(0, 0, 0).abs()
        ulps = _STEP_ULPS if epsilon(tensor.dtype, self._numerics.epsilon) <= EPS else 2
        return tensor + self._toward(tensor) * magnitude * (
            ulps * epsilon(tensor.dtype, self._numerics.epsilon)
        )

    def _toward_ties(self, node: Node, args: list[Any]) -> torch.Tensor:
        width = _COMPUTED_TIE if node.inputs[0] in self._computed else _LOGGED_TIE
        if node.inputs[0] in self._computed and requantizes(node, self._numerics):
            width = _FIXED_POINT_TIE
        elif node.arg(ROUNDS_EXACTLY):
            # Only the rounding of the floats before it can move a tie.
            width = _LOGGED_TIE if node.inputs[0] in self._computed else 0.0
        moved: torch.Tensor = args[0] + self._toward(args[0]) * width * step_size(node, args, args[0])
        return moved.to(args[0].dtype)

    def _follow_steps(self, node: Node, family: Family, args: list[Any]) -> None:
        if node.op in (
            _DEQUANTIZE,
            "quantized_decomposed.dequantize_per_channel.default",
        ):
            self._steps[node.outputs[0]] = args[1]
        elif family is Family.MOVES and node.inputs and node.inputs[0] in self._steps:
            self._steps[node.outputs[0]] = self._steps[node.inputs[0]]

    def _round_bias(self, node: Node, args: list[Any]) -> None:
        """An integer kernel holds its bias in multiples of the input's step times the weight's."""
        steps = [self._steps[value] for value in node.inputs if value in self._steps]
        names = [name for name, _ in node.args]
        index = 0 if node.base_op == "addmm" else names.index("bias") if "bias" in names else None
        if self._numerics.fixed_point and len(steps) == 2 and index is not None and _is_float(args[index]):
            step = torch.as_tensor(steps[0] * steps[1], dtype=args[index].dtype)
            if step.numel() in (1, args[index].numel()):
                args[index] = (args[index] / step).round() * step


def _is_moderate(tensor: torch.Tensor) -> bool:
    """Whether no element is near a mask's magnitude, infinite or NaN."""
    return not tensor.numel() or all(abs(float(each)) < MASK_MAGNITUDE / 2 for each in tensor.aminmax())


def _squared_mean_over_variance(tensor: torch.Tensor, terms: int) -> float:
    rows = tensor.reshape(-1, terms).double()
    return float((rows.mean(1) ** 2 / rows.var(1)).nan_to_num(0).max()) if len(rows) else 0.0


def _drift(node: Node, family: Family, args: list[Any], terms: int) -> float:
    """Terms that are all alike round the same way each time, so a few sums are taken in sequence."""
    tensors = [arg for arg in args if _is_float(arg)]
    if (
        family not in (Family.SUM, Family.PRODUCT, Family.SOFTMAX)
        or terms < 8
        or tensors[0].dtype != torch.float32
    ):
        return 0.0
    rows = tensors[families.first_factor(node) if family is Family.PRODUCT else 0]
    dims = node.arg("dim")
    if family is not Family.PRODUCT and dims not in (None, ()):
        dims = dims if isinstance(dims, tuple) else (dims,)
        rows = rows.movedim(dims, tuple(range(-len(dims), 0)))
    count = min(rows.numel() // terms, _SAMPLED_SUMS)
    rows = rows.reshape(-1)[: count * terms].reshape(count, terms)
    if family is Family.SOFTMAX:
        rows = (rows - rows.amax(-1, keepdim=True)).exp()
    elif family is Family.PRODUCT:
        weight = tensors[families.first_factor(node) + 1]
        by_row = weight.dim() < 2 or node.base_op == "linear" or "conv" in node.base_op
        rows = rows * (weight if by_row else weight.transpose(-1, -2)).reshape(-1)[:terms]
    sample = rows.nan_to_num(0, 0, 0).numpy()
    with np.errstate(all="ignore"):
        error = np.abs(np.cumsum(sample, axis=1)[:, -1] - sample.sum(axis=1, dtype=np.float64))
        return float(
            np.nan_to_num(error / np.abs(sample).sum(axis=1, dtype=np.float64), posinf=0).max(initial=0)
        )


def term_count(node: Node, family: Family, args: list[Any], result: torch.Tensor) -> int:
    """How many terms are added up for one element of the result."""
    tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
    if (
        not tensors
        or not tensors[0].dim()
        or family in (Family.MOVES, Family.ARITHMETIC, Family.STEP, Family.QUANTIZE, Family.FUNCTION)
    ):
        return 1
    named = {name: arg for (name, _), arg in zip(node.args, args, strict=True)}
    first = tensors[0]
    if family is Family.PRODUCT:
        if "conv" in node.base_op:
            return tensors[1].numel() // max(result.shape[1], 1)
        return tensors[families.first_factor(node)].shape[-1]
    if family is Family.SOFTMAX or node.base_op == "cumsum":
        return int(first.shape[named.get("dim", -1)])
    if "kernel_size" in named:
        return int(math.prod(named["kernel_size"]) ** (2 if len(named["kernel_size"]) == 1 else 1))
    if "normalized_shape" in named:
        return int(math.prod(named["normalized_shape"]))
    if "group_norm" in node.base_op:
        return first.numel() // max(first.shape[0] * int(named.get("group", named.get("num_groups", 1))), 1)
    if "batch_norm" in node.base_op or "instance_norm" in node.base_op:
        return 1 if named.get("running_mean") is not None else first.numel() // max(first.shape[1], 1)
    if "sdpa" in node.base_op:
        return max(max(tensor.shape[-3:], default=1) for tensor in tensors)
    if family is Family.OTHER:
        return max(max(tensor.shape[-2:], default=1) for tensor in tensors)
    return max(first.numel() // max(result.numel(), 1), 1)
