"""The `etinspect` command."""

from __future__ import annotations

import atexit
import gc
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from inspector.cli.privacy import error_text, may_show_tracebacks
from inspector.errors import InspectorError
from inspector.views.render.text import printable

# Each is the click command of that name, in the module of that name.
_COMMANDS = (
    *("check", "explain", "demo", "info", "nodes", "diff", "tokens", "profile", "quantization", "stages"),
    *("compare", "tune", "capture", "bundle", "verify", "sweep", "minimize", "device", "notebook"),
)
_UNUSABLE_INPUT, _INTERRUPTED = 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"inspector.cli.commands.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Click takes the arguments out of the context as it invokes the command.
        arguments = list(ctx.args)
        try:
            return super().invoke(ctx)
        except InspectorError as error:
            click.echo(printable(error_text(error, arguments), keep_lines=True), err=True)
            ctx.exit(_UNUSABLE_INPUT)
        except KeyboardInterrupt:
            # Click would exit with 1, which means `diverged`.
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="etinspect")
def etinspect() -> None:
    """Find the line of a PyTorch model that fails, is wrong or is slow under ExecuTorch.

    FILES is any mix of files, folders and zips, recognized by content. The exit status is 0 for
    done, ready or match, 1 for blocked or diverged, and 2 for inconclusive or input that cannot be used.
    """


def main() -> None:
    # Importing torch makes a million objects that never die, and each collection would walk them all.
    gc.set_threshold(200_000)
    # So would the collections that Python makes as it exits, which take longer than a small diff.
    atexit.register(gc.freeze)
    try:
        etinspect(prog_name="etinspect")
    except Exception as error:
        if may_show_tracebacks(sys.argv):
            traceback.print_exc()
        else:
            click.echo(
                f"etinspect failed with {type(error).__name__}. The traceback may hold paths and values: "
                "run without --no-source and --no-tensors to see it.",
                err=True,
            )
        # Python would exit with 1, which means `diverged`.
        sys.exit(_UNUSABLE_INPUT)
