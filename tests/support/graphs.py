"""Builds graphs and runs by hand, so that a rule can be tested without a lowering.

    graph = graph_of("a = relu(x) @1", "b, c = split(a) @2 [2]", returns="b c")
    run = paired(graph, kernel("relu", 1), delegate(2, 2, 2, outputs=2, logs=[[4], [2], [2]]))

`@1` is a debug handle, and `[2]` the sizes of the node's results. Tensors are float32[4] unless told.
"""

import dataclasses
import re
from types import SimpleNamespace

from inspector.formats.etdump import DebugEvent, LoggedTensor
from inspector.formats.etrecord import Delegate, MethodMaps
from inspector.ir.graph import ExportedGraph, Graph, Ref, TensorMeta, UserInput, make_node
from inspector.mapping.pairing.run import pair_run
from inspector.mapping.steps import DELEGATE_CALL

SIZES = (4,)
_LINE = re.compile(r"(.+) = (\w+)\((.*)\)(?: @(\d+))?(?: \[(.*)\])?")


def _words(text):
    return tuple(text.replace(",", " ").split())


def graph_of(*lines, returns=None):
    """Names that no line defines are inputs. The last node's results are returned, unless told."""
    nodes, tensors, inputs = [], {}, {}
    for line in lines:
        outputs, op, arguments, handle, sizes = _LINE.fullmatch(line).groups()
        args = tuple(("", int(each) if each.isdigit() else Ref(each)) for each in _words(arguments))
        node = make_node(
            _words(outputs)[0], f"aten.{op}.default", args, _words(outputs), handle and int(handle)
        )
        inputs |= {name: TensorMeta("float32", SIZES) for name in node.inputs if name not in tensors}
        meta = TensorMeta("float32", tuple(map(int, _words(sizes))) if sizes else SIZES)
        tensors |= dict.fromkeys(node.outputs, meta)
        nodes.append(node)
    results = tuple(map(Ref, _words(returns) if returns else nodes[-1].outputs))
    return ExportedGraph(
        name="edge",
        graph=Graph(tuple(inputs), tuple(nodes), results, inputs | tensors),
        user_inputs=tuple(map(UserInput, inputs)),
        user_outputs=results,
        weight_names={},
        mutations={},
        input_structure=None,
        load_weights=dict,
        load_example_inputs=tuple,
    )


@dataclasses.dataclass(frozen=True)
class Instruction:
    """What the record and the dump say of one instruction. `logs` has the sizes of each logged tensor."""

    event: str
    handles: tuple
    logs: tuple
    delegate: Delegate | None = None


def kernel(name, *handles, logs=(SIZES,)):
    return Instruction(f"{name}.out", handles, logs)


def delegate(*handles, outputs=1, logs=(SIZES, SIZES)):
    """A delegate logs its inputs, and then its outputs."""
    return Instruction(DELEGATE_CALL, handles, logs, Delegate("SomeBackend", {}, outputs))


def paired(program, *instructions, outputs=(), named=True):
    """`outputs` has the sizes of the logged program outputs. Without `named`, the dump names no kernel."""
    numbered = dict(enumerate(instructions))
    maps = MethodMaps(
        {index: each.handles for index, each in numbered.items() if each.handles},
        {index: each.delegate for index, each in numbered.items() if each.delegate},
    )
    logged = [(index, each.logs) for index, each in numbered.items()] + [(-1, [each]) for each in outputs]
    events = [
        DebugEvent(position, step, step, None, None, step < 0, False, tuple(map(_tensor, all_sizes)))
        for position, (step, all_sizes) in enumerate(logged)
    ]
    block = SimpleNamespace(
        completed=True,
        debug_events=events,
        instruction_trace=lambda: list(numbered),
        kernel_names=lambda: {index: each.event for index, each in numbered.items() if named},
    )
    return pair_run(SimpleNamespace(program=program, maps=maps, flow=None), block)


def _tensor(sizes):
    return LoggedTensor("float32", tuple(sizes), (1,) * len(sizes), 0)
