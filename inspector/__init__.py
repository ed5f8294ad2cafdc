"""Find the line of a PyTorch model that is wrong or slow under ExecuTorch."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector import testing
    from inspector.api.diff import Diff
    from inspector.api.load import load
    from inspector.api.profile import Profile
    from inspector.api.profile_comparison import Comparison
    from inspector.api.run import Run
    from inspector.errors import InspectorError
    from inspector.lab.capture import capture

__all__ = ["Comparison", "Diff", "InspectorError", "Profile", "Run", "capture", "load", "testing"]

# Imported on first use: torch costs seconds, and ExecuTorch more.
_MODULES = {
    "load": "api.load",
    "Run": "api.run",
    "Diff": "api.diff",
    "Profile": "api.profile",
    "Comparison": "api.profile_comparison",
    "capture": "lab.capture",
    "InspectorError": "errors",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("inspector.testing")
    if name not in _MODULES:
        raise AttributeError(f"module 'inspector' has no attribute {name!r}")
    return getattr(import_module(f"inspector.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
