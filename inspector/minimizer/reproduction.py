"""The files that a backend's maintainer asks for."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
import torch
from torch.export import ExportedProgram

from inspector.capturing.bundle import bundled
from inspector.device.host import Host
from inspector.formats.cases import Case
from inspector.lowering.lower import Lowering
from inspector.lowering.rebuild import PROVENANCE
from inspector.lowering.units import graph_copy
from inspector.minimizer.spelling import Speller, UnspellableError
from inspector.minimizer.trials import Bench, Trial
from inspector.numerics.allowance import Allowance
from inspector.storage.own_folder import OwnFolder, saved

NAMES = (
    *("minimal.pt2", "minimal.pte", "minimal.bpte", "input_0.pt", "output_ref_0.pt", "output_device_0.pt"),
    *("reproduce.py", "report.md", "versions.txt"),
)


@dataclass(frozen=True)
class Recipe:
    """The lowering as source. `problem` says why there is none."""

    imports: list[str] = field(default_factory=lambda: ["import torch"])
    definitions: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    problem: str | None = None


def recipe_of(lowering: Lowering, tolerance: Any) -> Recipe:
    """Taken before the first lowering, which changes the state of passes and partitioners."""
    settings: dict[str, Any] = {"LOWER": lowering.function}
    if lowering.function is None:
        settings = {
            "PARTITIONERS": lowering.partitioners(lowering.partitioner),
            "PASSES": lowering.transform_passes or [],
            "COMPILE_CONFIG": lowering.compile_config,
            "BACKEND_CONFIG": lowering.backend_config,
        }
    speller = Speller()
    try:
        spelled = {name: speller.spell(each) for name, each in settings.items()}
        spelled |= {"ACCEPTS": speller.spell(tolerance)} if callable(tolerance) else {}
    except UnspellableError as error:
        return Recipe(problem=str(error))
    except Exception as error:  # Spelling calls the user's constructors.
        return Recipe(problem=f"{type(error).__name__}: {error}")
    return Recipe(
        sorted(speller.imports, key=lambda line: (line.startswith("from"), line)),
        speller.definitions,
        spelled,
    )


def versions() -> dict[str, str]:
    found = {name: metadata.version(name) for name in ("executorch", "torch", "etinspect")}
    return found | {"python": platform.python_version(), "platform": platform.platform()}


def reproduction_folder(out: str | os.PathLike[str]) -> OwnFolder:
    folder = OwnFolder(Path(out).expanduser(), "reproduction.json", "minimize")
    folder.check(NAMES)
    return folder


def reproduction(
    bench: Bench, trial: Trial, recipe: Recipe, bug_report: Callable[..., str], *, source: bool = True
) -> dict[str, bytes]:
    subgraph, method = bench.subgraph(trial), bench.checker.dissection.subject.method
    assert subgraph.program is not None
    program = subgraph.program if source else _without_source(subgraph.program)
    if not source and (
        recipe.definitions or any("executorch" not in each and "torch" not in each for each in recipe.imports)
    ):
        recipe = Recipe(problem="the source of the passes was left out")
    inputs, expected = tuple(subgraph.device_inputs), tuple(subgraph.reference_outputs)
    contents = {
        "minimal.pt2": saved(program, torch.export.save),
        "input_0.pt": saved(inputs),
        "output_ref_0.pt": saved(expected),
    }
    if trial.content is not None:
        contents["minimal.pte"] = trial.content
        contents["minimal.bpte"] = bundled(trial.content, [Case(method, 0, inputs, expected, "")])
    if trial.data:
        contents["minimal.ptd"] = trial.data[0]
    if subgraph.device_outputs is not None:
        contents["output_device_0.pt"] = saved(tuple(subgraph.device_outputs))
    template = resources.files(__package__).joinpath("reproduce.py.jinja").read_text()
    script = jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        kind=trial.kind,
        recipe=recipe,
        has_data=bool(trial.data),
        method=repr(method),
        limits=Speller().spell(_limits(bench, trial)),
        timeout=bench.device.timeout,
    )
    used = versions()
    texts = {
        "reproduce.py": script,
        "versions.txt": "".join(f"{name} {version}\n" for name, version in used.items()),
        "report.md": bug_report(
            graph="\n".join(_statement(each) for each in subgraph.program.graph.nodes),
            settings={name: text for name, text in recipe.settings.items() if text not in ("None", "[]")},
            versions=used,
            on_host=isinstance(bench.device, Host),
        ),
    }
    return contents | {name: text.encode() for name, text in texts.items()}


def _without_source(program: ExportedProgram) -> ExportedProgram:
    program = graph_copy(program)
    for module in (each for each in program.graph_module.modules() if isinstance(each, torch.fx.GraphModule)):
        for node in module.graph.nodes:
            node.meta = {
                key: each for key, each in node.meta.items() if key not in (*PROVENANCE, "from_node")
            }
    return program


def _limits(bench: Bench, trial: Trial) -> dict[int, tuple[float, float]]:
    """For the outputs that are wrong, against the reference from the subgraph's inputs."""
    checker, limits = trial.checker or bench.checker, {}
    inputs = {} if bench.accumulate else {name: checker.dissection.values[name] for name in trial.cut.inputs}
    for index, judged in enumerate(trial.judged):
        if judged.failed and trial.outputs:
            found = checker.one(judged.value, trial.outputs[judged.value], inputs)
            allowed = found.judgment.limits or Allowance(0.0, 0.0)
            limits[index] = allowed.norm / found.scale, allowed.peak / found.scale
    return limits


def _statement(node: torch.fx.Node) -> str:
    value = node.meta.get("val")
    kind = f": {str(value.dtype)[6:]}{list(value.shape)}" if isinstance(value, torch.Tensor) else ""
    if node.op == "placeholder":
        strided = isinstance(value, torch.Tensor) and not value.is_contiguous()
        return f"{node.name}{kind}" + (
            f", strides {list(value.stride())}" if strided and value is not None else ""
        )
    args = ", ".join([*map(repr, node.args), *(f"{key}={each!r}" for key, each in node.kwargs.items())])
    return f"return {args}" if node.op == "output" else f"{node.name}{kind} = {node.target}({args})"
