"""Reads a bundled program (.bpte): a program with test inputs and expected outputs for its methods."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.flatbuffers.tables import Flatbuffer, Table, identifier, schema_notes
from inspector.formats.program import Program, is_program, read_program
from inspector.formats.source import Source, file_note
from inspector.formats.tensors.scalar_type import ITEM_SIZES, dtype_name


@dataclass(frozen=True, eq=False)
class BundledTensor:
    """`data` is the tensor's memory, whose dimensions run from outermost to innermost in `dim_order`."""

    dtype: str
    sizes: tuple[int, ...]
    dim_order: tuple[int, ...]
    data: memoryview = field(repr=False)


BundledValue = BundledTensor | int | float | bool | None


@dataclass(frozen=True)
class BundledCase:
    inputs: tuple[BundledValue, ...]
    expected_outputs: tuple[BundledValue, ...]


@dataclass(frozen=True, eq=False)
class Bundle:
    name: str
    program: Program
    program_source: Source
    cases: dict[str, tuple[BundledCase, ...]]
    notes: tuple[Finding, ...]


def is_bundle(source: Source) -> bool:
    return identifier(source, b"BP") is not None


def read_bundle(source: Source) -> Bundle:
    found = identifier(source, b"BP")
    if found is None:
        cause = "it lacks the identifier BP08" if len(source) else "it is empty"
        raise InspectorError(f"{source.name} is not a bundled program: {cause}. Pass the .bpte file.")
    root = Flatbuffer(source.name, source.data, "Copy or bundle the program again.").root()
    notes = schema_notes(source.name, found, "BP08", root.scalar(0, "I"), 2)
    program_source = Source(source.name, root.blob(2))
    if not is_program(program_source):
        raise root.buffer.damaged("it holds no program")
    program = read_program(program_source)
    cases: dict[str, tuple[BundledCase, ...]] = {}
    for suite in root.tables(1):
        method = suite.string(0) or ""
        cases[method] = cases.get(method, ()) + tuple(_case(table, notes) for table in suite.tables(1))
    return Bundle(source.name, program, program_source, cases, tuple(dict.fromkeys(notes)))


def _case(table: Table, notes: list[Finding]) -> BundledCase:
    inputs, outputs = (tuple(_value(item, notes) for item in table.tables(slot)) for slot in (0, 1))
    return BundledCase(inputs, outputs)


def _value(holder: Table, notes: list[Finding]) -> BundledValue:
    kind = holder.scalar(0, "B")
    table = holder.required(1, "a test value")
    value: BundledValue = None
    match kind:
        case 1:
            value = _tensor(table)
        case 2:
            value = table.scalar(0, "q")
        case 3:
            value = table.scalar(0, "?", False)
        case 4:
            value = table.scalar(0, "d", 0.0)
        case _:
            notes.append(file_note("newer_test_values", holder.buffer.name, kind=kind))
    return value


def _tensor(table: Table) -> BundledTensor:
    dtype, sizes, data = dtype_name(table.scalar(0, "b")), table.dimensions(1, "i"), table.blob(2)
    dim_order = table.dimensions(3, "B") or tuple(range(len(sizes)))
    if sorted(dim_order) != list(range(len(sizes))):
        raise table.buffer.damaged(
            f"a tensor of sizes {list(sizes)} has the dimension order {list(dim_order)}"
        )
    if dtype in ITEM_SIZES and len(data) != math.prod(sizes) * ITEM_SIZES[dtype]:
        raise table.buffer.damaged(f"a {dtype} tensor of sizes {list(sizes)} has {len(data):,} bytes")
    return BundledTensor(dtype, sizes, dim_order, data)
