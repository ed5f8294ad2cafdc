"""Where Vulkan's shaders may compute something other than the graph says. A replay confirms each."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

from torch import Tensor
from torch.nn import functional

from inspector.ir.graph import Graph, Node
from inspector.replay.integer_kernels import QUANTIZE
from inspector.replay.kernels import BackendKernel
from inspector.replay.quantize_ops import QUANTIZE_OPS

_FUSED = ("convolution", "linear", "addmm", "mm", "add")


@lru_cache(maxsize=4096)
def kernel_for(graph: Graph, node: Node) -> BackendKernel | None:
    if node.op == "aten.gelu.default":
        return BackendKernel(_gelu, {"variant_tanh_gelu": partial(_gelu, form="tanh")})
    if node.op == "torchao.quantize_affine.default" and set(node.arg("block_size")[:-1]) <= {1}:
        return BackendKernel(QUANTIZE_OPS[node.op], {"variant_float_activations": _unrounded_rows})
    if node.op == QUANTIZE and not _is_fused(graph, node):
        return BackendKernel(QUANTIZE_OPS[node.op], {"variant_erased_pairs": _unrounded})
    return None


def _gelu(*, self: Tensor, approximate: str = "none", form: str | None = None) -> Tensor:
    return functional.gelu(self, approximate=form or approximate)


def _unrounded(input: Tensor, scale: Any, zero_point: Any, **_: Any) -> Tensor:
    """Floats in units of steps, from which the dequantize node that follows gets the input back."""
    steps: Tensor = input / scale + zero_point
    return steps


def _unrounded_rows(input: Tensor, scale: Tensor, zero_point: Tensor | None = None, **_: Any) -> Tensor:
    by_row = (*input.shape[:-1], 1)
    return _unrounded(input, scale.reshape(by_row), 0 if zero_point is None else zero_point.reshape(by_row))


def _is_fused(graph: Graph, quantize: Node) -> bool:
    """Whether an integer operator makes the value or reads it."""
    maker = graph.producers.get(quantize.inputs[0])
    maker = graph.producers.get(maker.inputs[0]) if maker and maker.base_op == "relu" else maker
    readers = [
        r
        for each in graph.consumers.get(quantize.outputs[0], ())
        for r in graph.consumers.get(each.outputs[0], ())
    ]
    return any(each is not None and each.base_op in _FUSED for each in (maker, *readers))
