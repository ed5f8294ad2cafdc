"""Where in the user's model a node of a live graph, or a frame of a traceback, belongs."""

from __future__ import annotations

import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from torch import fx
from torch.export import ExportedProgram

from inspector.findings import Finding, Phase
from inspector.lowering.rebuild import lineage, root_name
from inspector.replay.from_torch import origin_of

_OUR_FOLDER, _PYTHON_FOLDER = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
_FRAMEWORKS = {"torch", "torchao", "executorch", "sympy", "numpy"}


def operators_in(program: ExportedProgram) -> Iterator[fx.Node]:
    """Every operator call, also those inside control flow."""
    graphs = (each.graph for each in program.graph_module.modules() if isinstance(each, fx.GraphModule))
    return (node for graph in graphs for node in graph.nodes if node.op == "call_function")


def operator_name(node: fx.Node) -> str:
    """`aten.add` for any overload of it, in the ATen and the edge dialect."""
    schema = getattr(node.target, "_schema", None)
    return str(schema.name).replace("::", ".") if schema else getattr(node.target, "__name__", node.name)


def written_operator(node: fx.Node) -> str:
    """The operator that export saw, before any decomposition."""
    target = str(lineage(node)[-1].target) if lineage(node) else ""
    return ".".join(target.split(".")[:2]) if target.startswith("aten.") else operator_name(node)


def arguments_of(node: fx.Node) -> dict[str, Any]:
    """The node's arguments, by their names in its schema."""
    schema = getattr(node.target, "_schema", None)
    names = [each.name for each in schema.arguments] if schema else []
    return dict(zip(names, node.args, strict=False)) | dict(node.kwargs)


def at_node(finding: Finding, node: fx.Node, phase: Phase | None = None) -> Finding:
    """The finding, with the node's module, line and name."""
    origin = origin_of(node)
    return finding.saying(module=origin.module).at(phase, origin.source).about(aten_nodes=[root_name(node)])


def is_model_file(file: str) -> bool:
    """False for the files of torch, ExecuTorch, Python and etinspect, and for code that they generate."""
    path = Path(file)
    installed = [at for at, part in enumerate(path.parts[:-1]) if part in ("site-packages", "dist-packages")]
    if path.is_relative_to(_OUR_FOLDER) or (file.startswith("<") and not file.startswith(("<ipy", "<stdin"))):
        return False
    if installed:
        return path.parts[installed[-1] + 1] not in _FRAMEWORKS
    return not path.is_relative_to(_PYTHON_FOLDER)


def innermost_line(frames: Iterable[tuple[Any, int]]) -> str | None:
    """The last of these frames, outermost first, that is the model's own code."""
    lines = [(frame.f_code.co_filename, line) for frame, line in frames]
    return next((f"{file}:{line}" for file, line in reversed(lines) if is_model_file(file)), None)


def line_that_raised(error: BaseException) -> str | None:
    """The model's line in the traceback of the error, or else of one of its causes."""
    line = innermost_line(traceback.walk_tb(error.__traceback__))
    return line or (line_that_raised(error.__cause__) if error.__cause__ else None)
