"""All that we know of each backend. A module here that defines `BACKEND` is found by itself."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module

from inspector.backends.record import Backend, InnerEvent


@cache
def known_backends() -> tuple[Backend, ...]:
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return tuple(module.BACKEND for module in modules if hasattr(module, "BACKEND"))


def backend_of(identifier: str) -> Backend:
    """`identifier` is the name in a record or a program. An unknown backend gets the strict default."""
    return next((each for each in known_backends() if each.identifier == identifier), Backend(identifier))


def author_of(event: InnerEvent, identifier: str | None) -> Backend:
    """Where no file names the backend, the form of its event may."""
    if identifier:
        return backend_of(identifier)
    return next((each for each in known_backends() if each.recognizes(event)), Backend(""))
