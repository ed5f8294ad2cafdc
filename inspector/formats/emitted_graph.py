"""Restores the edge graph of a record that was made after `to_executorch()`, as Arm's script makes them.

That call changes the edge graph in place. Each operator becomes its out variant and writes to a
`memory.alloc` node, and each node's debug handle is replaced by the number of its instruction.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from inspector.ir.graph import Graph, Node, Ref, TensorMeta, TorchConstant, make_node, refs_in

_ALLOC, _VIEW, _STORE = "memory.alloc", "executorch.exir.memory.view", "aten.copy_.default"
# Other out variants are named by a rule: `Tensor_out` for `Tensor`, and `out` for `default`.
_IRREGULAR_OVERLOADS = {
    **dict.fromkeys(("add.out", "div.out", "mul.out", "sub.out"), "Tensor"),
    **dict.fromkeys(("any.all_out", "max.unary_out", "mean.dtype_out", "min.unary_out"), "default"),
    **dict.fromkeys(("max_pool2d_with_indices_backward.grad_input", "topk.values"), "default"),
    **dict.fromkeys(("any.out", "max.dim_max", "mean.out", "min.dim_min", "var.out"), "dim"),
    "arange.start_out": "start_step",
    "div.out_mode": "Tensor_mode",
    "empty.out": "memory_format",
    "prod.int_out": "dim_int",
    "sum.IntList_out": "dim_IntList",
}
# The out variants of these have no dtype argument, since the output's dtype says it.
DTYPE_FROM_OUTPUT = frozenset(
    {"arange", "empty", "full", "full_like", "ones", "rand", "randn", "scalar_tensor", "zeros"}
    | {"_to_copy", "_to_dim_order_copy", "_empty_dim_order"}
)


def functional_operator(out_variant: str) -> str:
    """`aten.add.Tensor` for `aten.add.out`."""
    name, _, overload = out_variant.rpartition(".")
    regular = overload.removesuffix("out").rstrip("_").replace("Tensor", "tensor", "aten." not in name)
    return f"{name}.{_IRREGULAR_OVERLOADS.get(out_variant.removeprefix('aten.'), regular or 'default')}"


def restored_nodes(
    nodes: Sequence[Node], tensors: Mapping[str, TensorMeta], handles: Mapping[int, tuple[int, ...]]
) -> tuple[Node, ...]:
    """`handles` is the record's map by instruction. The nodes of any other graph come back as they are."""
    # Where an operator returns a list, its results are listed under the alloc node.
    allocated = {node.name: node.outputs for node in nodes if node.op == _ALLOC}
    restored = []
    for node in nodes:
        written = [name for name in node.inputs if name in allocated]
        if node.op == _VIEW:
            (_, tensor), (_, sizes) = node.args
            node = replace(node, op="aten.view_copy.default", args=(("self", tensor), ("size", sizes)))
        elif written:
            outputs = node.outputs or allocated[written[0]]
            args = tuple(arg for arg in node.args if allocated.keys().isdisjoint(refs_in(arg[1])))
            if node.base_op in DTYPE_FROM_OUTPUT:
                args += (("dtype", TorchConstant(tensors[outputs[0]].dtype)),)
            handle = next(iter(handles.get(-1 if node.handle is None else node.handle, ())), None)
            node = make_node(node.name, functional_operator(node.op), args, outputs, handle, node.metadata)
        if node.op != _ALLOC:
            restored.append(node)
    return tuple(restored)


def with_stores_as_outputs(graph: Graph, mutated: Sequence[str]) -> Graph:
    """The edge graph returns each mutated value first. The emitted one copies it to its placeholder."""
    stores = {node.inputs[0]: node for node in graph.nodes if node.op == _STORE}
    dropped = [stores[holder] for holder in mutated]
    return replace(
        graph,
        nodes=tuple(node for node in graph.nodes if node not in dropped),
        outputs=(*(Ref(node.inputs[-1]) for node in dropped), *graph.outputs),
    )
