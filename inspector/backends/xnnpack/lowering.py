"""XNNPACK's partitioner and quantizers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def partitioners(name: str) -> list[Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return [XnnpackPartitioner()]


def quantizer(name: str, *, is_dynamic: bool) -> Any:
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack

    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=is_dynamic)
    made = xnnpack.XNNPACKQuantizer().set_global(config)
    # The patterns for quantization-aware training take seconds to build, and match nothing after training.
    made.SUPPORTED_PATTERNS = [each for each in made.SUPPORTED_PATTERNS if not each.is_qat]
    made.transform_for_annotation = _sparing_integers(made.transform_for_annotation)
    return made


def _sparing_integers(transform: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """XNNPACK's quantizer makes every scalar a float tensor, so that `positions + 1` is no index any more."""
    import torch

    def transformed(module: Any) -> Any:
        values = {node: node.meta.get("val") for node in module.graph.nodes}
        integral = [
            (node, node.args)
            for node, value in values.items()
            if isinstance(value, torch.Tensor) and not value.is_floating_point()
        ]
        module = transform(module)
        for node, args in integral:
            node.args = args
        module.recompile()
        return module

    return transformed
