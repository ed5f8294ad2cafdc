"""What was found about one logged tensor."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from inspector.diff.nonfinite import FirstNonfinite
from inspector.findings import Finding
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import Logged, TensorGroup
from inspector.numerics.judgment import Judgment
from inspector.numerics.metrics import Metrics


@dataclass(eq=False)
class CheckedTensor:
    check: TensorGroup
    result: Logged
    # All that the instruction computes on the way to the tensor.
    nodes: list[Node]
    judgment: Judgment
    accumulated: Metrics | None = None
    max_steps: float | None = None
    # Counted here only where there is no reference.
    nonfinite: int | None = None
    # False where agreement says little about the inputs: masks, and tensors of one value.
    informative: bool = True
    has_tolerance: bool = False
    # The weights whose other values in the program explain the failure, and those that were not compared.
    stale: tuple[str, ...] = ()
    uncompared: tuple[str, ...] = ()
    # The fault by which the instruction read other values than were logged. It was judged on those.
    misread: Finding | None = None
    # The variant of the backend's kernels that it was judged by.
    variant: Finding | None = None
    # A confirmed fault that may hurt many operators, so that one finding speaks for all their rows.
    shared_fault: Finding | None = None
    # The largest relative error with which it could have passed, where it did pass.
    sensitivity: float | None = None
    # For a backend's own tensor: the value of the graph that it turned out to be, in another layout or dtype.
    copy_of: str | None = None
    first_nonfinite: list[FirstNonfinite] = field(default_factory=list)
    custom: dict[str, float | None] = field(default_factory=dict)

    @property
    def own(self) -> Metrics | None:
        return self.judgment.error

    @property
    def failed(self) -> bool:
        return self.judgment.failed

    @property
    def is_second_copy(self) -> bool:
        """Whether this is a program output that an instruction has logged already."""
        return self.check.is_program_output and not self.nodes and self.result.value is not None

    def excuse(self, reason: Finding | None) -> None:
        self.judgment = replace(self.judgment, excuse=reason)
