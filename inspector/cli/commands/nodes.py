"""`etinspect nodes`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.session import Session
from inspector.cli.options import loads_files
from inspector.cli.output import deliver, output_options
from inspector.findings import FilePath
from inspector.mapping.lookup import Query
from inspector.views.render.audience import Audience
from inspector.views.render.columns import BACKEND, INSTRUCTION, METHOD, MODULE, OPERATOR, SOURCE
from inspector.views.view import View
from inspector_widgets.page import Page
from inspector_widgets.sections import Column, Notes, Table

_COLUMNS = [
    *(METHOD, INSTRUCTION, Column("debug_handles", "Handles"), OPERATOR, MODULE, SOURCE, BACKEND),
    *(Column("aten_nodes", "ATen nodes"), Column("edge_nodes", "Edge nodes"), Column("evidence", "Evidence")),
]
_QUERY = ("method", "instruction", "debug_handle", "edge_node", "aten_node", "module", "source")


def _instruction(text: str) -> int:
    """The runtime prints the chain first, and a method has only chain 0."""
    return int(text.removeprefix("0:"))


@click.command()
@loads_files
@output_options(json="Write the rows as JSON.")
@click.option("--method", metavar="NAME", help="Only this method.")
@click.option(
    "--instruction",
    type=_instruction,
    metavar="N",
    help="Only this instruction: 3, or 0:3 as the runtime prints it.",
)
@click.option("--debug-handle", type=int, metavar="N", help="Only instructions with this handle.")
@click.option("--edge-node", metavar="NAME", help="Only instructions that run this edge node.")
@click.option("--aten-node", metavar="NAME", help="Only instructions that come from this ATen node.")
@click.option("--module", metavar="PATH", help="Only instructions of this module and its submodules.")
@click.option("--source", metavar="FILE[:LINE]", help="Only instructions from this file or line.")
def nodes(session: Session, **given: Any) -> None:
    """Map instructions to debug handles, nodes, modules and source lines."""
    found = session.find(Query(**{name: given[name] for name in _QUERY})).values()

    def document(audience: Audience) -> dict[str, Any]:
        return {"rows": [audience.row(each.as_dict()) for each in found]}

    def outline(audience: Audience) -> Page:
        record = session.record
        notes = [audience.sentence(note) for note in session.files.notes]
        if unmapped := ", ".join(name for name in record.methods if name not in record.maps):
            notes.append(
                f"{audience.format_field(FilePath(record.name), '')} has no instruction map for {unmapped}."
            )
        return Page("Nodes", sections=[Table(_COLUMNS, document(audience)["rows"]), Notes(notes)])

    deliver(View(None, outline, document, methods=session.methods), given, top=0)
