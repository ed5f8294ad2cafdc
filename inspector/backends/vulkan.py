"""Vulkan. It names each shader in JSON, and times it on the GPU's clock."""

from __future__ import annotations

from inspector.backends.record import Backend, InnerEvent, Numerics, Reading, plain_reading


def _is_shader(event: InnerEvent) -> bool:
    return event.name.startswith("{") and "kernel_name" in event.name


BACKEND = Backend(
    "VulkanBackend",
    Numerics(narrower=("float16",)),
    lambda specs: "float16" if any(specs.get("force_fp16", b"")) else "float32",
    recognizes=_is_shader,
    read_event=lambda event: Reading("own clock", "ns") if _is_shader(event) else plain_reading(event),
)
