"""`etinspect info`."""

import click

from inspector.api.run import Run
from inspector.api.session import Session
from inspector.cli.options import loads_files


@click.command()
@loads_files
def info(session: Session) -> None:
    """Say what the files hold, and what one more would add."""
    click.echo(repr(Run(session)))
