"""Arguments that several commands share."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from inspector.errors import InspectorError

Command = Callable[..., Any]
OUTPUT = click.Path(dir_okay=False, path_type=Path)
precision_option = click.option(
    "--precision", type=click.Choice(["float32", "float16", "bfloat16"]), help="What delegates compute in."
)
import_option = click.option(
    "--import", "modules", metavar="MODULE", multiple=True, help="Import a module that registers operators."
)


def decorated(function: Command, *decorators: Callable[[Command], Command]) -> Command:
    return functools.reduce(lambda command, decorate: decorate(command), reversed(decorators), function)


def loads_files(command: Command) -> Command:
    """Adds FILES and the options that name a file outright. The command gets the `Session` first."""

    @functools.wraps(command)
    def load_first(
        files: tuple[str, ...],
        record: str | None,
        dump: tuple[str, ...],
        debug_buffer: str | None,
        program: str | None,
        inputs: tuple[str, ...],
        **others: Any,
    ) -> Any:
        from inspector.api.session import Session
        from inspector.device.failures.explain import has_failure
        from inspector.formats.discover import discover

        named = {
            "record": record,
            "dump": list(dump) or None,
            "debug_buffer": debug_buffer,
            "program": program,
        }
        given = inputs[0] if len(inputs) == 1 else list(inputs) or None
        return command(Session(discover(files, named, given, is_log=has_failure)), **others)

    return decorated(
        load_first,
        click.argument("files", nargs=-1),
        click.option("--record", metavar="F", help="The ETRecord."),
        click.option("--dump", metavar="F", multiple=True, help="An ETDump, or a serial log that holds one."),
        click.option("--debug-buffer", metavar="F", help="The dump's debug buffer."),
        click.option("--program", metavar="F", help="The .pte or .bpte."),
        click.option(
            "--inputs",
            metavar="F",
            multiple=True,
            help="What the device ran: .pt, .npy, .npz, .safetensors or raw .bin. Repeat for each "
            "input or run.",
        ),
    )


def import_modules(names: Iterable[str]) -> None:
    """Modules that the user names, from the environment or else the current folder."""
    for name in names:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            import_module(name)
        except ImportError as error:
            raise InspectorError(
                f"The module {name} cannot be imported: {error}. Check its name, or install it."
            ) from None
