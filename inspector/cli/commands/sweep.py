"""`etinspect sweep`."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

import click

from inspector.cli.model_options import FOLDER, device_option, named_object, runner_option, timeout_option
from inspector.cli.options import import_modules, import_option
from inspector.cli.output import HTML, deliver, output_options
from inspector.errors import InspectorError

_INCOMPLETE = 2


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option(
    "--samples", type=FOLDER, required=True, metavar="DIR", help="A file or a folder for each sample."
)
@click.option("--labeled", is_flag=True, help="Each sample is (inputs, label), or has the key 'label'.")
@click.option("--metric", metavar="MODULE:NAME", help="Your function. Default: accuracy, or relative error.")
@click.option("--method", metavar="NAME", help="The method, where there are several.")
@click.option("--worst", type=FOLDER, metavar="DIR", help="Trace the worst sample into this folder.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the samples over this Dask cluster.")
@import_option
@device_option
@runner_option
@timeout_option
@output_options(json="Write the scores and all samples as JSON.", csv="Write all samples as CSV.", html=HTML)
def sweep(files: tuple[str, ...], **given: Any) -> None:
    """Score a data set at every stage, from the float model to the device.

    This runs the program, so pass only one that you trust.
    """
    from inspector.api.load import load
    from inspector.api.result import view_of
    from inspector.api.sweep import sweep as run_sweep
    from inspector.capturing.folder import check_folder

    import_modules(given["modules"])
    run, metric = load(*files), given["metric"] and named_object(given["metric"])
    if given["worst"]:
        check_folder(given["worst"])
    options = {name: given[name] for name in ("method", "device", "runner", "timeout")}
    with _executor(given["scheduler"]) as executor:
        result = run_sweep(run, given["samples"], metric, given["labeled"], executor, **options)
    view = view_of(result)
    deliver(view, given)
    if given["worst"]:
        result.worst(given["worst"])
        folder = shlex.quote(str(given["worst"]))
        click.echo(f"\nSample {view.subject.worst} is traced. Next: etinspect diff {folder}")
    if not result.complete or any(each.failure for each in view.subject.samples):
        raise SystemExit(_INCOMPLETE)


@contextlib.contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InspectorError("--scheduler needs Dask. Install etinspect[dask].") from None
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InspectorError(f"No Dask scheduler answers at {address}: {error}. Check the address.") from None
    with client:
        yield client.get_executor()
