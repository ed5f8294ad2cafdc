"""`etinspect quantization`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from inspector.cli.options import (
    OUTPUT,
    import_modules,
    import_option,
    loads_files,
    report_options,
    warn,
    write_report,
)
from inspector.quantization.result import LAYER_COLUMNS, LayerRow
from inspector.views.output import write_json, write_whole
from inspector.views.terminal import print_table
from inspector.views.text import csv_text

if TYPE_CHECKING:
    from inspector.api.run import Run

_NUMBERS = ("share", "output dB", "own dB", "accum. dB", "weight dB", "activ. dB", "clipped", "range used")
_SHOWN_ROWS = 10


@click.command()
@loads_files
@click.option("--float", "float_graph", metavar="GRAPH", help="The extra graph that holds the float model.")
@click.option("--method", metavar="NAME", help="The method, where there are several.")
@import_option
@click.option("--json", "json_path", type=OUTPUT, metavar="F", help="Write all layers and tensors as JSON.")
@click.option("--csv", type=OUTPUT, metavar="F", help="Write all layers as CSV.")
@report_options
def quantization(run: Run, **given: Any) -> None:
    """Rank the layers by what quantizing them costs the output."""
    from inspector.views.quantization import cost_text

    import_modules(given["modules"])
    result = run.quantization(given["float_graph"], method=given["method"])
    cost = result._cost
    click.echo(cost_text(cost, with_notes=False) + "\n")
    print_table(("layer", *_NUMBERS, "cause"), map(_cells, cost.layers[:_SHOWN_ROWS]), right=_NUMBERS)
    warn(result.notes)
    if given["json_path"]:
        write_json(given["json_path"], result.to_dict())
    if given["csv"]:
        write_whole(given["csv"], csv_text(LAYER_COLUMNS, map(asdict, cost.layers)))
    write_report(result, given)


def _cells(row: LayerRow) -> list[str | None]:
    levels = (row.output_sqnr_db, row.own_sqnr_db, row.sqnr_db, row.weight_sqnr_db, row.activation_sqnr_db)
    return [
        row.layer,
        f"{row.share:.0%}",
        *("-" if level is None else f"{level:.1f}" for level in levels),
        *("-" if share is None else f"{share:.1%}" for share in (row.clipped, row.range_used)),
        row.cause,
    ]
