"""`etinspect quantization`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from inspector.api.session import Session
from inspector.cli.options import import_modules, import_option, loads_files
from inspector.cli.output import HTML, deliver, output_options
from inspector.quantization.plan.result import Target
from inspector.views.plan import plan_view
from inspector.views.quantization import cost_view
from inspector.views.view import View


@click.command()
@loads_files
@click.option("--float", "float_graph", metavar="GRAPH", help="The extra graph that holds the float model.")
@click.option("--method", metavar="NAME", help="The method, where there are several.")
@click.option("--exact", is_flag=True, default=None, help="Measure every layer, and estimate none.")
@click.option("--sqnr-db", type=float, metavar="DB", help="Plan which layers to raise for this SQNR.")
@click.option("--kl", type=float, metavar="NATS", help="Plan for this KL divergence of the logits.")
@click.option("--extra-bytes", type=click.IntRange(0), metavar="N", help="Plan within this many more bytes.")
@import_option
@output_options(json="Write all layers and tensors as JSON.", csv="Write all layers as CSV.", html=HTML)
def quantization(session: Session, **given: Any) -> None:
    """Rank the layers by what quantizing them costs the output, or plan which to raise."""
    wanted = given["sqnr_db"], given["kl"], given["extra_bytes"]
    if given["sqnr_db"] is not None and given["kl"] is not None:
        raise click.UsageError("A plan has one target. Pass --sqnr-db or --kl.")
    target = None if wanted == (None, None, None) else Target(*wanted)
    import_modules(given["modules"])
    cost = session.quantization(given["float_graph"], given["method"], exact=given["exact"])
    view: View[Any] = plan_view(cost.make_plan(target), cost.method) if target else cost_view(cost)
    deliver(replace(view, methods=session.methods), given)
