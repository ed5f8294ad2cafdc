"""How a run fails. Only this folder reads the runtime's messages."""

from __future__ import annotations

import contextlib
import re
import signal
from collections.abc import Iterable

from inspector.device.failures.explain import findings_in_log
from inspector.errors import InspectorError
from inspector.findings import Phase, Quoted, Severity, fault
from inspector.formats.discover import discover
from inspector.formats.files import Files
from inspector.formats.source import SourceLike

_CHATTER = re.compile(
    r"cpuinfo|threadpool|Failed to load .*\.so|Warning|warn\(|InternalConsistency|type id|supported in ETDump"
)


class DeviceError(InspectorError):
    """The device cannot be reached or used. This says nothing about the program, so it is never a verdict."""


class RunError(InspectorError):
    """A program did not run. `kind` is "run error", "crash" or "hang". `log` is the runtime's output."""

    def __init__(self, kind: str, message: str, log: str = "") -> None:
        # The message quotes the runtime, which prints paths and the values of indices.
        super().__init__(fault("runtime_said", None, text=Quoted(message)).at(Phase.RUN))
        self.kind, self.message, self.log = kind, message, log
        if log:
            self._explain(Files())

    def explain(
        self, program: SourceLike, record: SourceLike | None = None, data: Iterable[SourceLike] = ()
    ) -> None:
        """Restates the error with the node and the line, which the program and its record give."""
        with contextlib.suppress(InspectorError):
            self._explain(discover([program, *data, *([] if record is None else [record])], {}))

    def _explain(self, files: Files) -> None:
        found = findings_in_log(self.log or self.message, files)
        # Whoever sees this error did not choose the files, so advice on which to add is of no use.
        if causes := [
            each for each in found if each.severity is Severity.FAULT and each.code != "error_code"
        ]:
            self.restate(*causes, original=self.message)

    @property
    def operator(self) -> str:
        """The operator that the runtime's log blames, or an empty string."""
        return "".join(re.findall(r"in operator (\S+)", self.message)[:1])

    @property
    def is_out_of_room(self) -> bool:
        """Whether the run aborted because its debug buffer was too small."""
        return "Ran out of space" in self.message + self.log


def how_it_ended(status: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"


def last_words(log: str, count: int = 8) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip() and not _CHATTER.search(line)]
    return "".join(f"\n  {line[:400]}" for line in list(dict.fromkeys(lines))[-count:])
