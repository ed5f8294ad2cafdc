"""What the backends' quantizers and recipes have in common."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from inspector.ir.origin import innermost_module, module_stack_text


def quantized_by(quantizer: Any, module: Any, samples: Any) -> Any:
    """A quantized copy of a graph module. Each sample is a pair of positional and keyword arguments."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    module = copy.deepcopy(module)
    initial = {name: buffer.clone() for name, buffer in module.named_buffers()}
    state = {node.target for node in module.graph.nodes if node.meta.get("is_state")}
    module = prepare_pt2e(module, quantizer)
    for args, kwargs in samples:
        module(*args, **kwargs)
    module = convert_pt2e(module)
    # Calibrating has written to the model's state.
    for name in state:
        module.get_buffer(name).copy_(initial[name])
    return module


def module_path(node: Any) -> str:
    """The name of the innermost module that the node was called in."""
    return innermost_module(module_stack_text((node.meta.get("nn_module_stack") or {}).values()))[0]


class SparingIntegers:
    """Wraps a quantizer's `transform_for_annotation`, so that `positions + 1` stays an index."""

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        self.transform = transform
        # The names of the integer nodes that the transform had changed.
        self.spared: list[str] = []

    def __call__(self, module: Any) -> Any:
        import torch

        values = {node: node.meta.get("val") for node in module.graph.nodes}
        integral = [
            (node, node.args)
            for node, value in values.items()
            if isinstance(value, torch.Tensor) and not value.is_floating_point()
        ]
        module = self.transform(module)
        for node, args in integral:
            if node.args != args:
                self.spared.append(node.name)
                node.args = args
        module.recompile()
        return module

    def lines(self) -> tuple[str, ...]:
        """The same patch, for a script that does not import etinspect."""
        return (
            "def spare_integers(module, transform=quantizer.transform_for_annotation):",
            f"    kept = [(node, node.args) for node in module.graph.nodes if node.name in {self.spared!r}]",
            "    module = transform(module)",
            "    for node, args in kept:",
            "        node.args = args",
            "    return module",
            "quantizer.transform_for_annotation = spare_integers",
        )
