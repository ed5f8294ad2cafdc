"""Embedding tables in 8 bits. Backends' quantizers leave them in float, and they can be half of a model."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import add_constant, aten, calls, constant_value, redirect


def quantize_embeddings(module: fx.GraphModule, samples: Any) -> fx.GraphModule:
    """Stores each table as int8 with a scale for each row. Running that needs only portable kernels."""
    from torchao.quantization.pt2e import PerChannelMinMaxObserver

    stored = {}
    for node in float_embeddings(module):
        weight: Any = node.args[0]
        if weight not in stored:
            table: Any = constant_value(weight)
            observer = PerChannelMinMaxObserver(
                dtype=torch.int8, qscheme=torch.per_channel_symmetric, quant_min=-127, quant_max=127
            )
            observer(table)
            scales = observer.calculate_qparams()[0][:, None]
            integers = (table / scales).round().to(torch.int8)
            stored[weight] = add_constant(node, integers), add_constant(node, scales)
        redirect(node, scaled_embedding, *stored[weight], node.args[1])
    return module


def float_embeddings(module: fx.GraphModule) -> list[fx.Node]:
    tables = {node: constant_value(node.args[0]) for node in calls(module, aten.embedding.default)}
    return [node for node, table in tables.items() if table is not None and table.dtype == torch.float32]


def scaled_embedding(integers: Tensor, scales: Tensor, indices: Tensor) -> Tensor:
    return torch.embedding(integers, indices).float() * torch.embedding(scales, indices)


EMBEDDINGS = TuningChange("int8 embeddings", ChangeStep.EMBEDDINGS, quantize_embeddings)
