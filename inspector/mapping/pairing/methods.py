"""Tells which method a run executed. A run block does not say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from inspector.errors import InspectorError
from inspector.formats.etdump import Block, Dump, kernel_base
from inspector.formats.etrecord import Record
from inspector.formats.program import Program
from inspector.ir.control_flow import holds_graph
from inspector.mapping.method import Method
from inspector.mapping.pairing.run import pair_run
from inspector.mapping.program_flow import event_name
from inspector.mapping.steps import DELEGATE_CALL, PRIMITIVE

_RUNS_LOOKED_AT = 16
_REMEDY = "Pass the record that was written with the .pte that ran."


def possible_methods(block: Block, methods: Mapping[str, Method], dump_name: str) -> list[Method]:
    """The methods that fit the run equally well, by instructions, kernel names and logged shapes."""
    conflicts = {name: _conflict(block, method) for name, method in methods.items()}
    fitting = [methods[name] for name, conflict in conflicts.items() if conflict is None]
    if not fitting:
        record = next(iter(methods.values())).record
        causes = "; ".join(conflict for conflict in conflicts.values() if conflict)
        raise InspectorError(f"{dump_name} does not belong to {record.name}: {causes}.\n{_REMEDY}")
    if len(fitting) == 1:
        return fitting
    misfits = [pair_run(method, block).misfit for method in fitting]
    return [method for method, misfit in zip(fitting, misfits, strict=True) if misfit == min(misfits)]


def kernel_names_by_method(dumps: Sequence[Dump], methods: Mapping[str, Method]) -> dict[str, dict[int, str]]:
    """Each method's kernel names, from the first run that can be no other method's."""
    found: dict[str, dict[int, str]] = {}
    for block in (block for dump in dumps for block in dump.runs[:_RUNS_LOOKED_AT]):
        fitting = [name for name, method in methods.items() if _conflict(block, method) is None]
        if len(fitting) == 1 and block.completed:
            found.setdefault(fitting[0], block.kernel_names())
    return found


def _conflict(block: Block, method: Method) -> str | None:
    names = block.kernel_names()
    maps, label = method.maps, f"method {method.name!r}"
    seen = set(names) or {event.instruction for event in block.debug_events if not event.is_output}
    unmapped = sorted(i for i in seen - set(maps.handles) if i >= 0 and names.get(i) != PRIMITIVE)
    last = max(maps.handles, default=-1)
    if unmapped and unmapped[-1] > last and not _has_handleless_instructions(method):
        return f"the dump has instruction {unmapped[-1]}, and {label} ends at {last}"
    for instruction in sorted(set(names) & set(maps.handles)):
        delegated = instruction in maps.delegates
        if (names[instruction] == DELEGATE_CALL) != delegated:
            kinds = ("a kernel", "a delegate")
            return (
                f"instruction {instruction} is {kinds[not delegated]} in the dump and "
                f"{kinds[delegated]} in {label}"
            )
    absent = sorted(set(maps.handles) - set(names))
    if names and block.completed and absent:
        return f"{label} has instruction {absent[-1]}, which the dump's finished run never reached"
    return None


def _has_handleless_instructions(method: Method) -> bool:
    nodes = method.program.graph.nodes
    return bool(method.program.mutations) or any(holds_graph(n) or n.handle is None for n in nodes)


def check_program(record: Record, program: Program) -> None:
    """Refuses a program that was not written with the record."""
    for name in record.methods:
        cause = _program_conflict(record, program, name)
        if cause:
            raise InspectorError(f"{program.name} does not belong to {record.name}: {cause}.\n{_REMEDY}")


def _program_conflict(record: Record, program: Program, name: str) -> str | None:
    if name not in program.methods:
        return f"it has no method {name!r}"
    instructions = program.methods[name].instructions
    maps = record.maps.get(name)
    for index in maps.handles if maps else ():
        if not 0 <= index < len(instructions):
            return f"the record has instruction {index}, and method {name!r} ends at {len(instructions) - 1}"
        if maps and (instructions[index].kind == "delegate") != (index in maps.delegates):
            return f"instruction {index} of method {name!r} is a delegate in only one of them"
    return None


def check_program_ran(block: Block, method: Method, dump_name: str) -> None:
    """Refuses a program other than the one that the dump traced."""
    instructions = method.plan.instructions if method.plan else None
    for index, name in block.kernel_names().items() if instructions is not None else ():
        planned = (
            event_name(instructions[index]) if instructions and 0 <= index < len(instructions) else "absent"
        )
        if PRIMITIVE not in (name, planned) and kernel_base(name) != kernel_base(planned):
            raise InspectorError(
                f"{dump_name} does not belong to the program: instruction {index} is {name} in the dump and "
                f"{planned} in the program's method {method.name!r}.\nPass the .pte that ran, or none."
            )
