"""`etinspect minimize`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.result import view_of
from inspector.cli import model_options
from inspector.cli.output import HTML, deliver, output_options

_AS_GIVEN = (
    *("find_all", "strategy", "accumulate", "skip", "start", "end"),
    *("tolerance", "precision", "device", "runner", "timeout"),
)


@click.command(epilog=f"{model_options.TRUST} An ETRecord is read as data.")
@click.argument("model")
@click.option("--out", type=model_options.FOLDER, metavar="DIR", help="Where the reproduction goes.")
@model_options.lowering_options
@click.option("--all", "find_all", is_flag=True, help="Go on after the first culprit.")
@click.option(
    "--strategy", type=click.Choice(["bisect", "nodes", "prefixes"]), default="bisect", show_default=True
)
@click.option("--expose", metavar="PATTERN", multiple=True, help="Expose only these inner values.")
@click.option("--no-expose", is_flag=True, help="Search without exposing inner values first.")
@click.option("--accumulate", is_flag=True, help="Feed each side its own earlier results.")
@click.option(
    "--skip", metavar="PATTERN", multiple=True, help="An ATen node, operator or module to leave out."
)
@click.option("--start", metavar="PATTERN", help="The first node to search.")
@click.option("--end", metavar="PATTERN", help="The last node to search.")
@click.option(
    "--tolerance", type=float, help="The relative L2 error to allow, in place of what rounding explains."
)
@click.option(
    "--precision", type=click.Choice(["float32", "float16", "bfloat16"]), help="What the backend computes in."
)
@model_options.device_option
@model_options.runner_option
@model_options.timeout_option
@output_options(json="Write the culprits and the search as JSON.", html=HTML)
def minimize(model: str, **given: Any) -> None:
    """Shrink a failure to the operator, and write a reproduction.

    MODEL is a .pt2, an ETRecord, or a folder that holds one.
    """
    from inspector.api.minimize import minimize as minimize_model
    from inspector.lowering.model_files import is_offered_as_exported
    from inspector.minimizer.reproduction import reproduction_folder

    if given["out"]:
        reproduction_folder(given["out"])
    keywords = model_options.lowering_keywords(given) | {name: given[name] for name in _AS_GIVEN}
    keywords["expose"] = not given["no_expose"] and (given["expose"] or True)
    if is_offered_as_exported(model):
        result = minimize_model(*model_options.load_model([model], given["inputs"]), **keywords)
    else:
        result = minimize_model(model, model_options.run_files(given["inputs"]), **keywords)
    if given["out"]:
        result.save(given["out"], source=not given["no_source"])
    raise SystemExit(deliver(view_of(result), given))
