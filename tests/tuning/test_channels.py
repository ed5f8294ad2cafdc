import pytest
import torch
from torch import nn

from inspector.tuning.channels import rescale_channels
from inspector.tuning.reexport import editable, functional

LAYERS = {
    "linear": (lambda: nn.Linear(8, 6), (2, 5, 8), -1),
    "linear without a bias": (lambda: nn.Linear(8, 6, bias=False), (8,), -1),
    "grouped convolution": (lambda: nn.Conv2d(8, 6, 3, groups=2), (2, 8, 7, 7), 1),
    "depthwise convolution": (lambda: nn.Conv2d(8, 16, 3, groups=8), (2, 8, 7, 7), 1),
    "unbatched convolution": (lambda: nn.Conv1d(8, 6, 3), (8, 9), 0),
}


def opened(model, x):
    return editable(functional({"forward": torch.export.export(model, (x,))}), "forward")


def products(module):
    return len(module.graph.find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor))


@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_uneven_channels_are_rescaled_and_the_results_stay(name):
    make, shape, axis = LAYERS[name]
    torch.manual_seed(0)
    model, seen, unseen = make(), torch.randn(shape), torch.randn(shape)
    model.weight[2] *= 100
    seen.select(axis, 1).mul_(1000)
    seen.select(axis, 5).zero_()
    weight = model.weight.clone()
    module = rescale_channels(opened(model, seen), [((seen,), {})])
    assert products(module) == 2 and torch.equal(model.weight, weight)
    torch.testing.assert_close(module(unseen), model(unseen), rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_even_channels_get_no_extra_operator():
    torch.manual_seed(0)
    x = torch.randn(64, 8)
    assert products(rescale_channels(opened(nn.Linear(8, 6), x), [((x,), {})])) == 0
