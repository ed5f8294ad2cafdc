"""What was found about one logged tensor."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from inspector.diff.nonfinite import Birth
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import Check, Logged
from inspector.numerics.metrics import Metrics


@dataclass(eq=False)
class Judgment:
    """`excuse` says why a tensor was not judged, or why its failure proves nothing."""

    check: Check
    result: Logged
    nodes: list[Node]
    own: Metrics | None = None
    accumulated: Metrics | None = None
    allowance: float | None = None
    max_steps: float | None = None
    # Counted here only where there is no reference.
    nonfinite: int | None = None
    failed: bool = False
    excuse: str | None = None
    # True where no replay could have known the value, which leaves the verdict as it is.
    unknowable: bool = False
    # False where agreement says little about the inputs: masks, and tensors of one value.
    informative: bool = True
    fits_half: bool = False
    has_tolerance: bool = False
    finding: str | None = None
    births: list[Birth] = field(default_factory=list)
    custom: dict[str, float | None] = field(default_factory=dict)


def comparable(device: Any, reference: Any) -> bool:
    return (
        isinstance(device, torch.Tensor)
        and isinstance(reference, torch.Tensor)
        and device.shape == reference.shape
    )
