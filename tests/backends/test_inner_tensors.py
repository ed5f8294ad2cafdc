"""Tensors and events from inside a partition, on written dumps and hand-built graphs."""

import json

import pytest
import torch

import inspector
from inspector.backends import backend_of
from inspector.formats.etdump import LoggedTensor
from inspector.ir.graph import TensorMeta
from inspector.mapping.pairing.inner import layouts
from tests.support.graphs import graph_of
from tests.support.inner_dumps import with_delegate_map, write_inner_run


@pytest.mark.parametrize(
    ("logged", "wanted", "strides"),
    [
        ((1, 4, 5, 3), (1, 3, 4, 5), [(1, 1, 15, 3)]),
        ((1, 1, 1, 10), (1, 10), [(1, 1)]),
        ((2, 2), (2, 2), [(2, 1), (1, 2)]),
        ((2, 6), (3, 4), []),
    ],
)
def test_a_tensor_is_read_in_its_value_s_shape(logged, wanted, strides):
    tensor = LoggedTensor("float32", logged, torch.empty(logged).stride(), 0)
    assert [each.strides for each in layouts(tensor, TensorMeta("float32", wanted))] == strides


@pytest.fixture(scope="module")
def square(tmp_path_factory):
    """Three operators in one partition, on a tensor whose shape does not tell its layout."""
    model = torch.nn.Sequential(torch.nn.Conv2d(4, 4, 1), torch.nn.Hardswish(), torch.nn.Sigmoid())
    x, folder = torch.randn(1, 4, 4, 4), tmp_path_factory.mktemp("square")
    inspector.capture(model.requires_grad_(False), x, partitioner="xnnpack", out=folder, run=False)
    nodes = inspector.load(folder)._session.methods["forward"].program.graph.nodes
    first, second, third = dict.fromkeys(node.handle for node in nodes)
    names = {"conv": [first], "result": [second], "gate": [second], "sigmoid": [third]}
    return model, x, with_delegate_map((folder / "model.etrecord").read_bytes(), names)


@pytest.mark.parametrize(("factor", "culprits"), [(1.0, []), (1.1, ["0"])])
def test_order_layout_and_shared_handles_do_not_matter(square, tmp_path, factor, culprits):
    model, x, record = square
    conv = model[0](x) * factor
    result = model[1](conv)
    logged = {
        "sigmoid": result.sigmoid(),
        "result": result,
        "scratch": torch.ones(7),
        "conv": conv.permute(0, 2, 3, 1),
        "gate": torch.nn.functional.hardsigmoid(conv),
    }
    diff = inspector.load(record, *write_inner_run(tmp_path, x, logged, result.sigmoid()), inputs=(x,)).diff()
    assert diff.verdict == ("diverged" if culprits else "match")
    assert list(diff.culprits.module) == culprits
    assert set(diff.table[diff.table.status == "unchecked"].identifier) == {"scratch", "gate"}


def shader(operator, key):
    return json.dumps({"operator": {"name": operator, "delegate_node_id": key}, "kernel_name": "shader"})


def test_a_shader_reaches_its_node_by_the_map_or_else_by_order():
    vulkan = backend_of("VulkanBackend")
    first, add, second = graph_of("a = convolution(x)", "b = add(a, x)", "c = convolution(b)").graph.nodes
    assert vulkan.nodes_named(shader("aten.add.Tensor", 1), {"1": [add]}, []) == [add]
    assert not vulkan.nodes_named(shader("aten.add.Tensor", 1), {"1": [first]}, [])
    names = [shader("et_vk.conv_with_clamp.default", 0), *[shader("aten.convolution.default", 2)] * 2]
    found = vulkan.infer_nodes(names, [first, add, second])
    assert [each.candidates for each in found.values()] == [[first], [second], [second]]
