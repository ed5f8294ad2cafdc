"""The scales by which a program quantizes its activations, read from the program itself."""

from __future__ import annotations

from dataclasses import dataclass, field

from inspector.backends import backend_of, xnnpack
from inspector.backends.xnnpack.constants import activation_scales
from inspector.formats.program import Plan
from inspector.formats.program_data import ProgramData


@dataclass
class Scales:
    fixed: list[float] = field(default_factory=list)
    # True where the program chooses scales as it runs.
    has_dynamic: bool = False
    # True where a delegate that we cannot read may have more.
    has_unknown: bool = False


def scales_in(plan: Plan, data: ProgramData) -> Scales:
    found = Scales()
    for index, each in enumerate(plan.instructions):
        if each.name.startswith("quantized_decomposed::dequantize_per_tensor"):
            found.fixed += [value for arg in each.args[1:2] if isinstance(value := plan.values[arg], float)]
        elif each.kind == "delegate":
            stored = data.delegate_data(plan, index) if backend_of(each.name) is xnnpack.BACKEND else None
            fixed, is_dynamic = activation_scales(stored) if stored else ([], False)
            found.fixed += fixed
            found.has_dynamic |= is_dynamic
            found.has_unknown |= stored is None
    return found
