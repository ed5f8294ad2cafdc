"""`etinspect nodes`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli.options import OUTPUT, loads_files, warn
from inspector.views.output import write_json
from inspector.views.terminal import print_table, short_list, short_source

if TYPE_CHECKING:
    from inspector.api.run import Run


@click.command()
@loads_files
@click.option("--json", "json_path", type=OUTPUT, metavar="F", help="Write the rows as JSON.")
@click.option("--method", metavar="NAME", help="Only this method.")
@click.option("--instruction", type=int, metavar="N", help="Only this instruction.")
@click.option("--debug-handle", type=int, metavar="N", help="Only instructions with this handle.")
@click.option("--edge-node", metavar="NAME", help="Only instructions that run this edge node.")
@click.option("--aten-node", metavar="NAME", help="Only instructions that come from this ATen node.")
@click.option("--module", metavar="PATH", help="Only instructions of this module and its submodules.")
@click.option("--source", metavar="FILE[:LINE]", help="Only instructions from this file or line.")
def nodes(run: Run, json_path: Path | None, **query: Any) -> None:
    """Map instructions to debug handles, nodes, modules and source lines."""
    from inspector.mapping.lookup import Query

    rows = list(run._find(Query(**query)).values())
    if json_path:
        write_json(json_path, {"format_version": 1, "rows": [row.as_dict() for row in rows]})
    print_table(
        ("method", "instr", "handles", "op", "module", "source", "backend", "ATen nodes", "edge nodes"),
        (
            (
                *(row.method, row.instruction, short_list(row.debug_handles), row.op, row.module),
                *(short_source(row.source), row.backend, short_list(row.aten_nodes)),
                ("" if row.evidence == "exact" else "among ") + short_list(row.edge_nodes, 2),
            )
            for row in rows
        ),
        right=["instr"],
    )
    unmapped = [name for name in run.methods if name not in run._record.maps]
    warn([f"{run._record.name} has no instruction map for {', '.join(unmapped)}."] * bool(unmapped))
    warn(run._files.notes)
