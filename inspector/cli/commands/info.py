"""`etinspect info`."""

from typing import Any

import click

from inspector.api.result import view_of
from inspector.api.run import Run
from inspector.api.session import Session
from inspector.cli.options import loads_files
from inspector.cli.output import output_options, write_files
from inspector.views.render.terminal import notes_of, terminal_text


@click.command()
@loads_files
@output_options(json="Write the files, the signatures and the kernels as JSON.")
def info(session: Session, **given: Any) -> None:
    """Say what the files hold, what the program needs from the runtime, and what one more file would add."""
    view = view_of(Run(session))
    outline = view.outline(write_files(view, given))
    click.echo("\n".join([terminal_text(outline), *notes_of(outline)]))
