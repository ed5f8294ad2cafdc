"""The record reader, field by field against ExecuTorch's own."""

import io
import operator

import pytest
import torch
from executorch.devtools import parse_etrecord

import inspector
from inspector.formats.etrecord import Record
from inspector.formats.source import open_source
from inspector.ir.graph import Ref
from inspector.replay.tensors import as_value
from tests.support.editing import edited_record
from tests.support.lowering import subject

EDGE = "edge_dialect_exported_program/forward"


def literal(value):
    return [literal(item) for item in value] if isinstance(value, list | tuple) else value


def assert_same_graph(ours, theirs):
    calls = [n for n in theirs.graph.nodes if n.op == "call_function" and n.target is not operator.getitem]
    assert len(ours.graph.nodes) == len(calls)
    for mine, node in zip(ours.graph.nodes, calls, strict=True):
        assert mine.op.endswith(node.target.__name__)
        assert mine.handle == node.meta.get("debug_handle")
        assert mine.metadata.get("stack_trace") == node.meta.get("stack_trace")
        assert set(mine.inputs) == {each.name for each in node.all_input_nodes}
        schema = getattr(node.target, "_schema", None)
        names = [argument.name for argument in schema.arguments] if schema else []
        for name, value in (dict(zip(names, node.args, strict=False)) | node.kwargs).items():
            if isinstance(value, torch.fx.Node):
                assert mine.arg(name) == Ref(value.name)
            elif isinstance(value, torch.dtype):
                assert getattr(torch, mine.arg(name).name) is value
            elif all(isinstance(leaf, int | float | str) for leaf in torch.utils._pytree.tree_leaves(value)):
                assert literal(mine.arg(name)) == literal(value)
        if isinstance(value := node.meta.get("val"), torch.Tensor):
            meta = ours.graph.tensors[mine.outputs[0]]
            assert getattr(torch, meta.dtype) is value.dtype
            assert meta.sizes == tuple(size if isinstance(size, int) else None for size in value.shape)
    stored = theirs.state_dict | theirs.constants
    assert set(ours.weights) == set(ours.weight_names)
    for holder, weight in ours.weights.items():
        assert torch.equal(as_value(weight), stored[ours.weight_names[holder]])
    mutated = {ours.weight_names[holder] for holder in ours.mutations}
    assert mutated == set(theirs.graph_signature.buffers_to_mutate.values())


@pytest.mark.parametrize("name", ["block", "convnet", "cache"])
def test_a_record_reads_as_executorch_reads_it(traced, name):
    path = traced(name, "xnnpack") / "model.etrecord"
    ours, theirs = Record(open_source(path)), parse_etrecord(str(path))
    edge = theirs.edge_dialect_program
    assert_same_graph(ours.device_graph("forward"), edge["forward"] if isinstance(edge, dict) else edge)
    assert_same_graph(ours.aten_graph("forward"), theirs.exported_program)
    maps = ours.maps["forward"]
    handles = {
        int(k): tuple(v) if isinstance(v, list) else (v,)
        for k, v in theirs._debug_handle_map["forward"].items()
    }
    assert maps.handles == handles
    assert {i: d.backend for i, d in maps.delegates.items()} == {
        int(k): v["name"] for k, v in theirs._delegate_map["forward"].items()
    }
    counts = theirs._instruction_id_to_num_outs_map["forward"]
    assert {i: d.output_count for i, d in maps.delegates.items()} == {int(k): v for k, v in counts.items()}
    assert ours.export_graph_id == theirs.export_graph_id
    for mine, tensor in zip(ours.representative_inputs(), theirs._representative_inputs, strict=True):
        assert torch.equal(as_value(mine), tensor)


def test_paths_bytes_and_open_files_give_the_same_map(traced):
    path = traced("twins") / "model.etrecord"
    with path.open("rb") as file:
        forms = [str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), file]
        for form in forms:
            assert inspector.load(form).nodes.equals(inspector.load(path).nodes)


@pytest.mark.parametrize("release", ["0.4.0", "1.0.1", "1.6.0"])
def test_each_release_gives_its_map_weights_cases_and_outputs(samples, release):
    from inspector.replay.evaluate import Evaluator, weight_lookup

    run = inspector.load(samples / "releases" / release)
    assert list(run.nodes.module) == ["conv", "", *[""] * (release == "1.6.0"), "norm", "head"]
    assert all(".py:" in source for source in run.nodes.source)
    program, cases = run._session.record.device_graph("forward"), run._session.files.cases
    assert len(cases) == 2
    for case, recorded in zip(cases, run._session.record.reference_outputs()["forward"], strict=True):
        weights = weight_lookup(program)
        (output,) = Evaluator().graph(
            program.graph, lambda n, c=case, w=weights: as_value(c.inputs[0]) if n == "x" else w(n)
        )
        torch.testing.assert_close(output, as_value(case.expected[0]))
        torch.testing.assert_close(output, as_value(recorded[0]))


def test_the_record_of_2023_opens(samples):
    record = Record(open_source(samples / "public" / "etrecord.bin"))
    assert [node.op for node in record.device_graph("forward").graph.nodes] == ["aten.mul.Tensor"]
    assert [node.op for node in record.graph("aten_dialect_output/forward").graph.nodes] == [
        "aten.mul.Tensor"
    ]


def test_a_newer_schema_is_read_and_that_is_said():
    def newer(document):
        document["schema_version"]["major"] = 99
        document["graph_module"]["graph"]["nodes"][0]["novelty"] = True

    run = inspector.load(edited_record(subject("twins").lowered.record, {EDGE: newer}))
    assert len(run.nodes) == 10
    assert "newer schema" in repr(run)


def test_a_flipped_bit_in_the_weights_is_refused_and_not_blamed_on_the_device(traced):
    folder = traced("twins")
    content = bytearray((folder / "model.etrecord").read_bytes())
    content[content.rindex(subject("twins").model.first.weight.numpy().tobytes())] ^= 1
    with pytest.raises(inspector.InspectorError, match="wrong checksum"):
        inspector.load(folder, record=bytes(content)).diff()
