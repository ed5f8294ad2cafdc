"""Makes an exported program of our plain nodes: those of a record, or those cut out of a graph."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from inspector.ir.graph import Graph, Node, Ref, TorchConstant, Unsupported

# What tells a pass, and a reader, where a node comes from.
PROVENANCE = ("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn", "custom")
_MARK = "etinspect_source"


@dataclass(frozen=True)
class Builder:
    """`weights` gives each weight's placeholder its name in the state dict, and its tensor."""

    target_of: Callable[[Node], Any]
    meta_of: Callable[[Node], Mapping[str, Any]]
    weights: Mapping[str, tuple[str, torch.Tensor]]

    def export(
        self, nodes: Sequence[Node], inputs: Mapping[str, Any], outputs: Sequence[Any]
    ) -> tuple[ExportedProgram, dict[str, Node]]:
        """The program, and by each of its nodes' names the node that it was made from."""
        module, made = self._module(Graph(tuple(inputs), tuple(nodes), tuple(outputs), {}))
        with torch.no_grad():
            program = torch.export.export(module, tuple(copied(each) for each in inputs.values()))
        sources = {}
        for each in program.graph.nodes:
            # Export names nodes afresh, and keeps `custom`.
            source = made.get(each.meta.pop("custom", {}).get(_MARK))
            if source is not None:
                sources[each.name] = source
                each.meta.update(self.meta_of(source))
        return program, sources

    def _module(self, body: Graph, is_outermost: bool = True) -> tuple[fx.GraphModule, dict[str, Node]]:
        graph, attributes, made = fx.Graph(), dict[str, Any](), {}
        # FX writes names into Python source, so a name from a file keeps only its letters and digits.
        values = {name: graph.placeholder(f"input_{index}") for index, name in enumerate(body.inputs)}

        def attribute(name: str, content: Any) -> fx.Node:
            name = ".".join(re.sub(r"\W", "_", part, flags=re.ASCII) or "_" for part in name.split("."))
            attributes[name] = content
            return graph.create_node("get_attr", name)

        def argument(value: Any) -> Any:
            if isinstance(value, Ref):
                if value.name not in values:
                    name, tensor = self.weights[value.name]
                    values[value.name] = attribute(name, copied(tensor))
                return values[value.name]
            if isinstance(value, Graph | fx.GraphModule):
                inner = self._module(value, False)[0] if isinstance(value, Graph) else value
                return attribute(f"body_{len(attributes)}", inner)
            if isinstance(value, Unsupported):
                raise TypeError(f"the graph has an argument of the kind {value.kind}")
            if isinstance(value, tuple):
                return [argument(item) for item in value]
            return getattr(torch, value.name) if isinstance(value, TorchConstant) else value

        for node in body.nodes:
            target = self.target_of(node)
            args, kwargs = _arranged(target, [(name, argument(value)) for name, value in node.args])
            name = re.sub(r"\W", "_", node.name, flags=re.ASCII)
            call = graph.create_node("call_function", target, args, kwargs, name)
            made[call.name], call.meta["custom"] = node, {_MARK: call.name} if is_outermost else {}
            several = _returns_several(target)
            for index, output in enumerate(node.outputs):
                values[output] = graph.call_function(operator.getitem, (call, index)) if several else call
        graph.output(tuple(map(argument, body.outputs)))
        return fx.GraphModule(attributes, graph), made


def copied(value: Any) -> Any:
    """Lowering, and the user's passes, may write to what they are given."""
    if isinstance(value, torch.nn.Parameter):
        return torch.nn.Parameter(value.detach().clone(), requires_grad=False)
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def lineage(node: fx.Node) -> list[Any]:
    """The nodes that this one was made from, the oldest last."""
    line, parents = [], node.meta.get("from_node")
    while parents:
        line.append(parents[-1])
        parents = parents[-1].from_node
    return line


def root_name(node: fx.Node) -> str:
    """The one name that survives every pass: that of the oldest ancestor."""
    return str([node, *lineage(node)][-1].name)


def _returns_several(target: Any) -> bool:
    if not isinstance(target, torch._ops.OpOverload):
        return isinstance(target, torch._ops.HigherOrderOperator)
    returns = target._schema.returns
    return len(returns) > 1 or any(isinstance(each.type, torch.ListType) for each in returns)


def _arranged(target: Any, args: Sequence[tuple[str, Any]]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(target, torch._ops.OpOverload) or not all(name for name, _ in args):
        return tuple(value for _, value in args), {}
    given = dict(args)
    positional = [each for each in target._schema.arguments if not each.kwarg_only]
    while positional and positional[-1].name not in given:
        positional.pop()
    keywords = [each.name for each in target._schema.arguments if each.kwarg_only and each.name in given]
    return tuple(given.get(each.name, each.default_value) for each in positional), {
        k: given[k] for k in keywords
    }
