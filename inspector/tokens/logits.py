"""Compares logits position by position."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from inspector.tokens.result import Best, TokenRow

_BEST = 5


def token_rows(
    run: int, positions: Sequence[int], device: Tensor, reference: Tensor, original: Tensor | None
) -> Iterator[TokenRow]:
    """Each tensor has a row of logits for the last positions. `original` holds the float model's."""
    for index, position in enumerate(positions[-len(device) :]):
        mine, theirs = device[index].double(), reference[index].double()
        chosen, best = int(mine.argmax()), theirs.topk(2)
        errors = (mine - theirs)[mine.isfinite() & theirs.isfinite()]
        yield TokenRow(
            run,
            position,
            chosen,
            int(theirs.argmax()),
            divergence(theirs, mine),
            float(best.values[0] - best.values[1]),
            float(errors.std(correction=0)) if len(errors) else 0.0,
            float(best.values[0] - theirs[chosen]),
            _best(mine),
            _best(theirs),
            None if original is None else int(original[index].argmax()),
            None if original is None else divergence(original[index].double(), theirs),
        )


def divergence(true: Tensor, other: Tensor) -> float:
    """KL(true ‖ other) of two rows of logits, in nats, as llama.cpp's perplexity tool takes it."""
    first, second = true.log_softmax(-1), other.log_softmax(-1)
    terms = torch.where(first.isneginf(), 0.0, first.exp() * (first - second))
    return max(float(terms.sum().nan_to_num(torch.inf, torch.inf)), 0.0)


def _best(logits: Tensor) -> Best:
    best = logits.softmax(-1).topk(min(_BEST, len(logits)))
    return tuple(zip(best.indices.tolist(), best.values.tolist(), strict=True))
