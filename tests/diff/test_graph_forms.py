"""Graphs whose instructions do not follow their nodes one for one."""

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass, PassResult
from torch import nn

import inspector
from benchmarks.architectures import Recurrent
from tests.support import models
from tests.support.editing import blamed, load_bare
from tests.support.lowering import BACKENDS, lower_model


def assert_all_checked(folder, runs):
    for diff in (inspector.load(folder).diff(), load_bare(folder).diff(inputs=runs)):
        assert (diff.verdict, list(diff.findings.code), diff.checked) == ("match", [], diff.total)
    return diff.table


class ReadsItsPosition(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(8, 4))
        self.register_buffer("angles", torch.randn(8, 4))

    def forward(self, x, position):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start < 7)
        self.cache[position] = x * self.angles.narrow(0, start, 1)
        return self.cache.softmax(0)


def test_a_size_that_depends_on_a_tensor_s_value(tmp_path):
    runs = [(torch.randn(1, 4), torch.tensor([step])) for step in range(3)]
    assert_all_checked(lower_model(ReadsItsPosition(), runs[0], "xnnpack").write(tmp_path, runs), runs)


class WritesItsInput(nn.Module):
    def forward(self, x, y):
        return x.add_(y.erf()) * 2, 3


def test_a_mutated_input_and_a_constant_output(tmp_path):
    inputs = (torch.randn(3), torch.randn(3))
    table = assert_all_checked(
        lower_model(WritesItsInput(), tuple(map(torch.clone, inputs))).write(tmp_path, [inputs]), inputs
    )
    assert "aten.copy_" in set(table.op)


class NestedBranches(nn.Module):
    def forward(self, x, flag):
        def inner(t):
            return torch.cond(t.sum() > 0, lambda u: (u + u).erf().sigmoid(), lambda u: (u * u).erf(), (t,))

        return torch.cond(flag, inner, lambda t: (t - t.sigmoid()).erf() * t, (x,)) + x


def test_delegates_inside_nested_branches(tmp_path):
    x = torch.rand(3, 4)
    runs = [(x, torch.tensor(True)), (-x, torch.tensor(True)), (x, torch.tensor(False))]
    table = assert_all_checked(lower_model(NestedBranches(), runs[0], "xnnpack").write(tmp_path, runs), runs)
    assert list(table.query("run == 1").op) == ["aten.sum", "aten.gt", "aten.mul", "aten.erf", "aten.add"]


class AbsAfterRelu(ExportPass):
    """Adds nodes that have no debug handle."""

    def call(self, module):
        for relu in [node for node in module.graph.nodes if node.target == ops.edge.aten.relu.default]:
            with module.graph.inserting_after(relu):
                added = module.graph.call_function(ops.edge.aten.abs.default, (relu,))
            added.meta["val"] = relu.meta["val"]
            relu.replace_all_uses_with(added, lambda user, added=added: user is not added)
        module.recompile()
        return PassResult(module, True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_nodes_that_a_transform_pass_added(tmp_path, backend):
    inputs = (torch.randn(2, 8),)
    table = assert_all_checked(
        lower_model(models.Twins(), inputs, backend, transform_passes=[AbsAfterRelu()]).write(tmp_path),
        inputs,
    )
    assert list(inspector.load(tmp_path).diff(stages=False).findings.code) == ["passes_unchecked"]
    assert inspector.load(tmp_path).stages().notes == []
    assert sum("abs" in name for names in table.edge_nodes for name in names) == 2


def test_views_that_are_kept_as_kernels(tmp_path):
    inputs, config = (torch.randn(3, 8),), ExecutorchBackendConfig(remove_view_copy=False)
    table = assert_all_checked(
        lower_model(models.Dynamic(), inputs, backend_config=config).write(tmp_path), inputs
    )
    assert {"aten.view", "aten.reshape"} <= set(table.op)


def test_a_recurrent_layer_whose_one_handle_spans_many_partitions(tmp_path):
    torch.manual_seed(0)
    lstm = lower_model(Recurrent(), (torch.randn(3, 1, 6),), "xnnpack")
    assert_all_checked(lstm.write(tmp_path), lstm.inputs)
    folder = lstm.write(tmp_path, program=lstm.with_weight("lstm.bias_hh_l0", lambda bias: bias * 1.01))
    diff = load_bare(folder).diff()
    assert diff.verdict == "diverged"
    assert all("lstm" in nodes for nodes in diff.culprits.aten_nodes)
    assert "linear" not in blamed(diff)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(8, 16, bias=False), nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, x):
        return self.down(self.gate(x).sigmoid() * self.up(x)).tanh()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_kernels_that_passes_add_after_the_record_are_paired_by_data_flow(tmp_path, layout):
    from executorch.backends.xnnpack._passes.convert_to_linear import ConvertToLinearPass

    torch.manual_seed(0)
    is_plain = layout is torch.contiguous_format
    x = torch.randn(2, 3, 8) if is_plain else torch.randn(1, 2, 3, 8).contiguous(memory_format=layout)
    config = ExecutorchBackendConfig(passes=[ConvertToLinearPass()] if is_plain else [])
    gated = lower_model(Gated(), (x,), backend_config=config)
    diff = gated.run(tmp_path).diff()
    assert (diff.verdict, diff.checked) == ("match", diff.total)
    gated.write(tmp_path, program=gated.with_weight("up.weight", lambda weight: weight * 1.01))
    assert set(load_bare(tmp_path).diff(inputs=(x,)).culprits.module) == {"up"}
