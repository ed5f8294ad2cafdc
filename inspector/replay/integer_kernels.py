"""Finds the quantized operators that a backend runs in integers, so that a replay can be exact.

The graph spells such an operator as dequantize, a float operator, and quantize. A backend adds up
integers instead, and rounds once. The two differ by a step now and then, and later layers enlarge that.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from inspector.ir.graph import Graph, Node, Ref, make_node
from inspector.replay.kernels import INTEGER_KERNEL, BackendKernel
from inspector.replay.limits import refuse_huge_result
from inspector.replay.quantize_ops import quantize_per_channel, quantize_per_tensor

QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
_DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"
_DEQUANTIZE_CHANNELS = "quantized_decomposed.dequantize_per_channel.default"
# For each product, the arguments that hold its input, its weight and its bias.
_PRODUCTS = {
    "convolution": ("input", "weight", "bias"),
    "linear": ("input", "weight", "bias"),
    "addmm": ("mat1", "mat2", "self"),
    "mm": ("self", "mat2", ""),
}
_CONVOLUTION_OPTIONS = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")


@dataclass(frozen=True)
class Quantized:
    integers: Tensor
    scale: float
    zero_point: int

    @property
    def steps(self) -> Tensor:
        return self.integers.long() - self.zero_point


@dataclass(frozen=True)
class Arithmetic:
    """How a backend rounds. `None` is for an operator whose integer arithmetic we do not know."""

    # From the sums of products, and the scales of the input, the weight and the result: steps of the result.
    requantize: Callable[[Tensor, float, Tensor, float], Tensor]
    # These take the operands and the result's scale and zero point, and return the result's integers.
    add: Callable[[Quantized, Quantized, float, int], Tensor] | None = None
    multiply: Callable[[Quantized, Quantized, float, int], Tensor] | None = None
    mean: Callable[[Quantized, list[int], float, int], Tensor] | None = None
    # By operator: the activations that the backend applies before it rounds.
    fused_activations: Mapping[str, tuple[str, ...]] | None = None


def shifted(integers: Tensor, shift: Any) -> Tensor:
    """Divides by a power of two, and rounds ties up."""
    result: Tensor = (integers + (1 << shift - 1)) >> shift
    return result


def integer_kernel(
    graph: Graph, quantize: Node, arithmetic: Arithmetic, variants: Mapping[str, Arithmetic]
) -> BackendKernel | None:
    """The kernel that ends in this quantize node, if its operator is one that `arithmetic` covers."""
    operator, activation = graph.producers.get(quantize.inputs[0]), None
    if operator and operator.base_op in ("relu", "hardtanh"):
        activation, operator = operator, graph.producers.get(operator.inputs[0])
        fusable = (arithmetic.fused_activations or {}).get(operator.base_op, ()) if operator else ()
        if activation.base_op not in fusable:
            return None
    if operator is None or not all(
        _only_quantized(graph, each, activation) for each in (operator, activation)
    ):
        return None
    found = (
        _product(graph, operator) if operator.base_op in _PRODUCTS else _others(graph, operator, arithmetic)
    )
    if found is None:
        return None
    compute, tensors, read = found
    operands = (
        graph.tensors.get(each.name) for key, each in tensors.items() if key in ("source", "first", "second")
    )
    if any(each and each.dtype not in ("int8", "uint8") for each in operands):
        return None
    substitute = make_node(quantize.name, INTEGER_KERNEL, tuple(tensors.items()), quantize.outputs)
    finish = partial(_finished, compute, quantize, activation)
    return BackendKernel(
        partial(finish, arithmetic),
        {code: partial(finish, each) for code, each in variants.items()},
        substitute,
        (*read, operator, *filter(None, [activation])),
    )


# What computes the result's integers, the tensors that it takes, and the nodes that led to the operator.
_Found = tuple[Callable[..., Tensor], dict[str, Any], list[Node]]


def _only_quantized(graph: Graph, node: Node | None, activation: Node | None) -> bool:
    """A result that is also read as floats is computed in floats."""
    readers = graph.consumers.get(node.outputs[0], []) if node else []
    is_returned = node is not None and Ref(node.outputs[0]) in graph.outputs
    return not is_returned and all(each.op == QUANTIZE or each is activation for each in readers)


def _maker(graph: Graph, value: Any, *ops: str) -> Node | None:
    node = graph.producers.get(value.name) if isinstance(value, Ref) else None
    return node if node and node.op in ops else None


def _product(graph: Graph, operator: Node) -> _Found | None:
    source, weight, bias = map(operator.arg, _PRODUCTS[operator.base_op])
    read = []
    if operator.base_op in ("addmm", "mm"):
        transposed = _maker(graph, weight, "aten.permute_copy.default", "aten.t_copy.default")
        if not transposed or tuple(transposed.arg("dims", (1, 0))) != (1, 0):
            return None
        weight, read = transposed.arg("self"), [transposed]
    inputs, weights = (
        _maker(graph, source, _DEQUANTIZE),
        _maker(graph, weight, _DEQUANTIZE, _DEQUANTIZE_CHANNELS),
    )
    if not inputs or not weights or (operator.arg("alpha", 1), operator.arg("beta", 1)) != (1, 1):
        return None
    if integer_bias := _maker(graph, bias, _DEQUANTIZE, _DEQUANTIZE_CHANNELS):
        bias, read = integer_bias.arg("input"), [*read, integer_bias]
    tensors = {
        "source": inputs.arg("input"),
        "weight": weights.arg("input"),
        "weight_scale": weights.arg("scales", weights.arg("scale")),
        "weight_zero": weights.arg("zero_points", weights.arg("zero_point")),
        "bias": bias,
    }
    return (
        partial(_compute_product, operator, inputs, weights.arg("axis", 0)),
        tensors,
        [inputs, weights, *read],
    )


def _others(graph: Graph, operator: Node, arithmetic: Arithmetic) -> _Found | None:
    kernels = {
        "add": arithmetic.add,
        "sub": arithmetic.add,
        "mul": arithmetic.multiply,
        "mean": arithmetic.mean,
    }
    if not kernels.get(operator.base_op) or operator.arg("alpha", 1) != 1:
        return None
    names = ("self",) if operator.base_op == "mean" else ("self", "other")
    operands = [each for name in names if (each := _maker(graph, operator.arg(name), _DEQUANTIZE))]
    if len(operands) < len(names):
        return None
    tensors = {name: each.arg("input") for name, each in zip(("first", "second"), operands, strict=False)}
    return partial(_compute_other, operator, operands), tensors, operands


def _finished(
    compute: Callable[..., Tensor],
    quantize: Node,
    activation: Node | None,
    arithmetic: Arithmetic,
    /,
    **tensors: Any,
) -> Tensor:
    scale, zero_point, lowest, highest = map(quantize.arg, ("scale", "zero_point", "quant_min", "quant_max"))
    dtype = getattr(torch, quantize.arg("dtype").name)
    if activation:
        is_relu = activation.base_op == "relu"
        limits = (
            [0.0, torch.inf] if is_relu else [activation.arg("min_val", -1.0), activation.arg("max_val", 1.0)]
        )
        lowest, highest = quantize_per_tensor(
            torch.tensor(limits).float(), scale, zero_point, lowest, highest, dtype
        ).tolist()
    return compute(arithmetic, scale, zero_point, **tensors).clamp(lowest, highest).to(dtype)


def _quantized(dequantize: Node, integers: Tensor) -> Quantized:
    return Quantized(integers, dequantize.arg("scale"), dequantize.arg("zero_point"))


def _compute_other(
    operator: Node,
    operands: list[Node],
    arithmetic: Arithmetic,
    scale: float,
    zero_point: int,
    /,
    **tensors: Tensor,
) -> Tensor:
    refuse_huge_result(operator, [*tensors.values(), *[None] * (len(operator.args) - len(tensors))])
    first, *rest = map(_quantized, operands, tensors.values())
    if operator.base_op == "mean":
        assert arithmetic.mean
        dims = list(operator.arg("dim") or range(first.integers.dim()))
        means = arithmetic.mean(first, dims, scale, zero_point)
        return means if operator.arg("keepdim") else means.squeeze(dims)
    second = rest[0]
    if operator.base_op == "sub":
        second = Quantized(second.integers, -second.scale, second.zero_point)
    combine = arithmetic.multiply if operator.base_op == "mul" else arithmetic.add
    assert combine
    return combine(first, second, scale, zero_point)


def _compute_product(
    operator: Node,
    dequantize: Node,
    axis: int,
    arithmetic: Arithmetic,
    scale: float,
    zero_point: int,
    /,
    *,
    source: Tensor,
    weight: Tensor,
    weight_scale: Any,
    weight_zero: Any,
    bias: Tensor | None,
) -> Tensor:
    # Float64 holds these sums exactly, and torch has no integer convolution.
    given, kernel = _quantized(dequantize, source), weight.double()
    if weight_zero is not None:
        along_axis = [-1 if dim == axis else 1 for dim in range(weight.dim())]
        kernel -= torch.as_tensor(weight_zero).reshape(along_axis)
    steps, by_channel = source.double() - given.zero_point, [-1]
    if operator.base_op == "convolution":
        options = {name: operator.arg(name) for name in _CONVOLUTION_OPTIONS}
        arguments = {"input": steps, "weight": kernel} | options | {"padding": list(options["padding"])}
        refuse_huge_result(operator, [arguments.get(name) for name, _ in operator.args])
        sums, by_channel = (
            torch.convolution(steps, kernel, None, *options.values()),
            [-1, *[1] * (source.dim() - 2)],
        )
    else:
        sums = steps @ kernel.T
    channels = sums.shape[-len(by_channel)]
    if isinstance(weight_scale, Tensor):
        # A transposed convolution's groups share their scales.
        weight_scale = weight_scale.repeat(channels // weight_scale.numel())
    if bias is not None:
        sums += _integer_bias(bias, weight_scale * given.scale).reshape(by_channel)
    scales = torch.as_tensor(weight_scale, dtype=torch.float64).reshape(by_channel)
    return arithmetic.requantize(sums, given.scale, scales, scale) + zero_point


def _integer_bias(bias: Tensor, scale: Any) -> Tensor:
    """Lowering rounds a float bias to a multiple of the input's scale times the weight's."""
    limits = (-(2**31), 2**31 - 1, torch.float64)
    if not bias.is_floating_point():
        return bias
    if isinstance(scale, Tensor):
        return quantize_per_channel(bias, scale, torch.zeros_like(scale), 0, *limits)
    return quantize_per_tensor(bias, scale, 0, *limits)
