"""Makes a program return the values inside its partitions, so that the runtime logs them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
from torch.utils import _pytree as pytree

from inspector.diff.options import matches
from inspector.errors import InspectorError
from inspector.formats.exported_json import EXPOSED
from inspector.ir.graph import ExportedGraph, Graph, Node, refs_in
from inspector.ir.origin import Origins
from inspector.lowering.subjects import functional_form
from inspector.lowering.units import Unit, graph_copy, stays_hidden, units_of, with_shared_dequantizers
from inspector.replay.from_torch import from_program


def expose(
    programs: Mapping[str, ExportedProgram], inside: bool | str | Sequence[str], as_integers: bool = True
) -> dict[str, ExportedProgram]:
    """`inside` is `True` for all values, or patterns of the nodes to check."""
    patterns = None if isinstance(inside, bool) else [inside] if isinstance(inside, str) else list(inside)
    unmatched, exposed = set(patterns or ()), {}
    for method, program in programs.items():
        program = functional_form(program)
        program = program if as_integers else with_shared_dequantizers(program)
        plain = from_program(program, method)
        units = _exposable(program, plain, as_integers)
        chosen = units
        if patterns is not None:
            names = {unit: _names_of(unit) for unit in units}
            chosen = [unit for unit in units if any(matches(each, names[unit]) for each in patterns)]
            unmatched -= {each for each in patterns for unit in chosen if matches(each, names[unit])}
        values = _values_around(plain.graph, chosen, units)
        exposed[method] = _returning(program, values)
    if unmatched:
        raise InspectorError(
            f"The pattern {min(unmatched)!r} matches no ATen node, operator or module that computes."
        )
    return exposed


def _names_of(unit: Unit) -> list[str]:
    origins = Origins()
    ops = [name for node in unit.operators for name in (node.name, node.base_op, origins[node].aten_op)]
    return [*ops, *(origins[node].module for node in unit.operators)]


def _exposable(program: ExportedProgram, plain: ExportedGraph, as_integers: bool) -> list[Unit]:
    """A backend folds what depends on no input, so returning that would keep it from lowering as usual."""
    graph, targets = plain.graph, {node.name: node.target for node in program.graph.nodes}
    varying = {each.name for each in plain.user_inputs} | set(plain.mutations)
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return [
        unit
        for unit in units_of(graph, plain.weight_names.keys() - varying, as_integers)
        if not varying.isdisjoint(unit.outputs) and not stays_hidden(unit, targets[unit.operators[-1].name])
    ]


def _values_around(graph: Graph, chosen: Sequence[Unit], units: Sequence[Unit]) -> list[str]:
    """A unit can be checked by itself when its results are known, and the nearest values before it."""
    possible = dict.fromkeys(value for unit in units for value in unit.outputs if _is_kept(graph, value))
    wanted = {value for unit in chosen for value in unit.outputs}
    for unit in chosen if len(chosen) < len(units) else ():
        before = graph.cone([v for node in unit.operators for v in node.inputs], possible.__contains__)
        wanted.update(value for node in (*before, *unit.operators) for value in node.inputs)
        wanted.update(v for node in _folded_into(graph, unit.operators[-1].outputs) for v in node.outputs)
    returned = set(refs_in(graph.outputs))
    return [value for value in possible if value in wanted and value not in returned]


def _is_kept(graph: Graph, value: str) -> bool:
    return value in graph.consumers and not _folded_into(graph, [value])


def _folded_into(graph: Graph, values: Sequence[str]) -> list[Node]:
    """The batch norm that backends fold into the weights of the operator that makes these."""
    readers = [node for value in values for node in graph.consumers.get(value, ())]
    return readers if len(readers) == 1 and "batch_norm" in readers[0].base_op else []


def _returning(program: ExportedProgram, values: Sequence[str]) -> ExportedProgram:
    if not values:
        return program
    program = graph_copy(program)
    nodes, output = {node.name: node for node in program.graph.nodes}, program.graph.output_node()
    output.args = ((*output.args[0], *(nodes[name] for name in values)),)
    output.meta.pop("val", None)
    program.graph_signature.output_specs += [
        OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(name), None) for name in values
    ]
    if called := program.module_call_graph[0].signature:
        own = pytree.tree_unflatten([0] * called.out_spec.num_leaves, called.out_spec)
        called.out_spec = pytree.tree_structure((own, {EXPOSED: [0] * len(values)}))
    program.graph_module.recompile()
    return program
