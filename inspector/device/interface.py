"""What a device must do. `DeviceSession` builds all else on that, once for every device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inspector.device.errors import DeviceError
from inspector.formats.captured_runs import CapturedRun, RanOn
from inspector.replay.conventions import Convention

DEFAULT_TIMEOUT = 300.0
Outputs = list[Any]


@dataclass(frozen=True)
class ProgramFiles:
    """A program on this machine's disk. `data` is its `.ptd`, if its weights live outside it."""

    program: Path
    data: Path | None = None
    # True where no run changes a buffer, so that a device may keep the program loaded between calls.
    is_stateless: bool = False


@dataclass(frozen=True)
class Trace:
    dump: bytes
    # `None` where only timings were logged.
    debug_buffer: Path | None
    # Empty where only timings were logged.
    outputs: list[Outputs]
    ran_on: RanOn | None = None


def partial_dump_beside(buffer: Path) -> Path:
    """Where `Device.record` leaves the dump of a run that failed, if it has one."""
    return buffer.with_suffix(".partial")


class Device(ABC):
    """Each method loads the program afresh and makes the calls in order, with buffers carried between them.

    Outputs are all that the method returns, and inputs are passed in the layout that they have.
    A program that fails raises `RunError`. A device that cannot be used raises `DeviceError`.
    """

    name: str
    timeout: float
    # False where each call starts from the program's initial buffers.
    keeps_state = True
    # True where `record` writes each tensor as it comes and describes every dtype. It then ignores `size`.
    streams_tensors = False

    @property
    def has_real_timings(self) -> bool:
        """False on an emulator, whose times say nothing about a real CPU, and where `time` is refused."""
        return False

    def start(self) -> None:  # noqa: B027
        """Called before lowering, so that the device can get ready meanwhile, or fail early."""

    def release(self) -> None:  # noqa: B027
        """Ends what the device kept running for a program that is stateless."""

    @abstractmethod
    def execute(self, files: ProgramFiles, runs: Sequence[CapturedRun]) -> list[Outputs]: ...

    def record(self, files: ProgramFiles, runs: Sequence[CapturedRun], buffer: Path, size: int) -> Trace:
        """Runs with the event tracer on, and writes the tensors to `buffer`, in at most `size` bytes."""
        raise DeviceError(f"{self.name} returns outputs only, so it cannot trace a run.")

    def time(
        self, files: ProgramFiles, runs: Sequence[CapturedRun], rounds: int = 1, threads: int | None = None
    ) -> Trace:
        """Makes all the calls `rounds` times, and logs only timings. Without `threads`, ExecuTorch picks."""
        raise DeviceError(f"{self.name} returns outputs only, so it cannot time a run.")

    def generate(
        self, files: ProgramFiles, prompt: Sequence[CapturedRun], convention: Convention, count: int
    ) -> list[tuple[Any, ...]]:
        """Feeds the best token back `count` times after the prompt, and returns the inputs of each step."""
        raise DeviceError(f"{self.name} keeps no cache between calls, so it cannot generate tokens.")
