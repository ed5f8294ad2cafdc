"""What is searched: each run of a module, an exported program or a record, as a functional program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from typing import Any

import torch
from torch.export import ExportedProgram

from inspector.backends import backend_of
from inspector.backends.portable import PORTABLE
from inspector.errors import InspectorError, summary
from inspector.findings import FilePath, Quoted, place, remark
from inspector.formats.files import Files
from inspector.inputs.calls import Call, GraphSignatures, read_calls
from inspector.inputs.sources import bound, samples_of
from inspector.ir.control_flow import CALL_DELEGATE, COND, GRAD_MODE, MAP, SCAN
from inspector.ir.graph import ExportedGraph, Node, Ref, make_node
from inspector.ir.origin import Origin, Origins
from inspector.lowering.buffer_writes import failing_writes, located_writes
from inspector.lowering.calls import leaves_of
from inspector.lowering.prepare import explained, prepare
from inspector.lowering.rebuild import Builder, lineage, root_name
from inspector.mapping.method import methods_of
from inspector.replay.evaluate import weight_lookup
from inspector.replay.missing import Missing
from inspector.replay.operators import find_operator
from inspector.replay.quantize_ops import QUANTIZE_OPS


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


def recorded_backend(files: Files) -> str:
    record = files.required_record
    names = {each.backend for maps in record.maps.values() for each in maps.delegates.values()}
    choices = [backend_of(identifier).name for identifier in names] or [PORTABLE]
    if len(choices) > 1 or choices[0] is None:
        raise InspectorError(
            f"{record.name} was lowered to {', '.join(sorted(names))}. Pass that backend's partitioner "
            "(--backend module:name), and a runner for the device (--run)."
        )
    return choices[0]


def subjects_of(model: Any, inputs: Any, **options: Any) -> Iterator[Subject]:
    if isinstance(model, Files):
        if given := [name for name, value in options.items() if value is not None]:
            raise InspectorError(f"{given[0]}= cannot change the graph of a record. Pass the module.")
        for call in _recorded_calls(model, inputs):
            yield _from_record(model, call)
        return
    prepared = prepare(model, inputs, **options)
    for call in prepared.calls:
        program = prepared.programs[call.method]
        labels = {node.name: Label(node.name, root_name(node)) for node in program.graph.nodes}
        yield _subject(call.method, program, leaves_of(call, program), labels)


def recorded_model(files: Files, inputs: Any) -> tuple[dict[str, ExportedProgram], list[tuple[str, Any]]]:
    """The model and the inputs of a record, as `capture` takes them."""
    programs, runs = {}, []
    for call in _recorded_calls(files, inputs):
        if call.method not in programs:
            programs[call.method] = _from_record(files, call).exported
        graph = _first_graph(files, call.method)
        by_name = bound(call, graph, files.required_record.name)
        runs.append((call.method, tuple(by_name[each.name] for each in graph.user_inputs)))
    return programs, runs


def _subject(
    method: str, program: ExportedProgram, inputs: list[Any], labels: Mapping[str, Label]
) -> Subject:
    functional = functional_form(program)
    if functional is program:
        return Subject(method, program, program, inputs, labels)
    known = {(len(lineage(node)), root_name(node), node.name) for node in program.graph.nodes}
    renamed = {}
    for node in functional.graph.nodes:
        # Names recur from one generation of a graph to the next, so the depth must fit too.
        line = [each.name for each in reversed(lineage(node))]
        parent = next((name for depth, name in enumerate(line) if (depth, line[0], name) in known), None)
        renamed[node.name] = labels.get(parent or "", Label(node.name, root_name(node)))
    return Subject(method, program, functional, inputs, renamed)


def functional_form(program: ExportedProgram) -> ExportedProgram:
    if not any(map(_needs_functionalizing, program.graph.nodes)):
        return program

    def decomposed(given: ExportedProgram) -> ExportedProgram:
        with explained("Making the graph functional"), torch.no_grad():
            functional: ExportedProgram = given.run_decompositions({})
        return functional

    def fails(given: ExportedProgram) -> bool:
        try:
            decomposed(given)
        except InspectorError:
            return True
        return False

    try:
        return decomposed(program)
    except InspectorError as error:
        if writes := failing_writes(program, fails):
            write = located_writes(writes)
            at, reason = (
                place(write["module"], write["op"], write["source"]),
                summary(error.__cause__ or error),
            )
            raise InspectorError(remark("write_stops_export", place=at, reason=Quoted(reason))) from error
        raise


def _needs_functionalizing(node: torch.fx.Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable) or node.target.namespace == "export"
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def _recorded_calls(files: Files, inputs: Any) -> list[Call]:
    """The given inputs; else the captured runs or the test cases; else what export was given."""
    record = files.required_record
    graphs = {name: _first_graph(files, name) for name in record.methods}
    stored = files.captured.runs if files.captured else files.cases
    calls = list(read_calls(files.inputs if inputs is None else inputs, GraphSignatures(graphs)))
    calls = calls or [Call.of(each.inputs, each.method or "") for each in stored]
    if not calls:
        calls = [
            replace(samples_of(files, each, ())[0], method=name)
            for name, each in methods_of(record, files.program, files.reports).items()
        ]
    first = "forward" if "forward" in graphs else next(iter(graphs))
    return [replace(call, method=call.method or first) for call in calls]


def _first_graph(files: Files, method: str) -> ExportedGraph:
    """The earliest recorded graph, since any pass after it may be the fault."""
    return files.required_record.graph(next(iter(files.required_record.stage_names(method).values())))


def _from_record(files: Files, call: Call) -> Subject:
    method, record, program = call.method, files.required_record, _first_graph(files, call.method)
    is_aten = "aten" in record.stage_names(method)
    by_name = bound(call, program, record.name)
    values = {each.name: by_name[each.name] for each in program.user_inputs}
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
            raise InspectorError(remark("cannot_lower_again", record=FilePath(file), reason=tensor.reason))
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
    if node.op not in (COND, MAP, SCAN, GRAD_MODE):
        # This refuses every operator that a file may not name.
        function = find_operator(node.op, {})
        if node.op not in QUANTIZE_OPS and not node.op.startswith("aten."):
            return function
        import_module("executorch.exir")
    return reduce(getattr, node.op.split("."), torch.ops)
