"""Find the line of a PyTorch model that is wrong or slow under ExecuTorch."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector import testing
    from inspector.api.capture import bundle, capture
    from inspector.api.change import Change, compare
    from inspector.api.check import Check
    from inspector.api.check_model import check
    from inspector.api.diff import Diff
    from inspector.api.load import load
    from inspector.api.minimize import Minimized, minimize
    from inspector.api.plan import QuantizationPlan
    from inspector.api.profile import Profile
    from inspector.api.profile_comparison import Comparison
    from inspector.api.quantization import QuantizationCost, quantization_cost
    from inspector.api.run import Run
    from inspector.api.stages import Stages
    from inspector.api.sweep import Sweep, sweep
    from inspector.api.tokens import Tokens
    from inspector.api.tune import Tuning, tune
    from inspector.api.verify import verify
    from inspector.errors import InspectorError
    from inspector.lowering.keep_off import keep_off

__all__ = [
    "Change",
    "Check",
    "Comparison",
    "Diff",
    "InspectorError",
    "Minimized",
    "Profile",
    "QuantizationCost",
    "QuantizationPlan",
    "Run",
    "Stages",
    "Sweep",
    "Tokens",
    "Tuning",
    "bundle",
    "capture",
    "check",
    "compare",
    "keep_off",
    "load",
    "minimize",
    "quantization_cost",
    "sweep",
    "testing",
    "tune",
    "verify",
]

# Imported on first use: torch costs seconds, and ExecuTorch more.
_MODULES = {
    "load": "api.load",
    "Run": "api.run",
    "Diff": "api.diff",
    "Profile": "api.profile",
    "Comparison": "api.profile_comparison",
    "quantization_cost": "api.quantization",
    "QuantizationCost": "api.quantization",
    "QuantizationPlan": "api.plan",
    "Sweep": "api.sweep",
    "sweep": "api.sweep",
    "Stages": "api.stages",
    "Tokens": "api.tokens",
    "capture": "api.capture",
    "check": "api.check_model",
    "Check": "api.check",
    "bundle": "api.capture",
    "verify": "api.verify",
    "minimize": "api.minimize",
    "Minimized": "api.minimize",
    "compare": "api.change",
    "Change": "api.change",
    "tune": "api.tune",
    "Tuning": "api.tune",
    "keep_off": "lowering.keep_off",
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
