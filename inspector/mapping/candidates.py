"""The steps that could have run each node, by handle, kernel name, shape and data flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from inspector.errors import InspectorError
from inspector.formats.etdump import kernel_base
from inspector.ir.control_flow import WRITE_BACK, is_glue
from inspector.ir.graph import Graph, Node, Ref
from inspector.ir.writes import results_of, written_by
from inspector.mapping.steps import PRIMITIVE, Step
from inspector.mapping.unroll import Unrolled

# Emitting a program may turn the first into views, and drops the second where they change nothing.
_VIEWS = ("view_copy", "select_copy", "copy_")
_IDLE_WHEN_SAME = frozenset(
    {"alias_copy", "detach_copy", "lift_fresh_copy", "slice_copy", "clone", "dropout"}
    | {"_clone_dim_order", "_to_copy", "_to_dim_order_copy"}
)
# Emitting a program may fuse a node with the one that dequantizes its weight.
_FUSED = {"embedding_byte": "embedding", "embedding_4bit": "embedding", "embedding_2bit": "embedding"}
MAX_PAIRS = 50_000_000
_MAX_ROUNDS = 12


def logs_no_result(graph: Graph, node: Node) -> bool:
    """True for an operator that is called for what it writes. Its kernel logs a placeholder."""
    is_read = (value in graph.consumers or Ref(value) in graph.outputs for value in results_of(node))
    return bool(written_by(node)) and not any(is_read)


class Candidates:
    def __init__(self, unrolled: Unrolled, steps: Sequence[Step]) -> None:
        self.graph: Graph = unrolled.program.graph
        self.steps = steps
        self.key_of = {
            node: unrolled.keys.get(node, node.handle)
            for node in self.graph.nodes
            if node not in unrolled.pinned
        }
        self.parents = {
            node: [self.graph.producers[value] for value in node.inputs if value in self.graph.producers]
            for node in self.graph.nodes
        }
        # Node -> positions in `steps`, ascending.
        self.options: dict[Node, list[int]] = {node: [] for node in self.graph.nodes}
        # Nodes that some step must have run.
        self.required: set[Node] = set()
        self.groups: dict[int | None, list[Node]] = defaultdict(list)
        for node, key in self.key_of.items():
            if node.outputs and not is_glue(node):
                self.groups[key].append(node)
        self._pin(unrolled)
        self._match_keys()
        for _ in range(_MAX_ROUNDS):
            if not (self._prune_by_flow() | self._claim_sole_candidates()):
                break

    def by_step(self) -> list[list[Node]]:
        found: list[list[Node]] = [[] for _ in self.steps]
        for node, positions in self.options.items():
            for position in positions:
                found[position].append(node)
        return found

    def fits_results(self, node: Node, step: Step) -> bool:
        if step.logged is None or logs_no_result(self.graph, node):
            return True
        metas = [self.graph.tensors.get(value) for value in results_of(node)]
        return len(metas) == len(step.logged) and all(
            # A norm's mean and variance are empty in inference, whatever shape the graph gives them.
            meta is not None and (meta.admits(*logged) or (index > 0 and 0 in logged[1]))
            for index, (meta, logged) in enumerate(zip(metas, step.logged, strict=True))
        )

    def _pin(self, unrolled: Unrolled) -> None:
        position_of = {step.instruction: position for position, step in enumerate(self.steps)}
        self._pinned_steps = {position_of.get(instruction) for instruction in unrolled.pinned.values()}
        for node, instruction in unrolled.pinned.items():
            if instruction in position_of:
                self.options[node] = [position_of[instruction]]
                self.required.add(node)

    def _match_keys(self) -> None:
        slots: dict[int, list[int]] = defaultdict(list)
        for position, step in enumerate(self.steps):
            for key in step.keys if position not in self._pinned_steps else ():
                slots[key].append(position)
        pairs = sum(len(self.groups.get(key, ())) * len(each) for key, each in slots.items())
        if pairs + len(self.groups.get(None, ())) * len(self.steps) > MAX_PAIRS:
            raise InspectorError(
                "The record gives thousands of nodes and instructions one debug handle, which is past the "
                "limit. Export the model with that operator split into several."
            )
        for key, positions in slots.items():
            self._match_group(self.groups.get(key, []), positions, has_handle=key >= 0)
        # A pass may add a node without a handle, and then its kernel has none either.
        named = [p for key, each in slots.items() if key < 0 for p in each if self.steps[p].kernel]
        for node in self.groups.get(None, []):
            self.options[node] = sorted(p for p in named if self._fits(node, self.steps[p], True))

    def _match_group(self, nodes: list[Node], slots: list[int], *, has_handle: bool) -> None:
        kernels = [position for position in slots if not self.steps[position].is_delegate]
        delegates = sorted(set(slots) - set(kernels))
        views_ran = len(kernels) > sum(node.base_op != "view_copy" for node in nodes)
        rivals: dict[tuple[int, ...], list[Node]] = defaultdict(list)
        for node in nodes:
            rivals[tuple(k for k in kernels if self._fits(node, self.steps[k], views_ran))].append(node)
        lasting = [node for node in nodes if not self._may_vanish(node)]
        if len(lasting) <= len(slots) or (delegates and not has_handle):
            self.required.update(lasting)
        for fitting, alike in rivals.items():
            named = all(self.steps[position].kernel for position in fitting)
            all_kernels = named and len(fitting) >= len(alike)
            for node in alike:
                stays_out = all_kernels or node.op == WRITE_BACK
                self.options[node] = list(fitting) if stays_out else sorted([*fitting, *delegates])
        self.required.difference_update(node for node in nodes if not self.options[node])

    def _may_vanish(self, node: Node) -> bool:
        if node.base_op not in _IDLE_WHEN_SAME or not node.inputs:
            return node.base_op in _VIEWS
        before, after = (self.graph.tensors.get(each[0]) for each in (node.inputs, node.outputs))
        return before is None or after is None or (before.dtype, before.sizes) == (after.dtype, after.sizes)

    def _fits(self, node: Node, step: Step, views_ran: bool) -> bool:
        if step.kernel == PRIMITIVE:
            return node.outputs[0] not in self.graph.tensors
        if step.kernel is None:
            return (views_ran or node.base_op != "view_copy") and self.fits_results(node, step)
        return kernel_base(node.base_op) in (step.kernel, _FUSED.get(step.kernel)) and self.fits_results(
            node, step
        )

    def _prune_by_flow(self) -> bool:
        """A node runs after its inputs and before its users, or in one delegate with them."""
        changed = False
        earliest: dict[Node, int] = {}
        for node in self.graph.nodes:
            bound = max((earliest[parent] for parent in self.parents[node]), default=0)
            changed |= self._keep(node, [p for p in self.options[node] if p >= bound])
            if node in self.required:
                first = self.options[node][0]
                bound = max(bound, first + (not self.steps[first].is_delegate))
            earliest[node] = bound
        latest = dict.fromkeys(self.graph.nodes, len(self.steps))
        for node in reversed(self.graph.nodes):
            bound = latest[node]
            changed |= self._keep(node, [p for p in self.options[node] if p <= bound])
            if node in self.required:
                last = self.options[node][-1]
                bound = min(bound, last - (not self.steps[last].is_delegate))
            for parent in self.parents[node]:
                latest[parent] = min(latest[parent], bound)
        return changed

    def _claim_sole_candidates(self) -> bool:
        changed = False
        for position, nodes in enumerate(self.by_step()):
            if self.steps[position].is_delegate:
                continue
            bound = [node for node in nodes if node in self.required and self.options[node] == [position]]
            owners = nodes if len(nodes) == 1 else bound
            if len(owners) == 1 and position in self.options[owners[0]]:
                self.required.add(owners[0])
                changed |= self._keep(owners[0], [position])
                for other in nodes:
                    if other is not owners[0]:
                        changed |= self._keep(other, [p for p in self.options[other] if p != position])
        return changed

    def _keep(self, node: Node, options: list[int]) -> bool:
        # Where the files contradict each other, a node keeps what its handle says.
        if len(options) == len(self.options[node]) or (not options and node in self.required):
            return False
        self.options[node] = options
        return True
