"""The operators that hold a graph, and the nodes that we add when we flatten them."""

from inspector.ir.graph import Node

COND = "higher_order.cond"
MAP = "higher_order.map_impl"
GRAD_MODE = "higher_order.wrap_with_set_grad_enabled"
CALL_DELEGATE = "higher_order.executorch_call_delegate"

# These connect a flattened body to the graph around it.
GLUE = "etinspect.alias"
STACK = "etinspect.stack"
# Stands for the copy that stores a mutated buffer.
WRITE_BACK = "etinspect.copy_"


def is_glue(node: Node) -> bool:
    return node.op in (GLUE, STACK)
