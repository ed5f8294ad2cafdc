"""One thing that the search can change. A candidate is a set of these."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any


class ChangeStep(IntEnum):
    """When a change is made, in order. That also says how its function is called."""

    # function(module, samples, **arguments) returns the module, quantized or prepared for that.
    EMBEDDINGS = auto()
    RESCALING = auto()
    QUANTIZER = auto()
    # function(module) edits the module's graph, and returns the nodes that it replaced.
    REWRITE = auto()
    # function(**arguments) returns the partitioners.
    PARTITIONER = auto()
    # function(config) returns another `ExecutorchBackendConfig`.
    PLANNER = auto()


@dataclass(frozen=True, eq=False)
class TuningChange:
    """The function, and all of ours that it calls, is copied into export.py as it stands."""

    name: str
    step: ChangeStep
    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # When the change keeps the model's meaning, as a sentence. A rewrite proves that from the graph.
    condition: str | None = None
    # What the user could write in the model instead, where that is simple.
    edit: str | None = None

    @property
    def quantizes(self) -> bool:
        return self.step <= ChangeStep.QUANTIZER

    def replaces(self, other: TuningChange) -> bool:
        """A program has one quantizer and one partitioner, and any number of the other changes."""
        return self is other or (
            self.step == other.step and self.step in (ChangeStep.QUANTIZER, ChangeStep.PARTITIONER)
        )


Changes = tuple[TuningChange, ...]


def combined(changes: Changes, added: Changes) -> Changes:
    return (*(each for each in changes if not any(new.replaces(each) for new in added)), *added)
