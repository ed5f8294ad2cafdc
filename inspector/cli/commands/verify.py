"""`etinspect verify`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.load import files_of, load
from inspector.cli.model_options import device_option, runner_option, timeout_option
from inspector.cli.options import import_modules, import_option
from inspector.cli.output import deliver, output_options
from inspector.diff.options import Options
from inspector.views.verification import verification_view


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--rtol", type=float, help="Relative tolerance. Default: 1e-4.")
@click.option("--atol", type=float, help="Absolute tolerance. Default: 1e-5.")
@output_options(json="Write the verdict and each case as JSON.")
@import_option
@device_option
@runner_option
@timeout_option
def verify(files: tuple[str, ...], **given: Any) -> None:
    """Run every test case of a bundled program, and check its outputs.

    This runs the program, so pass only one that you trust.
    """
    from inspector.device.choose import chosen_device
    from inspector.verification.verify import verified

    import_modules(given["modules"])
    options = Options(**{name: given[name] for name in ("rtol", "atol") if given[name] is not None})
    device = chosen_device(given["runner"], given["timeout"], given["device"])
    result = verified(files_of(load(*files)), options, device)
    raise SystemExit(deliver(verification_view(result), given, top=0))
