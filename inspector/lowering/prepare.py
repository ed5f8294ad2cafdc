"""From the user's model to exported programs, by way of a copy that may be converted and quantized."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.device.generate import dynamic_length
from inspector.errors import InspectorError
from inspector.findings import Finding, merged_by_line, ranked
from inspector.inputs.calls import Call
from inspector.lowering.calls import calls_of, converted
from inspector.lowering.explained import diagnosable
from inspector.lowering.explained import explained as explained
from inspector.lowering.export_failures import export_blockers
from inspector.lowering.lower import Lowering, export_methods
from inspector.lowering.quantize import dynamic_sizes, quantize_or_explain, resolved
from inspector.lowering.repairs import exported_in_training, needed_eval, needed_layouts, needed_no_grad


@dataclass(frozen=True)
class Prepared:
    calls: list[Call]
    # Copies that PyTorch can run, which share their buffers as the user's methods do.
    modules: dict[str, Any]
    programs: dict[str, ExportedProgram]
    # The programs before a quantizer saw them.
    float_programs: dict[str, ExportedProgram]
    # Copies that neither export nor a quantizer has seen.
    untouched: dict[str, Any]
    # What the copies needed and the user's own script lacks, each with the line to add.
    repairs: tuple[Finding, ...] = ()
    # True where export failed, and a program is only a draft that follows the example's path.
    is_draft: bool = False


def split_options(caller: str, options: Mapping[str, Any]) -> tuple[dict[str, Any], Lowering]:
    """Those of `capture`'s options that `prepare` takes, and the lowering that the others describe."""
    preparation = ("dynamic_shapes", "dtype", "memory_format", "quantizer", "calibration", "strict")
    lowering = (
        "partitioner",
        "transform_passes",
        "compile_specs",
        "compile_config",
        "backend_config",
        "lower",
    )
    if unknown := set(options) - {*preparation, *lowering}:
        raise TypeError(f"{caller}() got an unexpected keyword argument {min(unknown)!r}")
    how = Lowering(*map(options.get, lowering))
    quantizer = resolved(options.get("quantizer"), how.backend_name)
    return {name: options.get(name) for name in preparation} | {"quantizer": quantizer}, how


def prepare(
    model: Any,
    inputs: Any,
    *,
    dynamic_shapes: Any = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format | None = None,
    quantizer: Any = None,
    calibration: Any = None,
    strict: bool | None = None,
    generate: int = 0,
    go_on: bool = False,
) -> Prepared:
    """With `go_on`, what stops export or quantization joins the repairs wherever there is a way past it."""
    given = calls_of(model, inputs)
    calls = [converted(call, dtype, memory_format) for call in given]
    if calibration is not None and quantizer is None:
        raise InspectorError("calibration= is for a quantizer. Pass quantizer= too.")
    with explained("Copying the model"):
        private = _private_copy(model, dtype, memory_format)
        modules = _methods(private, (call.method for call in calls))
    examples = {call.method: (call.args, call.kwargs) for call in map(converted, reversed(calls))}
    for name, each in modules.items():
        if name not in examples and not isinstance(each, ExportedProgram):
            raise InspectorError(f"There are no inputs for {name!r}, and export needs them. Add a run of it.")
    # Export leaves its traces in the module's Python attributes.
    untouched, last = _methods(twin(private), modules), calls[-1]
    if generate and dynamic_shapes is None and isinstance(modules[last.method], nn.Module):
        prompt = Call(last.method, *examples[last.method])
        dynamic_shapes = {last.method: dynamic_length(modules[last.method], prompt, generate)}
    by_method = isinstance(dynamic_shapes, Mapping) and set(dynamic_shapes) <= set(modules)
    shapes = dynamic_shapes if by_method else dict.fromkeys(modules, dynamic_shapes)
    programs, repairs = dict[str, ExportedProgram](), list[Finding]()
    for name, module in modules.items():
        drafts: list[ExportedProgram] = []
        find_blockers = functools.partial(
            _export_blockers, untouched[name], examples.get(name), shapes.get(name), drafts
        )
        try:
            with explained("Export"), diagnosable(find_blockers):
                programs |= _export({name: module}, examples, shapes, strict)
        except InspectorError as error:
            if not (go_on and drafts):
                raise
            programs[name], shapes = _without_none(drafts[0]), {**shapes, name: None}
            repairs += error.found
    is_draft = bool(repairs)
    repairs += _repairs(model, untouched, programs, given, calls)
    if quantizer is None:
        return Prepared(calls, modules, programs, {}, untouched, ranked(repairs), is_draft)
    samples = calls if calibration is None else calls_of(model, calibration, are_samples=True)
    with explained("Quantization"):
        samples = [converted(each, dtype, memory_format) for each in samples]
        quantized = quantize_or_explain(programs, quantizer, samples, repairs, go_on)
        examples = {name: each.example_inputs for name, each in programs.items()}
        shapes = {name: shapes.get(name) or dynamic_sizes(each) for name, each in programs.items()}
        exported = _export(quantized, examples, shapes)
    return Prepared(calls, quantized, exported, programs, untouched, ranked(repairs), is_draft)


def _export_blockers(
    module: Any, example: Any, shapes: Any, drafts: list[ExportedProgram], error: Exception
) -> tuple[Finding, ...]:
    if not isinstance(module, nn.Module):
        return ()
    findings, draft = export_blockers(twin(module), copy.deepcopy(example), shapes, error)
    drafts += [draft] if draft else []
    return merged_by_line(findings)


def _repairs(
    model: Any,
    untouched: Mapping[str, Any],
    programs: Mapping[str, ExportedProgram],
    given: Sequence[Call],
    used: Sequence[Call],
) -> Iterator[Finding]:
    for name, program in programs.items():
        original = model[name] if isinstance(model, Mapping) else model
        originals, copies = ([call for call in calls if call.method == name] for calls in (given, used))
        # The module of an exported program has its mode fixed, as the program has.
        is_exported = isinstance(original, ExportedProgram | fx.GraphModule)
        yield from exported_in_training(program, is_exported)
        if not is_exported:
            yield from needed_eval(original, program, functools.partial(twin, untouched[name]), copies[0])
            yield from needed_no_grad(original, program, originals[0])
        if isinstance(original, nn.Module):
            yield from needed_layouts(program, originals, copies)


def _export(
    models: Mapping[str, Any], examples: Mapping[str, Any], shapes: Any, strict: bool | None = None
) -> dict[str, ExportedProgram]:
    return {
        name: _without_none(each) for name, each in export_methods(models, examples, shapes, strict).items()
    }


def _without_none(program: ExportedProgram) -> ExportedProgram:
    """An output that is `None` aborts the tracer, and a bundle cannot hold one."""
    if None not in program.graph.output_node().args[0]:
        return program
    program = copy.deepcopy(program)
    output, signature = program.graph.output_node(), program.graph_signature
    kept = [pair for pair in zip(output.args[0], signature.output_specs, strict=True) if pair[0] is not None]
    output.args, signature.output_specs = (tuple(value for value, _ in kept),), [spec for _, spec in kept]
    if called := program.module_call_graph[0].signature:
        called.out_spec = pytree.tree_structure((0,) * len(signature.user_outputs))
    program.graph_module.recompile()
    return program


def _private_copy(model: Any, dtype: Any, memory_format: Any) -> Any:
    given = model if isinstance(model, Mapping) else {"forward": model}
    modules = {name: each for name, each in given.items() if isinstance(each, nn.Module)}
    if len(modules) < len(given) and (dtype or memory_format):
        raise InspectorError("An exported program has its dtype and memory format fixed. Pass the module.")
    # `deepcopy` refuses tensors that were computed from parameters, as weight normalization keeps.
    computed = {
        id(value): value.detach().clone()
        for module in modules.values()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    copies = copy.deepcopy(modules, computed)
    for module in copies.values():
        # The module of an exported program has no modes.
        with contextlib.suppress(NotImplementedError):
            module.eval()
        module.requires_grad_(False)
        if dtype is not None:
            module.to(dtype)
        if memory_format is not None:
            module.to(memory_format=memory_format)  # type: ignore[call-overload]
    both = {name: copies[name] if name in copies else with_own_tensors(each) for name, each in given.items()}
    return both if isinstance(model, Mapping) else both["forward"]


def twin(model: Any) -> Any:
    """A copy with its own state, and the same parameters."""
    parts = list(model.values()) if isinstance(model, Mapping) else [model]
    modules = [each for each in parts if isinstance(each, nn.Module)]
    shared = [
        *(each for each in parts if each not in modules),
        *(p for each in modules for p in each.parameters()),
    ]
    return copy.deepcopy(model, {id(each): each for each in shared})


def with_own_tensors(program: ExportedProgram) -> ExportedProgram:
    own = copy.copy(program)
    own._state_dict = copy.deepcopy(program.state_dict)
    return own


def _methods(model: Any, names: Iterable[str]) -> dict[str, Any]:
    if isinstance(model, Mapping):
        return dict(model)
    return {name: model if name == "forward" else _with_forward(model, name) for name in dict.fromkeys(names)}


def _with_forward(module: nn.Module, name: str) -> nn.Module:
    """A twin of the module, with the same weights under the same names, whose `forward` is that method."""
    method = getattr(module, name)
    if isinstance(method, nn.Module):
        return method

    @functools.wraps(getattr(method, "__func__", method))
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return method(*args, **kwargs)

    made = copy.copy(module)
    made.__class__ = type(type(module).__name__, (type(module),), {"forward": forward})
    return made
