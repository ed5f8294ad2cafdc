"""Decides which step ran which nodes, by walking the steps in order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations, islice

from inspector.ir.control_flow import WRITE_BACK
from inspector.ir.graph import Node, refs_in
from inspector.mapping.boundary import Boundary, find_boundary, handle_count, misfit
from inspector.mapping.candidates import Candidates
from inspector.mapping.program_flow import ProgramFlow
from inspector.mapping.steps import Step
from inspector.mapping.unroll import Unrolled

_MAX_CHOICES = 400
PRODUCTS = ("addmm", "mm", "bmm")


class Placement:
    """Positions index `steps`."""

    def __init__(self, unrolled: Unrolled, steps: Sequence[Step], flow: ProgramFlow | None = None) -> None:
        self.program = unrolled.program
        self.graph = unrolled.program.graph
        self.steps = steps
        self.flow = flow
        self.returned = {value: index for index, value in enumerate(refs_in(self.graph.outputs))}
        self.candidates = Candidates(unrolled, steps)
        self.possible = self.candidates.by_step()
        self.members: list[list[Node]] = [[] for _ in steps]
        self.position_of: dict[Node, int] = {}
        self.boundaries: dict[int, Boundary] = {}
        # Nodes that could trade places with another of their handle.
        self.tied: set[Node] = set()
        # Delegates whose members are the best of several answers, or fit nothing well.
        self.guessed: set[int] = set()
        self._passed: set[Node] = set()
        self._in_graph_order = not any(step.is_delegate for step in steps)
        for position, step in enumerate(steps):
            chosen = self._choose_partition(position) if step.is_delegate else self._choose_kernel(position)
            self._settle(position, chosen)

    @cached_property
    def unplaced_products(self) -> list[Node]:
        return [
            node for node in self.graph.nodes if node.base_op in PRODUCTS and node not in self.position_of
        ]

    def is_certain(self, position: int) -> bool:
        return position not in self.guessed and self.tied.isdisjoint(self.members[position])

    def producing_positions(self, node: Node) -> set[int]:
        """The steps whose results the node reads, seen through nodes that no step ran."""
        found, seen, pending = set(), set(), list(self.candidates.parents[node])
        while pending:
            parent = pending.pop()
            if parent in self.position_of:
                found.add(self.position_of[parent])
            elif parent not in seen:
                seen.add(parent)
                pending.extend(self.candidates.parents[parent])
        return found

    def _is_settled(self, node: Node) -> bool:
        return node in self.position_of or node in self._passed

    def _unsettled_ancestors(self, nodes: Iterable[Node], within: set[Node] | None = None) -> set[Node]:
        found: set[Node] = set()
        pending = [parent for node in nodes for parent in self.candidates.parents[node]]
        while pending:
            node = pending.pop()
            if node not in found and not self._is_settled(node) and node not in (within or ()):
                found.add(node)
                if node not in self.candidates.required:
                    pending.extend(self.candidates.parents[node])
        return found

    def _is_ready(self, node: Node, together_with: set[Node] | None = None) -> bool:
        return self.candidates.required.isdisjoint(self._unsettled_ancestors([node], together_with))

    def _settle(self, position: int, nodes: list[Node]) -> None:
        self.members[position] = nodes
        self.position_of.update(dict.fromkeys(nodes, position))
        skipped = self._unsettled_ancestors(nodes) - self.candidates.required
        self._passed |= skipped
        key_of = self.candidates.key_of
        for node in sorted([*skipped, *nodes], key=self.graph.order.__getitem__):
            if any(
                p in self.tied and key_of.get(p) == key_of.get(node) for p in self.candidates.parents[node]
            ):
                self.tied.add(node)

    def _choose_kernel(self, position: int) -> list[Node]:
        free = [node for node in self.possible[position] if not self._is_settled(node)]
        if len(free) <= 1:
            return free
        options = self.candidates.options
        if self._in_graph_order:
            # Only partitioning reorders a graph. A node with no later step to go to comes first.
            urgent = [n for n in free if n in self.candidates.required and options[n][-1] == position]
            return (urgent or free)[:1]
        ready = self._narrow_by_program(position, [node for node in free if self._is_ready(node)] or free)
        chosen = min(ready, key=lambda node: options[node][-1])
        rivals = [node for node in ready if (node.op, node.args) != (chosen.op, chosen.args)]
        if rivals and options[chosen][-1] != position:
            self.tied.update(ready)
        return [chosen]

    def _narrow_by_program(self, position: int, nodes: list[Node]) -> list[Node]:
        flow, instruction = self.flow, self.steps[position].instruction
        if flow is None or len(nodes) == 1 or instruction not in flow.producers:
            return nodes
        producers = flow.producers[instruction]

        def agrees(node: Node) -> bool:
            sources = self.producing_positions(node)
            arguments = (
                item for _, value in node.args for item in (value if isinstance(value, tuple) else [value])
            )
            literals = [item for item in arguments if type(item) in (int, float)]
            return flow.passes_numbers(instruction, literals) and all(
                self.steps[source].instruction in producers or not self.is_certain(source)
                for source in sources
            )

        return [node for node in nodes if agrees(node)] or nodes

    def _choose_partition(self, position: int) -> list[Node]:
        step, candidates = self.steps[position], self.candidates
        reachable: set[Node] = set()
        groups: dict[int | None, list[Node]] = defaultdict(list)
        for node in self.possible[position]:
            due = candidates.options[node] == [position] and node in candidates.required
            if not self._is_settled(node) and (due or self._is_ready(node, reachable)):
                reachable.add(node)
                groups[candidates.key_of.get(node)].append(node)
        counts = Counter(step.keys)
        choices = {
            key: list(self._choices(position, nodes, counts[key or 0])) if key and key > 0 else [nodes]
            for key, nodes in groups.items()
        }
        chosen = {key: each[0] for key, each in choices.items()}
        for key, each in choices.items():
            if len(each) > 1:
                scores = [self._score(step, {**chosen, key: choice}) for choice in each]
                best = min(scores)
                chosen[key] = each[scores.index(best)]
                if scores.count(best) > 1 or len(each) == _MAX_CHOICES:
                    self.guessed.add(position)
                    self.tied.update(groups[key])
        members = self._with_handleless(step, set(chain.from_iterable(chosen.values())))
        self.boundaries[position] = self._boundary(step, members)
        if misfit(self.graph, step, self.boundaries[position]):
            self.guessed.add(position)
        return sorted(members, key=self.graph.order.__getitem__)

    def _choices(self, position: int, nodes: list[Node], count: int) -> Iterator[list[Node]]:
        """The subsets of one handle's nodes that have as many members as the delegate lists."""
        weight = {node: handle_count(self.graph, node, self.returned) for node in nodes}
        candidates = self.candidates
        due = [n for n in nodes if n in candidates.required and candidates.options[n][-1] <= position]
        optional = [node for node in nodes if node not in due]
        missing = count - sum(weight[node] for node in due)
        if missing <= 0 or sum(weight[node] for node in optional) <= missing:
            yield due if missing <= 0 else nodes
            return
        sizes = range(missing, 0, -1) if max(weight.values()) > 1 else [missing]
        subsets = islice(chain.from_iterable(combinations(optional, size) for size in sizes), _MAX_CHOICES)
        fitting = [[*due, *subset] for subset in subsets if sum(weight[node] for node in subset) == missing]
        yield from fitting or [nodes]

    def _score(self, step: Step, chosen: dict[int | None, list[Node]]) -> tuple[int, int]:
        members = set(chain.from_iterable(chosen.values()))
        outside = self._unsettled_ancestors(members, members)
        # Leaving a node out is impossible where it must run first, or lies between two members.
        broken = sum(
            node in self.candidates.required or not members.isdisjoint(self.candidates.parents[node])
            for node in outside
            if self.candidates.key_of.get(node) is not None
        )
        return broken, misfit(self.graph, step, self._boundary(step, self._with_handleless(step, members)))

    def _with_handleless(self, step: Step, members: set[Node]) -> set[Node]:
        """A node that a pass added has no handle, and so is in no delegate's list."""
        key_of = self.candidates.key_of
        if not any(node in key_of and key_of[node] is None for node in self._neighbors(members)):
            return members
        before = {node for node in self._unsettled_ancestors(members, members) if key_of.get(node, 0) is None}
        inner, wider = members | before, members | before
        for node in self.candidates.groups.get(None, []):
            if (
                not self._is_settled(node)
                and not wider.isdisjoint(self.candidates.parents[node])
                and self._is_ready(node, wider)
            ):
                wider.add(node)
        return min(
            (wider, inner, members), key=lambda each: misfit(self.graph, step, self._boundary(step, each))
        )

    def _neighbors(self, members: set[Node]) -> Iterator[Node]:
        for node in members:
            yield from self.candidates.parents[node]
            for value in node.outputs:
                yield from self.graph.consumers.get(value, ())

    def _boundary(self, step: Step, members: set[Node]) -> Boundary:
        whole = find_boundary(self.graph, members, step, self.returned, self.candidates.key_of)
        # Some backends take a mutable buffer over, and then its new value never leaves the partition.
        leaving = tuple(value for value in whole.outputs if not self._is_only_written_back(value, members))
        if leaving == whole.outputs:
            return whole
        return min(whole, replace(whole, outputs=leaving), key=lambda each: misfit(self.graph, step, each))

    def _is_only_written_back(self, value: str, members: set[Node]) -> bool:
        outside = (user for user in self.graph.consumers.get(value, ()) if user not in members)
        return value not in self.returned and all(user.op == WRITE_BACK for user in outside)
