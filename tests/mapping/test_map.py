import inspect
import json

import pytest
import torch

import inspector
from inspector.ir.graph import make_node
from inspector.ir.origin import Origins
from tests.support import models
from tests.support.editing import edited_record
from tests.support.lowering import BACKENDS, subject


def line_of(text):
    lines, first = inspect.getsourcelines(models.Block)
    return first + next(number for number, line in enumerate(lines) if text in line)


@pytest.fixture(scope="module")
def run():
    return inspector.load(subject("block").lowered.record)


def test_the_record_alone_gives_each_instruction_its_node_module_and_line(run):
    transpose, product = run.find(module="up").itertuples()
    assert (transpose.edge_nodes[0].rstrip("_0123456789"), product.edge_nodes[0].rstrip("_0123456789")) == (
        "aten_permute_copy_default",
        "aten_addmm_default",
    )
    assert (product.op, product.aten_nodes, product.backend) == ("aten.linear", ["linear_2"], "portable")
    assert product.source == f"{models.__file__}:{line_of('self.up(')}"
    assert set(run.nodes.evidence) == {"exact"}


def test_look_up_in_every_direction(run):
    (row,) = run.find(aten_node="gelu").itertuples()
    for query in (
        {"instruction": row.instruction},
        {"debug_handle": row.debug_handles[0]},
        {"edge_node": row.edge_nodes[0]},
    ):
        assert list(run.find(**query).index) == [row.Index]
    on_the_line = run.find(source=f"support/models.py:{line_of('self.up(')}")
    assert set(on_the_line.module) == {"norm2", "up", "", "down"}
    assert run.find(source="odels.py").empty
    assert run.find(module="norm").empty


def test_aten_names_need_no_aten_graph(run):
    members = [f"exported_program{suffix}" for suffix in ("", "_state_dict", "_constants", "_example_inputs")]
    record = edited_record(subject("block").lowered.record, dict.fromkeys([*members, "export_graph_id"]))
    assert list(inspector.load(record).nodes.aten_nodes) == list(run.nodes.aten_nodes)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "files", [("model.etrecord",), ("model.etrecord", "model.pte"), ("model.etrecord", "run.etdp")]
)
def test_the_map_never_contradicts_what_a_run_shows(traced, backend, files):
    folder = traced("block", backend)
    placement = inspector.load(folder).diff()._diagnosis.runs[0].placement
    ran = {
        step.instruction: {n.name for n in nodes}
        for step, nodes in zip(placement.steps, placement.members, strict=True)
    }
    for row in inspector.load(*(folder / name for name in files)).nodes.itertuples():
        assert (
            set(row.edge_nodes) == ran[row.instruction]
            if row.evidence == "exact"
            else set(row.edge_nodes) >= ran[row.instruction]
        )


def test_with_the_program_a_handle_that_is_split_among_partitions_is_resolved(traced):
    folder = traced("block", "xnnpack")
    assert set(inspector.load(folder / "model.etrecord", folder / "model.pte").nodes.evidence) == {"exact"}


def test_with_the_program_the_bodies_of_control_flow_are_mapped(traced):
    nodes = inspector.load(traced("branches")).nodes
    assert {"aten.sin", "aten.cos", "aten.tanh"} <= set(nodes.op)


def test_the_command_writes_the_documented_json(traced, command, tmp_path):
    result = command(
        "nodes", traced("twins", "xnnpack") / "model.etrecord", "--json", tmp_path / "nodes.json"
    )
    document = json.loads((tmp_path / "nodes.json").read_text())
    assert (result.exit_code, document["format_version"]) == (0, 1)
    (row,) = [row for row in document["rows"] if row["op"] == "aten.erf"]
    assert {
        "method": "forward",
        "aten_nodes": ["erf"],
        "module": "",
        "backend": "portable",
    }.items() <= row.items()
    assert {"instruction", "debug_handles", "edge_nodes", "source"} <= set(row)
    assert "XnnpackBackend" in result.stdout


@pytest.mark.parametrize(
    "name", ["blocks.1.up", "a,b", "a;b", "</script><img src=x onerror=alert(1);>", "=1+1"]
)
def test_a_module_may_have_any_name(name):
    stack = f"L__self__,,model.Net;L__self__{name},{name},torch.nn.Linear"
    assert (
        Origins()[make_node("n", "aten.relu.default", (), ("n",), 1, {"nn_module_stack": stack})].module
        == name
    )


def test_the_source_is_the_innermost_frame_outside_torch():
    files = ("train.py", r"C:\work\torch\model.py", r"C:\env\site-packages\torch\nn\modules\linear.py")
    trace = "\n".join(
        f'  File "{file}", line {line}, in forward\n    pass' for line, file in enumerate(files, 1)
    )
    assert (
        Origins()[make_node("n", "aten.relu.default", (), ("n",), 1, {"stack_trace": trace})].source
        == f"{files[1]}:2"
    )


SHARED_ACTIVATION = torch.nn.Tanh()


class CallsAGlobal(torch.nn.Module):
    def forward(self, x):
        return SHARED_ACTIVATION(x)


def test_a_module_in_a_global_belongs_to_the_layer_that_calls_it():
    inputs = (torch.randn(3),)
    program = torch.export.export(torch.nn.Sequential(CallsAGlobal(), CallsAGlobal()), inputs, strict=True)
    assert list(inspector.capture(program, inputs, run=False).nodes.module) == ["0", "1"]
