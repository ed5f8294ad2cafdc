"""`etinspect tune`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from inspector.api.result import view_of
from inspector.cli.model_options import (
    FOLDER,
    TRUST,
    device_option,
    load_model,
    lowering_keywords,
    lowering_options,
    timeout_option,
)
from inspector.cli.output import HTML, deliver, output_options


@click.command(epilog=TRUST)
@click.argument("models", metavar="[METHOD=]MODEL...", nargs=-1, required=True)
@lowering_options
@click.option(
    "--samples",
    metavar="[METHOD=]F[,F]",
    multiple=True,
    help="A further input, as for --inputs. Repeat it. The last third only checks the result.",
)
@click.option("--sqnr-db", type=float, metavar="N", help="Try quantization too, and keep at least this SQNR.")
@click.option(
    "--goal",
    type=click.Choice(["time", "size", "memory"]),
    default="time",
    show_default=True,
    help="What to reduce.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=600.0,
    show_default=True,
    metavar="S",
    help="The budget. Ctrl-C also keeps the best so far.",
)
@click.option("--threads", type=click.IntRange(1), default=1, show_default=True, help="For the timed runs.")
@click.option(
    "--out",
    type=FOLDER,
    default="tuned",
    show_default=True,
    metavar="DIR",
    help="Where model.pte and export.py are written.",
)
@device_option
@timeout_option
@output_options(
    json="Write the candidates and the findings as JSON.", markdown="Write them as Markdown.", html=HTML
)
def tune(models: tuple[str, ...], samples: tuple[str, ...], out: Path, **given: Any) -> None:
    """Make a model faster or smaller: try changes, check and measure each, and save the best program.

    MODEL is a .pt2. Without --sqnr-db, the outputs stay within rounding.
    """
    from inspector.api.tune import tune as tune_model
    from inspector.tuning.tune import check_folder

    # A folder that cannot be written should not come to light after the search.
    check_folder(out)
    keywords = lowering_keywords(given)
    model, runs = load_model(models, [*given["inputs"], *samples])
    count = len(given["inputs"])
    inputs, further = (runs or [])[:count] or None, (runs or [])[count:] or None
    wishes = {name: given[name] for name in ("sqnr_db", "goal", "seconds", "threads", "device", "timeout")}
    result = tune_model(model, inputs, samples=further, **wishes, **keywords)
    result.save(out)
    deliver(view_of(result), given, top=0)
    click.echo(f"\nWrote model.pte and export.py to {out}")
