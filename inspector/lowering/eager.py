"""Runs the user's module in eager PyTorch, so that the diff can hold the exported graph to it."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from inspector.inputs.calls import Call
from inspector.lowering.calls import converted

_log = logging.getLogger(__name__)


def eager_outputs(modules: Mapping[str, Any], calls: Sequence[Call]) -> list[tuple[Any, ...] | None]:
    """Each call's flat outputs. After one that is unknown, the module's state is unknown too."""
    found: list[tuple[Any, ...] | None] = []
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        for call in map(converted, calls):
            if not isinstance(modules[call.method], torch.nn.Module):
                break
            try:
                leaves = pytree.tree_leaves(modules[call.method](*call.args, **call.kwargs))
            except Exception:  # An input that the model refuses is still worth tracing.
                _log.debug("The module raised in eager PyTorch.", exc_info=True)
                break
            outputs = [each for each in leaves if each is not None]
            if not all(type(each) in (torch.Tensor, int, float, bool) for each in outputs):
                break
            found.append(tuple(each.clone() if isinstance(each, torch.Tensor) else each for each in outputs))
    return found + [None] * (len(calls) - len(found))
