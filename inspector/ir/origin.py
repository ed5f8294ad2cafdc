"""Where a node comes from: its ATen node, its module and the user's source line."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from inspector.ir.graph import ExportedGraph, Graph, Node

_FRAME = re.compile(r'^\s*File "(.*)", line (\d{1,9}), in (.*)$')
_FRAMEWORK_FILE = re.compile(r"(^|/)(torch/(nn|fx|ao|export|utils|functional|_\w+)|torchao)[/.]")
# A backend's passes, and code that torch generated.
_NO_SOURCE_FILE = re.compile(
    r"(^|/)executorch/(exir|backends(?!.*/test/))/|^<eval_with_key>|torch/(fx|_dynamo)/"
)
# A strict export names a module in a global `G['name']`. The model has no such layer, so its caller counts.
_GLOBAL_MODULE = re.compile(r";[^;,]*,G\[")
_STACK_ENTRY_START = re.compile(r";(?=L__|L\[|fn|getattr)")


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str
    text: str

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Origin:
    """`stack` runs from the outermost call inward; `frame` is the innermost in the user's code.

    Without one, the module path says more than a line in torch's own files would.
    """

    aten_node: str | None
    aten_op: str
    module: str
    module_class: str
    stack: tuple[Frame, ...]
    frame: Frame | None

    @property
    def source(self) -> str | None:
        return self.frame.location if self.frame else None


class Origins:
    """Looks origins up for the nodes of one graph, and remembers them."""

    def __init__(
        self, load_aten: Callable[[], ExportedGraph | None] = lambda: None, aten_graph_id: Any = None
    ) -> None:
        self._load_aten = load_aten
        self._aten_graph_id = aten_graph_id
        self._known: dict[Node, Origin] = {}

    @cached_property
    def _aten_nodes(self) -> dict[str, Node]:
        aten = self._load_aten()
        return {node.name: node for node in _all_nodes(aten.graph)} if aten else {}

    def __getitem__(self, node: Node) -> Origin:
        if node not in self._known:
            name, op = self._aten_of(node)
            described = node if "stack_trace" in node.metadata else self._aten_nodes.get(name or "", node)
            stack, frame = _frames(described.metadata.get("stack_trace", ""))
            module, module_class = innermost_module(described.metadata.get("nn_module_stack", ""))
            if frame is None and stack and (older := self._aten_nodes.get(name or "")):
                # A pass that decomposes a node may replace its stack with the pass's own.
                stack, frame = _frames(older.metadata.get("stack_trace", ""))
            if frame is None and not module:
                frame = next((each for each in reversed(stack) if not _matches(_NO_SOURCE_FILE, each)), None)
            self._known[node] = Origin(name, ".".join(op.split(".")[:2]), module, module_class, stack, frame)
        return self._known[node]

    def _aten_of(self, node: Node) -> tuple[str | None, str]:
        line = ancestors(node)
        if not line:
            return None, node.op
        # A quantized or re-exported model has ancestors that are older than the record's ATen graph.
        chosen = next((entry for entry in line if entry[2] == self._aten_graph_id), None)
        if chosen is None:
            chosen = next((e for i, e in enumerate(line) if self._is_aten(e, len(line) - i - 1)), line[-1])
        return chosen[0], chosen[1] or node.op

    def _is_aten(self, entry: tuple[str, str, int], ancestor_count: int) -> bool:
        node = self._aten_nodes.get(entry[0])
        return node is not None and node.op == entry[1] and len(ancestors(node)) == ancestor_count


def ancestors(node: Node) -> list[tuple[str, str, int]]:
    """(name, operator, graph id) of the nodes that this one was made from, the oldest last."""
    line = []
    try:
        entries = json.loads(node.metadata.get("from_node", "null"))
        while entries:
            entry = entries[-1]
            target = str(entry["target"])
            line.append((str(entry["name"]), "" if target.startswith("<") else target, entry["graph_id"]))
            entries = entry["from_node"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return []
    return line


def oldest_name(node: Node) -> str:
    """The one name that survives every pass."""
    line = ancestors(node)
    return line[-1][0] if line else node.name


def _all_nodes(graph: Graph) -> list[Node]:
    bodies = [value for node in graph.nodes for _, value in node.args if isinstance(value, Graph)]
    return [node for body in bodies for node in _all_nodes(body)] + list(graph.nodes)


@lru_cache(maxsize=4096)
def _frames(trace: str) -> tuple[tuple[Frame, ...], Frame | None]:
    lines = trace.splitlines()
    frames = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if found := _FRAME.match(line[:4096]):
            text = "" if _FRAME.match(following[:4096]) else following.strip()
            frames.append(Frame(found[1], int(found[2]), found[3], text))
    own = [
        each for each in frames if not _matches(_FRAMEWORK_FILE, each) and not _matches(_NO_SOURCE_FILE, each)
    ]
    return tuple(frames), own[-1] if own else None


def _matches(files: re.Pattern[str], frame: Frame) -> bool:
    return bool(files.search(frame.file.replace("\\", "/")))


def module_stack_text(modules: Iterable[tuple[str, object]]) -> str:
    """Paths and classes from the outermost in, as a record holds them."""
    return ";".join(f"L__self__{path},{path},{module_class}" for path, module_class in modules)


def innermost_module(stack: str) -> tuple[str, str]:
    """The last entry of `key,path,class;…`. A name may hold a comma, and then the key holds it too."""
    entry = _STACK_ENTRY_START.split(_GLOBAL_MODULE.split(stack)[0])[-1]
    if entry.count(";") and all(part.count(",") == 2 for part in entry.split(";")):
        entry = entry.rpartition(";")[2]
    *names, module_class = entry.split(",")
    path = ",".join(names[len(names) // 2 :])
    return path.removeprefix("L['self']").removeprefix("."), module_class


def common_module(paths: list[str]) -> str:
    """The innermost module that holds all of them."""
    shared = []
    for names in zip(*(path.split(".") for path in set(paths)), strict=False):
        if len(set(names)) > 1:
            break
        shared.append(names[0])
    return ".".join(shared)
