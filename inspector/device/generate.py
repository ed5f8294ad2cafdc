"""Feeds a language model its own best tokens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from inspector.device.errors import RunError
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.inputs.calls import Call
from inspector.ir.graph import ExportedGraph
from inspector.replay.conventions import Convention, convention_in, convention_of, logits_among


def convention_for_generating(program: ExportedGraph, run: CapturedRun) -> Convention:
    convention = convention_in(program, run.inputs)
    if convention is None:
        raise InspectorError(
            f"{run.method!r} does not take one sequence of tokens, so generate= cannot continue it. "
            "Pass integer tokens in a batch of one, and their position."
        )
    return convention


def generated_inputs(
    execute: Callable[[CapturedRun], list[Any]],
    prompt: Sequence[CapturedRun],
    convention: Convention,
    count: int,
) -> list[tuple[Any, ...]]:
    """The inputs of each step after the prompt."""
    steps = []
    last, outputs = prompt[-1], [execute(run) for run in prompt][-1]
    for step in range(count):
        logits = logits_among(outputs)
        if logits is None:
            raise InspectorError(f"{last.method!r} returns no logits, so generate= has no token to choose.")
        last = CapturedRun(last.method, convention.following(last.inputs, int(logits[-1].argmax())))
        try:
            outputs = execute(last)
        except (RuntimeError, RunError) as error:
            if isinstance(error, RunError) and error.kind != "run error":
                raise
            raise InspectorError(
                f"The program ran {step} steps after the prompt, and refused the next. Its cache may be "
                "full, or its length fixed: generate fewer tokens, or export it with a dynamic length."
            ) from None
        steps.append(last.inputs)
    return steps


def dynamic_length(model: torch.nn.Module, call: Call, count: int) -> Any:
    """The `dynamic_shapes` that let one method take both the prompt and the steps after it."""
    paths, inputs = zip(*pytree.tree_leaves_with_path((call.args, call.kwargs)), strict=True)
    convention = convention_of([pytree.keystr(path) for path in paths], inputs, has_cache=True)
    if convention is None:
        return None
    # Without positions the model may have no cache, and then its input grows.
    prompt = inputs[convention.tokens].numel()
    longest = prompt + (count if convention.positions is None else 0)
    if prompt == 1:
        return None
    shapes, length = torch.export.ShapesCollection(), torch.export.Dim("tokens", min=1, max=longest)
    for index in {convention.tokens, convention.positions} - {None}:
        if inputs[index].numel() == prompt:
            shapes[inputs[index]] = {inputs[index].dim() - 1: length}
    return shapes.dynamic_shapes(model, call.args, call.kwargs)


def with_first_position(call: Call, program: ExportedGraph) -> Call:
    """A prompt alone is enough for a model that also takes positions."""
    takes = [program.graph.tensors.get(each.name) for each in program.user_inputs]
    if len(takes) != 2 or len(call.args) != 1 or call.kwargs or not isinstance(call.args[0], torch.Tensor):
        return call
    tokens, meta = call.args[0], takes[1]
    count = 1 if meta is None or meta.sizes[-1:] == (1,) else tokens.shape[-1]
    return Call(
        call.method, (tokens, torch.arange(count).reshape([1] * (len(meta.sizes) - 1) + [-1] if meta else []))
    )
