"""The operators that hold a graph, and the nodes that we add when we flatten them."""

from inspector.ir.graph import Graph, Node

COND = "higher_order.cond"
MAP = "higher_order.map_impl"
SCAN = "higher_order.scan"
GRAD_MODE = "higher_order.wrap_with_set_grad_enabled"
CALL_DELEGATE = "higher_order.executorch_call_delegate"

# These connect a flattened body to the graph around it.
GLUE = "etinspect.alias"
STACK = "etinspect.stack"
# Stands for the copy that stores a mutated buffer, or a value that `scan` carries.
WRITE_BACK = "etinspect.copy_"


def holds_graph(node: Node) -> bool:
    return any(isinstance(value, Graph) for _, value in node.args)


def is_unknown_construct(node: Node) -> bool:
    return (
        node.op.startswith("higher_order.")
        and holds_graph(node)
        and node.op not in (COND, MAP, SCAN, GRAD_MODE)
    )


def is_glue(node: Node) -> bool:
    return node.op in (GLUE, STACK)
