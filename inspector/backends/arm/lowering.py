"""Arm's partitioners and quantizers."""

from __future__ import annotations

from typing import Any


def _tosa_spec() -> Any:
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec

    return TosaCompileSpec("TOSA-1.0+INT+FP")


def tosa_partitioners(name: str) -> list[Any]:
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner

    return [TOSAPartitioner(_tosa_spec())]


def tosa_quantizer(name: str) -> Any:
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config

    return TOSAQuantizer(_tosa_spec()).set_global(get_symmetric_quantization_config())


def ethos_u_partitioners(target: str) -> list[Any]:
    from inspector.backends.arm.reporting_partitioner import ReportingPartitioner

    return [ReportingPartitioner(target)]


def ethos_u_quantizer(target: str) -> Any:
    from executorch.backends.arm.ethosu import EthosUCompileSpec
    from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config

    return EthosUQuantizer(EthosUCompileSpec(target)).set_global(get_symmetric_quantization_config())
