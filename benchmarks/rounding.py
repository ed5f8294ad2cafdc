"""Measures the constants of inspector/numerics/rounding.py, in float32 against float64.

python -m benchmarks.rounding
"""

from __future__ import annotations

import math

import click
import numpy as np
from numpy.typing import NDArray

from inspector.numerics.rounding import CANCELING_SUM, EPS, GROWING_SUM, ONE_PASS_LIMIT

ROWS = 2000


def in_sequence(terms: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.cumsum(terms, axis=1)[:, -1]


def sum_error(terms: NDArray[np.float32], size: NDArray[np.float64]) -> float:
    """In ulps of `size`, for each square root of the number of terms."""
    error = in_sequence(terms) - terms.sum(axis=1, dtype=np.float64)
    return float(np.sqrt(np.mean((error / size) ** 2)) / EPS / math.sqrt(terms.shape[1]))


def one_pass_error(rows: NDArray[np.float32]) -> float:
    """Of the deviation, where the variance is the mean of the squares less the squared mean."""
    count = np.float32(rows.shape[1])
    variance = in_sequence(rows * rows) / count - (in_sequence(rows) / count) ** 2
    return float(np.sqrt(np.mean((np.sqrt(abs(variance)) / rows.std(axis=1, dtype=np.float64) - 1) ** 2)))


@click.command(help=__doc__)
def main() -> None:
    random = np.random.default_rng(0)
    click.echo(f"Terms  Canceling ({CANCELING_SUM})  Growing ({GROWING_SUM})")
    for count in (16, 256, 4096):
        signed, positive = (
            random.standard_normal((ROWS, count), np.float32),
            random.random((ROWS, count), np.float32),
        )
        canceling = sum_error(signed, np.linalg.norm(signed.astype(np.float64), axis=1))
        click.echo(f"{count:5}  {canceling:16.2f}  {sum_error(positive, positive.sum(1, np.float64)):14.2f}")
    click.echo(f"\nMean over deviation  Error of a one-pass norm of 256 (accepted up to {ONE_PASS_LIMIT:g})")
    for mean in (1, 3, 10, 30, 100):
        click.echo(f"{mean:19}  {one_pass_error(random.standard_normal((ROWS, 256), np.float32) + mean):.1e}")


if __name__ == "__main__":
    main()
