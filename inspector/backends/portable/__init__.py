"""The kernels outside any delegate. They compute in the tensor's own dtype."""

from __future__ import annotations

from inspector.backends.record import Backend, Kernel, Numerics
from inspector.ir.graph import Graph, Node

PORTABLE = "portable"


def _kernel_for(graph: Graph, node: Node) -> Kernel | None:
    if not node.op.startswith("quantized_decomposed.choose_qparams"):
        return None
    from inspector.backends.portable.kernels import KERNELS

    return KERNELS.get(node.op)


BACKEND = Backend(PORTABLE, Numerics(narrower=(), kernel_for=_kernel_for), name=PORTABLE)
