"""Replays of hand-built graphs."""

import torch

from inspector.backends import backend_of
from inspector.ir.graph import Graph, Ref, TensorMeta, TorchConstant, make_node
from inspector.numerics.replay import replay_of
from inspector.replay.evaluate import Evaluator
from inspector.replay.tensors import dtype_name

PORTABLE = backend_of("portable").numerics
INT8 = {"quant_min": -128, "quant_max": 127, "dtype": TorchConstant("int8")}


def drawn(*sizes, seed=0):
    return torch.randn(sizes, generator=torch.Generator().manual_seed(seed))


def node(outputs, op, **args):
    """An argument that is text names a value."""
    args = tuple((key, Ref(each) if isinstance(each, str) else each) for key, each in args.items())
    return make_node(outputs.split()[0], op, args, tuple(outputs.split()))


def replay(nodes, numerics=PORTABLE, operators=None, **values):
    metas = {name: TensorMeta(dtype_name(each), tuple(each.shape)) for name, each in values.items()}
    graph, last = Graph(tuple(values), tuple(nodes), (), metas), nodes[-1].outputs[-1]
    return replay_of(
        graph, last, values.__contains__, values.get, Evaluator(operators), policy=lambda _: numerics
    )
