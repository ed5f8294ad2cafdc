"""A backend's kernels round in documented ways that differ between processors and releases."""

from __future__ import annotations

from collections.abc import Iterator

from inspector.diff.causes.confirm import Hypothesis
from inspector.findings import remark, warning
from inspector.numerics.replay import Replay


def kernel_variants(replay: Replay) -> Iterator[Hypothesis]:
    """Each variant alone, then all of them together."""
    codes = replay.variants
    for chosen in [*([code] for code in codes), *([codes] if len(codes) > 1 else [])]:
        yield Hypothesis(warning("kernel_variant", variants=tuple(map(remark, chosen))), variants=chosen)
