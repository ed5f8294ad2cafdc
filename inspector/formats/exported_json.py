"""Reads the JSON in which ExecuTorch serializes an exported program, from 2023 on."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

from inspector.errors import InspectorError
from inspector.formats.emitted_graph import restored_nodes, with_stores_as_outputs
from inspector.formats.source import Source
from inspector.formats.tensors.torch_file import read_torch_file
from inspector.ir.graph import (
    ExportedGraph,
    Graph,
    LoweredModule,
    Node,
    OperatorName,
    Ref,
    TensorMeta,
    TorchConstant,
    Unsupported,
    UserInput,
    make_node,
    refs_in,
)
from inspector.ir.writes import unwrapped

KNOWN_SCHEMA_MAJOR = 5
# A program with exposed values returns `(outputs, {EXPOSED: [values]})`. Every pass keeps that structure.
EXPOSED = "etinspect_inside"
MAX_NESTING = 32
_DTYPES = dict(
    enumerate(
        (
            *("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"),
            *("complex32", "complex64", "complex128", "bool", "bfloat16", "uint16"),
            *("float8_e5m2", "float8_e4m3fn"),
        ),
        start=1,
    )
)
_ENUMS: dict[str, dict[int, str]] = {
    "as_scalar_type": _DTYPES,
    "as_memory_format": {
        1: "contiguous_format",
        2: "channels_last",
        3: "channels_last_3d",
        4: "preserve_format",
    },
    "as_layout": {7: "strided"},
}
_LITERALS: dict[str, Any] = {"as_int": int, "as_float": float, "as_bool": bool, "as_string": str}
_TARGET_PREFIXES = (
    "executorch.exir.dialects.edge.ops.",
    "executorch.exir.dialects.backend.ops.",
    "torch.ops.",
)
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError)


def read_exported(
    name: str,
    document: Any,
    load_weights: Callable[[], Mapping[str, Any]],
    load_example_inputs: Callable[[], Any] = lambda: None,
    depth: int = 0,
    handles: Mapping[int, tuple[int, ...]] | None = None,
) -> ExportedGraph:
    """Raises one of `MALFORMED` for a document that is no exported program. `handles` is by instruction."""
    module = document["graph_module"]
    graph = _graph(module["graph"], name, depth, handles)
    signature = module["signature"]
    weight_names: dict[str, str] = {}
    user_inputs = []
    for holder, spec in zip(graph.inputs, signature["input_specs"], strict=True):
        kind, body = _choice(spec)
        if kind in ("user_input", "constant_input"):
            literal = _argument(body["arg"] if kind == "user_input" else body["value"], name, depth)
            fixed = not isinstance(literal, Ref)
            user_inputs.append(UserInput(holder, fixed, literal if fixed else None))
        elif kind in ("parameter", "buffer", "tensor_constant"):
            weight_names[holder] = str(body[f"{kind}_name"])
    holders = {stored: holder for holder, stored in weight_names.items()}
    specs = [_choice(spec) for spec in signature["output_specs"]]
    if missing := specs[: len(specs) - len(graph.outputs)]:
        graph = with_stores_as_outputs(graph, [_mutated(body, holders) for _, body in missing])
    user_outputs, mutations = [], {}
    for output, (kind, body) in zip(graph.outputs, specs, strict=True):
        if kind in ("buffer_mutation", "user_input_mutation"):
            mutations[_mutated(body, holders)] = output.name
        else:
            user_outputs.append(output)
    own = len(user_outputs) - _exposed_count(module)
    return ExportedGraph(
        name,
        graph,
        tuple(user_inputs),
        tuple(user_outputs[:own]),
        weight_names,
        mutations,
        _input_structure(module),
        load_weights,
        load_example_inputs,
        tuple(user_outputs[own:]),
    )


def _exposed_count(module: dict[str, Any]) -> int:
    called = (module.get("module_call_graph") or [{}])[0].get("signature") or {}
    if EXPOSED not in called.get("out_spec", ""):
        return 0
    added = json.loads(called["out_spec"])[1]["children_spec"][-1]
    return len(added["children_spec"][0]["children_spec"])


def _mutated(spec: dict[str, Any], holders: Mapping[str, str]) -> str:
    """The placeholder that an output is written back to."""
    return holders[spec["buffer_name"]] if "buffer_name" in spec else str(spec["user_input_name"])


def schema_major(document: Any) -> int:
    version = document.get("schema_version", 0)
    return int(version["major"] if isinstance(version, dict) else version)


def merged_tensors(sources: list[Source]) -> dict[str, Any]:
    """A state dict and its constants as one mapping."""
    merged: dict[str, Any] = {}
    for source in filter(len, sources):
        # The archive around these has checked their bytes.
        content = read_torch_file(source, verify=False)
        if not isinstance(content, dict):
            raise InspectorError(f"{source.name} holds no weights by name. Write the record again.")
        merged.update(content)
    return merged


def _choice(union: dict[str, Any]) -> tuple[str, Any]:
    # Early releases wrote every field of a union, all but one as null.
    for kind, value in union.items():
        if value is not None:
            return kind, value
    return "as_none", None


def _graph(
    body: dict[str, Any], file: str, depth: int, handles: Mapping[int, tuple[int, ...]] | None = None
) -> Graph:
    if depth > MAX_NESTING:
        raise ValueError(f"graphs nest deeper than {MAX_NESTING}")
    given = [_argument(item, file, depth) for item in body["inputs"]]
    inputs = tuple(item.name if isinstance(item, Ref) else f"input_{i}" for i, item in enumerate(given))
    tensors = {name: _tensor_meta(meta.get("meta", meta)) for name, meta in body["tensor_values"].items()}
    recorded = [_node(item, index, file, depth) for index, item in enumerate(body["nodes"])]
    nodes = restored_nodes(recorded, tensors, handles or {})
    outputs = tuple(_argument(item, file, depth) for item in body["outputs"])
    defined = set(inputs)
    for node in nodes:
        if not defined.issuperset(node.inputs) or not defined.isdisjoint(node.outputs):
            raise ValueError(f"node {node.name!r} reads a value before it is made, or makes one twice")
        defined.update(node.outputs)
    if not defined.issuperset(refs_in(outputs)):
        raise ValueError("the graph returns a value that it never makes")
    return Graph(inputs, nodes, outputs, tensors)


def _tensor_meta(meta: dict[str, Any]) -> TensorMeta:
    sizes, strides = ([item.get("as_int") for item in meta[key]] for key in ("sizes", "strides"))
    order = None if None in strides else tuple(sorted(range(len(strides)), key=lambda dim: -strides[dim]))
    return TensorMeta(
        _DTYPES.get(meta["dtype"], "unknown"),
        tuple(None if size is None else int(size) for size in sizes),
        order,
    )


def _node(body: dict[str, Any], index: int, file: str, depth: int) -> Node:
    op = _operator(body["target"])
    args = [(str(item["name"]), _argument(item["arg"], file, depth)) for item in body["inputs"]]
    if op.endswith("executorch_call_delegate"):
        op = "higher_order.executorch_call_delegate"
        args[0] = (args[0][0], _lowered_module(args[0][1], file, depth))
    outputs = tuple(refs_in(tuple(_argument(item, file, depth) for item in body["outputs"])))
    metadata = {key: text for key, text in body["metadata"].items() if isinstance(text, str)}
    handle = metadata.get("debug_handle", "")
    name = str(body.get("name") or (outputs[0] if outputs else f"node_{index}"))
    return unwrapped(
        make_node(name, op, tuple(args), outputs, int(handle) if handle.isdecimal() else None, metadata)
    )


def _operator(target: str) -> str:
    for prefix in _TARGET_PREFIXES:
        target = target.removeprefix(prefix)
    return target


def _argument(union: dict[str, Any], file: str, depth: int) -> Any:
    kind, value = _choice(union)
    if kind == "as_tensor":
        return Ref(str(value["name"] if isinstance(value, dict) else value))
    if kind == "as_name":
        return Ref(str(value))
    if kind in _LITERALS:
        return _LITERALS[kind](value)
    if kind[:-1] in _LITERALS:
        return tuple(map(_LITERALS[kind[:-1]], value))
    if kind == "as_tensors":
        return tuple(Ref(str(item["name"])) for item in value)
    if kind in ("as_sym_int", "as_sym_bool", "as_sym_float"):
        return _argument(value, file, depth)
    if kind in ("as_sym_ints", "as_sym_bools", "as_sym_floats", "as_optional_tensors"):
        return tuple(_argument(item, file, depth) for item in value)
    if kind in _ENUMS:
        return TorchConstant(_ENUMS[kind][value]) if value in _ENUMS[kind] else Unsupported(kind)
    if kind == "as_operator":
        return OperatorName(_operator(value))
    if kind == "as_graph":
        return _graph(value["graph"], file, depth + 1)
    # Replay is on the CPU, whatever device the graph names.
    return None if kind in ("as_none", "as_device") else Unsupported(kind)


def _lowered_module(text: str, file: str, depth: int) -> LoweredModule:
    body = json.loads(text)
    stored = [
        Source(f"a lowered module in {file}", memoryview(base64.b64decode(body.get(key) or "")))
        for key in ("original_state_dict", "original_constants")
    ]
    program = read_exported(file, body["original_module"], lambda: merged_tensors(stored), depth=depth + 1)
    return LoweredModule(str(body["backend_id"]), program)


def _input_structure(module: dict[str, Any]) -> Any:
    """The arguments as nested lists and dicts with `None` at each leaf: `[args, kwargs]`."""
    try:
        return _structure(json.loads(module["module_call_graph"][0]["signature"]["in_spec"])[1])
    except MALFORMED:
        return None


def _structure(spec: dict[str, Any]) -> Any:
    if spec["type"] is None:
        return None
    children = [_structure(child) for child in spec["children_spec"]]
    if spec["type"] in ("builtins.dict", "collections.OrderedDict"):
        return dict(zip(json.loads(spec["context"]), children, strict=True))
    return children
