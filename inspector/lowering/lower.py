"""Exports and lowers a model to a program and its record."""

from __future__ import annotations

import copy
import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.backends import backend_named, backend_of
from inspector.backends.portable import PORTABLE
from inspector.backends.record import Backend, EdgeOptions
from inspector.backends.reporters import has_reporter, reporting_to
from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.compiler_reports import FALLBACK_REASONS
from inspector.formats.etrecord import CAPTURED_ATEN, TRANSFORMED
from inspector.inputs.calls import Arguments
from inspector.inputs.values import flat_leaves
from inspector.lowering.branch_constants import lift_branch_constants
from inspector.lowering.edge_failures import lowering_blockers, unrecordable_floats
from inspector.lowering.explained import diagnosable
from inspector.lowering.rebuild import root_name
from inspector.lowering.repairs import needed_import, register_quantized_kernels

FLOAT_GRAPH = "float"
# A file's content, or where it lies. A language model's files are too large to hold.
Artifact = bytes | Path


@dataclass(frozen=True)
class Lowered:
    program: Artifact
    record: Artifact
    # The `.ptd` files, by name, of a program whose weights live outside it.
    data: Mapping[str, Artifact] = field(default_factory=dict)
    reports: Mapping[str, bytes] = field(default_factory=dict)
    # What lowering needed and the user's own script lacks, each with the line to add.
    repairs: tuple[Finding, ...] = ()


def export_methods(
    models: Mapping[str, Any],
    examples: Mapping[str, Arguments],
    dynamic_shapes: Mapping[str, Any] | None = None,
    strict: bool | None = None,
) -> dict[str, ExportedProgram]:
    def export(name: str, model: Any) -> ExportedProgram:
        # Transformers' wrapper for a static cache lowers only after a strict export.
        is_strict = hasattr(model, "static_cache") if strict is None else strict
        shapes = (dynamic_shapes or {}).get(name)
        return torch.export.export(model, *examples[name], dynamic_shapes=shapes, strict=is_strict)

    with torch.no_grad():
        return {
            name: model if isinstance(model, ExportedProgram) else export(name, model)
            for name, model in models.items()
        }


@dataclass(frozen=True)
class Lowering:
    """A way from exported programs to an `ExecutorchProgramManager`: the user's function, or ExecuTorch's."""

    partitioner: Any = None
    transform_passes: Any = None
    compile_specs: Sequence[Any] | None = None
    compile_config: Any = None
    backend_config: Any = None
    function: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value is not None and name != "function"]
        if self.function is not None and given:
            raise InspectorError(
                f"lower= does all of the lowering, so {given[0]}= has no effect. Pass one of them."
            )
        if isinstance(self.partitioner, str):
            backend_named(self.partitioner)
        if self.compile_specs and self.partitioner in (None, PORTABLE):
            raise InspectorError("compile_specs= are for a backend. Pass its partitioner too.")

    def __call__(
        self,
        programs: Mapping[str, ExportedProgram],
        *,
        record: bool = True,
        reports: dict[str, bytes] | None = None,
    ) -> Any:
        """`reports` receives the files in which the partitioners and compilers tell what they did."""
        # A quantize node that no backend takes can only be lowered once its kernel is registered.
        import_module("executorch.exir")
        register_quantized_kernels()
        find_blockers = partial(lowering_blockers, programs, partial(self._unchecked_edge, programs))
        with torch.no_grad(), diagnosable(find_blockers):
            if self.function is not None:
                result = self.function(
                    programs["forward"] if list(programs) == ["forward"] else dict(programs)
                )
                return result.to_executorch() if hasattr(result, "to_executorch") else result
            partitioners = self.partitioners(self.partitioner)
            reasons: dict[str, str] = {}
            edge = self._edge(programs, _noting_refusals(partitioners, programs, reasons), record)
            if reports is not None:
                if reasons:
                    reports["fallbacks.json"] = json.dumps({FALLBACK_REASONS: reasons}, indent=1).encode()
                for each in pytree.tree_leaves(partitioners):
                    reports.update(_backend_behind(each).reports_of(each))
            return edge.to_executorch(self.backend_config or sharing_config(programs))

    def _edge(self, programs: Mapping[str, Any], partitioners: Any, record: bool, **config: Any) -> Any:
        """`config` overrides fields of the compile config."""
        from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

        with self._edge_options(programs, partitioners) as options:
            given = self.compile_config or options.compile_config
            return to_edge_transform_and_lower(
                dict(options.programs),
                transform_passes=self._passes(options),
                partitioner=partitioners,
                compile_config=replace(given or EdgeCompileConfig(), **config) if config else given,
                generate_etrecord=record,
            )

    def allowing(self, operator: Any) -> Lowering:
        """The same lowering, which lets this operator pass though it is not in the Core ATen set."""
        from executorch.exir import EdgeCompileConfig

        config = self.compile_config or EdgeCompileConfig()
        allowed = [*config._core_aten_ops_exception_list, operator]
        return replace(self, compile_config=replace(config, _core_aten_ops_exception_list=allowed))

    def _unchecked_edge(self, programs: Mapping[str, Any]) -> Any:
        with torch.no_grad():
            return self._edge(programs, self.partitioners(self.partitioner), False, _check_ir_validity=False)

    @property
    def backend_name(self) -> str | None:
        """The first backend that is given by name."""
        return next((each for each in pytree.tree_leaves(self.partitioner) if isinstance(each, str)), None)

    @property
    def returns_quantized(self) -> bool:
        partitioners = pytree.tree_leaves(self.partitioners(self.partitioner))
        return self.function is None and all(_backend_behind(each).returns_quantized for each in partitioners)

    def _edge_options(
        self, programs: Mapping[str, Any], partitioners: Any
    ) -> AbstractContextManager[EdgeOptions]:
        """A user who gives both a partitioner object and passes gets only those passes, not the backend's."""
        if self.backend_name or self.transform_passes is None:
            for each in pytree.tree_leaves(partitioners):
                if lowering := _backend_behind(each).lowering:
                    return lowering(programs, each)
        return nullcontext(EdgeOptions(programs))

    def _passes(self, options: EdgeOptions) -> Any:
        given = self.transform_passes
        if not options.passes:
            return given
        by_method = given if isinstance(given, Mapping) else dict.fromkeys(options.passes, given or ())
        return {name: [*by_method.get(name, ()), *passes] for name, passes in options.passes.items()}

    def partitioners(self, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {method: self.partitioners(each) for method, each in given.items()}
        if isinstance(given, list | tuple):
            return [one for each in given for one in self.partitioners(each)]
        if isinstance(given, str):
            backend_named(given).set_up()
            return list(self.partitioners(backend_named(given).partitioners(given.lower())))
        if given is None:
            return []
        if not hasattr(given, "partition") or isinstance(given, type):
            raise InspectorError(
                f"{given!r} is not a partitioner. Pass an instance of one, or a backend's name."
            )
        if self.compile_specs:
            given, spec = copy.copy(given), given.delegation_spec
            given.delegation_spec = type(spec)(spec.backend_id, [*spec.compile_specs, *self.compile_specs])
        return [given]


def _noting_refusals(partitioners: Any, methods: Iterable[str], reasons: dict[str, str]) -> Any:
    """`reasons` receives the first that is given for each node, as `method/oldest name`."""
    if not any(map(has_reporter, pytree.tree_leaves(partitioners))):
        return partitioners

    def note(method: str, node: Any, reason: str) -> None:
        if node.op == "call_function":
            reasons.setdefault(f"{method}/{root_name(node)}", reason)

    by_method = partitioners if isinstance(partitioners, Mapping) else dict.fromkeys(methods, partitioners)
    return {
        method: [reporting_to(partial(note, method), each) for each in own]
        for method, own in by_method.items()
    }


def _backend_behind(partitioner: Any) -> Backend:
    return backend_of(getattr(getattr(partitioner, "delegation_spec", None), "backend_id", ""))


def sharing_config(programs: Mapping[str, ExportedProgram]) -> Any:
    """In PyTorch all methods see one buffer of a name. By default ExecuTorch gives each its own."""
    holders = Counter(name for each in programs.values() for name in each.graph_signature.buffers)
    common = {name for name, count in holders.items() if count > 1}
    # Only a functional graph lists the buffers that it writes.
    if not common or not any(
        common & set(each.run_decompositions({}).graph_signature.buffers_to_mutate.values())
        for each in programs.values()
    ):
        return None
    from executorch.exir import ExecutorchBackendConfig
    from executorch.exir.passes import MemoryPlanningPass

    return ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True))


def lower(
    programs: Mapping[str, ExportedProgram],
    partitioner: Any = None,
    transform_passes: Any = None,
    backend_config: Any = None,
) -> Lowered:
    return recorded(
        Lowering(partitioner, transform_passes, backend_config=backend_config)(programs), programs
    )


def check_graph_names(graphs: Mapping[str, Any]) -> None:
    from executorch.devtools.etrecord._etrecord import ETRecordReservedFileNames

    reserved = [*(each.value for each in ETRecordReservedFileNames), CAPTURED_ATEN, TRANSFORMED]
    for name, graph in graphs.items():
        if name == FLOAT_GRAPH or "/" in name or not name or any(each in name for each in reserved):
            raise InspectorError(f"An extra graph cannot be named {name!r}, which is reserved. Rename it.")
        if not isinstance(graph, ExportedProgram) and not hasattr(graph, "exported_program"):
            raise InspectorError(
                f"The extra graph {name!r} is a {type(graph).__name__}. Pass an ExportedProgram or an "
                "EdgeProgramManager."
            )


def recorded(
    manager: Any,
    programs: Mapping[str, ExportedProgram],
    extra_graphs: Mapping[str, Any] | None = None,
    float_programs: Mapping[str, ExportedProgram] | None = None,
    folder: Path | None = None,
) -> Lowered:
    """With a `folder`, the record and the program are written there."""
    try:
        record = manager.get_etrecord()
    except (AttributeError, RuntimeError):
        raise InspectorError(
            f"lower= returned a {type(manager).__name__} without an ETRecord. Return what "
            "to_edge_transform_and_lower(..., generate_etrecord=True) or its to_executorch() gives."
        ) from None
    record.add_extra_export_modules(dict(extra_graphs or {}))
    # ExecuTorch keeps the ATen graph of `forward` alone.
    record.graph_map |= {
        f"{CAPTURED_ATEN}/{name}": each for name, each in programs.items() if name != "forward"
    }
    record.graph_map |= {f"{FLOAT_GRAPH}/{name}": each for name, each in (float_programs or {}).items()}
    if "forward" in programs and programs["forward"].example_inputs:
        record.update_representative_inputs(flat_leaves(programs["forward"].example_inputs))
    edge = record.edge_dialect_program
    for each in (*(edge.values() if isinstance(edge, Mapping) else [edge]), *record.graph_map.values()):
        lift_branch_constants(each)
    repairs = tuple(needed_import(manager, programs))
    content = io.BytesIO()
    with diagnosable(lambda error: unrecordable_floats(programs)):
        record.save(content if folder is None else str(folder / "record"))
    if folder is not None:
        with (folder / "program").open("wb") as file:
            manager.write_to_file(file)
        return Lowered(folder / "program", folder / "record", data_files(manager), repairs=repairs)
    return Lowered(manager.buffer, content.getvalue(), data_files(manager), repairs=repairs)


def data_files(manager: Any) -> dict[str, bytes]:
    """The `.ptd` files of a program manager, by name."""
    return {
        f"{name}.ptd": bytes(each) for name, each in (getattr(manager, "_tensor_data", None) or {}).items()
    }
