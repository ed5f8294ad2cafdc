"""All that we know of each backend. A module here that defines `BACKEND` is found by itself."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module

from inspector.backends.record import Backend, InnerEvent
from inspector.errors import InspectorError


@cache
def known_backends() -> tuple[Backend, ...]:
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return tuple(module.BACKEND for module in modules if hasattr(module, "BACKEND"))


def backend_of(identifier: str) -> Backend:
    """`identifier` is the name in a record or a program. An unknown backend gets the strict default."""
    return next((each for each in known_backends() if each.identifier == identifier), Backend(identifier))


def backend_named(name: str) -> Backend:
    """One that is ready to be lowered to."""
    named = {each: backend for backend in known_backends() for each in backend.names}
    if name.lower() not in named:
        raise InspectorError(
            f"There is no backend named {name!r}. Use one of {', '.join(named)}; "
            "or pass that backend's partitioner or your own function to lower with."
        )
    named[name.lower()].check_installed()
    return named[name.lower()]


def author_of(event: InnerEvent, identifier: str | None) -> Backend:
    """Where no file names the backend, the form of its event may."""
    if identifier:
        return backend_of(identifier)
    return next((each for each in known_backends() if each.recognizes(event)), Backend(""))
