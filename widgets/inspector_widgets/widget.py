"""The explorer as an ipywidget."""

from __future__ import annotations

import operator
import threading
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from inspector_widgets.assets import code_version, host_script, packed_code, packed_plotly
from inspector_widgets.page import Json, Page, TensorDetails
from inspector_widgets.payload import pack, page_document, parts_of
from inspector_widgets.summary import summary_html

_TARGET_KINDS = ("edge_node", "aten_node", "module", "source")


class _RowNumber(traitlets.Int[int | None, int | None]):
    def validate(self, obj: Any, value: Any) -> int:
        # A pandas index hands out numpy integers, which `Int` refuses.
        number = operator.index(value) if hasattr(value, "__index__") else self.error(obj, value)
        if not 0 <= number < obj.row_count:
            raise traitlets.TraitError(f"There is no row {number}: the table has {obj.row_count} rows.")
        return number


class Explorer(anywidget.AnyWidget):
    """Linked views of one run. Read, set or observe what is selected.

    `selection` is the row's number. `target` is empty, or names the node, module or line that was selected,
    as in `{"module": "blocks.1"}`. The row is then the worst one that computes it.
    """

    _esm = host_script("notebook")
    # Traits are saved with the notebook, so code, rows and tensors travel as messages instead.
    _summary = traitlets.Unicode().tag(sync=True)
    _version = traitlets.Unicode().tag(sync=True)
    _static_class = traitlets.Unicode().tag(sync=True)
    selection = _RowNumber(None, allow_none=True).tag(sync=True)
    target = traitlets.Dict(value_trait=traitlets.Unicode()).tag(sync=True)

    def __init__(self, page: Page, details: TensorDetails | None = None) -> None:
        self._page = page
        self._details = details
        # JupyterLab delivers messages on a thread of their own.
        self._answering = threading.Lock()
        super().__init__(_summary=summary_html(page), _version=code_version(), selection=page.opening_row)
        self._static_class = f"etx-static-{self.model_id}"
        self.on_msg(self._on_request)

    @traitlets.validate("target")
    def _one_name(self, proposal: Any) -> Any:
        target = proposal["value"]
        if len(target) > 1 or not set(target) <= set(_TARGET_KINDS):
            raise traitlets.TraitError(f"{target!r} is no target. Give one of: {', '.join(_TARGET_KINDS)}.")
        return target

    @traitlets.observe("selection")
    def _forget_target(self, _change: Any) -> None:
        """A row that Python chooses replaces the target. The browser sends both together."""
        if "selection" not in self._property_lock:
            self.target = {}

    @property
    def row_count(self) -> int:
        return len(self._page.rows)

    def __repr__(self) -> str:
        return f"<Explorer: {self._page.summary or self._page.title}>"

    def show(self) -> None:
        # Without its kernel, JupyterLab shows an error for a widget, not the HTML bundled with it.
        # So the summary is an output of its own, which the live widget hides.
        display(
            {"text/html": summary_html(self._page, self._static_class), "text/plain": repr(self)}, raw=True
        )
        view = {"version_major": 2, "version_minor": 1, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)

    _ipython_display_ = show

    def _on_request(self, _widget: object, request: Json, _buffers: object) -> None:
        try:
            with self._answering:
                answer = self._answer(request)
        except Exception as error:  # Raised from here, it would reach only the kernel's log.
            self.send({"id": request.get("id"), "error": str(error) or type(error).__name__})
        else:
            self.send({"id": request["id"]}, [answer])

    def _answer(self, request: Json) -> bytes:
        match request:
            case {"want": "code"}:
                return packed_code()
            case {"want": "plotly"}:
                return packed_plotly()
            case {"want": "page"}:
                return pack(page_document(self._page))
            case {"want": "part", "name": str(name)}:
                return pack(parts_of(self._page)[name]())
            case {"want": "overview", "row": int(row)} if self._details:
                return pack(self._details.overview(row))
            case {"want": "plane", "row": int(row), "against": str(against), "index": int(index)} if (
                self._details
            ):
                return pack(self._details.plane(row, against, index))
        raise LookupError("This run has no tensors to show.")
