"""Our readers, field by field, against ExecuTorch's own loaders."""

import pytest
import torch
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    deserialize_from_flatbuffer_to_bundled_program,
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.scalar_type import ScalarType
from executorch.exir.tensor import scalar_type_table

from inspector.errors import InspectorError
from inspector.formats.bundle import BundledTensor, read_bundle
from inspector.formats.etdump import LoggedTensor, read_dump
from inspector.formats.program import Instruction, PlannedTensor, ValueList, read_program
from inspector.formats.source import open_source
from inspector.formats.tensors.scalar_type import DTYPE_NAMES, ITEM_SIZES
from tests.support.timed_runs import lower, timed, trace

MODELS = [("convnet", "xnnpack"), ("block", "portable"), ("branches", "portable"), ("cache", "portable")]


def test_scalar_types():
    for dtype, code in scalar_type_table.items():
        assert (f"torch.{DTYPE_NAMES[code]}", ITEM_SIZES[DTYPE_NAMES[code]]) == (str(dtype), dtype.itemsize)
    assert {int(code) for code in ScalarType} <= set(DTYPE_NAMES)


def logged_values(value):
    tensors = value.tensor_list.tensors if value.tensor_list else [value.tensor] if value.tensor else []
    return tuple(
        LoggedTensor(DTYPE_NAMES[item.scalar_type], tuple(item.sizes), tuple(item.strides), item.offset)
        for item in tensors
    ) or (value.int_value.int_val,)


def assert_same_dump(path):
    ours, theirs = read_dump(open_source(path)), deserialize_from_etdump_flatcc(path.read_bytes())
    assert ours.version == theirs.version
    strings = (*ours.events.strings, None)
    for block, expected in zip(ours.blocks, theirs.run_data, strict=True):
        assert (block.name, block.bundled_input_index) == (expected.name, None)
        assert expected.bundled_input_index == -1
        rows = block.profile_events.tolist()
        profile = [(at, item.profile_event) for at, item in enumerate(expected.events) if item.profile_event]
        assert [
            (start, end, at, strings[name], chain, instruction, number, strings[text], length)
            for start, end, at, name, chain, instruction, number, text, _, length in rows
        ] == [
            (
                *(item.start_time, item.end_time, at, item.name, item.chain_index, item.instruction_id),
                *(
                    item.delegate_debug_id_int,
                    item.delegate_debug_id_str,
                    len(item.delegate_debug_metadata or b""),
                ),
            )
            for at, item in profile
        ]
        debug = [(at, item.debug_event) for at, item in enumerate(expected.events) if item.debug_event]
        assert block.debug_event_count == len(debug)
        for found, (at, item) in zip(block.debug_events, debug, strict=True):
            value = item.debug_entry
            assert (found.position, found.instruction, found.name) == (at, item.instruction_id, item.name)
            assert (found.is_output, found.is_list) == (bool(value.output), bool(value.tensor_list))
            assert found.values == logged_values(value)
            assert found.is_output or block.instruction_trace()[found.step] == found.instruction
            assert (found.step == -1) == found.is_output


def planned_value(value):
    match value:
        case schema.Tensor():
            place, extra = value.allocation_info, value.extra_tensor_info
            return PlannedTensor(
                *(DTYPE_NAMES[value.scalar_type], tuple(value.sizes), tuple(value.dim_order)),
                *(value.shape_dynamism != 0, place and place.memory_id, place and place.memory_offset),
                *(
                    value.data_buffer_idx > 0,
                    extra and extra.fully_qualified_name,
                    bool(extra and extra.location),
                ),
            )
        case schema.IntList() | schema.TensorList() | schema.OptionalTensorList():
            return ValueList(tuple(value.items), not isinstance(value, schema.IntList))
        case schema.BoolList() | schema.DoubleList():
            return tuple(value.items)
    found = next(iter(vars(value).values()), None)
    return float(found) if isinstance(value, schema.Double) else found


def instruction(plan, call):
    match call:
        case schema.KernelCall():
            operator = plan.operators[call.op_index]
            return Instruction("kernel", f"{operator.name}.{operator.overload}".rstrip("."), tuple(call.args))
        case schema.DelegateCall():
            return Instruction("delegate", plan.delegates[call.delegate_index].id, tuple(call.args))
        case schema.MoveCall():
            return Instruction("move", "", (call.move_from, call.move_to))
        case schema.JumpFalseCall():
            return Instruction("jump", "", (call.cond_value_index,), call.destination_instruction)
    return Instruction("free", "", (call.value_index,))


def assert_same_program(ours, content):
    theirs = deserialize_pte_binary(content).program
    assert (ours.version, list(ours.methods)) == (
        theirs.version,
        [plan.name for plan in theirs.execution_plan],
    )
    for plan, expected in zip(ours.methods.values(), theirs.execution_plan, strict=True):
        values = [planned_value(item.val) for item in expected.values]
        assert [(type(value), value) for value in plan.values] == [(type(value), value) for value in values]
        assert (list(plan.inputs), list(plan.outputs)) == (expected.inputs, expected.outputs)
        assert list(plan.arena_sizes) == expected.non_const_buffer_sizes
        calls = expected.chains[0].instructions
        assert list(plan.instructions) == [instruction(expected, item.instr_args) for item in calls]


def assert_same_bundle(content):
    ours, theirs = read_bundle(open_source(content)), deserialize_from_flatbuffer_to_bundled_program(content)
    assert bytes(ours.program_source.data) == bytes(theirs.program)
    assert_same_program(ours.program, bytes(theirs.program))
    assert list(ours.cases) == [suite.method_name for suite in theirs.method_test_suites]
    for cases, suite in zip(ours.cases.values(), theirs.method_test_suites, strict=True):
        for case, expected in zip(cases, suite.test_cases, strict=True):
            values = expected.inputs + expected.expected_outputs
            for found, value in zip(case.inputs + case.expected_outputs, values, strict=True):
                if isinstance(found, BundledTensor):
                    assert (found.dtype, list(found.sizes)) == (
                        DTYPE_NAMES[value.val.scalar_type],
                        value.val.sizes,
                    )
                    assert (list(found.dim_order), found.data) == (
                        list(value.val.dim_order),
                        bytes(value.val.data),
                    )
                else:
                    assert [found] == list(vars(value.val).values())


@pytest.mark.parametrize(("model", "backend"), MODELS)
def test_files_from_the_runtime(model, backend):
    folder = timed(model, backend)
    assert_same_dump(folder / "run.etdp")
    assert_same_dump(folder / "timing.etdp")
    assert_same_program(read_program(open_source(folder / "model.pte")), (folder / "model.pte").read_bytes())


def test_sample_files(samples):
    dumps = [path for path in samples.rglob("*.etdp") if path.parent.name != "half_precision"]
    programs, bundles = list(samples.rglob("*.pte")), list(samples.rglob("*.bpte"))
    assert dumps and programs and bundles
    for path in dumps:
        assert_same_dump(path)
    for path in programs:
        assert_same_program(read_program(open_source(path)), path.read_bytes())
    for path in bundles:
        assert_same_bundle(path.read_bytes())


class Scaled(torch.nn.Module):
    def forward(self, x, count, scale, flag):
        return x * count * scale


def test_a_bundle_with_scalars(tmp_path):
    inputs = (torch.randn(2, 3), 3, 0.5, True)
    manager = lower(torch.export.export(Scaled(), inputs), tmp_path, record=False)
    suite = MethodTestSuite("forward", [MethodTestCase(inputs, (inputs[0] * 1.5,))])
    content = serialize_from_bundled_program_to_flatbuffer(BundledProgram(manager, [suite]))
    assert_same_bundle(content)
    assert read_bundle(open_source(content)).cases["forward"][0].inputs[1:] == (3, 0.5, True)


class HalfInside(torch.nn.Module):
    def forward(self, x):
        return x.half().float().sin()


class HalfOutput(torch.nn.Module):
    def forward(self, x):
        return x.sin().bfloat16()


@pytest.mark.parametrize("model", [HalfInside, HalfOutput])
def test_the_dump_that_half_precision_corrupts_is_recognized(model, tmp_path):
    inputs = [(torch.randn(4),)]
    lower(torch.export.export(model(), inputs[0]), tmp_path, record=False)
    for runs in (1, 3):
        dump = trace(tmp_path / "model.pte", inputs, tmp_path / "run.etdp", runs=runs, debug_buffer=4096)
        with pytest.raises(InspectorError, match="float16 or bfloat16"):
            read_dump(open_source(dump))
    timings = trace(tmp_path / "model.pte", inputs, tmp_path / "timing.etdp")
    assert read_dump(open_source(timings)).runs[0].completed
