"""Outputs are judged by a replay of the user's own graph."""

from types import SimpleNamespace

import torch
from torch import nn

from inspector.inputs.calls import Call
from inspector.tuning.reference import Reference


class WritesAndMoves(nn.Module):
    """As transformers' decoders do with their caches and positions."""

    def forward(self, x):
        padded = torch.zeros(2, 64)
        padded[0] = x.to(x.device, torch.float32)
        return (padded[0] + 1000) - 999


def test_a_graph_that_writes_to_a_view_and_names_a_device_is_judged():
    x = torch.randn(64, generator=torch.Generator().manual_seed(0))
    model = WritesAndMoves()
    workshop = SimpleNamespace(float_programs={"forward": torch.export.export(model, (x,))})
    reference, expected = Reference(workshop, [Call("forward", (x,))]), [[model(x)]]
    assert reference.beyond_rounding([[x + 1]], expected) is None
    assert reference.beyond_rounding([[x + 1.1]], expected).code == "tuned_output_differs"
