"""What the two numbers of an event from inside a delegate mean. Each backend has its own idea."""

from __future__ import annotations

import re
from dataclasses import dataclass

XNNPACK_EVENT = re.compile(r"(?P<operator>[A-Z][\w ]*?)(?: \((?P<layout>[^)]*)\))?(?: \w+)? #\d+")
_QNN_UNITS = {" (us)": "us", " (bytes)": "bytes", " (count)": "count"}
BACKEND_TICKS = "backend ticks"


@dataclass(frozen=True)
class Reading:
    """`unit` is `None` for the dump's own ticks. Only an interval on that clock is part of its call."""

    timing: str
    unit: str | None

    @property
    def nested(self) -> bool:
        return self.timing in ("interval", "end to end")


INTERVAL = Reading("interval", None)


def read_as(
    name: str, backend: str, *, starts_at_zero: bool, within_call: bool, json_metadata: bool
) -> Reading:
    """The last two say what holds for every occurrence. `backend` is empty where no file names it."""
    backend = backend.lower()
    unit = next((unit for suffix, unit in _QNN_UNITS.items() if name.endswith(suffix)), None)
    if "qnn" in backend or starts_at_zero or (unit and not within_call):
        return Reading("value", unit or BACKEND_TICKS)
    if name.startswith("{") and "kernel_name" in name:
        return Reading("own clock", "ns")
    if "coreml" in backend or (not backend and json_metadata):
        return Reading("estimate", "ns")
    if ("xnnpack" in backend or not backend) and XNNPACK_EVENT.fullmatch(name):
        return Reading("end to end", None)
    if within_call and "neutron" not in backend:
        return INTERVAL
    return Reading("own clock", BACKEND_TICKS)
