"""What each stretch of a program's files holds, by the program's own tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from inspector.backends.weights import weights_in_delegate
from inspector.formats.files import Files
from inspector.formats.program import Plan, PlannedTensor, extended_header
from inspector.formats.program_data import Constant, ProgramData, argument_ids, raw_bytes
from inspector.formats.tensors.stored import StoredTensor
from inspector.ir.graph import Node
from inspector.mapping.instructions import map_instructions
from inspector.mapping.method import Method
from inspector.profile.memory import shape_text
from inspector.profile.sizes.names import WeightPlace, places_of

WEIGHT, CODE, PADDING, UNATTRIBUTED = "weight", "code", "padding", "unattributed"


@dataclass(frozen=True, eq=False)
class Claim:
    """Claims may nest, as a weight lies within a delegate's data. A byte counts for the innermost one."""

    stored: StoredTensor
    kind: str
    name: str
    place: WeightPlace = field(default_factory=WeightPlace)
    dtype: str | None = None
    constant: Constant | None = None


def claims_in(files: Files, methods: Mapping[str, Method]) -> Iterator[Claim]:
    """Of two claims to the very same bytes, the earlier one is the better description."""
    assert files.program is not None and files.program_source is not None
    source, data = files.program_source, ProgramData(files.program_source, files.data)
    for plan in files.program.methods.values():
        yield from _claims_of_method(plan, data, methods.get(plan.name))
    yield Claim(raw_bytes(source, 0, extended_header(source)[0]), CODE, "instructions and values")
    yield from (Claim(segment, UNATTRIBUTED, "other segments") for segment in data.segments)
    for file in files.data_files:
        for key, tensor in file.tensors.items():
            yield Claim(tensor, UNATTRIBUTED, key)
        first = min((each.source.base - file.source.base for each in file.tensors.values()), default=0)
        yield Claim(raw_bytes(file.source, 0, first), CODE, "index of a data file")


def _claims_of_method(plan: Plan, data: ProgramData, method: Method | None) -> Iterator[Claim]:
    nodes: Mapping[int, Sequence[Node]] = (
        {each.instruction: each.nodes for each in map_instructions(method)} if method else {}
    )
    for index, call in enumerate(plan.instructions):
        label, ran = f"{plan.name}, instruction {index}", nodes.get(index, ())
        given = [
            (each, held) for each in argument_ids(plan, index) if (held := data.stored_value(plan, each))
        ]
        inside = weights_in_delegate(plan, index, data) if call.kind == "delegate" else None
        constants = [*(Constant(held, held.dtype, held.sizes) for _, held in given), *(inside or ())]
        places = (
            places_of(constants, method, ran) if method and constants else [WeightPlace()] * len(constants)
        )
        for at, (value, _) in enumerate(given):
            places[at] = replace(places[at], name=places[at].name or _own_name(plan, value))
        for constant, place in zip(constants, places, strict=True):
            yield from _weight_claims(constant, place, label)
        if call.kind == "delegate" and (stored := data.delegate_data(plan, index)):
            if inside is None:
                module = method.describe(ran).module if method else None
                yield Claim(stored, UNATTRIBUTED, f"{call.name} data of {label}", WeightPlace(None, module))
            else:
                yield Claim(stored, CODE, f"{call.name} graphs")
    # A method may return a constant, or view it, without any instruction that reads it.
    for value in range(len(plan.values)):
        if held := data.stored_value(plan, value):
            place = WeightPlace(_own_name(plan, value))
            yield from _weight_claims(Constant(held, held.dtype, held.sizes), place, plan.name)


def _own_name(plan: Plan, value: int) -> str | None:
    tensor = plan.values[value]
    return tensor.qualified_name if isinstance(tensor, PlannedTensor) else None


def _weight_claims(constant: Constant, place: WeightPlace, label: str) -> Iterator[Claim]:
    if place.name and place.module is None:
        place = replace(place, module=place.name.rpartition(".")[0])
    name = place.name or f"constant [{shape_text(constant.sizes)}] of {label}"
    if name.startswith("_frozen_param") and place.module:
        # Quantizing replaces a weight's name with a number.
        name = f"{place.module}.{name}"
    yield Claim(constant.stored, WEIGHT, name, place, constant.dtype, constant)
    if constant.scales:
        yield Claim(constant.scales.stored, WEIGHT, f"scales of {name}", place, constant.scales.dtype)
