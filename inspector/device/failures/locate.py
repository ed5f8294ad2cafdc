"""From an instruction or a kernel that a log names to the nodes, the line and the tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from inspector.findings import Finding, Phase
from inspector.formats.files import Files
from inspector.formats.program import Plan, PlannedTensor, ValueList
from inspector.ir.graph import Node, TensorMeta
from inspector.mapping.instructions import InstructionInfo, map_instructions
from inspector.mapping.method import Method, computing_nodes, methods_of


@dataclass(frozen=True)
class CallSite:
    """One instruction. Without the record it has no nodes, and without the program no plan."""

    name: str
    instruction: int
    plan: Plan | None
    method: Method | None
    nodes: tuple[Node, ...]

    @property
    def source(self) -> str | None:
        """`None` where the nodes come from several lines, since any one of them may be the wrong one."""
        method = self.method
        lines = {method.origins[node].source for node in computing_nodes(self.nodes)} if method else set()
        return lines.pop() if len(lines) == 1 else None

    @property
    def operands(self) -> tuple[str, ...]:
        """The dtype and shape of each tensor that the instruction reads."""
        if self.plan is None or self.plan.instructions[self.instruction].kind != "kernel":
            tensors = self.method.program.graph.tensors if self.method and len(self.nodes) == 1 else {}
            return tuple(str(tensors[name]) for node in self.nodes for name in node.inputs if name in tensors)
        # A kernel's last argument repeats its outputs.
        *arguments, returned = (
            _members(self.plan, each) for each in self.plan.instructions[self.instruction].args
        )
        read = (self.plan.values[index] for each in arguments for index in each if index not in returned)
        return tuple(described(each) for each in read if isinstance(each, PlannedTensor))

    def inputs_behind(self, *, only_integers: bool = False) -> tuple[str, ...]:
        """The model's inputs from which the instruction's operands are computed."""
        if self.method is None:
            return ()
        program = self.method.program
        read = [name for node in self.nodes for name in node.inputs]
        if only_integers:
            read = [name for name in read if "int" in getattr(program.graph.tensors.get(name), "dtype", "")]
        used = {*read, *(name for node in program.graph.cone(read) for name in node.inputs)}
        names = zip(_input_names(self.method), program.user_inputs, strict=False)
        return tuple(name for name, each in names if each.name in used)

    def place(self, finding: Finding, phase: Phase) -> Finding:
        about = self.method.describe(self.nodes) if self.method else None
        if about is None or not self.nodes:
            return finding.at(phase)
        return (
            finding.saying(module=about.module or "", op=about.op or "")
            .at(phase, self.source)
            .about(aten_nodes=about.aten_nodes)
        )


def _input_names(method: Method) -> list[str]:
    # Lowering renames an input that is called like a Python builtin, so the ATen graph comes first.
    return [each.name for each in (method.record.aten_graph(method.name) or method.program).user_inputs]


def described(tensor: PlannedTensor) -> str:
    return f"{'up to ' * tensor.dynamic}{TensorMeta(tensor.dtype, tensor.sizes)}"


def _members(plan: Plan, index: int) -> Sequence[int]:
    value = plan.values[index]
    return [each for each in value.items if each >= 0] if isinstance(value, ValueList) else [index]


def _base_name(kernel: str) -> str:
    return kernel.rpartition("::")[2].partition(".")[0]


class Locator:
    """Answers from whichever of the record and the program is among the files."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.plans = files.program.methods if files.program else {}
        self.methods = methods_of(files.record, files.program, files.reports) if files.record else {}
        self.names = list(self.plans or self.methods)

    @cached_property
    def _rows(self) -> dict[tuple[str, int], InstructionInfo]:
        return {
            (name, row.instruction): row
            for name, each in self.methods.items()
            for row in map_instructions(each)
        }

    def sites(
        self, name: str | None, instruction: int | None = None, *, is_delegate: bool = False
    ) -> list[CallSite]:
        """Every instruction of that kernel or backend, at that position. What is `None` fits all."""
        found = self._planned(name, is_delegate) if self.plans else self._recorded(name, is_delegate)
        return [each for each in found if instruction in (None, each.instruction)]

    def _planned(self, name: str | None, is_delegate: bool) -> Iterator[CallSite]:
        for method, plan in self.plans.items():
            for index, each in enumerate(plan.instructions):
                if each.kind == ("delegate" if is_delegate else "kernel") and name in (None, each.name):
                    row = self._rows.get((method, index))
                    yield CallSite(method, index, plan, self.methods.get(method), row.nodes if row else ())

    def _recorded(self, name: str | None, is_delegate: bool) -> Iterator[CallSite]:
        for (method, index), row in self._rows.items():
            nodes = row.nodes
            if name and not is_delegate:
                nodes = tuple(node for node in nodes if node.base_op == _base_name(name))
            fits = name in (None, row.backend) if is_delegate else bool(nodes)
            if fits and is_delegate == (index in self.methods[method].maps.delegates):
                yield CallSite(method, index, None, self.methods[method], nodes)

    def input_name(self, method: str, position: int) -> str:
        names = _input_names(self.methods[method]) if method in self.methods else []
        return names[position] if position < len(names) else f"input {position}"

    def reordered_inputs(self, method: str) -> tuple[str, ...]:
        """The inputs whose example was not contiguous."""
        if method in self.plans:
            values = (self.plans[method].values[index] for index in self.plans[method].inputs)
            orders = [getattr(each, "dim_order", ()) for each in values]
        else:
            program = self.methods[method].program
            orders = [
                getattr(program.graph.tensors.get(each.name), "dim_order", ()) for each in program.user_inputs
            ]
        return tuple(
            self.input_name(method, at)
            for at, order in enumerate(orders)
            if order and list(order) != sorted(order)
        )
