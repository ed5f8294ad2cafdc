"""Arm's TOSA, which runs here on Arm's reference model."""

from dataclasses import replace

from inspector.backends.arm import NUMERICS, lowering, reports
from inspector.backends.record import Backend, Kernel
from inspector.ir.graph import Graph, Node


def _kernel_for(graph: Graph, node: Node) -> Kernel | None:
    from inspector.backends.arm.kernels import kernel_for

    return kernel_for(graph, node)


def _set_up_runtime() -> None:
    BACKEND.check_installed()
    from inspector.backends.arm.reference_model import register

    register(BACKEND.identifier)


BACKEND: Backend = Backend(
    "TOSABackend",
    replace(NUMERICS, kernel_for=_kernel_for),
    origins_in=reports.origins_in,
    name="tosa",
    runs_on_desktop=True,
    requires=("tosa_serializer", "tosa_reference_model"),
    extra="tosa",
    set_up_runtime=_set_up_runtime,
    partitioners=lowering.tosa_partitioners,
    quantizers={"int8": lowering.tosa_quantizer},
    returns_quantized=True,
)
