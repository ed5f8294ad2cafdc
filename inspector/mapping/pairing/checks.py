"""What pairing hands to the diff: logged tensors, their values, and the nodes between them."""

from __future__ import annotations

from dataclasses import dataclass, field

from inspector.findings import Finding, remark
from inspector.formats.etdump import LoggedTensor
from inspector.ir.graph import Node

EXACT = "exact"
BY_VALUE = "by value"
UNPAIRED = "unpaired"
GUESSED_PARTITION = remark("guessed_partition")
# A kernel that a later pass made of several nodes, paired with them by the flow of data.
GUESSED_FUSION = remark("guessed_fusion")
# A tensor from inside a partition that the graph has no value for. It casts no doubt on the others.
BACKENDS_OWN = remark("backends_own_tensor")


@dataclass(eq=False)
class Logged:
    """One logged result. `instruction` is `None` for a program output."""

    tensor: LoggedTensor
    instruction: int | None
    output: int
    backend: str
    value: str | None
    # Why it is unpaired, or why a difference here would prove nothing.
    doubt: Finding | None = None
    # The backend's name for a tensor from inside a partition.
    identifier: str | None = None
    # Results that the graph's structure cannot tell apart, this one included.
    rivals: list[Logged] = field(default_factory=list, repr=False)
    # Its place in the run's execution order.
    order: int = 0
    # The ways to read a tensor that the backend laid out itself. The values decide among them.
    layouts: list[LoggedTensor] = field(default_factory=list, repr=False)

    def trade_places(self, other: Logged) -> None:
        """Swaps the two logged tensors, with their places in the run. The graph values stay."""
        for name in ("tensor", "instruction", "output", "order", "identifier", "layouts"):
            mine, theirs = getattr(self, name), getattr(other, name)
            setattr(self, name, theirs)
            setattr(other, name, mine)

    @property
    def evidence(self) -> str:
        return UNPAIRED if self.value is None else BY_VALUE if self.rivals else EXACT


@dataclass(eq=False)
class TensorGroup:
    """Results that one replay yields together: `cone` computes them from values logged before."""

    results: list[Logged]
    members: frozenset[Node] = frozenset()
    cone: list[Node] = field(default_factory=list)
    # What the cone reads: earlier logged values, the model's inputs, and weights.
    leaves: tuple[str, ...] = ()
    # A delegate's logged inputs, by the value that their order makes them.
    inputs: list[tuple[str, LoggedTensor]] = field(default_factory=list)

    @property
    def paired(self) -> dict[str, Logged]:
        return {result.value: result for result in self.results if result.value is not None}

    @property
    def is_program_output(self) -> bool:
        return self.results[0].instruction is None
