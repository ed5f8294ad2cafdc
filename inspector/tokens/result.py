"""What a comparison of tokens yields, as plain records. Needs neither torch nor pandas."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from inspector.findings import Finding

COLUMNS = ("run", "position", "device_token", "reference_token", "kl", "margin")
FLOAT_COLUMNS = ("float_token", "float_kl")

# Tokens with their probabilities, the best first.
Best = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class TokenRow:
    """The logits at one position, which choose the token after it."""

    run: int
    position: int
    device_token: int
    reference_token: int
    kl: float
    margin: float
    # The usual error of a logit here, and the reference's lead over the device's choice.
    logit_noise: float
    lead: float
    device_best: Best
    reference_best: Best
    float_token: int | None = None
    float_kl: float | None = None


@dataclass(frozen=True)
class TokenComparison:
    rows: tuple[TokenRow, ...]
    # By run, each position that it was given and its token.
    given: Mapping[int, tuple[tuple[int, int], ...]]
    # By layer, then by run and position: the relative error of the layer's output.
    layer_errors: Mapping[str, Mapping[tuple[int, int], float]]
    # By buffer: the relative error of each slot after the last run.
    slot_errors: Mapping[str, tuple[float, ...]]
    findings: tuple[Finding, ...]
    # The row of the diff that stands for each run, or for a layer in a run.
    diff_rows: Mapping[tuple[int, str], int] = field(default_factory=dict)
    texts: Mapping[int, str] = field(default_factory=dict)

    @property
    def first_difference(self) -> TokenRow | None:
        return next((row for row in self.rows if row.device_token != row.reference_token), None)

    @property
    def columns(self) -> tuple[str, ...]:
        has_float = any(row.float_token is not None for row in self.rows)
        return (*COLUMNS, *FLOAT_COLUMNS) if has_float else COLUMNS
