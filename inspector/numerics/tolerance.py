"""The user's own rule for an error, which replaces the allowance. Needs no torch."""

from collections.abc import Callable
from typing import Any

# The relative L2 error to allow, or a function of the device's tensor and the reference that accepts them.
Tolerance = float | Callable[[Any, Any], Any]
