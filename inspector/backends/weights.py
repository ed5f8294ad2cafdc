"""The weights inside a delegate, for the backends whose format we can read."""

from __future__ import annotations

from inspector.backends import backend_of
from inspector.formats.flatbuffers.tables import DamagedError
from inspector.formats.program import Plan
from inspector.formats.program_data import Constant, ProgramData


def weights_in_delegate(plan: Plan, instruction: int, data: ProgramData) -> list[Constant] | None:
    """In the order of use. `None` where the delegate's data is opaque to us."""
    backend, stored = backend_of(plan.instructions[instruction].name), data.delegate_data(plan, instruction)
    try:
        return backend.described_constants(stored, data.named) if stored else None
    except DamagedError:
        # The runtime will refuse it. What else the files hold can still be shown.
        return None
