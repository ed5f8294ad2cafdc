"""`etinspect verify`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.load import files_of, load
from inspector.cli.model_options import device_option, runner_option, timeout_option
from inspector.cli.options import import_modules, import_option
from inspector.cli.output import deliver, output_options
from inspector.diff.options import Options
from inspector.views.render.audience import Audience
from inspector.views.render.columns import METHOD, STATUS
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, Table, Text

_COLUMNS = [
    *(METHOD, Column("case", "Case", "integer"), STATUS, Column("max_abs", "Max absolute", "error")),
    *(Column("rel_l2", "Relative L2", "error"), Column("mismatched", "Elements off", "integer")),
]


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
    rows = verified(files_of(load(*files)), options, device)
    statuses = [row["status"] for row in rows]
    verdict = "diverged" if "fail" in statuses else "inconclusive" if "unchecked" in statuses else "match"

    def outline(audience: Audience) -> Page:
        reasons = [
            f"Case {r['case']} of {r['method']}: {r['reason']}"
            for r in map(audience.row, rows)
            if r["reason"]
        ]
        summary = f"{statuses.count('pass')} of {counted(len(rows), 'case')} passed"
        return Page(
            "Cases", summary, verdict, sections=[Table(_COLUMNS, rows), Text("\n".join(reasons).splitlines())]
        )

    view = View(None, outline, lambda audience: {"verdict": verdict, "cases": list(map(audience.row, rows))})
    raise SystemExit(deliver(view, given, top=0))
