"""Writes export.py. It holds the source of the very functions that made the program, so it cannot drift."""

from __future__ import annotations

import ast
import inspect
import pprint
import sys
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any

import jinja2
import torch

from inspector.backends import backend_named
from inspector.lowering.lower import sharing_config
from inspector.storage.own_folder import saved
from inspector.tuning.build import Workshop, graph_steps, own_quantizer
from inspector.tuning.change import Changes, ChangeStep, TuningChange
from inspector.tuning.reexport import edited, functional

SCRIPT, _CALIBRATION = "export.py", "calibration.pt"
_PACKAGE = __name__.partition(".")[0]


class _Sources:
    """Collects functions of ours, with all that they refer to."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: dict[str, str] = {}

    def add(self, function: Callable[..., Any]) -> str:
        self._define(function.__name__, function.__module__)
        return function.__name__

    def call(self, change: TuningChange, *args: str) -> str:
        # The user's quantizer is an object, which the script has to be given.
        keywords = (
            f"{name}={name if change.function is own_quantizer else pprint.pformat(value, sort_dicts=False)}"
            for name, value in change.arguments.items()
        )
        return f"{self.add(change.function)}({', '.join([*args, *keywords])})"

    def _define(self, name: str, module: str) -> None:
        text = inspect.getsource(sys.modules[module])
        for statement in ast.parse(text).body if name not in self.definitions else ():
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._import(name, statement)
            elif name in _names_defined_by(statement):
                self.definitions[name] = ast.get_source_segment(text, statement) or ""
                for each in sorted(_names_read_by(statement)):
                    self._define(each, module)

    def _import(self, name: str, statement: ast.Import | ast.ImportFrom) -> None:
        for alias in (each for each in statement.names if (each.asname or each.name) == name):
            if isinstance(statement, ast.Import):
                self.imports.add(ast.unparse(ast.Import([alias])))
            elif (statement.module or "").partition(".")[0] == _PACKAGE:
                self._define(name, statement.module or "")
            else:
                self.imports.add(ast.unparse(ast.ImportFrom(statement.module, [alias], 0)))


def _names_defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    return list(map(ast.unparse, statement.targets)) if isinstance(statement, ast.Assign) else []


def _names_read_by(statement: ast.stmt) -> set[str]:
    """Without its own parameters and variables."""
    nodes = list(ast.walk(statement))
    names = [each for each in nodes if isinstance(each, ast.Name)]
    local = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return {each.id for each in names} - local - {each.arg for each in nodes if isinstance(each, ast.arg)}


def script_files(workshop: Workshop, changes: Changes, options: Mapping[str, Any]) -> dict[str, bytes]:
    """export.py, and the calibration samples where a quantizer reads them."""
    sources, lowering = _Sources(), workshop.lowering
    steps = [
        f"module = {sources.call(each, 'module', 'samples[method]')}"
        if each.quantizes
        else sources.call(each, "module")
        for each in graph_steps(changes)
    ]
    for helper in (functional, edited) if steps else ():
        sources.add(helper)
    partitioner = _partitioner(workshop, changes, sources)
    # What the user passed as objects cannot be written down, and becomes a parameter.
    passed = [name for name in ("transform_passes", "compile_config") if options.get(name) is not None]
    needed = [
        *(name for name in ("lower", "backend_config") if options.get(name) is not None),
        *passed,
        *(["partitioner"] if partitioner == "partitioner" else []),
        *(["quantizer"] if any(each.function is own_quantizer for each in changes) else []),
    ]
    is_shared = len(workshop.float_programs) > 1 and not lowering.function and not lowering.backend_config
    is_quantized = any(each.quantizes for each in changes)
    template = jinja2.Template(
        files(__package__).joinpath("export.py.jinja").read_text("utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    text = template.render(
        changes=changes,
        methods=list(workshop.float_programs),
        steps=steps,
        needed=needed,
        passed=passed,
        partitioner=partitioner,
        sharing=sources.add(sharing_config) if is_shared else None,
        planners=[sources.add(each.function) for each in changes if each.step is ChangeStep.PLANNER],
        conversions=[f"{name}={options[name]}" for name in ("dtype", "memory_format") if options.get(name)],
        strict=options.get("strict"),
        has_dynamic_shapes=options.get("dynamic_shapes") is not None,
        calibration=_CALIBRATION if is_quantized else None,
        imports=sorted(sources.imports | {"import torch"}, key=lambda line: (line.startswith("from"), line)),
        definitions=list(sources.definitions.values()),
    )
    return {
        SCRIPT: text.encode(),
        **({_CALIBRATION: saved(workshop.samples(), torch.save)} if is_quantized else {}),
    }


def _partitioner(workshop: Workshop, changes: Changes, sources: _Sources) -> str | None:
    """The expression for it. Only a backend that has recipes has functions that are written to be copied."""
    given = workshop.lowering.partitioner
    if chosen := next((each for each in changes if each.step is ChangeStep.PARTITIONER), None):
        return sources.call(chosen)
    if isinstance(given, str) and not workshop.lowering.compile_specs:
        backend = backend_named(given)
        if not backend.partitioners(given.lower()):
            return None
        if backend.recipes:
            return f"{sources.add(backend.partitioners)}({given.lower()!r})"
    return None if given is None else "partitioner"
