"""XNNPACK, the CPU backend."""

from __future__ import annotations

from functools import partial

from inspector.backends.record import Backend, InnerEvent, Kernel, Numerics, Reading, plain_reading
from inspector.backends.xnnpack import constants, events, lowering, recipes, refusals
from inspector.ir.graph import Graph, Node


def _kernel_for(graph: Graph, node: Node) -> Kernel | None:
    from inspector.backends.xnnpack.kernels import kernel_for

    return kernel_for(graph, node)


def _recognizes(event: InnerEvent) -> bool:
    return events.operator_of(event.name) is not None and not event.starts_at_zero


BACKEND = Backend(
    "XnnpackBackend",
    Numerics(narrower=(), fixed_point=True, kernel_for=_kernel_for),
    stored_constants=constants.stored_constants,
    described_constants=constants.described_constants,
    forms_of=constants.forms_of,
    recognizes=_recognizes,
    read_event=lambda event: Reading("end to end", None) if _recognizes(event) else plain_reading(event),
    operator_of=lambda name: events.operator_of(name) or name,
    infer_nodes=events.infer_nodes,
    refusal=refusals.refusal,
    name="xnnpack",
    runs_on_desktop=True,
    partitioners=lowering.partitioners,
    quantizers={
        "int8": partial(lowering.quantizer, is_dynamic=False),
        "int8-dynamic": partial(lowering.quantizer, is_dynamic=True),
    },
    recipes={
        "int8-dynamic": (recipes.int8, {"is_dynamic": True}),
        "int4 weights": (recipes.int4_weights, {}),
        "int8": (recipes.int8, {}),
        "int8, full ranges": (recipes.int8, {"is_clipped": False}),
        "int8, only linear and convolution": (recipes.int8, {"only_products": True}),
    },
    partitioner_variants={"a partition for each operator": lowering.partitioners_per_operator},
    is_default_quantizer=True,
    returns_quantized=True,
    library="xnnpack_backend",
)
