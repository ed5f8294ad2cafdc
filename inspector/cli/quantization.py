"""`etinspect quantization`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from inspector.api.session import Session
from inspector.cli.options import import_modules, import_option, loads_files
from inspector.cli.output import HTML, deliver, output_options
from inspector.views.quantization import cost_view


@click.command()
@loads_files
@click.option("--float", "float_graph", metavar="GRAPH", help="The extra graph that holds the float model.")
@click.option("--method", metavar="NAME", help="The method, where there are several.")
@import_option
@output_options(json="Write all layers and tensors as JSON.", csv="Write all layers as CSV.", html=HTML)
def quantization(session: Session, **given: Any) -> None:
    """Rank the layers by what quantizing them costs the output."""
    import_modules(given["modules"])
    cost = session.quantization(given["float_graph"], given["method"])
    deliver(replace(cost_view(cost), methods=session.methods), given)
