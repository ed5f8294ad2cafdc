"""`etinspect check`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.result import view_of
from inspector.cli.model_options import (
    TRUST,
    by_method,
    device_option,
    load_model,
    lowering_keywords,
    lowering_options,
    named_object,
    run_files,
    timeout_option,
)
from inspector.cli.output import FINDINGS_OUTPUTS, deliver, output_options
from inspector.errors import InspectorError


@click.command(epilog=TRUST)
@click.argument("models", metavar="[METHOD=]MODEL...", nargs=-1, required=True)
@lowering_options
@device_option
@timeout_option
@output_options(**FINDINGS_OUTPUTS)
def check(models: tuple[str, ...], device: str | None, timeout: float, **given: Any) -> None:
    """Will this model work? List all that blocks it, each with its line and a remedy.

    MODEL is a .pt2; a .pte, with its ETRecord beside it if there is one; or MODULE:NAME of a function that
    returns the module and its inputs, so that export is checked too. The exit status is 0 for ready, 1 for
    blocked and 2 for inconclusive.
    """
    from inspector.api.check_model import check as check_model
    from inspector.lowering.model_files import is_offered_as_exported

    keywords = lowering_keywords(given)
    model: Any
    if (
        len(models) == 1
        and all(part.isidentifier() for part in models[0].replace(":", ".", 1).split("."))
        and ":" in models[0]
    ):
        model, inputs = _made_by(models[0])
    elif all(is_offered_as_exported(by_method(each)[1]) for each in models):
        model, inputs = load_model(models, given["inputs"])
    else:
        model, inputs = models[0] if len(models) == 1 else models, run_files(given["inputs"])
    result = check_model(model, inputs, device=device, timeout=timeout, **keywords)
    raise SystemExit(deliver(view_of(result), given))


def _made_by(name: str) -> tuple[Any, Any]:
    function = named_object(name)
    made = function() if callable(function) and not hasattr(function, "forward") else None
    if not isinstance(made, tuple) or len(made) != 2:
        raise InspectorError(
            f"{name} does not return a model and its inputs. Name a function that returns both."
        )
    return made
