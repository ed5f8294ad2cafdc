"""How a language model takes its tokens and their positions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from inspector.ir.graph import ExportedGraph


@dataclass(frozen=True)
class Convention:
    """Indices are into the flat inputs.

    ExecuTorch's exporter passes the position of the first token, and transformers that of each token.
    """

    tokens: int
    positions: int | None
    # False for a model that has no cache, and so is given the whole text again in each step.
    has_cache: bool = True

    def tokens_of(self, inputs: Sequence[Any]) -> list[int]:
        found: list[int] = inputs[self.tokens].reshape(-1).tolist()
        return found

    def positions_of(self, inputs: Sequence[Any], expected_start: int) -> list[int]:
        """`expected_start` holds for a model that counts for itself."""
        count = inputs[self.tokens].numel()
        if self.positions is None:
            start = expected_start if self.has_cache else 0
            return list(range(start, start + count))
        given: list[int] = torch.as_tensor(inputs[self.positions]).reshape(-1).tolist()
        return given if len(given) == count else list(range(given[0], given[0] + count))

    def following(self, inputs: Sequence[Any], token: int) -> tuple[Any, ...]:
        """The inputs of the step after this one."""
        changed, tokens = list(inputs), inputs[self.tokens]
        new = tokens.new_full([1] * tokens.dim(), token)
        changed[self.tokens] = new if self.has_cache else torch.cat([tokens, new], -1)
        if self.positions is not None:
            positions = self.positions_of(inputs, 0)
            given, moved = inputs[self.positions], [*(() if self.has_cache else positions), positions[-1] + 1]
            changed[self.positions] = given.new_tensor(moved).reshape(
                [*[1] * (given.dim() - 1), -1][: given.dim()]
            )
        return tuple(changed)


def convention_of(names: Sequence[str], inputs: Sequence[Any], *, has_cache: bool) -> Convention | None:
    """`None` unless the inputs are one sequence of tokens, and perhaps their positions."""
    integers = [
        index
        for index, each in enumerate(inputs)
        if isinstance(each, torch.Tensor) and each.dtype in (torch.int32, torch.int64) and each.numel()
    ]
    named = [index for index in integers if "pos" in names[index].lower()]
    tokens = next((index for index in integers if index not in named), None)
    others = [index for index in integers if index != tokens and "mask" not in names[index].lower()]
    if tokens is None or inputs[tokens].numel() != (inputs[tokens].shape or (1,))[-1]:
        return None
    positions = next(iter(named or others), None)
    fits = positions is None or inputs[positions].numel() in (1, inputs[tokens].numel())
    return Convention(tokens, positions, has_cache) if fits else None


def convention_in(program: ExportedGraph, inputs: Sequence[Any]) -> Convention | None:
    """`inputs` has a value for each of the graph's inputs."""
    names = [each.name for each in program.user_inputs]
    return convention_of(names, inputs, has_cache=not set(program.mutations).isdisjoint(program.weight_names))


def logits_among(outputs: Sequence[Any]) -> torch.Tensor | None:
    """The first output that could hold logits, with a row for each position."""
    for each in outputs:
        if isinstance(each, torch.Tensor) and each.is_floating_point() and each.dim() and each.shape[-1] > 1:
            return each.reshape(-1, each.shape[-1]) if each.numel() else None
    return None
