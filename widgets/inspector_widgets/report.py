"""The explorer as one HTML file that makes no request."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping

from inspector_widgets.assets import host_script, packed_code, packed_plotly, template
from inspector_widgets.page import Page
from inspector_widgets.payload import pack, page_document, parts_of


def embedded_size(packed: bytes) -> int:
    """Bytes that a packed tensor detail adds to the file: its base64, and the element around it."""
    return 4 * (len(packed) + 2) // 3 + 80


def report_html(
    page: Page,
    details: Mapping[int, bytes] | None = None,
    *,
    left_out: str = "",
    source: bool = True,
    values: bool = True,
) -> str:
    """`details` holds packed overviews by row, and `left_out` tells the reader why others are missing.

    `source` and `values` say whether the page was made with them. Nothing is taken out of it here.
    """
    document = page_document(page)
    document["left_out"] = {
        "tensors": left_out if values else "Tensor values were left out of this report.",
        "source": "" if source else "Source text and paths were left out of this report.",
    }
    blocks = {"code": packed_code(), "page": pack(document), "plotly": packed_plotly()}
    blocks |= {name: pack(load()) for name, load in parts_of(page).items()}
    blocks |= {f"tensor-{row}": packed for row, packed in (details or {}).items()}
    script = host_script("report")
    return template("report.html.jinja").render(
        title=document["title"],
        verdict=document["verdict"],
        summary=document["summary"],
        blocks={name: _base64(packed) for name, packed in blocks.items()},
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
