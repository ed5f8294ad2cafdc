"""The map for ExecuTorch's demo backends, which lower but do not run."""

import copy
import io
import operator

import pytest
import torch
from executorch.devtools import generate_etrecord
from executorch.exir import to_edge
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.test.backend_with_delegate_mapping_demo import BackendWithDelegateMappingDemo
from executorch.exir.backend.test.demo_backend import DemoBackend
from executorch.exir.backend.test.demos.rpc.executor_backend_partitioner import ExecutorBackendPartitioner
from executorch.exir.backend.test.demos.rpc.executor_backend_preprocess import ExecutorBackend
from executorch.exir.backend.test.op_partitioner_demo import AddMulPartitionerDemo
from executorch.exir.lowered_backend_module import get_lowered_submodules
from torch import nn

import inspector
from inspector.replay.evaluate import Evaluator, weight_lookup


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Parameter(torch.randn(4, 4)), nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        return (x @ self.first + x).relu() @ self.second + x


class Repeat(nn.Module):
    def forward(self, x):
        return x.repeat(2, 1) + x.repeat(2, 1).sin()


class Add(nn.Module):
    def forward(self, x, y):
        return x + y


class UnusedArgument(nn.Module):
    def forward(self, x, unused):
        return (x + x).sin()


class EmformerLike(nn.Module):
    """An utterance attends to itself, its right context and a memory; a summary comes back beside it."""

    def __init__(self):
        super().__init__()
        self.norm, self.keys, self.out = nn.LayerNorm(4), nn.Linear(4, 8), nn.Linear(4, 4)

    def forward(self, utterance, right_context, memory):
        queries = self.norm(torch.cat([right_context, utterance]))
        keys, values = self.keys(torch.cat([memory, queries])).chunk(2, dim=-1)
        attended = self.out((queries @ keys.T).softmax(-1) @ values) + queries
        return attended[4:] + utterance, attended.mean(0).tanh()


MODELS = {Mlp: 1, Repeat: 1, Add: 2, UnusedArgument: 2, EmformerLike: 3}


def example(kind):
    torch.manual_seed(0)
    return kind().requires_grad_(False), tuple(torch.randn(4, 4) for _ in range(MODELS[kind]))


def edge_of(model, inputs):
    return to_edge(torch.export.export(model, inputs))


def recorded(edge, partitioner=None):
    """The loaded record, and the modules that ExecuTorch lowered, in the order of their instructions."""
    before = copy.deepcopy(edge)
    manager = (edge.to_backend(partitioner) if partitioner else edge).to_executorch()
    content = io.BytesIO()
    generate_etrecord(content, before, manager)
    lowered = [module for _, module, _ in get_lowered_submodules(manager.exported_program().graph_module)]
    return inspector.load(content), lowered


def operators_in(module):
    calls = (node for node in module.original_module.graph.nodes if node.op == "call_function")
    return sorted(node.target.__name__ for node in calls if node.target is not operator.getitem)


def delegates(run):
    return [row for row in run._session.instructions if row.backend != "portable"]


def assert_replays(run, model, inputs):
    from inspector.mapping.instructions import static_placement

    method = run._session.methods["forward"]
    for program in (method.program, static_placement(method).program):
        given, weights = (
            dict(zip((each.name for each in program.user_inputs), inputs, strict=True)),
            weight_lookup(program),
        )
        outputs = Evaluator().graph(
            program.graph, lambda name, g=given, w=weights: g[name] if name in g else w(name)
        )
        torch.testing.assert_close(outputs, torch.utils._pytree.tree_leaves(model(*inputs)))


@pytest.mark.parametrize("kind", MODELS)
def test_a_partition_holds_the_nodes_that_executorch_gave_it(kind):
    run, lowered = recorded(edge_of(*example(kind)), AddMulPartitionerDemo())
    assert lowered
    assert [sorted(node.op for node in row.nodes) for row in delegates(run)] == list(
        map(operators_in, lowered)
    )
    assert [row.backend for row in delegates(run)] == [module.backend_id for module in lowered]


class Around(nn.Module):
    def __init__(self, *inner):
        super().__init__()
        self.inner = inner
        for index, each in enumerate(inner):
            self.add_module(f"inner_{index}", each)

    def forward(self, x, *others):
        for each in self.inner:
            x = torch.utils._pytree.tree_leaves(each(x, *others))[0].cos()
        return x


@pytest.mark.parametrize("kind", MODELS)
def test_a_whole_model_under_one_identifier(kind):
    model, inputs = example(kind)
    whole = to_backend(DemoBackend.__name__, edge_of(model, inputs).exported_program(), [])
    run, _ = recorded(edge_of(Around(whole), inputs))
    (row,) = delegates(run)
    assert sorted(node.op for node in row.nodes) == operators_in(whole)
    assert list(row.identifiers.values()) == [row.nodes]
    assert list(run.nodes.op)[1:] == ["aten.cos"]
    assert_replays(run, Around(model), inputs)


def test_composed_modules_keep_their_nodes_though_their_handles_collide():
    (first, inputs), (second, _) = example(Mlp), example(Repeat)
    lowered = [
        to_backend(DemoBackend.__name__, edge_of(each, inputs).exported_program(), [])
        for each in (first, second)
    ]
    run, _ = recorded(edge_of(Around(*lowered), inputs))
    assert [sorted(node.op for node in row.nodes) for row in delegates(run)] == list(
        map(operators_in, lowered)
    )
    assert list(run.nodes.query("backend == 'portable'").op) == ["aten.cos", "aten.cos"]
    assert_replays(run, Around(first, second), inputs)


@pytest.mark.parametrize("by_partitioner", [False, True])
def test_a_lowered_module_nested_in_another(by_partitioner):
    model, inputs = example(Mlp)
    inner = to_backend(DemoBackend.__name__, edge_of(model, inputs).exported_program(), [])
    if by_partitioner:
        run, _ = recorded(edge_of(Around(inner), inputs), ExecutorBackendPartitioner())
        reference = Around(model)
    else:
        outer = to_backend(ExecutorBackend.__name__, edge_of(Around(inner), inputs).exported_program(), [])
        run, _ = recorded(edge_of(Around(outer), inputs))
        reference = Around(Around(model))
    expected = sorted([*operators_in(inner), "aten.cos.default"])
    (row,) = delegates(run)
    assert (row.backend, sorted(node.op for node in row.nodes)) == ("ExecutorBackend", expected)
    assert_replays(run, reference, inputs)


def test_a_backend_s_own_identifiers_lead_to_nodes():
    model, inputs = BackendWithDelegateMappingDemo.get_test_model_and_inputs()
    whole = to_backend(BackendWithDelegateMappingDemo.__name__, edge_of(model, inputs).exported_program(), [])
    run, _ = recorded(edge_of(Around(whole), inputs))
    (row,) = delegates(run)
    expected = {str(name): set(handles) for name, handles in whole.meta["debug_handle_map"].items()}
    assert {name: {node.handle for node in nodes} for name, nodes in row.identifiers.items()} == expected
    assert any(len(nodes) > 1 for nodes in row.identifiers.values())
