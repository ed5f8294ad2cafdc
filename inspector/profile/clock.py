"""What a dump's ticks are, which the file does not say, and the unit that figures are given in."""

from __future__ import annotations

import math
from dataclasses import dataclass

from inspector.errors import InspectorError

CYCLES = "cycles"
NANOSECONDS = {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}
UNITS = (*NANOSECONDS, CYCLES)
_WORDS = {"ns": "nanoseconds", "us": "microseconds", "ms": "milliseconds", "s": "seconds", CYCLES: CYCLES}


@dataclass(frozen=True)
class Clock:
    source_unit: str
    unit: str
    clock_hz: float | None
    assumed: bool
    unit_was_chosen: bool

    def factor(self, source: str, target: str | None = None) -> float | None:
        """What to multiply by, or `None` where only a clock rate could say."""
        target = target or self.unit
        if source == target:
            return 1.0
        lengths = NANOSECONDS | ({CYCLES: 1e9 / self.clock_hz} if self.clock_hz else {})
        return lengths[source] / lengths[target] if source in lengths and target in lengths else None

    @property
    def per_tick(self) -> float:
        return self.factor(self.source_unit) or 1.0

    def readable(self, typical: float) -> tuple[str, float]:
        """The unit in which to show a run that takes `typical`, and the factor to it."""
        if self.unit_was_chosen or self.unit == CYCLES:
            return self.unit, 1.0
        nanoseconds = typical * NANOSECONDS[self.unit]
        unit = "s" if nanoseconds >= 1e11 else "ms" if nanoseconds >= 1e7 else "us"
        return unit, NANOSECONDS[self.unit] / NANOSECONDS[unit]

    def __str__(self) -> str:
        rate = f" at {self.clock_hz / 1e6:g} MHz" if self.clock_hz else ""
        return f"ticks {'assumed to be' if self.assumed else 'are'} {_WORDS[self.source_unit]}{rate}"


def choose_clock(
    source_unit: str | None, unit: str | None, clock_hz: float | None, *, likely: str = "ns"
) -> Clock:
    for given in (source_unit, unit):
        if given is not None and given not in UNITS:
            raise InspectorError(f"{given!r} is not a unit. Choose from {', '.join(UNITS)}.")
    if clock_hz is not None and not (math.isfinite(clock_hz) and clock_hz >= 1):
        raise InspectorError(f"{clock_hz} is not a clock rate. Give it in hertz, such as 400e6.")
    source = source_unit or (CYCLES if clock_hz or unit == CYCLES else likely)
    target = unit or ("ns" if source == CYCLES and clock_hz else source)
    clock = Clock(source, target, clock_hz, source_unit is None and not clock_hz, unit is not None)
    if clock.factor(source) is None:
        raise InspectorError(
            f"Ticks in {_WORDS[source]} cannot be given in {_WORDS[target]} without a clock rate. "
            "Pass --clock-hz (clock_hz=), or say what the ticks are with --source-unit (source_unit=)."
        )
    return clock
