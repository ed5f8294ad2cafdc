"""Passes with a planted fault, and a model that XNNPACK takes as one partition."""

import torch
from executorch.exir.dialects._ops import ops as exir_ops
from executorch.exir.pass_base import ExportPass
from torch import nn

ATEN = exir_ops.edge.aten


def module_of(meta):
    return list(meta["nn_module_stack"].values())[-1][0] if "nn_module_stack" in meta else ""


class WrongActivation(ExportPass):
    """Turns the sigmoid of these modules into a ReLU."""

    def __init__(self, modules):
        super().__init__()
        self.modules = modules

    def call_operator(self, op, args, kwargs, meta):
        wrong = op == ATEN.sigmoid.default and module_of(meta.data) in self.modules
        return super().call_operator(ATEN.relu.default if wrong else op, args, kwargs, meta)


class Refuses(WrongActivation):
    def call_operator(self, op, args, kwargs, meta):
        if op == ATEN.sigmoid.default and module_of(meta.data) in self.modules:
            raise NotImplementedError("this sigmoid is not supported")
        return ExportPass.call_operator(self, op, args, kwargs, meta)


class WrongFusion(WrongActivation):
    """Goes wrong only where the sigmoid is the one user of a linear layer, as a fusion would."""

    def call(self, graph_module):
        from torch.fx.passes.infra.pass_base import PassResult

        for node in graph_module.graph.nodes:
            if node.target == ATEN.sigmoid.default and module_of(node.meta) in self.modules:
                producer = node.args[0]
                if producer.target in (ATEN.linear.default, ATEN.addmm.default) and len(producer.users) == 1:
                    node.target = ATEN.relu.default
        graph_module.recompile()
        return PassResult(graph_module, True)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.gate = nn.Linear(8, 8), nn.Sigmoid()

    def forward(self, x):
        return x + self.gate(self.linear(x))


def tower(layers):
    """Three nodes a layer, and its inputs."""
    torch.manual_seed(0)
    return nn.Sequential(*(Layer() for _ in range(layers))), (torch.randn(4, 8),)
