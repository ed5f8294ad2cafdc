"""Several methods, several runs, and the buffers between them."""

import functools

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn

import inspector
from inspector.diff.runs import start_store
from inspector.formats.captured_runs import CapturedRun
from inspector.lowering.lower import export_methods, lower
from tests.support import models
from tests.support.editing import blamed, load_bare
from tests.support.lowering import BACKENDS, Subject, lower_model, subject

TOKENS = torch.randn(7, 8, generator=torch.Generator().manual_seed(1))
STEPS = [
    (TOKENS[part].clone(), torch.arange(7)[part].clone())
    for part in (slice(4), slice(4, 5), slice(5, 6), slice(6, 7))
]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_prefill_and_three_cached_steps_are_right_at_every_step(tmp_path, backend, monkeypatch):
    monkeypatch.setattr(start_store, "MEMORY_BYTES", 0 if backend == "xnnpack" else 2**20)
    cache = subject("cache", backend)
    run = load_bare(cache.write(tmp_path, STEPS))
    diff = run.diff(inputs=STEPS)
    assert (diff.verdict, diff.notes, diff.table.run.nunique()) == ("match", [], 4)
    assert diff.table.rel_l2.max() < 1e-5
    last = run.diff(inputs=STEPS, run=3)
    assert (last.verdict, set(last.table.run)) == ("match", {3})
    eager = models.Cache().requires_grad_(False)
    eager.load_state_dict(cache.model.state_dict() | {"cache": torch.zeros(12, 8)})
    torch.testing.assert_close(
        last.tensors(last.table.query("module == 'out'").index[-1]).reference,
        [eager(*step) for step in STEPS][-1],
    )


def test_a_fault_in_the_cache_s_writer_is_one_culprit_over_all_runs(tmp_path):
    cache = subject("cache")
    diff = cache.run(tmp_path, STEPS, cache.with_weight("key.bias", lambda each: each * 1.01)).diff()
    assert list(diff.culprits.module) == ["key"]
    assert set(diff.table.query("status == 'culprit'").module) == {"key"}


@functools.cache
def two_methods(share, prompt_length=4):
    torch.manual_seed(0)
    model = models.Cache().eval().requires_grad_(False)
    examples = {
        "prefill": ((torch.randn(prompt_length, 8), torch.arange(prompt_length)), {}),
        "decode": (STEPS[1], {}),
    }
    config = ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=share))
    return Subject(
        model, (), lower(export_methods(dict.fromkeys(examples, model), examples), backend_config=config)
    )


GENERATION = [CapturedRun("decode" if index else "prefill", step) for index, step in enumerate(STEPS)]


def test_shapes_tell_two_methods_apart_and_a_shared_cache_is_carried(tmp_path):
    folder = two_methods(True).write(tmp_path, GENERATION)
    run = load_bare(folder, program=folder / "model.pte")
    diff = run.diff(inputs={"prefill": STEPS[0], "decode": STEPS[1:]})
    assert (diff.verdict, diff.notes) == ("match", [])
    assert diff.table.groupby("run").method.first().tolist() == ["prefill", "decode", "decode", "decode"]
    assert set(inspector.load(folder).diff(method="decode").table.run) == {1, 2, 3}
    assert all(run._session.record.aten_graph(name) for name in run.methods)


def test_a_cache_that_is_shared_by_accident_matches_with_a_warning(tmp_path):
    diff = two_methods(False).run(tmp_path, GENERATION).diff()
    assert diff.verdict == "match"
    assert ["do not really share the buffer cache" in note for note in diff.notes] == [True]


def test_a_cache_that_methods_do_not_share_is_named_and_no_node_is_blamed(tmp_path):
    # A longer prompt needs more memory for its scores than for the cache, which moves the cache.
    prompt, token = (torch.randn(11, 8), torch.arange(11)), (torch.randn(1, 8), torch.tensor([11]))
    runs = [CapturedRun("prefill", prompt), CapturedRun("decode", token)]
    diff = two_methods(False, 11).run(tmp_path, runs).diff()
    assert (diff.verdict, blamed(diff)) == ("diverged", [])
    assert "the buffer cache" in diff.summary
    assert "share_mutable_buffers=True" in diff.summary


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([3.0, 4.0, 5.0]))

    def forward(self, x):
        return self.total.add_(x.erf()) * 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_lost_initial_value_is_named_and_no_node_is_blamed(tmp_path, backend):
    runs = [(torch.randn(3),), (torch.randn(3),)]
    diff = lower_model(Counter(), runs[0], backend).run(tmp_path, runs).diff()
    assert (diff.verdict, blamed(diff)) == ("diverged", [])
    assert "initial value" in diff.summary
    assert any("loses the initial value of the buffer total" in note for note in diff.notes)


def test_an_initial_value_that_is_kept_raises_no_warning(tmp_path):
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])])
    diff = lower_model(Counter(), (torch.randn(3),), backend_config=config).run(tmp_path).diff()
    assert (diff.verdict, diff.notes) == ("match", [])


def test_methods_that_look_alike_are_asked_about(tmp_path, command):
    torch.manual_seed(0)
    layers, x = {"left": nn.Linear(3, 3), "right": nn.Linear(3, 3)}, torch.randn(1, 3)
    lowered = lower(export_methods(layers, dict.fromkeys(layers, ((x,), {}))))
    folder = Subject(None, (), lowered).write(
        tmp_path, [CapturedRun("right", (x,)), CapturedRun("left", (x,))]
    )
    assert inspector.load(folder).diff().table.groupby("run").method.first().tolist() == ["right", "left"]
    (folder / "inputs.pt").unlink()
    asked = command("diff", folder)
    assert asked.exit_code == 2
    assert "fits the methods 'left' and 'right' alike" in asked.stderr
    assert command("diff", folder, "--method", "right", "--method", "left").exit_code == 0
    assert command("diff", folder, "--method", "left", "--run", 1).exit_code == 0
