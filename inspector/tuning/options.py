"""The changes that are worth a try for a model, apart from the rewrites."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.backends import backend_named, known_backends
from inspector.backends.portable import PORTABLE
from inspector.backends.record import Backend
from inspector.inputs.calls import Call
from inspector.inputs.sources import bound, flat_call
from inspector.ir.origin import Origins
from inspector.lowering.calls import leaves_of
from inspector.lowering.lower import Lowering
from inspector.lowering.planner import leave_inputs_unplanned, update_in_place
from inspector.lowering.quantize import NamedQuantizer
from inspector.quantization.plan.result import Target
from inspector.quantization.ranking import find_cost
from inspector.replay.from_torch import from_program
from inspector.stages.compare import Stage
from inspector.stages.in_place import without_writes
from inspector.tuning.build import Workshop, own_quantizer
from inspector.tuning.change import Changes, ChangeStep, TuningChange
from inspector.tuning.embeddings import EMBEDDINGS, float_embeddings
from inspector.tuning.reexport import largest_sizes
from inspector.tuning.result import MEMORY, SIZE, TIME

_IN_PLACE = TuningChange("updates in place", ChangeStep.PLANNER, update_in_place)
_UNPLANNED = TuningChange(
    "inputs left unplanned",
    ChangeStep.PLANNER,
    leave_inputs_unplanned,
    condition="The app keeps its input tensors alive until the method returns.",
)


def _default_backend() -> Backend:
    return next(each for each in known_backends() if each.is_default_quantizer)


def own_changes(quantizer: Any) -> Changes:
    """The user's quantizer, as the change that every candidate starts from."""
    if quantizer is None:
        return ()
    if isinstance(quantizer, NamedQuantizer):
        if recipe := backend_named(quantizer.backend).recipes.get(quantizer.scheme):
            return (TuningChange(quantizer.scheme, ChangeStep.QUANTIZER, *recipe),)
        quantizer = quantizer.make()
    return (TuningChange("your quantizer", ChangeStep.QUANTIZER, own_quantizer, {"quantizer": quantizer}),)


def missing_backend(lowering: Lowering) -> list[TuningChange]:
    if lowering.function is not None or lowering.partitioner not in (None, PORTABLE):
        return []
    backend = _default_backend()
    return [
        TuningChange(
            f"the {backend.name} backend",
            ChangeStep.PARTITIONER,
            backend.partitioners,
            {"name": backend.name},
        )
    ]


def settings(workshop: Workshop, backend: Backend, goal: str) -> list[TuningChange]:
    """A partitioner that the user made has options of the user's choosing, and `lower=` has no settings."""
    lowering = workshop.lowering
    if lowering.function is not None:
        return []
    is_named = lowering.partitioner is None or isinstance(lowering.partitioner, str)
    variants = backend.partitioner_variants if is_named and not lowering.compile_specs else {}
    has_state = any(each.graph_signature.buffers_to_mutate for each in workshop.functional.values())
    return [
        *([_IN_PLACE] if goal == MEMORY or (goal == TIME and has_state) else []),
        *([_UNPLANNED] if goal == MEMORY else []),
        *(
            TuningChange(name, ChangeStep.PARTITIONER, make)
            for name, make in variants.items()
            if goal == TIME
        ),
    ]


def recipes(workshop: Workshop, backend: Backend, goal: str) -> list[TuningChange]:
    own = {each.name for each in workshop.own}
    found = [
        TuningChange(name, ChangeStep.QUANTIZER, *recipe)
        for name, recipe in backend.recipes.items()
        if name not in own
    ]
    # A lookup takes little time and plans little memory, so a smaller table only serves the size.
    has_tables = goal == SIZE and any(map(float_embeddings, workshop.modules().values()))
    return [EMBEDDINGS, *found] if has_tables else found


def mixed_precision(
    workshop: Workshop, changes: Changes, calls: Sequence[Call], reached_db: float, bound_db: float
) -> Callable[[float], TuningChange | None]:
    """From a margin in decibels to the candidate's recipe with more bits for the layers that our plan picks.

    `reached_db` is of the candidate with these changes, and so includes noise that is not the recipe's.
    """
    [recipe] = (each for each in changes if each.step is ChangeStep.QUANTIZER)
    # The plan compares each quantized weight with its float one, so both must be rescaled alike.
    rescaling = tuple(each for each in changes if each.step is ChangeStep.RESCALING)
    [(method, exported)] = workshop.programs((*rescaling, recipe)).items()
    unquantized = workshop.programs(rescaling) if rescaling else workshop.float_programs
    original = without_writes(from_program(unquantized[method], "the float model"))
    program = without_writes(from_program(exported, "the quantized model"))
    samples = [flat_call(bound(each, program, method), program, each.origin) for each in calls]
    cost = find_cost(original, Stage("quantized", program, Origins(), is_aten=True), samples, None, {}, None)
    others = max(_noise(reached_db) - _noise(cost.sqnr_db), 0.0)
    # The other noise is only estimated, so the recipe is always left some room.
    room = max(_noise(bound_db) - others, _noise(bound_db) / 4)

    def planned(margin_db: float) -> TuningChange | None:
        plan = cost.make_plan(Target(-10 * math.log10(room) + margin_db))
        raised = {
            address.module: each.level.bits
            for each in plan.assignments
            if each.level
            for address in each.addresses
        }
        name, arguments = f"{recipe.name}, mixed precision", {**recipe.arguments, "raised": raised}
        return replace(recipe, name=name, arguments=arguments) if raised else None

    return planned


def _noise(sqnr_db: float) -> float:
    return math.pow(10, -sqnr_db / 10)


def with_tighter_bounds(
    programs: dict[str, ExportedProgram], calls: Sequence[Call]
) -> dict[str, ExportedProgram] | None:
    """With each dynamic size bounded by the largest in the calls. `None` where no bound would change."""
    tightened = {}
    for method, program in programs.items():
        runs = [leaves_of(call, program) for call in calls if call.method == method]
        seen = [each for each in zip(*runs, strict=True) if isinstance(each[0], torch.Tensor)]
        examples = [
            each for each in pytree.tree_leaves(program.example_inputs) if isinstance(each, torch.Tensor)
        ]
        shapes: Any = torch.export.ShapesCollection()
        is_tighter = False
        for example, sizes, tensors in zip(examples, largest_sizes(program), seen, strict=False):
            largest = {
                axis: max(3, *(each.shape[axis] for each in (example, *tensors)))
                for axis, size in enumerate(sizes)
                if isinstance(size, tuple)
            }
            is_tighter |= any(size < sizes[axis][0] for axis, size in largest.items())
            shapes[example] = {axis: torch.export.Dim.AUTO(max=size) for axis, size in largest.items()}
        if is_tighter:
            module = program.module(check_guards=False)
            tightened[method] = torch.export.export(module, *program.example_inputs, dynamic_shapes=shapes)
    return programs | tightened if tightened else None
