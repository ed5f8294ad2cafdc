"""Vulkan. It names each shader in JSON, and times it on the GPU's clock."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from inspector.backends.record import (
    Backend,
    Identifiers,
    InferredNodes,
    InnerEvent,
    Kernel,
    Numerics,
    Reading,
    plain_reading,
)
from inspector.ir.graph import Graph, Node


def _is_shader(event: InnerEvent) -> bool:
    return event.name.startswith("{") and "kernel_name" in event.name


def _shader_in(name: str) -> tuple[str, str]:
    """The operator that ran the shader, as in `aten.add.Tensor`, and its key in the delegate map."""
    try:
        operator = json.loads(name)["operator"]
        return str(operator["name"]), str(operator["delegate_node_id"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return name, name


def _kind_of(operator: str) -> str:
    """Vulkan has operators of its own for a convolution with its activation, and for a matrix product."""
    base = operator.split(".")[1] if operator.count(".") > 1 else operator
    return "convolution" if base.startswith("conv") else "linear" if base in ("addmm", "mm") else base


def _nodes_named(name: str, identifiers: Identifiers, nodes: Sequence[Node]) -> Sequence[Node]:
    """Its passes may give out handles of their own, so the operator has to agree too."""
    operator, key = _shader_in(name)
    mapped = identifiers.get(key, ())
    return mapped if name == key or any(_kind_of(each.op) == _kind_of(operator) for each in mapped) else ()


def _infer_nodes(names: Sequence[str], nodes: Sequence[Node]) -> dict[int, InferredNodes]:
    """Operators of a kind run in the graph's order. One operator may run several shaders."""
    shaders, ranks, alike = list(map(_shader_in, names)), dict[str, dict[str, int]](), dict[str, list[Node]]()
    for operator, key in shaders:
        known = ranks.setdefault(_kind_of(operator), {})
        known.setdefault(key, len(known))
    for node in nodes:
        alike.setdefault(_kind_of(node.op), []).append(node)
    found = {}
    for index, (operator, key) in enumerate(shaders):
        order, candidates = ranks[_kind_of(operator)], alike.get(_kind_of(operator), [])
        if candidates:
            found[index] = InferredNodes(
                [candidates[order[key]]] if len(order) == len(candidates) else candidates
            )
    return found


def _kernel_for(graph: Graph, node: Node) -> Kernel | None:
    from inspector.backends.vulkan.kernels import kernel_for

    return kernel_for(graph, node)


def _partitioners(name: str) -> list[Any]:
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return [VulkanPartitioner()]


def _quantizer(name: str) -> Any:
    """Quantizes the weights of linear layers."""
    from executorch.backends.vulkan.quantizer import vulkan_quantizer as vulkan

    return vulkan.VulkanQuantizer().set_global(vulkan.get_symmetric_quantization_config())


BACKEND = Backend(
    "VulkanBackend",
    Numerics(narrower=("float16",), kernel_for=_kernel_for),
    lambda specs: "float16" if any(specs.get("force_fp16", b"")) else "float32",
    recognizes=_is_shader,
    read_event=lambda event: Reading("own clock", "ns") if _is_shader(event) else plain_reading(event),
    operator_of=lambda name: _shader_in(name)[0],
    is_operator=lambda name: _is_shader(InnerEvent(name)),
    nodes_named=_nodes_named,
    infer_nodes=_infer_nodes,
    name="vulkan",
    partitioners=_partitioners,
    quantizers={"int8": _quantizer},
    library="vulkan_backend",
)
