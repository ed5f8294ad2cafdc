"""`etinspect info`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from inspector.cli.options import loads_files

if TYPE_CHECKING:
    from inspector.api.run import Run


@click.command()
@loads_files
def info(run: Run) -> None:
    """Say what the files hold, and what one more would add."""
    click.echo(repr(run))
