"""Operators that write to an argument, such as a cache update, in a graph whose values never change.

Such a node has the extra argument `WRITES`, which names the written ones. Their new values are its last
outputs, after the operator's own results.
"""

from __future__ import annotations

from inspector.ir.graph import Node, OperatorName, make_node

WRITES = "_writes"
_WRAPPER = "higher_order.auto_functionalized_v2"


def written_by(node: Node) -> tuple[str, ...]:
    return node.args[-1][1] if node.args and node.args[-1][0] == WRITES else ()


def results_of(node: Node) -> tuple[str, ...]:
    """What the kernel returns, and so what it logs."""
    return node.outputs[: len(node.outputs) - len(written_by(node))]


def unwrapped(node: Node) -> Node:
    """Export wraps such an operator, and the device runs it bare. A write to a view stays wrapped."""
    if node.op != _WRAPPER or not isinstance(operator := node.args[0][1], OperatorName):
        return node
    bases = node.arg("_all_bases", ())
    hidden = {key: value for key, value in node.args[1:] if key.startswith("_") and key != "_all_bases"}
    written = {
        index: key[1:].removesuffix("_base_index") for key, index in hidden.items() if index is not None
    }
    if not all(key.endswith("_base_index") for key in hidden) or set(written) != set(range(len(bases))):
        return node
    args = [(key, value) for key, value in node.args[1:] if not key.startswith("_")]
    names = tuple(written[index] for index in range(len(bases)))
    args += [*zip(names, bases, strict=True), (WRITES, names)]
    return make_node(node.name, operator.name, tuple(args), node.outputs, node.handle, node.metadata)
