"""Reads a program (.pte): each method's values, instructions and memory plan. Weights are not read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.flatbuffers.tables import Flatbuffer, Table, identifier, schema_notes
from inspector.formats.source import Source, file_note
from inspector.formats.tensors.scalar_type import dtype_name

_REMEDY = "Copy or export the program again."


@dataclass(frozen=True, slots=True)
class PlannedTensor:
    """`sizes` are upper bounds when `dynamic`. `arena` indexes the plan's `arena_sizes`."""

    dtype: str
    sizes: tuple[int, ...]
    dim_order: tuple[int, ...]
    dynamic: bool
    arena: int | None
    offset: int | None
    has_data: bool
    qualified_name: str | None
    external: bool


@dataclass(frozen=True, slots=True)
class ValueList:
    """The ids of a list's members; -1 stands for an optional tensor that is absent."""

    items: tuple[int, ...]
    of_tensors: bool


Value = PlannedTensor | ValueList | int | float | bool | str | tuple[float, ...] | tuple[bool, ...] | None


@dataclass(frozen=True, slots=True)
class Instruction:
    """A move's `args` are (from, to). A jump goes to `target` when its one argument is false."""

    kind: Literal["kernel", "delegate", "move", "jump", "free"]
    name: str
    args: tuple[int, ...]
    target: int | None = None
    compile_specs: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class Plan:
    """Entry 0 of `arena_sizes` is reserved: arenas count from 1."""

    name: str
    values: tuple[Value, ...] = field(repr=False)
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    instructions: tuple[Instruction, ...] = field(repr=False)
    arena_sizes: tuple[int, ...]
    # How many of the outputs come before the model's own: a method first returns the inputs that it wrote to.
    mutated_input_count: int = 0


@dataclass(frozen=True)
class Program:
    name: str
    version: int
    methods: dict[str, Plan]
    notes: tuple[Finding, ...]


def is_program(source: Source) -> bool:
    return identifier(source, b"ET") is not None


def read_program(source: Source) -> Program:
    found = identifier(source, b"ET")
    if found is None:
        cause = "it lacks the identifier ET12" if len(source) else "it is empty"
        raise InspectorError(f"{source.name} is not an ExecuTorch program: {cause}. Pass the .pte file.")
    size, segments_start = extended_header(source)
    root = Flatbuffer(source.name, source.data[:size], _REMEDY).root()
    _check_data_is_whole(source, root, segments_start)
    version = root.scalar(0, "I")
    notes = schema_notes(source.name, found, "ET12", version, 0)
    plans = [_plan(table, notes) for table in root.tables(1)]
    if not plans:
        raise root.buffer.damaged("it has no method")
    return Program(source.name, version, {plan.name: plan for plan in plans}, tuple(dict.fromkeys(notes)))


def extended_header(source: Source) -> tuple[int, int]:
    """The size of the flatbuffer, and where the segments after it start."""
    if identifier(source, b"eh", 8) is None:
        return len(source), 0
    size, segments_start = (int.from_bytes(source.data[at : at + 8], "little") for at in (16, 24))
    _require(source, size)
    return size, segments_start


def _require(source: Source, size: int) -> None:
    if size > len(source):
        raise InspectorError(
            f"{source.name} is cut off: it has {len(source):,} of at least {size:,} bytes. {_REMEDY}"
        )


def _check_data_is_whole(source: Source, root: Table, segments_start: int) -> None:
    for slot in (2, 3):
        for inline in root.tables(slot):
            inline.blob(0)
    for segment in root.tables(4):
        if size := segment.scalar(1, "Q"):
            _require(source, segments_start + segment.scalar(0, "Q") + size)


def _plan(table: Table, notes: list[Finding]) -> Plan:
    name = table.string(0) or ""
    operators = [".".join(filter(None, (item.string(0), item.string(1)))) for item in table.tables(6)]
    table.buffer.spend(sum(map(len, operators)))
    backends = [
        Instruction("delegate", item.string(0) or "", (), None, _compile_specs(item))
        for item in table.tables(7)
    ]
    chains = list(table.tables(5))
    if len(chains) > 1:
        notes.append(file_note("several_chains", table.buffer.name, method=name, count=len(chains)))
    plan = Plan(
        name=name,
        values=tuple(_value(item, notes) for item in table.tables(2)),
        inputs=table.numbers(3, "i"),
        outputs=table.numbers(4, "i"),
        instructions=tuple(
            _instruction(item, operators, backends) for chain in chains[:1] for item in chain.tables(2)
        ),
        arena_sizes=table.numbers(8, "q"),
        mutated_input_count=_mutated_input_count(table),
    )
    if cause := _dangling_reference(plan):
        raise table.buffer.damaged(f"method '{name}' {cause}")
    return plan


def _mutated_input_count(plan: Table) -> int:
    """The plan keeps the pytree of the model's own outputs as JSON, in which each leaf has no type."""
    containers = plan.table(1)
    leaves = ((containers and containers.string(1)) or "").count('"type": null')
    return max(len(plan.numbers(4, "i")) - leaves, 0) if leaves else 0


def _compile_specs(delegate: Table) -> dict[str, bytes]:
    specs = {each.string(0) or "": each.blob(1) for each in delegate.tables(2)}
    delegate.buffer.spend(sum(map(len, specs.values())))
    return {key: bytes(value) for key, value in specs.items()}


def _dangling_reference(plan: Plan) -> str | None:
    used = [*plan.inputs, *plan.outputs]
    for instruction in plan.instructions:
        used += instruction.args
        if not 0 <= (instruction.target or 0) <= len(plan.instructions):
            return f"jumps to instruction {instruction.target} of {len(plan.instructions)}"
    for value in plan.values:
        if isinstance(value, ValueList):
            used += (item for item in value.items if item != -1 or not value.of_tensors)
        elif (
            isinstance(value, PlannedTensor)
            and value.arena is not None
            and value.arena >= len(plan.arena_sizes)
        ):
            return f"puts a tensor in arena {value.arena}, which it does not have"
    missing = next((index for index in used if not 0 <= index < len(plan.values)), None)
    return None if missing is None else f"uses value {missing} of {len(plan.values)}"


def _value(holder: Table, notes: list[Finding]) -> Value:
    kind = holder.scalar(0, "B")
    if kind <= 1:
        return None
    table = holder.required(1, "a value")
    value: Value = None
    match kind:
        case 2:
            value = table.scalar(0, "q")
        case 3:
            value = table.scalar(0, "?", False)
        case 4:
            value = table.scalar(0, "d", 0.0)
        case 5:
            value = _tensor(table)
        case 6:
            value = table.string(0) or ""
        case 7:
            value = ValueList(table.numbers(0, "q"), of_tensors=False)
        case 8 | 9:
            value = table.numbers(0, "d" if kind == 8 else "?")
        case 10 | 11:
            value = ValueList(table.numbers(0, "i"), of_tensors=True)
        case _:
            notes.append(file_note("newer_values", holder.buffer.name, kind=kind))
    return value


def _tensor(table: Table) -> PlannedTensor:
    place, extra = table.table(6), table.table(9)
    external = extra is not None and extra.scalar(2, "b") == 1
    return PlannedTensor(
        dtype=dtype_name(table.scalar(0, "b")),
        sizes=table.dimensions(2, "i"),
        dim_order=table.dimensions(3, "B"),
        dynamic=table.scalar(8, "b") != 0,
        arena=place.scalar(0, "I") if place else None,
        offset=place.scalar(1, "I") | place.scalar(2, "I") << 32 if place else None,
        has_data=external or table.scalar(5, "I") > 0,
        qualified_name=(extra.string(1) or None) if extra else None,
        external=external,
    )


def _instruction(holder: Table, operators: list[str], backends: list[Instruction]) -> Instruction:
    kind = holder.scalar(0, "B")
    table = holder.required(1, "an instruction")
    first = table.scalar(0, "i")
    if kind in (1, 2):
        names = operators if kind == 1 else backends
        if not 0 <= first < len(names):
            raise holder.buffer.damaged(f"an instruction calls entry {first} of a list of {len(names)}")
        args = table.numbers(1, "i")
        return (
            Instruction("kernel", operators[first], args)
            if kind == 1
            else replace(backends[first], args=args)
        )
    if kind == 3:
        return Instruction("move", "", (first, table.scalar(1, "i")))
    if kind == 4:
        return Instruction("jump", "", (first,), table.scalar(1, "i"))
    if kind == 5:
        return Instruction("free", "", (first,))
    raise InspectorError(
        f"{holder.buffer.name} has an instruction of unknown kind {kind}: it is damaged, or newer than this "
        "etinspect. Upgrade etinspect, or leave the program out."
    )
