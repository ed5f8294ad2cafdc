"""Why XNNPACK's partitioner leaves a node to the portable kernels, worked out from the recorded graph.

The partitioner itself says nothing about most nodes, and only "invalid dtype" about many others. These rules
follow its configs, and a test holds them to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from inspector.findings import Finding, remark
from inspector.ir.graph import ExportedGraph, Node, Ref, TensorMeta

_QUANTIZING = {
    *("quantize_per_tensor", "dequantize_per_tensor"),
    *("quantize_affine", "dequantize_affine", "choose_qparams_affine"),
}
# These go to the backend only as part of a quantized layer.
_QUANTIZED_PARTS = {"dequantize_per_channel", "dequantize_per_channel_group", "choose_qparams"}
SINCE_1_6 = {"elu.default", "silu.default"}
OPERATORS = {
    *SINCE_1_6,
    *(f"{name}.Tensor" for name in ("add", "div", "mul", "slice_copy", "sub")),
    *("max.dim", "mean.dim", "pow.Tensor_Scalar", "upsample_bilinear2d.vec"),
    *(
        f"{name}.default"
        for name in (
            *("abs", "addmm", "avg_pool2d", "bmm", "cat", "ceil", "clamp", "clone", "constant_pad_nd"),
            *("convolution", "cos", "exp", "floor", "gelu", "hardswish", "hardtanh", "leaky_relu", "linear"),
            *("log", "max_pool2d", "maximum", "minimum", "mm", "neg", "permute_copy", "prelu", "relu"),
            *("rsqrt", "sigmoid", "sin", "sqrt", "tanh", "unsqueeze_copy", "view_copy", "_clone_dim_order"),
            *("_native_batch_norm_legit_no_training", "_softmax", "_to_dim_order_copy", *_QUANTIZING),
        )
    ),
}
_FLOATS = ("float32", "float16")
# From a node and its first tensor: the argument that is refused, its value, and what the backend wants.
Objection = tuple[str, Any, str]
Rule = Callable[[Node, TensorMeta], Iterator[Objection]]


def refusal(program: ExportedGraph, node: Node) -> Finding | None:
    """`None` where the node meets every rule."""
    tensors = program.graph.tensors
    if node.base_op in _QUANTIZING | _QUANTIZED_PARTS:
        return remark("refused_quantization")
    # A pooling that the backend refused is then decomposed into the form with indices.
    operator = node.op.partition(".")[2].replace("max_pool2d_with_indices", "max_pool2d")
    if operator not in OPERATORS:
        return remark("refused_operator", op=node.op.removesuffix(".default"))
    inputs = [tensors[name] for name in node.inputs if name in tensors]
    if len(inputs) < len(node.inputs):
        return remark("refused_computed_size")
    # The second result of a maximum holds its indices.
    for tensor in (*inputs, *(tensors[name] for name in node.outputs[:1] if name in tensors)):
        if tensor.dtype not in _FLOATS:
            return remark("refused_dtype", dtype=tensor.dtype, accepted=" and ".join(_FLOATS))
        if 0 in tensor.sizes:
            return remark("refused_empty", tensor=str(tensor))
    if len(dtypes := tuple(dict.fromkeys(each.dtype for each in inputs))) > 1:
        return remark("refused_mixed_dtypes", dtypes=dtypes)
    rule = _RULES.get(operator.partition(".")[0])
    for name, value, wanted in rule(node, inputs[0]) if rule and inputs else ():
        shown = list(value) if isinstance(value, tuple) else value
        return remark("refused_argument", name=name, value=str(shown), wanted=wanted)
    return _computed_weight(program, node) or _dynamic_size(program, node) or _other_results(program, node)


def _computed_weight(program: ExportedGraph, node: Node) -> Finding | None:
    for name in ("weight", "bias") if node.base_op in ("convolution", "linear", "prelu") else ():
        value = node.arg(name)
        if isinstance(value, Ref) and value.name not in program.weight_names:
            producer = program.graph.producers.get(value.name)
            if producer is None or "dequantize" not in producer.base_op:
                return remark("refused_computed_weight", name=name)
    return None


def _dynamic_size(program: ExportedGraph, node: Node) -> Finding | None:
    needs_static = node.base_op in ("slice_copy", "upsample_bilinear2d") or node.arg("ceil_mode")
    tensors = (program.graph.tensors[name] for name in (*node.inputs, *node.outputs) if needs_static)
    dynamic = next((each for each in tensors if None in each.sizes), None)
    return remark("refused_dynamic_size", tensor=str(dynamic)) if dynamic else None


def _other_results(program: ExportedGraph, node: Node) -> Finding | None:
    graph = program.graph
    if node.base_op in ("max", "max_pool2d_with_indices"):
        is_read = any(name in graph.consumers or Ref(name) in graph.outputs for name in node.outputs[1:])
        return remark("refused_indices") if is_read else None
    if node.base_op in ("clone", "_clone_dim_order", "_to_dim_order_copy"):
        before, after = graph.tensors[node.inputs[0]], graph.tensors[node.outputs[0]]
        if before.dtype != after.dtype:
            return remark("refused_conversion", before=before.dtype, after=after.dtype)
        if before.dim_order != after.dim_order and "clone" in node.base_op:
            return remark("refused_conversion", before=str(before.dim_order), after=str(after.dim_order))
    return None


def _pair(value: Any) -> list[int]:
    return (list(value) * 2)[:2] if isinstance(value, tuple) else [value, value]


def _alpha(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if node.arg("alpha", 1) != 1:
        yield "alpha", node.arg("alpha"), "1"


def _average_pool(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    height, width = _pair(node.arg("kernel_size"))
    if node.arg("ceil_mode"):
        yield "ceil_mode", True, "False"
    if node.arg("count_include_pad", True) and any(_pair(node.arg("padding", 0))):
        yield "padding", node.arg("padding"), "0, unless count_include_pad is False"
    if node.arg("divisor_override") not in (None, height * width):
        yield "divisor_override", node.arg("divisor_override"), "the size of the window"


def _max_pool(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    window = _pair(node.arg("kernel_size"))
    if any(
        step > size for step, size in zip(_pair(node.arg("stride") or tuple(window)), window, strict=True)
    ):
        yield "stride", node.arg("stride"), f"at most the kernel size, {window}"


def _rank_4(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if len(tensor.sizes) != 4:
        yield "input's rank", len(tensor.sizes), "4"


def _mean(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    yield from _rank_4(node, tensor)
    if sorted(axis % 4 for axis in node.arg("dim") or ()) != [2, 3]:
        yield "dim", node.arg("dim"), "the last two axes"
    if not node.arg("keepdim"):
        yield "keepdim", False, "True"
    if dtype := node.arg("dtype"):
        yield "dtype", dtype.name, "None"


def _softmax(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if node.arg("dim") not in (-1, len(tensor.sizes) - 1):
        yield "dim", node.arg("dim"), "the last axis"


def _unsqueeze(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if node.arg("dim") not in (-1, len(tensor.sizes)):
        yield "dim", node.arg("dim"), "the last axis"


def _power(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if repr(node.arg("exponent")) != "2":
        yield "exponent", node.arg("exponent"), "the integer 2"


def _slice(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if node.arg("step", 1) != 1:
        yield "step", node.arg("step"), "1"


def _pad(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if min(node.arg("pad"), default=0) < 0:
        yield "pad", node.arg("pad"), "no negative amount"


def _concatenation(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if len(node.inputs) < 2:
        yield "number of different tensors", len(node.inputs), "at least 2"


def _convolution(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if len(tensor.sizes) > 4:
        yield "input's rank", len(tensor.sizes), "3 or 4"


def _gelu(node: Node, tensor: TensorMeta) -> Iterator[Objection]:
    if tensor.dtype != "float32":
        yield "input's dtype", tensor.dtype, "float32"


_RULES: dict[str, Rule] = {
    "add": _alpha,
    "sub": _alpha,
    "avg_pool2d": _average_pool,
    "max_pool2d": _max_pool,
    "max": _rank_4,
    "mean": _mean,
    "_softmax": _softmax,
    "unsqueeze_copy": _unsqueeze,
    "pow": _power,
    "slice_copy": _slice,
    "constant_pad_nd": _pad,
    "cat": _concatenation,
    "convolution": _convolution,
    "gelu": _gelu,
}
