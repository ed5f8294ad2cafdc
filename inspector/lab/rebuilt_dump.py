"""Writes the dump that the tracer would have written, if it could describe float16 and bfloat16 tensors.

Their bytes do reach the debug buffer, in a fixed order. The program says what each instruction logs,
a run without a buffer says which instructions ran, and the outputs confirm that the two add up.
"""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.formats.etdump import EXECUTE, KERNEL_PREFIX, Block, Dump
from inspector.formats.flatbuffer import Flatbuffer, identifier
from inspector.formats.program import Instruction, Plan, PlannedTensor, ValueList
from inspector.formats.source import Source
from inspector.formats.stored import dense_strides, item_size

_DESCRIBED = {"uint8", "int8", "int16", "uint16", "int32", "int64", "float32", "float64", "bool", "bits16"}
_ALIGNMENT = 64
_OUTPUTS_SLOT = 4
_NO_CHAIN = 2**64 - 1


def tracer_cannot_describe(plan: Plan) -> bool:
    return any(isinstance(value, PlannedTensor) and value.dtype not in _DESCRIBED for value in plan.values)


def with_outputs(program: Source, plans: Mapping[str, Plan]) -> tuple[bytes, dict[str, list[int]]]:
    """A copy of the program that returns each logged value whose size only a run tells, and their ids.

    Their memory has been reused by then, so only their sizes mean anything.
    """
    watched = {name: _sized_by_running(plan) for name, plan in plans.items()}
    content = bytearray(program.data if any(watched.values()) else b"")
    tables = Flatbuffer(program.name, program.data, "").root().tables(1)
    for ids, table in zip(watched.values(), tables, strict=True):
        if ids:
            content += bytes(-len(content) % 4)
            field = table.position + table.layout[_OUTPUTS_SLOT]
            struct.pack_into("<I", content, field, len(content) - field)
            content += struct.pack(f"<I{len(ids)}i", len(ids), *ids)
    if content and identifier(program, b"eh", 8):
        # The header says where the flatbuffer ends.
        struct.pack_into("<Q", content, 16, len(content))
    return bytes(content), watched


def _sized_by_running(plan: Plan) -> list[int]:
    ids = [index for each in plan.instructions for index in _logged(plan, each)]
    members = [item for index in ids for item in getattr(plan.values[index], "items", [index])]
    return [index for index in dict.fromkeys(members) if getattr(plan.values[index], "dynamic", False)]


def _logged(plan: Plan, instruction: Instruction) -> Sequence[int]:
    if instruction.kind != "kernel":
        return instruction.args if instruction.kind == "delegate" else ()
    # A kernel's last argument repeats its out arguments, as a list where there are several.
    *arguments, returned = instruction.args
    listed = plan.values[returned]
    several = isinstance(listed, ValueList) and tuple(arguments[-len(listed.items) :]) == listed.items
    return listed.items if isinstance(listed, ValueList) and several else (returned,)


def rebuild_dump(
    rehearsal: Dump,
    plans: Sequence[Plan],
    seen: Sequence[Mapping[int, Any]],
    outputs: Sequence[Sequence[Any]],
    buffer: bytes,
) -> bytes:
    """`plans`, `seen` and `outputs` have an entry for each run."""
    from executorch.devtools.etdump import schema_flatcc as schema
    from executorch.devtools.etdump.serialize import serialize_to_etdump_flatcc

    for writer in (_Writer(schema, whole_lists=False), _Writer(schema, whole_lists=True)):
        runs = iter(zip(plans, seen, outputs, strict=True))
        events = [
            list(writer.events(each, *(next(runs) if each.is_run else ()))) for each in rehearsal.blocks
        ]
        # The runtime aligns addresses, not offsets, so the first tensor lies after some zeros.
        starts = [
            start
            for start in range(0, _ALIGNMENT, 8)
            if not any(buffer[:start])
            and all(buffer.startswith(data, start + at) for at, data in writer.outputs)
        ]
        if starts:
            break
    else:
        raise InspectorError(
            "it has tensors that the tracer cannot describe, and the debug buffer does not hold them "
            "where the program says. Capture it in float32."
        )
    blocks = [schema.RunData(b.name, -1, [], each) for b, each in zip(rehearsal.blocks, events, strict=True)]
    for tensor in writer.tensors:
        tensor.offset += starts[-1] if tensor.offset >= 0 else 0
    content: bytes = serialize_to_etdump_flatcc(schema.ETDumpFlatCC(rehearsal.version, blocks))
    return content


@dataclasses.dataclass
class _Writer:
    schema: Any
    # ExecuTorch 1.5.1 gives up on a list after the first tensor that it cannot describe.
    whole_lists: bool
    end: int = 0
    tensors: list[Any] = dataclasses.field(default_factory=list)
    # The offset and the bytes of each program output.
    outputs: list[tuple[int, bytes]] = dataclasses.field(default_factory=list)

    def events(
        self,
        block: Block,
        plan: Plan | None = None,
        seen: Mapping[int, Any] | None = None,
        outputs: Sequence[Any] = (),
    ) -> Iterator[Any]:
        names = (*block.strings, None)
        for row in block.profile_events:
            name, chain, number = names[row["name"]], int(row["chain"]), int(row["instruction"])
            # Primitive operators have no event of their own, and log nothing.
            if plan and name and (name.startswith(KERNEL_PREFIX) or name == "DELEGATE_CALL"):
                for index in _logged(plan, plan.instructions[number]):
                    if fields := self._value(plan, index, seen or {}):
                        yield self._event(chain, number, fields)
            inner = int(row["delegate_number"]), names[row["delegate_name"]]
            times = int(row["start"]), int(row["end"])
            yield self.schema.Event(
                self.schema.ProfileEvent(name, chain, number, *inner, None, *times), None, None
            )
            if plan and name == EXECUTE:
                for index, output in zip(plan.outputs, outputs, strict=True):
                    yield self._event(_NO_CHAIN, 0, self._output(plan, index, output))

    def _event(self, chain: int, instruction: int, fields: dict[str, Any]) -> Any:
        empty = dict.fromkeys(each.name for each in dataclasses.fields(self.schema.Value))
        value = self.schema.Value(**empty | fields)
        return self.schema.Event(
            None, None, self.schema.DebugEvent(None, chain, instruction, -1, None, value)
        )

    def _output(self, plan: Plan, index: int, output: Any) -> dict[str, Any]:
        fields = self._value(plan, index, {index: output})
        planned = plan.values[index]
        if isinstance(planned, PlannedTensor) and output.numel():
            as_it_lies = output.permute(planned.dim_order).contiguous().view(-1).view(torch.uint8)
            self.outputs.append((fields["tensor"].offset, as_it_lies.numpy().tobytes()))
        return fields | {"output": self.schema.Bool(True)}

    def _value(self, plan: Plan, index: int, seen: Mapping[int, Any]) -> dict[str, Any]:
        planned, schema = plan.values[index], self.schema
        if isinstance(planned, PlannedTensor):
            return {"val": "Tensor", "tensor": self._tensor(planned, seen.get(index))}
        if isinstance(planned, ValueList):
            tensors = []
            for item in planned.items:
                tensors.append(self._value(plan, item, seen)["tensor"])
                if not self.whole_lists and getattr(plan.values[item], "dtype", "") not in _DESCRIBED:
                    return {}
            return {"val": "TensorList", "tensor_list": schema.TensorList(tensors)}
        # A number that an instruction computes is known only where the method returns it.
        number = seen.get(index)
        if isinstance(number, bool):
            return {"val": "Bool", "bool_value": schema.Bool(number)}
        if isinstance(number, int):
            return {"val": "Int", "int_value": schema.Int(number)}
        return {"val": "Null"} if number is None else {"val": "Double", "double_value": schema.Double(number)}

    def _tensor(self, planned: PlannedTensor, seen: Any) -> Any:
        from executorch.exir.tensor import scalar_type_enum

        sizes = planned.sizes if seen is None else tuple(seen.shape)
        length = math.prod(sizes) * item_size(planned.dtype)
        offset = self.end + -self.end % _ALIGNMENT if length else -1
        self.end = max(self.end, offset + length)
        strides = list(dense_strides(sizes, planned.dim_order))
        scalar_type = scalar_type_enum(getattr(torch, planned.dtype))
        self.tensors.append(self.schema.Tensor(scalar_type, list(sizes), strides, offset))
        return self.tensors[-1]
