"""A backend's own arithmetic for a node, where that is not what the graph says."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.ir.graph import Node

# The operator of a node that stands for several, which a backend computes in one integer kernel.
INTEGER_KERNEL = "etinspect.integer_kernel.default"
# An argument of a quantize node that the backend rounds exactly as our kernel for it does.
ROUNDS_EXACTLY = "rounds_exactly"


@dataclass(frozen=True, eq=False)
class BackendKernel:
    """Its functions take the node's arguments by name."""

    function: Callable[..., Any]
    # What some builds or devices compute instead, by the code of the finding that describes it.
    variants: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # The node to evaluate in place of the graph's, and the earlier nodes whose work it includes.
    substitute: Node | None = None
    includes: Sequence[Node] = ()

    def __call__(self, /, **arguments: Any) -> Any:
        return self.function(**arguments)
