"""One run of the runner on a device: a program that is loaded, and takes calls until it is closed."""

from __future__ import annotations

import contextlib
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Literal

from inspector.device.endings import crashed, hung, refused
from inspector.device.errors import DeviceError, RunError, how_it_ended
from inspector.device.interface import Outputs, ProgramFiles
from inspector.device.runner.build import RunnerFiles, not_in_wheel
from inspector.device.runner.protocol import ReplyKind, ReplyReader, finish_request, run_request
from inspector.device.transports.command import GRACE_SECONDS, PATIENCE_SECONDS, ShellCommand, last_lines
from inspector.device.transports.interface import Transport
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.repair.edits import with_dtypes

Tracing = Literal["none", "timings", "tensors"]
_LONGEST_ALARM_SECONDS = 10**8
# Linux's SIGALRM.
_OWN_ALARM = -14
# SIGHUP, SIGINT, SIGPIPE and SIGTERM, and the runner's own status for a connection that closed.
_STOPPED_FROM_OUTSIDE = (-1, -2, -13, -15, 3)
# An app would link such a kernel itself, so it is no fault of the program that our runner lacks it.
_MISSING_CUSTOM_KERNEL = re.compile(
    r"Missing operator: \[\d+\] (?!aten::|quantized_decomposed::|dim_order_ops::|executorch_prim::)(\S+)"
)


@dataclass(frozen=True)
class RunnerOptions:
    timeout: float
    tracing: Tracing = "none"
    threads: int | None = None


class RunnerProcess:
    """`buffer` gets the logged tensors as they arrive."""

    def __init__(
        self,
        transport: Transport,
        runner: RunnerFiles,
        files: ProgramFiles,
        options: RunnerOptions,
        buffer: IO[bytes] | None = None,
    ) -> None:
        self._name, self._timeout, self._buffer = transport.name, options.timeout, buffer
        self._dump = self._dtypes = b""
        self.peak_bytes, self._is_ours = 0, runner.release is not None
        folder, paths = transport.placed(runner.files, [files.program, *filter(None, [files.data])])
        # The runner ends itself a little after we should have ended it, in case we no longer reach it.
        alarm = math.ceil(min(options.timeout + 2 * GRACE_SECONDS, _LONGEST_ALARM_SECONDS))
        arguments = shlex.join([options.tracing, str(options.threads or 0), str(alarm), *paths])
        start = runner.command(folder, transport.launcher)
        self._command = ShellCommand(transport, f"ulimit -c 0; {start} {arguments}")
        self._replies = ReplyReader(self._command.output)
        with self._conversation(PATIENCE_SECONDS, has_started=False):
            self.greeting = self._replies.greeting()

    def __enter__(self) -> RunnerProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._command.close()

    @property
    def has_ended(self) -> bool:
        return self._command.has_ended

    @property
    def dump(self) -> bytes:
        """After `finish`, or after a failure up to that point. It is empty where the runner sent none."""
        return with_dtypes(self._dump, self._dtypes) if self._dtypes else self._dump

    def run(self, runs: Sequence[CapturedRun], rounds: int = 1, with_outputs: bool = True) -> list[Outputs]:
        request, outputs = run_request(runs, rounds, with_outputs), []
        with self._conversation(self._timeout):
            self._command.write(request)
            while (kind := self._replies.kind()) != ReplyKind.DONE:
                if kind == ReplyKind.OUTPUTS:
                    outputs.append(self._replies.outputs())
                elif kind == ReplyKind.LOGGED_BYTES and self._buffer:
                    self._replies.append_logged_bytes(self._buffer)
                else:
                    self._read_dump()
        return outputs

    def finish(self) -> None:
        with self._conversation(max(self._timeout, PATIENCE_SECONDS)):
            self._command.write(finish_request())
            self._replies.kind()
            self._read_dump()

    def _read_dump(self) -> None:
        self._dump, self._dtypes, self.peak_bytes = (
            self._replies.blob(),
            self._replies.blob(),
            self._replies.number(),
        )

    @contextlib.contextmanager
    def _conversation(self, seconds: float, has_started: bool = True) -> Iterator[None]:
        """Whatever goes wrong in the block ends the runner, and an early end of its replies is explained."""
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            try:
                with self._command.within(seconds):
                    yield
            except EOFError:
                raise self._failure() if has_started else self._failure_to_start() from None
            on_failure.pop_all()

    def _failure_to_start(self) -> DeviceError:
        ending = self._command.ending()
        return DeviceError(
            f"The runner does not start on {self._name} ({how_it_ended(ending.status)}). Check that it "
            "was built for that machine, and that programs may run from its folder. To use another folder, "
            f"write {self._name}?folder=PATH.",
            original=last_lines(ending.log),
        )

    def _failure(self) -> RunError | DeviceError:
        ending = self._command.ending()
        if self._command.timed_out or ending.status == _OWN_ALARM:
            return hung(self._timeout, ending.log)
        if ending.status in _STOPPED_FROM_OUTSIDE:
            return DeviceError(
                f"Something on {self._name} stopped the runner ({how_it_ended(ending.status)}), as a "
                "logout or a shutdown does. Try again."
            )
        if self._is_ours and (custom := _MISSING_CUSTOM_KERNEL.search(ending.log)):
            return not_in_wheel(self._name, f"kernel for {custom[1]}")
        return crashed(ending.status, ending.log) if ending.status < 0 else refused("", ending.log)
