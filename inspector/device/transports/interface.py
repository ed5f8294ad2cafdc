"""What a transport must do: give a shell on a machine, and make files available there."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Platform:
    architecture: str
    has_glibc: bool
    is_emulated: bool


class Transport(ABC):
    # As the user writes it, without options.
    name: str
    # What to do when the connection fails.
    remedy: str
    # The words that go before an executable of the device's architecture.
    launcher: Sequence[str] = ()

    @abstractmethod
    def missing_tools(self) -> list[str]:
        """Each tool that this machine lacks to reach the device, with the command that installs it."""

    @abstractmethod
    def shell(self, script: str) -> list[str]:
        """The command that runs a one-line script in `sh`, with stdin, stdout and stderr passed unchanged."""

    @abstractmethod
    def platform(self) -> Platform: ...

    @abstractmethod
    def placed(self, runner: Sequence[Path], files: Sequence[Path]) -> tuple[str, list[str]]:
        """Makes both available on the device. Returns the runner's folder, and each file's path from it."""
