import copy
import os
import subprocess
import sys
import time
from collections import OrderedDict

import pytest
import torch
from torch import nn

import inspector
from inspector.device import layouts, session
from inspector.device.errors import RunError
from inspector.device.host import Host
from inspector.device.interface import ProgramFiles
from inspector.device.isolation import WorkerError, isolated
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etdump import read_dump
from inspector.formats.source import open_source
from inspector.inputs.values import flat_leaves
from inspector.lowering.prepare import prepare
from tests.support import models
from tests.support.lowering import BACKENDS, Subject, subject
from tests.support.releases import IS_1_5
from tests.support.tracing import trace


class Decoder(models.Cache):
    def prefill(self, x):
        return self(x, torch.arange(x.shape[0]))

    def decode(self, x, *, position, scale):
        return {"attentions": None, "logits": self(x * scale["by"], position)}


def test_named_methods_share_their_cache_in_the_given_order_and_the_model_is_untouched():
    model = Decoder()
    before = copy.deepcopy(model.state_dict())
    scale = {"by": torch.tensor([0.5])}
    runs = [
        ("prefill", torch.randn(4, 8)),
        ("decode", ((torch.randn(1, 8),), {"position": torch.tensor([4]), "scale": scale})),
        ("decode", ((torch.randn(1, 8),), {"scale": scale, "position": torch.tensor([5])})),
        ("prefill", torch.randn(3, 8)),
    ]
    shapes = {"prefill": {"x": {0: torch.export.Dim("length", max=10)}}}
    run = inspector.capture(model, runs, partitioner="xnnpack", dynamic_shapes=shapes)
    diff = run.diff()
    assert (diff.verdict, diff.notes) == ("match", [])
    assert diff.table.groupby("run").method.first().tolist() == [name for name, _ in runs]
    assert {"key", "query", "out"} <= set(run.nodes.module)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training and model.key.weight.requires_grad


def test_a_quantized_capture_keeps_the_float_graph_and_extra_graphs():
    model, image = models.ConvNet().eval(), torch.randn(1, 3, 8, 8)
    run = inspector.capture(
        model,
        image,
        partitioner="xnnpack",
        quantizer="int8",
        calibration=(torch.randn(1, 3, 8, 8) for _ in range(4)),
        extra_graphs={"original": torch.export.export(model, (image,))},
    )
    diff = run.diff()
    assert diff.verdict == "match"
    assert any("quantize" in each for each in run.nodes.edge_nodes.sum())
    assert {"float/forward", "original/forward"} <= set(run._session.record.graph_names)


class Positional(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(8, 4), nn.Linear(4, 2)

    def forward(self, positions):
        return self.head(self.table(positions + 1) * 2)


def test_the_named_quantizer_leaves_arithmetic_on_indices_in_integers():
    prepared = prepare(Positional(), torch.arange(4), quantizer="int8")
    nodes = {node.name: node for node in prepared.programs["forward"].graph.nodes}
    assert nodes["add"].meta["val"].dtype == torch.int64
    assert all("dequantize" in each.name for each in nodes["mul"].args)


def test_a_memory_format_reaches_the_program_and_every_run():
    runs = [(torch.randn(1, 3, 4, 4),) for _ in range(2)]
    run = inspector.capture(nn.Conv2d(3, 2, 1), runs, memory_format=torch.channels_last)
    assert [each.inputs[0].strides for each in run._session.files.captured.runs] == [(48, 1, 12, 3)] * 2
    assert run.diff().verdict == "match"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra_graphs": {"float": None}}, "reserved"),
        ({"extra_graphs": {"my_exported_program": None}}, "reserved"),
        ({"partitioner": "npu"}, "no backend named 'npu'"),
        ({"partitioner": "xnnpack", "lower": print}, "partitioner= has no effect"),
        ({"calibration": []}, "Pass quantizer="),
        ({"inputs": [("decode", torch.ones(1))]}, "no method 'decode'"),
        ({"inputs": torch.ones(3)}, "Export failed"),
        ({"lower": lambda program: None}, "generate_etrecord=True"),
    ],
)
def test_what_cannot_be_captured_is_explained(options, message):
    with pytest.raises(inspector.InspectorError, match=message):
        inspector.capture(nn.Linear(2, 2), **{"inputs": torch.ones(2), **options})


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("block", "portable"),
        ("convnet", "xnnpack"),
        ("branches", "portable"),
        ("dynamic", "xnnpack"),
        ("oddities", "portable"),
    ],
)
def test_a_rebuilt_dump_says_what_the_tracer_says(monkeypatch, name, backend):
    def logged():
        lowered = subject(name, backend)
        traced = trace(lowered.lowered.program, [CapturedRun("forward", flat_leaves(lowered.inputs))] * 2)
        events = [event for run in read_dump(open_source(traced.dump)).runs for event in run.debug_events]
        start = events[0].values[0].offset
        return [
            (
                event.step,
                event.is_output,
                each.dtype,
                each.sizes,
                each.offset - start if all(each.sizes) else None,
            )
            for event in events
            for each in event.values
            if hasattr(each, "offset")
        ]

    real = logged()
    monkeypatch.setattr(session, "tracer_cannot_describe", lambda plan: True)
    assert logged() == real


@pytest.mark.parametrize(("dtype", "backend"), zip((torch.bfloat16, torch.float16), BACKENDS, strict=True))
def test_half_precision_gives_ordinary_files(tmp_path, dtype, backend):
    from inspector.lowering.lower import Lowered

    torch.manual_seed(0)
    # XNNPACK takes long to lower attention with a dynamic length.
    small = nn.Sequential(OrderedDict(up=nn.Linear(16, 32), norm=nn.LayerNorm(32), down=nn.Linear(32, 4)))
    model = models.Block() if backend == "portable" else small
    runs = [(torch.randn(1, length, 16),) for length in (5, 3)]
    shapes = ({1: torch.export.Dim("length", max=8)},)
    inspector.capture(model, runs, partitioner=backend, dtype=dtype, dynamic_shapes=shapes, out=tmp_path)
    diff = inspector.load(tmp_path).diff()
    # Before 1.6.0 the portable product rounds so much in bfloat16 that a fault of over 5% could hide.
    is_blunt = dtype == torch.bfloat16 and IS_1_5
    assert diff.verdict == ("inconclusive" if is_blunt else "match")
    assert diff.culprits.empty and inspector.load(tmp_path).diff(tolerance=0.02).verdict == "match"
    assert str(dtype).removeprefix("torch.") in set(diff.table.dtype)
    assert model.up.weight.dtype == torch.float32
    lowered = Lowered((tmp_path / "model.pte").read_bytes(), (tmp_path / "model.etrecord").read_bytes())
    old, new = (
        (model.up.weight.detach() * k).to(dtype).view(torch.uint8).numpy().tobytes() for k in (1, 1.2)
    )
    faulty = Subject(model, (runs[0][0].to(dtype),), lowered).run(
        tmp_path, program=lowered.program.replace(old, new)
    )
    assert list(faulty.diff().culprits.module) == ["up"]


def test_capturing_again_leaves_nothing_stale_and_spares_other_files(tmp_path):
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower

    def lower(program):
        edge = to_edge_transform_and_lower(program, generate_etrecord=True)
        return edge.to_executorch(ExecutorchBackendConfig(external_constants=True))

    (tmp_path / "notes.txt").write_text("mine")
    first = inspector.capture(nn.Linear(2, 2), torch.ones(2), lower=lower, out=tmp_path)
    assert first.diff().verdict == "match"
    assert sorted(first.files.values()).count("timing dump") == len(list(tmp_path.glob("*.ptd"))) == 1
    inspector.capture(nn.Tanh(), torch.ones(2), out=tmp_path, timing_runs=0)
    names = {"notes.txt", "model.pte", "model.etrecord", "run.etdp", "run.bin", "inputs.pt"}
    assert {each.name for each in tmp_path.iterdir()} == names
    (tmp_path / "model.pte").write_bytes(b"mine")
    with pytest.raises(inspector.InspectorError, match=r"model\.pte is not a file that capture wrote"):
        inspector.capture(nn.Tanh(), torch.ones(2), out=tmp_path)
    assert (tmp_path / "model.pte").read_bytes() == b"mine"


def test_a_refusal_gives_the_runtime_s_reason():
    with pytest.raises(inspector.InspectorError, match=r"(?s)refused.*aten::embedding"):
        inspector.capture(nn.Embedding(4, 2), [(torch.tensor([1]),), (torch.tensor([9]),)])


@pytest.mark.parametrize(("call", "kind"), [((os.abort,), "crash"), ((time.sleep, 60), "hang")])
def test_a_crash_and_a_hang_are_errors(call, kind):
    with pytest.raises(RunError) as caught:
        isolated(*call, timeout=1 if kind == "hang" else 60)
    assert caught.value.kind == kind


@pytest.mark.slow
def test_a_bare_script_lowers_a_partly_delegated_int8_model_and_prints_only_its_own_words(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch, inspector\n"
        "model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))\n"
        "partitioner = inspector.keep_off('xnnpack', ['linear_1'])\n"
        "run = inspector.capture(model, torch.ones(1, 4), partitioner=partitioner, quantizer='int8')\n"
        "print(run.diff().verdict, sorted(set(run.nodes.backend)))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("match ['XnnpackBackend', 'portable']\n", "")


def test_our_own_bug_in_the_worker_is_no_refusal_and_keeps_its_traceback():
    with pytest.raises(WorkerError, match=r"(?s)layouts\.py.*in laid_out_for.*AttributeError"):
        isolated(layouts.laid_out_for, None, [])


def test_a_file_that_the_worker_cannot_read_is_no_refusal(tmp_path):
    (tmp_path / "model.pte").write_bytes(b"no program")
    with pytest.raises(inspector.InspectorError, match="is not a") as caught:
        Host().execute(ProgramFiles(tmp_path / "model.pte"), [])
    assert not isinstance(caught.value, RunError)
