"""How a result is shown, in the form that every renderer and every command takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Generic, Literal, TypeVar

from inspector.mapping.method import Method
from inspector.views.explorer.source import cell_names
from inspector.views.explorer.tensors import LoadDetails
from inspector.views.render.audience import Audience
from inspector_widgets.page import Page

Subject = TypeVar("Subject", covariant=True)
Rows = Iterable[Mapping[str, Any]]


@dataclass(frozen=True)
class Explorable:
    page: Page
    tensors: LoadDetails | None = None


@dataclass(frozen=True)
class View(Generic[Subject]):
    subject: Subject
    outline: Callable[[Audience], Page]
    """A verdict, a headline and sections."""
    document: Callable[[Audience], dict[str, Any]] = lambda _: {}
    """The JSON, without its `format_version`."""
    table: Callable[[Audience], tuple[Sequence[str], Rows]] = lambda _: ((), ())
    """The CSV."""
    explorer: Callable[[Audience], Explorable] | None = None
    """For a result that has more to show in a browser than its outline."""
    methods: Mapping[str, Method] = field(default_factory=dict)

    def audience(
        self, place: Literal["terminal", "python", "file"], *, values: bool = True, source: bool = True
    ) -> Audience:
        return Audience(place, values, source, cells=cache(partial(cell_names, self.methods.values())))

    def explorable(self, audience: Audience) -> Explorable:
        return self.explorer(audience) if self.explorer else Explorable(self.outline(audience))
