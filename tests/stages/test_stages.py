"""A wrong pass is named from the record alone, and a right one never is."""

import copy
import functools
import inspect
import json

import pytest
import torch
from executorch.backends.xnnpack._passes.fuse_batch_norm import FuseBatchNormPass
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass, PassResult
from torch import nn
from torch.nn import functional

import inspector
from tests.support import models
from tests.support.lowering import partitioner_for
from tests.support.quantizing import quantized, where_weight_only_lowers

aten = ops.edge.aten


class Rewrite(ExportPass):
    """Replaces one operator's calls, by their number, with `change(call, args, kwargs)`."""

    def __init__(self, target, change, calls=(0,)):
        super().__init__()
        self.target, self.change, self.calls, self.seen = target, change, calls, -1

    def call_operator(self, op, args, kwargs, meta):
        def call(other, *arguments, **named):
            return ExportPass.call_operator(self, other, arguments, named, meta)

        self.seen += op == self.target
        if op == self.target and self.seen in self.calls:
            return self.change(call, args, kwargs)
        return call(op, *args, **kwargs)


def scaled(target, factor, calls=(0,)):
    return Rewrite(target, lambda call, a, k: call(aten.mul.Scalar, call(target, *a, **k), factor), calls)


class Chain(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 16, bias=False), nn.Linear(16, 16, bias=False)
        self.activation, self.third = nn.GELU(), nn.Linear(16, 4, bias=False)

    def forward(self, x):
        hidden = self.first(x).relu()
        hidden = self.activation(self.second(hidden))
        return self.third(hidden).tanh()


def line_of(text, model=Chain):
    lines, first = inspect.getsourcelines(model)
    return f"{inspect.getsourcefile(model)}:{first + next(i for i, line in enumerate(lines) if text in line)}"


@functools.cache
def exported(name):
    torch.manual_seed(0)
    if name == "chain":
        return torch.export.export(Chain().eval(), (torch.randn(6, 8),))
    model, inputs, options = models.EXAMPLES[name.removesuffix(" int8")]()
    if name.endswith("int8"):
        return quantized(model, inputs, "per channel")
    return torch.export.export(model.eval(), inputs, **options)


@torch.no_grad()
def record_of(program, *passes, backend="portable", **extra_graphs):
    program = exported(program) if isinstance(program, str) else program
    partitioners = [partitioner_for(backend)] if backend != "portable" else None
    edge = to_edge_transform_and_lower(program, list(passes) or None, partitioners, generate_etrecord=True)
    record = edge.to_executorch().get_etrecord()
    if extra_graphs:
        record.add_extra_export_modules(extra_graphs)
    return inspector.load(record)


def the_culprit(stages):
    assert stages.verdict == "diverged", stages
    assert list(stages.table.status) == ["match", "diverged"]
    (culprit,) = stages.culprits.itertuples()
    assert (culprit.before, culprit.after) == ("edge", "transformed")
    return culprit


@pytest.mark.parametrize("name", ["block", "convnet", "branches", "cache", "oddities", "dynamic"])
def test_a_healthy_run_matches_at_every_step(traced, name):
    stages = inspector.load(traced(name)).stages()
    assert list(zip(stages.table.after, stages.table.status, strict=True)) == [
        ("edge", "match"),
        ("device", "match"),
    ]
    assert stages.table.checked.min() > 1
    assert stages.verdict == "match"


def test_real_runtime_faults_are_the_devices_alone(samples):
    for folder in (samples / "runtime-faults").iterdir():
        table = inspector.load(folder).stages().table
        assert dict(zip(table.after, table.status, strict=True)) == {"edge": "match", "device": "diverged"}


def test_a_record_with_one_graph_is_inconclusive(samples):
    stages = inspector.load(samples / "releases" / "1.0.1").stages()
    assert stages.verdict == "inconclusive"
    assert "no ATen graph" in stages.notes[0]


class WritesThroughViews(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", torch.ones(4, 6))

    def forward(self, x):
        y = x * 2
        column, copied = y[:, 1], y.t().contiguous()
        y[1:3, ::2] = x[:2, :3].sin()
        y.view(-1)[7:].mul_(3)
        copied[0] += 5
        self.state[2].add_(y[1])
        with torch.no_grad():
            z = self.state.clone()
            z[0] = 0
        return y + z, column.exp(), copied.to("cpu", torch.float64)


def test_writes_through_views_are_replayed_as_pytorch_runs_them():
    stages = record_of(torch.export.export(WritesThroughViews(), (torch.randn(4, 6),))).stages()
    assert (stages.verdict, stages.notes) == ("match", [])
    assert stages.table.rel_l2[0] == 0


def test_a_graph_with_torchaos_weights_matches_its_edge_graph():
    torch.manual_seed(0)
    program = quantized(nn.Sequential(nn.Linear(64, 8)), (torch.randn(2, 64),), "int4 weights")
    with where_weight_only_lowers():
        run = record_of(program, backend="xnnpack")
    assert run.stages().verdict == "match", run.stages()


def test_a_subtly_wrong_pass_is_named_by_the_command(command, tmp_path):
    approximate = Rewrite(
        aten.gelu.default, lambda call, a, _: call(aten.gelu.default, *a, approximate="tanh")
    )
    edge = to_edge_transform_and_lower(
        exported("chain"), transform_passes=[approximate], generate_etrecord=True
    )
    edge.to_executorch().get_etrecord().save(tmp_path / "model.etrecord")
    result = command("stages", tmp_path, "--json", tmp_path / "out.json")
    assert result.exit_code == 1
    assert result.stdout.startswith("DIVERGED  in edge → transformed")
    (culprit,) = json.loads((tmp_path / "out.json").read_text())["culprits"]
    assert (culprit["module"], culprit["op"]) == ("activation", "aten.gelu")
    assert culprit["source"] == line_of("self.activation(")
    assert "approximate was the default, and is 'tanh'" in culprit["finding"]
    model, (x,) = exported("chain").module(), exported("chain").example_inputs[0]
    hidden = functional.linear(functional.linear(x, model.first.weight).relu(), model.second.weight).detach()
    exact, wrong = functional.gelu(hidden), functional.gelu(hidden, approximate="tanh")
    assert culprit["own_rel_l2"] == pytest.approx(float((wrong - exact).norm() / exact.norm()), rel=0.01)


@pytest.mark.parametrize(
    ("name", "model", "call", "module"),
    [("block", models.Block, 2, "up"), ("twins int8", models.Twins, 1, "second")],
)
def test_one_scaled_layer_is_named(name, model, call, module):
    culprit = the_culprit(record_of(name, scaled(aten.addmm.default, 1.01, [call])).stages())
    assert (culprit.module, culprit.source) == (module, line_of(f"self.{module}(", model))
    assert "1.01 times" in culprit.finding


def test_a_dropped_operator_is_named_and_not_its_neighbor():
    culprit = the_culprit(record_of("chain", Rewrite(aten.relu.default, lambda _, a, __: a[0])).stages())
    assert (culprit.op, culprit.source) == ("aten.relu", line_of(".relu()"))


def test_a_new_node_without_metadata_is_named_by_its_place():
    def swap(module):
        (old,) = module.graph.find_nodes(op="call_function", target=aten.relu.default)
        with module.graph.inserting_after(old):
            new = module.graph.call_function(aten.sigmoid.default, old.args)
        new.meta["val"] = old.meta["val"]
        old.replace_all_uses_with(new)
        module.graph.erase_node(old)
        module.recompile()
        return PassResult(module, True)

    culprit = the_culprit(record_of("chain", swap).stages())
    assert (culprit.op, culprit.source) == ("aten.relu", line_of(".relu()"))
    assert "has aten.sigmoid" in culprit.finding


def test_each_of_two_faults_is_named():
    run = record_of("chain", scaled(aten.mm.default, 1.1, [0, 2]))
    assert set(run.stages().culprits.module) == {"first", "third"}


def test_a_wrong_write_to_a_buffer_is_named():
    culprit = the_culprit(record_of("cache", scaled(aten.index_put.default, 0.5)).stages())
    assert culprit.source == line_of("index_copy_", models.Cache)


def test_a_change_that_a_later_node_undoes_is_no_fault_and_hides_none():
    def moved():
        return [scaled(aten.mm.default, 3.0, [0]), scaled(aten.mm.default, 1 / 3, [1])]

    stages = record_of("chain", *moved()).stages()
    assert stages.verdict == "match"
    assert "no effect on the results" in stages.notes[0]
    culprit = the_culprit(record_of("chain", *moved(), scaled(aten.mm.default, 1.001, [2])).stages())
    assert culprit.module == "third"


@pytest.mark.parametrize("error", [0, 0.05])
def test_folding_a_batch_norm_is_a_fault_only_when_it_is_wrong(error):
    program = to_edge_transform_and_lower(copy.deepcopy(exported("convnet"))).exported_program()
    FuseBatchNormPass(program)(program.graph_module)
    assert not any("batch_norm" in str(n.target) for n in program.graph.nodes if n.op == "call_function")
    fused = next(name for name in program.state_dict if "fused" in name and "weight" in name)
    program.state_dict[fused].data *= 1 + error
    stages = record_of("convnet", folded=program).stages(before="edge", after="folded")
    assert stages.verdict == ("diverged" if error else "match")
    assert list(stages.culprits.op) == ["aten.conv2d, aten.batch_norm"] * bool(error)


def test_any_two_graphs_are_compared_on_the_given_inputs():
    torch.manual_seed(0)
    other = Chain().eval()
    other.second.weight.data[:, 3] += 1
    run = record_of("chain", other=torch.export.export(other, (torch.randn(6, 8),)))
    assert list(run.stages(before="aten", after="other").culprits.module) == ["second"]
    assert run.stages(before="aten", after="other", inputs=torch.zeros(6, 8)).verdict == "match"
    several = [torch.zeros(6, 8), torch.randn(6, 8)]
    assert list(run.stages(before="other", after="edge", inputs=several).culprits.module) == ["second"]
    with pytest.raises(inspector.InspectorError, match=r"no graph 'typo'.*aten, edge, other"):
        run.stages(before="aten", after="typo")
    with pytest.raises(inspector.InspectorError, match="both"):
        run.stages(before="aten")
    with pytest.raises(inspector.InspectorError, match=r"input x is float32\[2\]"):
        run.stages(inputs=torch.zeros(2))


def test_what_cannot_be_replayed_is_inconclusive():
    noisy = Rewrite(aten.relu.default, lambda call, a, _: call(aten.rand.default, [6, 16]))
    stages = record_of("chain", noisy).stages()
    assert (stages.verdict, len(stages.culprits)) == ("inconclusive", 0)
    assert "random" in stages.notes[0]
