"""The map: each instruction with its handles, nodes, module and source line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.backends.portable import PORTABLE
from inspector.errors import InspectorError
from inspector.ir.control_flow import is_glue
from inspector.ir.graph import Node
from inspector.mapping.method import Method
from inspector.mapping.placement import Placement
from inspector.mapping.steps import Step, make_steps
from inspector.mapping.unroll import TraceMismatchError, unroll

COLUMNS = (
    *("method", "instruction", "debug_handles", "edge_nodes", "aten_nodes"),
    *("op", "module", "source", "backend", "evidence"),
)
_PRIMITIVES = "executorch_prim"
# The kernels of these namespaces go by the ATen operator that they came from.
_STANDARD = ("aten", "dim_order_ops", "quantized_decomposed", "torchao")


@dataclass(frozen=True)
class InstructionInfo:
    """With the evidence "by handle", `edge_nodes` lists all that the instruction may have run."""

    method: str
    instruction: int
    debug_handles: tuple[int, ...]
    edge_nodes: tuple[str, ...]
    aten_nodes: tuple[str, ...]
    op: str | None
    module: str | None
    source: str | None
    backend: str
    evidence: str
    nodes: tuple[Node, ...] = field(repr=False)
    # For a delegate: the backend's own identifiers, as text, and the nodes that each covers.
    identifiers: Mapping[str, tuple[Node, ...]] = field(repr=False)

    # Whether `op` is the program's name for a kernel that the recorded graph lacks.
    is_renamed: bool = False

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS}


def static_placement(method: Method, kernel_names: Mapping[int, str] | None = None) -> Placement:
    """Places the nodes without a run. The program, or a dump's kernel names, leave fewer guesses."""
    flow = method.flow
    names = flow.names if flow else kernel_names or {}
    order = list(flow.names if flow else method.maps.handles)
    try:
        unrolled = unroll(method.program, method.maps, static=flow is not None)
    except TraceMismatchError as error:
        raise InspectorError(f"{method.record.name} is damaged: {error}. Write the record again.") from None
    return Placement(
        unrolled, make_steps(order, method.maps, names, flow, flow.signatures() if flow else None), flow
    )


def map_instructions(method: Method, kernel_names: Mapping[int, str] | None = None) -> list[InstructionInfo]:
    placement = static_placement(method, kernel_names)
    rows = []
    for position, step in enumerate(placement.steps):
        members = placement.members[position]
        kernel = _other_kernel(method, step, members)
        if not step.handles and not members and not step.is_delegate and not kernel:
            continue
        named = step.kernel is not None or not method.maps.delegates
        certain = members and placement.is_certain(position) and (named or _is_forced(placement, position))
        by_handle = [
            node for key in dict.fromkeys(step.handles) for node in placement.candidates.groups.get(key, [])
        ]
        nodes = members if certain else placement.possible[position] or by_handle
        about = method.describe(nodes)
        rows.append(
            InstructionInfo(
                method=method.name,
                instruction=step.instruction,
                debug_handles=tuple(dict.fromkeys(step.handles)) or about.debug_handles,
                edge_nodes=about.edge_nodes,
                aten_nodes=about.aten_nodes,
                op=kernel or about.op,
                module=about.module,
                source=about.source,
                backend=step.backend or PORTABLE,
                evidence="exact" if certain else "by handle",
                nodes=tuple(node for node in nodes if not is_glue(node)),
                is_renamed=kernel is not None,
                identifiers=method.nodes_by_identifier(step.instruction, nodes),
            )
        )
    return rows


def _other_kernel(method: Method, step: Step, members: Sequence[Node]) -> str | None:
    """The program's own name for a kernel that a pass made after the last graph was recorded."""
    if method.plan is None or step.is_delegate or not 0 <= step.instruction < len(method.plan.instructions):
        return None
    namespace, _, name = method.plan.instructions[step.instruction].name.partition("::")
    if not name or namespace == _PRIMITIVES or (members and namespace in _STANDARD):
        return None
    return f"{namespace}.{name.partition('.')[0]}"


def _is_forced(placement: Placement, position: int) -> bool:
    """Whether the handles alone leave no choice, or the kernels' names settled all that share them."""
    step = placement.steps[position]
    if step.is_delegate and any(each.kernel for each in placement.steps):
        return True
    return set(placement.possible[position]) == set(placement.members[position])
