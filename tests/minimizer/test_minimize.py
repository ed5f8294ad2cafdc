import json
import linecache
import os
import re
import subprocess
import sys
import time
import zipfile
from importlib import metadata

import pytest
import torch
from executorch.exir.pass_base import ExportPass
from torch import nn

import inspector
from inspector.minimizer.guarded import lowered_guardedly
from tests.support import models
from tests.support.faulty_passes import ATEN, Refuses, WrongActivation, WrongFusion, module_of, tower
from tests.support.report_content import readable_text
from tests.support.vendor_models import Cnn, example, flip_in_every_lowering

HAS_KNOWN_FAULTS = metadata.version("executorch").startswith("1.5.1")


def minimize_tower(layers, fault, **options):
    """Without a partitioner unless told, since a lowering to XNNPACK takes twice as long."""
    return inspector.minimize(*tower(layers), transform_passes=[fault], **options)


@pytest.fixture(scope="module")
def two_faults(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("reproduction"), []
    fault = WrongActivation(["0.gate", "2.gate"])
    options = {"partitioner": "xnnpack", "find_all": True, "out": folder, "on_failure": seen.append}
    return minimize_tower(3, fault, **options), folder, seen


def test_exposed_values_lead_to_two_independent_culprits(two_faults):
    result, _, seen = two_faults
    assert (result.verdict, result.exposing_changed_result) == ("diverged", False)
    assert result.culprits.aten_nodes.tolist() == [["sigmoid"], ["sigmoid_2"]]
    assert result.culprits.module.tolist() == ["0.gate", "2.gate"]
    assert all("faulty_passes.py:" in each for each in result.culprits.source)
    assert result.exposed.query("status == 'fail'").module.tolist() == ["0.gate", "2.gate"]
    assert result.lowerings == len(result.trials) <= 6
    assert result.keeping_off_helps is False
    last = next(each for each in seen if each.aten_nodes == ["sigmoid_2"])
    torch.testing.assert_close(last.device_outputs[0], last.device_inputs[0].relu())
    torch.testing.assert_close(last.reference_outputs[0], last.reference_inputs[0].sigmoid())


@pytest.mark.slow
def test_the_reproduction_fails_without_this_project_and_passes_without_the_pass(two_faults, tmp_path):
    folder = two_faults[1] / "culprit_2"
    source = (folder / "reproduce.py").read_text()
    driver = (
        "import sys\n"
        "sys.modules['inspector'] = sys.modules['tests'] = None\n"
        f"sys.path.insert(0, {str(folder)!r})\n"
        "import reproduce\n"
        "before = reproduce.main()\n"
        "reproduce.PASSES.clear()\n"
        "print('STATUS', before, reproduce.main())\n"
    )
    done = subprocess.run(
        [sys.executable, "-B", "-c", driver], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "STATUS 1 0" in done.stdout, done.stderr + source
    assert inspector.verify(folder / "minimal.bpte").status.tolist() == ["fail"]
    assert re.search(r"aten\.sigmoid(?s:.*)executorch \d", (folder / "report.md").read_text())


def test_the_report_shows_the_search(two_faults, tmp_path):
    text = readable_text(two_faults[0].report(tmp_path / "search.html", source=False).read_text())
    assert "values exposed" in text and "sigmoid_2" in text and "faulty_passes.py" not in text


def test_a_fault_that_needs_a_fused_pair_is_reduced_to_the_pair():
    result = minimize_tower(2, WrongFusion(["1.gate"]))
    assert result.culprits.aten_nodes.tolist() == [["linear_1", "sigmoid_1"]]
    assert result.exposing_changed_result and "fusion" in result.notes[0]


def test_an_operator_that_raises_is_a_finding_of_its_own_kind():
    result = minimize_tower(2, Refuses(["1.gate"]))
    assert result.culprits[["aten_nodes", "kind"]].values.tolist() == [[["sigmoid_1"], "lowering error"]]
    assert "this sigmoid is not supported" in result.culprits.message[0]


def test_a_lowering_that_always_fails_convicts_no_node():
    with pytest.raises(inspector.InspectorError, match="no node is to blame"):
        inspector.minimize(*tower(1), lower=lambda program: 1 / 0)


def test_an_exported_program_that_passes_for_a_record_is_not_unpickled(command, tmp_path, monkeypatch):
    torch.export.save(torch.export.export(*tower(1)), tmp_path / "model.pt2")
    disguised = (tmp_path / "model.pt2").rename(tmp_path / "model.etrecord")
    monkeypatch.setattr(torch.export, "load", lambda *_: pytest.fail("the file was unpickled"))
    done = command("minimize", disguised, "--backend", "xnnpack")
    assert done.exit_code == 2 and "ends in .pt2" in done.stderr
    with pytest.raises(inspector.InspectorError, match=r"model\.etrecord holds an exported program"):
        inspector.minimize(disguised)


def test_skipping_a_range_and_the_user_s_comparison():
    fault = WrongActivation(["0.gate", "2.gate"])
    result = minimize_tower(3, fault, start="1", skip="2.gate", expose=False)
    assert (result.verdict, result.notes) == ("match", ["Only 5 of 9 nodes were searched."])
    lenient = minimize_tower(
        1, fault, expose=False, tolerance=lambda device, reference: device.isfinite().all()
    )
    assert lenient.verdict == "match"
    with pytest.raises(inspector.InspectorError, match="'nothing' matches no"):
        minimize_tower(1, fault, skip="nothing")


def test_names_are_those_of_the_user_s_graph_where_it_writes_in_place():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Flatten(0), nn.Sigmoid(), nn.Sigmoid())
    result = inspector.minimize(model, torch.randn(2, 4), transform_passes=[WrongActivation(["4"])])
    assert result.exposed.aten_nodes.sum() == ["linear", "relu_", "sigmoid", "sigmoid_1"]
    assert result.nodes_to_keep_off == ["sigmoid_1"]


def test_an_interrupt_returns_the_best_so_far():
    def interrupt(subgraph):
        if len(subgraph.aten_nodes) < 3:
            raise KeyboardInterrupt

    result = minimize_tower(
        2, WrongActivation(["0.gate"]), expose=False, end="linear_1", on_failure=interrupt
    )
    assert (result.verdict, result.culprits.minimal.tolist()) == ("diverged", [False])
    assert "sigmoid" in result.culprits.aten_nodes[0] and "interrupted" in set(result.findings.code)


def test_accumulating_feeds_each_side_its_own_results():
    seen = []
    model = nn.Sequential(nn.Sigmoid(), Enlarge())
    # Near 0.66 a ReLU is close to a sigmoid, so the fault passes until later nodes enlarge it.
    inputs = (torch.linspace(0.65, 0.67, 8),)
    result = inspector.minimize(
        model,
        inputs,
        transform_passes=[WrongActivation(["0"])],
        accumulate=True,
        tolerance=0.05,
        on_failure=seen.append,
    )
    assert result.culprits.aten_nodes.tolist() == [["sub"]]
    torch.testing.assert_close(seen[-1].device_inputs[0], inputs[0])
    torch.testing.assert_close(seen[-1].reference_inputs[0], inputs[0].sigmoid())


@pytest.mark.parametrize("options", [{}, {"accumulate": True, "tolerance": 0.1}])
def test_a_lowering_that_we_do_not_know_is_given_real_numbers(options, monkeypatch):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    def lower(program):
        return to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])

    seen = []
    flip_in_every_lowering(monkeypatch, "middle")
    result = inspector.minimize(
        *example(Cnn), quantizer="int8", lower=lower, on_failure=seen.append, **options
    )
    assert list(result.culprits.module) == ["middle"], str(result)
    assert {each.dtype for each in (*seen[-1].device_inputs, *seen[-1].device_outputs)} == {torch.float32}


class Enlarge(nn.Module):
    def forward(self, x):
        return x - 0.66


@pytest.mark.parametrize(
    ("name", "quantizer"), [("convnet", "int8"), ("oddities", None), ("cache", None), ("branches", None)]
)
def test_a_healthy_model_gives_no_finding(name, quantizer):
    torch.manual_seed(0)
    model, inputs, options = models.EXAMPLES[name]()
    inputs = (inputs, options.pop("kwargs", {}))
    result = inspector.minimize(
        model, inputs, partitioner=quantizer and "xnnpack", quantizer=quantizer, **options
    )
    assert (result.verdict, result.notes) == ("match", [])
    assert len(result.exposed) > 3 and result.lowerings <= 3


@pytest.mark.skipif(not HAS_KNOWN_FAULTS, reason="these are faults of ExecuTorch 1.5.1")
@pytest.mark.parametrize("name", ["gelu_tanh", "flip_channels_last", "layer_norm_large_mean"])
def test_real_faults_are_found_from_the_record_alone(command, samples, tmp_path, name):
    folder = samples / "runtime-faults" / name
    truth = json.loads((folder / "truth.json").read_text())
    done = command(
        "minimize",
        folder / "model.etrecord",
        "--backend",
        truth["backend"],
        "--out",
        tmp_path,
        "--json",
        tmp_path / "a.json",
    )
    document = json.loads((tmp_path / "a.json").read_text())
    assert (done.exit_code, document["verdict"]) == (1, "diverged")
    assert [each["aten_nodes"] for each in document["culprits"]] == [truth["culprits"]]
    assert document["keep_off"] == ({"nodes": ["gelu"], "outcome": "pass"} if name == "gelu_tanh" else None)
    assert (tmp_path / "reproduce.py").exists()


class Shifts(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("count", "one", "two"):
            self.register_buffer(name, torch.zeros(3))

    def forward(self, x):
        self.count.add_(1)
        y = (x + self.two).sin()
        self.two.copy_(self.one)
        self.one.copy_(x)
        return y * self.one


@pytest.mark.skipif(not HAS_KNOWN_FAULTS, reason="this is a fault of ExecuTorch 1.5.1")
def test_a_write_between_buffers_that_stops_lowering_is_named_and_not_the_arithmetic():
    (culprit,) = inspector.minimize(Shifts(), torch.ones(3)).culprits.itertuples()
    assert (culprit.op, culprit.kind) == ("aten.copy_", "lowering error")
    assert "copy_(" in linecache.getline(__file__, int(culprit.source.rpartition(":")[2]))


class Dies(WrongActivation):
    def __init__(self, modules, how):
        super().__init__(modules)
        self.how = how

    def call_operator(self, op, args, kwargs, meta):
        if op == ATEN.sigmoid.default and module_of(meta.data) in self.modules:
            self.how()
        return ExportPass.call_operator(self, op, args, kwargs, meta)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lowers in a child process")
def test_a_lowering_that_crashes_is_an_outcome():
    model = nn.Sequential(nn.Tanh(), nn.Sigmoid())
    result = inspector.minimize(model, torch.ones(2), transform_passes=[Dies(["1"], lambda: os._exit(3))])
    assert result.culprits[["module", "kind"]].values.tolist() == [["1", "lowering error"]]
    assert "crashed" in result.culprits.message[0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lowers in a child process")
def test_a_lowering_that_hangs_ends_with_the_timeout():
    assert lowered_guardedly(lambda: time.sleep(60), 0.2).signature == "hang"


@pytest.mark.parametrize("given", [torch.ones(3), torch.ones(2, dtype=torch.float64)], ids=["size", "dtype"])
def test_an_input_that_the_program_does_not_take_is_no_match(given):
    result = inspector.minimize(torch.export.export(nn.Tanh(), (torch.ones(2),)), (given,))
    assert (result.verdict, result.findings.cause[0]) == ("diverged", "input")


def test_a_precision_does_not_excuse_a_portable_kernel():
    def slightly_off(program, method, inputs):
        return [inputs[0].exp() * 1.001]

    class Exp(nn.Module):
        def forward(self, x):
            return x.exp()

    assert (
        inspector.minimize(Exp(), torch.rand(64), precision="float16", runner=slightly_off).verdict
        == "diverged"
    )


def test_a_second_lowering_that_lacks_the_faulty_pass_is_no_match_and_leaves_out_the_source(tmp_path):
    model, passes = nn.Sequential(nn.Sigmoid()), [WrongActivation(["0"])]
    run = inspector.capture(model, torch.ones(2), transform_passes=passes, timing_runs=0)
    again = inspector.minimize(run)
    assert (again.verdict, again.findings.code[0]) == ("inconclusive", "not_reproduced_pass")
    folder = inspector.minimize(run, transform_passes=passes).save(tmp_path, source=False)
    members = [path.read_bytes() for path in folder.iterdir()]
    with zipfile.ZipFile(folder / "minimal.pt2") as archive:
        members += map(archive.read, archive.namelist())
    assert not any(word in each for each in members for word in (b"activation.py", b"WrongActivation"))
