"""Arguments of the commands that lower or run a model."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from inspector.cli.options import Command, decorated, import_modules
from inspector.errors import InspectorError

FOLDER = click.Path(file_okay=False, path_type=Path)
TRUST = "A .pt2 is loaded by torch, which unpickles it: pass only one that you trust."


def lowering_options(command: Command) -> Command:
    return decorated(
        command,
        click.option(
            "--backend",
            metavar="NAME",
            help="portable, xnnpack, openvino, qnn, tosa, ethos-u55-128 and its kin, coreml, vulkan, "
            "or MODULE:NAME of a partitioner.",
        ),
        click.option("--pass", "passes", metavar="MODULE:NAME", multiple=True, help="A transform pass."),
        click.option(
            "--lower", metavar="MODULE:NAME", help="Your own function that lowers an exported program."
        ),
        click.option(
            "--quantize",
            metavar="NAME",
            help="int8, int8-dynamic, a backend's name, or MODULE:NAME of a quantizer.",
        ),
        click.option(
            "--import", "modules", metavar="MODULE", multiple=True, help="A module with custom operators."
        ),
        click.option(
            "--inputs",
            metavar="[METHOD=]F[,F]",
            multiple=True,
            help="One run's inputs: .pt, .npy, .npz or .safetensors. Repeat for each run.",
        ),
    )


timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=300.0,
    show_default=True,
    metavar="S",
    help="When a run counts as hung.",
)
device_option = click.option(
    "--device",
    metavar="DEVICE",
    help="Where the program runs: host (the default), qemu:CPU, ssh://[USER@]HOST[:PORT], adb or adb:SERIAL.",
)
runner_option = click.option(
    "--run",
    "runner",
    metavar="COMMAND",
    help="Runs a program on your device. Fields: {program} {inputs} {input_files} {outputs} {method}.",
)


def lowering_keywords(given: dict[str, Any]) -> dict[str, Any]:
    import_modules(given["modules"])

    def made(name: str | None) -> Any:
        found = named_object(name) if name and ":" in name else name
        return (
            found()
            if callable(found) and (isinstance(found, type) or not hasattr(found, "partition"))
            else found
        )

    passes = [each() if isinstance(each, type) else each for each in map(named_object, given["passes"])]
    return {
        "partitioner": made(given["backend"]),
        "quantizer": made(given["quantize"]),
        "transform_passes": passes or None,
        "lower": given["lower"] and named_object(given["lower"]),
    }


def named_object(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise InspectorError(
            f"{name!r} does not name an object. Write MODULE:NAME, as in my_passes:FuseScale."
        )
    import_modules([module])
    try:
        return functools.reduce(getattr, attribute.split("."), import_module(module))
    except AttributeError:
        raise InspectorError(f"The module {module} has no {attribute}. Check the name.") from None


def by_method(argument: str) -> tuple[str | None, str]:
    """Of `METHOD=FILE` or `FILE`."""
    method, _, path = argument.partition("=")
    return (
        (method, path) if path and method.isidentifier() and not Path(argument).exists() else (None, argument)
    )


def load_model(models: Sequence[str], inputs: Sequence[str]) -> tuple[dict[str, Any], Any]:
    """The exported programs by method, and the runs in order."""
    from inspector.lowering.model_files import load_exported, load_run

    programs = {method or "forward": load_exported(path) for method, path in map(by_method, models)}
    if len(programs) < len(models):
        raise InspectorError("Two models are given for one method. Name each, as in decode=decode.pt2.")
    runs = []
    for named, paths in map(by_method, inputs):
        method = named or (next(iter(programs)) if len(programs) == 1 else "")
        if method not in programs:
            raise InspectorError(
                f"{paths} is for none of the methods {', '.join(programs)}. Write METHOD={paths}."
            )
        runs.append((method, load_run(programs[method], paths.split(","))))
    return programs, runs or None


def run_files(arguments: Sequence[str]) -> Any:
    """The `--inputs` of a model that is a record, as `inputs=` takes them."""
    runs: dict[str | None, list[Any]] = {}
    for method, paths in map(by_method, arguments):
        runs.setdefault(method, []).append(paths.split(",") if "," in paths else paths)
    return runs[None] if list(runs) == [None] else runs or None
