"""A patch for quantizers that turn every number into a float tensor before they annotate a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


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
