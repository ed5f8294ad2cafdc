"""XNNPACK's partitioner and quantizers."""

from __future__ import annotations

from typing import Any

from inspector.backends.quantizers import SparingIntegers


def partitioners(name: str) -> list[Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return [XnnpackPartitioner()]


def partitioners_per_operator() -> list[Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return [XnnpackPartitioner(per_op_mode=True)]


def quantizer(name: str, *, is_dynamic: bool) -> Any:
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack

    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=is_dynamic)
    made = xnnpack.XNNPACKQuantizer().set_global(config)
    # The patterns for quantization-aware training take seconds to build, and match nothing after training.
    made.SUPPORTED_PATTERNS = [each for each in made.SUPPORTED_PATTERNS if not each.is_qat]
    made.transform_for_annotation = SparingIntegers(made.transform_for_annotation)
    return made
