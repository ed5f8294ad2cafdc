"""What is searched: each run of a module, an exported program or a record, as a functional program."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from typing import Any

import torch
from torch.export import ExportedProgram

from inspector.api.load import load
from inspector.api.run import Run
from inspector.errors import InspectorError
from inspector.formats.discover import open_inputs
from inspector.ir.graph import ExportedGraph, Node, Ref, make_node
from inspector.ir.origin import Origin, Origins
from inspector.lab.minimizer.rebuild import Builder, lineage, root_name
from inspector.lab.model_files import is_offered_as_exported, load_exported
from inspector.lab.prepare import explained, prepare
from inspector.mapping.unroll import CALL_DELEGATE, COND, MAP
from inspector.replay.evaluate import Missing, weight_lookup
from inspector.replay.inputs import InputMismatchError, bind_inputs, read_sources
from inspector.replay.operators import find_operator
from inspector.replay.quantize_ops import QUANTIZE_OPS

_GRAD_MODE = "higher_order.wrap_with_set_grad_enabled"


@dataclass(frozen=True)
class Label:
    """`name` is the ATen node's. `root` is the name by which `keep_off` knows it in the user's program."""

    name: str
    root: str
    origin: Origin | None = None


@dataclass(frozen=True)
class Subject:
    method: str
    # As the user would lower it, and the same without operators that write to their arguments.
    exported: ExportedProgram
    functional: ExportedProgram
    inputs: list[Any]
    # By the name of each node of `functional`.
    labels: Mapping[str, Label]


def opened(model: Any) -> Any:
    """A path as an exported program, or as a `Run` that has the record."""
    if not isinstance(model, str | os.PathLike):
        return model
    return load_exported(model) if is_offered_as_exported(model) else load(model)


def recorded_backend(run: Run) -> str:
    names = {each.backend for maps in run._record.maps.values() for each in maps.delegates.values()}
    if names - {"XnnpackBackend"}:
        raise InspectorError(
            f"{run._record.name} was lowered to {', '.join(sorted(names))}. Pass that backend's partitioner "
            "(--backend module:name), and a runner for the device (--run)."
        )
    return "xnnpack" if names else "portable"


def subjects_of(model: Any, inputs: Any, **options: Any) -> Iterator[Subject]:
    if isinstance(model, Run):
        if given := [name for name, value in options.items() if value is not None]:
            raise InspectorError(f"{given[0]}= cannot change the graph of a record. Pass the module.")
        for method, run in _recorded_runs(model, inputs):
            yield _from_record(model, method, run)
        return
    prepared = prepare(model, inputs, **options)
    for call in prepared.calls:
        program = prepared.programs[call.method]
        labels = {node.name: Label(node.name, root_name(node)) for node in program.graph.nodes}
        yield _subject(call.method, program, call.leaves(program), labels)


def _subject(
    method: str, program: ExportedProgram, inputs: list[Any], labels: Mapping[str, Label]
) -> Subject:
    if not any(map(_needs_functionalizing, program.graph.nodes)):
        return Subject(method, program, program, inputs, labels)
    with explained("Making the graph functional"), torch.no_grad():
        functional = program.run_decompositions({})
    known = {(len(lineage(node)), root_name(node), node.name) for node in program.graph.nodes}
    renamed = {}
    for node in functional.graph.nodes:
        # Names recur from one generation of a graph to the next, so the depth must fit too.
        line = [each.name for each in reversed(lineage(node))]
        parent = next((name for depth, name in enumerate(line) if (depth, line[0], name) in known), None)
        renamed[node.name] = labels.get(parent or "", Label(node.name, root_name(node)))
    return Subject(method, program, functional, inputs, renamed)


def _needs_functionalizing(node: torch.fx.Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable) or node.target.namespace == "export"
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def _recorded_runs(run: Run, inputs: Any) -> list[tuple[str, Any]]:
    files, record = run._files, run._record
    first = "forward" if "forward" in record.methods else record.methods[0]
    given = read_sources(files.inputs if inputs is None else open_inputs(inputs))
    if given is None and files.captured:
        return [(each.method, each.inputs) for each in files.captured.runs]
    if given is None and files.cases:
        return [(each.method or first, each.inputs) for each in files.cases]
    given = record.representative_inputs() if given is None else given
    if given is None:
        examples = {name: _first_graph(run, name).load_example_inputs() for name in record.methods}
        given = {name: [each] for name, each in examples.items() if each is not None}
    if isinstance(given, Mapping) and not given:
        raise InspectorError(f"{record.name} holds no inputs. Pass them with --inputs, or inputs= in Python.")
    by_method = given if isinstance(given, Mapping) and set(given) <= set(record.methods) else {first: given}
    runs = []
    for method, each in by_method.items():
        several = isinstance(each, list) and each and not _fits(_first_graph(run, method), each)
        several = several and _fits(_first_graph(run, method), each[0])
        runs += [(method, one) for one in (each if several else [each])]
    return runs


def _fits(program: ExportedGraph, inputs: Any) -> bool:
    try:
        bind_inputs(program, inputs)
    except InputMismatchError:
        return False
    return True


def _first_graph(run: Run, method: str) -> ExportedGraph:
    """Before any pass, since the passes are among the suspects."""
    return run._record.graph(next(iter(run._record.stage_names(method).values())))


def _from_record(run: Run, method: str, inputs: Any) -> Subject:
    record, program = run._record, _first_graph(run, method)
    is_aten = "aten" in record.stage_names(method)
    try:
        bound = bind_inputs(program, inputs)
    except InputMismatchError as error:
        raise InspectorError(f"The inputs do not fit {method!r} of {record.name}: {error}.") from None
    values = {each.name: bound[each.name] for each in program.user_inputs}
    origins = Origins(aten_graph_id=record.export_graph_id)

    def meta_of(node: Node) -> dict[str, Any]:
        origin = origins[node]
        modules = {
            "L__self__": ("", "Model"),
            f"L__self__{origin.module}": (origin.module, origin.module_class),
        }
        return {"stack_trace": node.metadata.get("stack_trace", ""), "nn_module_stack": modules}

    writes = [
        make_node(f"write_{holder}", "aten.copy_.default", (("self", Ref(holder)), ("src", Ref(value))), ())
        for holder, value in program.mutations.items()
    ]
    nodes = [*map(_in_aten, program.graph.nodes), *writes]
    with explained(f"Rebuilding the graph of {record.name}"):
        builder = Builder(_recorded_target, meta_of, _weights(program, record.name))
        exported, sources = builder.export(nodes, values, program.user_outputs)
    labels = {}
    for name, node in sources.items():
        origin = origins[node]
        aten_name = node.name if is_aten else origin.aten_node or node.name
        labels[name] = Label(aten_name, aten_name, origin)
    return _subject(method, exported, list(values.values()), labels)


def _weights(program: ExportedGraph, file: str) -> dict[str, tuple[str, torch.Tensor]]:
    lookup, weights = weight_lookup(program), {}
    for holder in program.weight_names.keys() & program.graph.consumers.keys():
        tensor = lookup(holder)
        if isinstance(tensor, Missing):
            raise InspectorError(
                f"{file} cannot be lowered again: {tensor.reason}. Pass the model or its .pt2."
            )
        is_parameter = holder.startswith("p_")
        weights[holder] = (
            program.weight_names[holder],
            torch.nn.Parameter(tensor, False) if is_parameter else tensor,
        )
    return weights


def _in_aten(node: Node) -> Node:
    """The edge dialect says with a dim order what ATen says with a memory format."""
    if not node.op.startswith("dim_order_ops."):
        return node
    order = tuple(node.arg("dim_order") or ())
    formats = {(0, 2, 3, 1): torch.channels_last, (0, 2, 3, 4, 1): torch.channels_last_3d}
    layout = formats.get(order, torch.contiguous_format if order else None)
    op = {"_clone_dim_order": "aten.clone.default", "_empty_dim_order": "aten.empty.memory_format"}
    return replace(
        node, op=op.get(node.base_op, "aten._to_copy.default"), args=(*node.args, ("memory_format", layout))
    )


def _recorded_target(node: Node) -> Any:
    if node.op == CALL_DELEGATE:
        raise InspectorError(
            "The graph calls a module that was lowered before. Pass that module's own model."
        )
    if node.op not in (COND, MAP, _GRAD_MODE):
        # This refuses every operator that a file may not name.
        function = find_operator(node.op, {})
        if node.op not in QUANTIZE_OPS and not node.op.startswith("aten."):
            return function
        import_module("executorch.exir")
    return reduce(getattr, node.op.split("."), torch.ops)
