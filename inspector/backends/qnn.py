"""Qualcomm's QNN. An event starts at 0 and ends at its value, whose unit may be in its name."""

from __future__ import annotations

from inspector.backends.record import BACKEND_TICKS, Backend, InnerEvent, Numerics, Reading

_UNITS = {" (us)": "us", " (bytes)": "bytes", " (count)": "count"}


def _unit_of(event: InnerEvent) -> str | None:
    return next((unit for suffix, unit in _UNITS.items() if event.name.endswith(suffix)), None)


BACKEND = Backend(
    "QnnBackend",
    Numerics(narrower=("float16",), fixed_point=True),
    recognizes=lambda event: bool(_unit_of(event)) and (event.starts_at_zero or not event.within_call),
    read_event=lambda event: Reading("value", _unit_of(event) or BACKEND_TICKS),
)
