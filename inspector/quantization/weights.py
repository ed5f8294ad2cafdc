"""Finds the float weight behind each quantized one, though names changed and norms were folded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch

from inspector.ir.graph import Node, Ref
from inspector.ir.origin import Origins
from inspector.quantization.sites import Rounded
from inspector.stages.lockstep import GraphValues

_SAMPLED = 4096
# Of the values, this share lies within half a step where a weight is plainly the rounding of another.
_ON_GRID = 0.98
_LEAST_COSINE = 0.7


class FloatWeights:
    def __init__(self, replay: GraphValues) -> None:
        self._replay = replay
        self._origins = Origins()

    def behind(self, weight: Rounded, module: str) -> torch.Tensor | None:
        """Values decide. The layer's module only says where to look first, and whom to trust a little."""
        readers = self._readers.get(tuple(weight.real.shape), [])
        near = [each for each in readers if self._origins[each[0]].module == module]
        others = [each for each in readers if self._origins[each[0]].module != module]
        best, best_cosine = None, _LEAST_COSINE
        for node, value in (*near, *others):
            for candidate in self._forms(node, value, weight.real):
                if _rounds_to(candidate, weight):
                    return candidate
                if (node, value) in near and (cosine := _cosine(candidate, weight.real)) > best_cosine:
                    best, best_cosine = candidate, cosine
        return best

    @cached_property
    def _readers(self) -> dict[tuple[int | None, ...], list[tuple[Node, Any]]]:
        """By shape, each constant operand with the node that reads it."""
        graph, found = self._replay.graph, {}  # type: ignore[var-annotated]
        for node in graph.nodes:
            for key, value in node.args:
                if isinstance(value, Ref) and value.name not in self._replay.varying:
                    if (meta := graph.tensors.get(value.name)) and "float" in meta.dtype:
                        found.setdefault(meta.sizes, []).append((node, value))
                elif key == "other" and isinstance(value, int | float):
                    # A quantizer turns the number in `x * 0.5` into a weight.
                    found.setdefault((), []).append((node, value))
        return found

    def _forms(self, node: Node, value: Any, like: torch.Tensor) -> Iterator[torch.Tensor]:
        plain = self._replay(value.name) if isinstance(value, Ref) else torch.tensor(value)
        if not isinstance(plain, torch.Tensor):
            return
        factor = self._norm_factor(node)
        if factor is not None and plain.dim() > 1:
            if "transpose" in node.base_op or node.arg("transposed"):
                grouped = plain.unflatten(0, (node.arg("groups", 1), -1))
                factor = factor.reshape(len(grouped), 1, -1, *[1] * (plain.dim() - 2))
                yield (grouped * factor).flatten(0, 1).to(like.dtype)
            elif len(factor) == len(plain):
                yield (plain * factor.reshape(-1, *[1] * (plain.dim() - 1))).to(like.dtype)
        yield plain.to(like.dtype)

    def _norm_factor(self, node: Node) -> torch.Tensor | None:
        """What folding the batch norm after a node multiplies each output channel by."""
        readers = self._replay.graph.consumers.get(node.outputs[0], []) if node.outputs else []
        norm = next((each for each in readers if "batch_norm" in each.base_op), None)
        if norm is None or norm.arg("running_var") is None:
            return None
        variance = self._replay(norm.arg("running_var").name)
        gain = self._replay(norm.arg("weight").name) if norm.arg("weight") else torch.ones(())
        if not isinstance(variance, torch.Tensor) or not isinstance(gain, torch.Tensor):
            return None
        return gain * torch.rsqrt(variance + float(norm.arg("eps", 1e-5)))


def _rounds_to(candidate: torch.Tensor, weight: Rounded) -> bool:
    stride = max(candidate.numel() // _SAMPLED, 1) | 1
    floats, real, step = (
        each.expand_as(candidate).reshape(-1)[::stride] for each in (candidate, weight.real, weight.step)
    )
    return float(((floats - real).abs() <= 0.51 * step).float().mean()) >= _ON_GRID


def _cosine(first: torch.Tensor, second: torch.Tensor) -> float:
    cosine = float(torch.cosine_similarity(first.flatten().float(), second.flatten().float(), dim=0))
    return 0.0 if math.isnan(cosine) else cosine
