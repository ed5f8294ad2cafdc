"""A program that the user holds, as the same records that an ETRecord is read into."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from inspector.errors import InspectorError
from inspector.ir.graph import (
    ExportedGraph,
    Graph,
    Node,
    Ref,
    TensorMeta,
    TorchConstant,
    Unsupported,
    UserInput,
    make_node,
)
from inspector.ir.origin import Origin, Origins, module_stack_text
from inspector.replay.evaluate import Lookup, weight_lookup
from inspector.replay.tensors import as_value, dtype_name

# torchao keeps integers and scales inside a tensor subclass, which the graph unpacks with this.
INNER_TENSOR = "export.access_subclass_inner_tensor.default"


def from_model(model: Any, example: tuple[tuple[Any, ...], dict[str, Any]], name: str) -> ExportedGraph:
    """A module is exported first."""
    if isinstance(model, ExportedProgram):
        return from_program(model, name)
    if not isinstance(model, torch.nn.Module):
        raise InspectorError(
            f"Pass a torch.nn.Module or an ExportedProgram as {name}, which is a {type(model).__name__}."
        )
    try:
        with torch.no_grad():
            exported = torch.export.export(model, *pytree.tree_map(as_value, example))
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
        raise InspectorError(
            f"torch.export failed on {name}: {cause}\nGive a sample as a tuple of arguments and several as "
            "a list of those, or export the model yourself and pass the program."
        ) from error
    return from_program(exported, name)


def from_program(program: ExportedProgram, name: str) -> ExportedGraph:
    """Its weights are the program's own tensors, which `tensor_lookup` reads."""
    signature = program.graph_signature
    stored = {**program.state_dict, **program.constants}
    weight_names, user_inputs = {}, []
    holders = [node.name for node in program.graph.nodes if node.op == "placeholder"]
    for holder, spec in zip(holders, signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            weight_names[holder] = str(spec.target)
        elif isinstance(spec.arg, ConstantArgument):
            user_inputs.append(UserInput(holder, True, spec.arg.value))
        else:
            user_inputs.append(UserInput(holder))
    whole = _graph(program.graph_module)
    nodes = []
    for node in whole.nodes:
        if node.op == INNER_TENSOR and (outer := weight_names.get(node.inputs[0])):
            inner = weight_names[node.name] = f"{outer}.{node.args[1][1]}"
            stored[inner] = getattr(stored[outer], node.args[1][1])
            holders.append(node.name)
        else:
            nodes.append(node)
    holder_of = {target: holder for holder, target in weight_names.items()}
    user_outputs, mutations = [], {}
    for output, result in zip(whole.outputs, signature.output_specs, strict=True):
        if result.kind == OutputKind.USER_OUTPUT:
            user_outputs.append(output)
        elif result.target is not None:
            mutations[holder_of.get(result.target, result.target)] = output.name
    return ExportedGraph(
        name,
        Graph(tuple(holders), tuple(nodes), whole.outputs, whole.tensors),
        tuple(user_inputs),
        tuple(user_outputs),
        weight_names,
        mutations,
        _input_structure(program.call_spec.in_spec),
        lambda: stored,
        lambda: program.example_inputs,
    )


def tensor_lookup(program: ExportedGraph) -> Lookup:
    """The weights of a graph from a record or from `from_program`."""
    from_record = weight_lookup(program)

    def lookup(name: str) -> Any:
        held = program.weights.get(name)
        return as_value(held) if isinstance(held, torch.Tensor) else from_record(name)

    return lookup


def _graph(module: fx.GraphModule) -> Graph:
    inputs, nodes, tensors = [], [], {}
    outputs: tuple[Any, ...] = ()
    refer = partial(_reference, module)
    for node in module.graph.nodes:
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor):
            sizes = tuple(size if isinstance(size, int) else None for size in value.shape)
            tensors[node.name] = TensorMeta(dtype_name(value), sizes)
        if node.op == "placeholder":
            inputs.append(node.name)
        elif node.op == "output":
            outputs = argument_of(pytree.tree_leaves(node.args[0]), refer)
        elif node.op == "call_function" and node.target is not operator.getitem:
            nodes.append(node_of(node, _outputs(node), refer))
    return Graph(tuple(inputs), tuple(nodes), outputs, tensors)


def node_of(node: fx.Node, outputs: tuple[str, ...], refer: Callable[[fx.Node], Any]) -> Node:
    """`refer` says what stands for another node among its arguments."""
    schema = getattr(node.target, "_schema", None)
    names = [each.name for each in schema.arguments] if schema else [""] * len(node.args)
    given = [*zip(names, node.args, strict=False), *node.kwargs.items()]
    args = tuple((key, argument_of(value, refer)) for key, value in given)
    return make_node(node.name, _op_name(node.target), args, outputs, None, _metadata(node))


def origin_of(node: fx.Node) -> Origin:
    return Origins()[make_node(node.name, _op_name(node.target), (), (), None, _place(node))]


def _op_name(target: Any) -> str:
    if schema := getattr(target, "_schema", None):
        return f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    return target if isinstance(target, str) else f"{target.__module__}.{target.__name__}"


def _outputs(node: fx.Node) -> tuple[str, ...]:
    value = node.meta.get("val")
    picked = {user.args[1]: user.name for user in node.users if user.target is operator.getitem}
    if isinstance(value, tuple | list):
        return tuple(picked.get(i, f"{node.name}[{i}]") for i, each in enumerate(value) if each is not None)
    return (node.name,) if value is not None or node.users else ()


def argument_of(value: Any, refer: Callable[[fx.Node], Any]) -> Any:
    if isinstance(value, fx.Node):
        return refer(value)
    if isinstance(value, tuple | list):
        return tuple(argument_of(item, refer) for item in value)
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return TorchConstant(str(value).removeprefix("torch."))
    return None if isinstance(value, torch.device) else value


def _reference(module: fx.GraphModule, node: fx.Node) -> Any:
    if node.op == "get_attr":
        held = operator.attrgetter(str(node.target))(module)
        return _graph(held) if isinstance(held, fx.GraphModule) else Unsupported(type(held).__name__)
    if node.target is operator.getitem and isinstance(source := node.args[0], fx.Node):
        # An element that is picked twice goes by one name.
        return Ref([user.name for user in source.users if user.args == node.args][-1])
    return Ref(node.name)


def _place(node: fx.Node) -> dict[str, str]:
    """The node's source line and module, in the form that a record has them."""
    found = {}
    if trace := node.meta.get("stack_trace"):
        found["stack_trace"] = trace
    if stack := node.meta.get("nn_module_stack"):
        found["nn_module_stack"] = module_stack_text(stack.values())
    return found


def _metadata(node: fx.Node) -> dict[str, str]:
    sources = [source.to_dict() for source in node.meta.get("from_node") or ()]
    return _place(node) | ({"from_node": json.dumps(sources)} if sources else {})


def _input_structure(spec: Any) -> Any:
    if not spec.num_nodes > spec.num_leaves:
        return None
    children = [_input_structure(spec.child(index)) for index in range(spec.num_children)]
    return dict(zip(spec.context, children, strict=True)) if spec.type is dict else children
