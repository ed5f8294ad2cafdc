"""A device that the user drives, with a function or a command that runs one call."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from inspector.device.errors import DeviceError, RunError, how_it_ended, last_words
from inspector.device.interface import DEFAULT_TIMEOUT, Device, Outputs, ProgramFiles
from inspector.device.layouts import raw_input_files
from inspector.errors import InspectorError, summary
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.debug_buffer import stored_in
from inspector.formats.discover import discover
from inspector.formats.etdump import LoggedTensor, is_dump
from inspector.formats.program import Plan, PlannedTensor, read_program
from inspector.formats.source import Source, open_source
from inspector.formats.tensors.stored import StoredTensor, dense_strides, item_size
from inspector.formats.tensors.tensor_files import read_tensor_file
from inspector.inputs.values import flat_leaves
from inspector.replay.tensors import as_value

# A function `(program, method, inputs) -> outputs`, or a command.
Runner = Callable[[Path, str, list[Any]], Any] | str | Sequence[str]
# A shell gives 128 + n for a child that signal n ended.
_FATAL_SIGNALS = (4, 6, 7, 8, 9, 11)


@dataclass
class UserRunner(Device):
    runner: Runner
    timeout: float = DEFAULT_TIMEOUT
    name: str = "The runner"
    keeps_state = False

    def execute(self, files: ProgramFiles, runs: Sequence[CapturedRun]) -> list[Outputs]:
        if callable(self.runner):
            return [_call(self.runner, files.program, run) for run in runs]
        words, plans = _words(self.runner), read_program(open_source(files.program)).methods
        results = []
        for run in runs:
            with tempfile.TemporaryDirectory(prefix="etinspect-") as scratch:
                results.append(
                    _run_command(words, files, Path(scratch), plans[run.method], run, self.timeout)
                )
        return results


def _call(function: Callable[..., Any], program: Path, run: CapturedRun) -> list[Any]:
    try:
        outputs = function(program, run.method, list(run.inputs))
    except (TimeoutError, subprocess.TimeoutExpired) as error:
        raise RunError("hang", summary(error)) from error
    except ConnectionError as error:
        raise DeviceError(
            f"The runner lost its device. Connect it and try again. {summary(error)}"
        ) from error
    except Exception as error:
        raise RunError("run error", summary(error)) from error
    return [as_value(each) for each in flat_leaves(outputs)]


def _words(command: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    except ValueError as error:
        raise InspectorError(f"The command {command!r} cannot be read: {error}. Check its quotes.") from None
    if not words:
        raise InspectorError("The runner's command is empty. Name a program.")
    return (
        words
        if any("{program}" in word for word in words)
        else [*words, "{program}", "{inputs}", "{outputs}"]
    )


def _run_command(
    words: Sequence[str], files: ProgramFiles, scratch: Path, plan: Plan, run: CapturedRun, timeout: float
) -> list[Any]:
    inputs, outputs, log = scratch / "inputs", scratch / "outputs", scratch / "log"
    inputs.mkdir()
    outputs.mkdir()
    torch.save(list(run.inputs), inputs / "inputs.pt")
    raw = {inputs / name: content for name, content in raw_input_files(run.inputs).items()}
    for path, content in raw.items():
        path.write_bytes(content)
    fields = {"program": files.program, "inputs": inputs, "outputs": outputs, "method": run.method}
    fields["data"] = files.data or files.program.with_suffix(".ptd")
    fields["input_files"] = ",".join(map(str, raw))
    filled = [re.sub(r"\{(\w+)\}", lambda found: str(fields.get(found[1], found[0])), word) for word in words]
    status = _wait_for(filled, log, timeout)
    printed = log.read_text("utf-8", "replace")
    said = last_words(printed)
    if status < 0 or status - 128 in _FATAL_SIGNALS:
        raise RunError(
            "crash", f"The command crashed ({how_it_ended(min(status, 128 - status))}).{said}", printed
        )
    if status:
        raise RunError("run error", f"The command ended with exit status {status}.{said}", printed)
    values = _read_outputs(outputs, plan)
    if len(values) != len(plan.outputs):
        raise InspectorError(
            f"{words[0]} left {len(values)} outputs for the program's {len(plan.outputs)}. It must "
            "write output_0.bin, output_1.bin, ... (or .npy, .pt, or a dump with its debug buffer) "
            f"to the folder {{outputs}}.{said}"
        )
    return values


def _wait_for(words: Sequence[str], log: Path, timeout: float) -> int:
    try:
        with log.open("wb") as stream:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, start_new_session=True
            )
    except OSError as error:
        raise DeviceError(
            f"{words[0]} cannot be run: {error.strerror}. Check the runner's command."
        ) from None
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        printed = log.read_text("utf-8", "replace")
        raise RunError("hang", f"The command did not finish in {timeout:g} s.", printed) from None
    finally:
        if process.poll() is None:
            # The script's children hang with it. Windows has no process groups.
            with contextlib.suppress(AttributeError, OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()


def _read_outputs(folder: Path, plan: Plan) -> list[Any]:
    paths = [path for path in folder.iterdir() if path.is_file()]
    if any(is_dump(open_source(path)) for path in paths):
        files = discover([folder], {})
        dump, buffer = files.dump, files.debug_buffer
        events = dump.runs[-1].debug_events if dump and dump.runs and buffer else ()
        logged = [value for event in events if event.is_output for value in event.values]
        return [
            as_value(stored_in(buffer, v)) if buffer and isinstance(v, LoggedTensor) else v for v in logged
        ]
    named = [path for path in paths if path.suffix in (".bin", ".raw", ".npy", ".npz", ".pt")]
    values: list[Any] = []
    for path in sorted(named, key=lambda path: list(map(int, re.findall(r"\d+", path.stem)))):
        planned = plan.values[plan.outputs[len(values)]] if len(values) < len(plan.outputs) else None
        if path.suffix in (".bin", ".raw"):
            values.append(
                _from_raw(open_source(path), planned) if isinstance(planned, PlannedTensor) else None
            )
        else:
            values += [as_value(each) for each in flat_leaves(read_tensor_file(open_source(path)))]
    return values


def _from_raw(source: Source, planned: PlannedTensor) -> Any:
    length = math.prod(planned.sizes) * item_size(planned.dtype)
    if len(source) != length:
        raise InspectorError(
            f"The runner's {source.file_name} has {len(source):,} bytes, and that output has {length:,}"
            + (
                " at most. Raw bytes have no shape: write .npy or a dump."
                if planned.dynamic
                else ". Check the command."
            )
        )
    return as_value(
        StoredTensor(planned.dtype, planned.sizes, dense_strides(planned.sizes, planned.dim_order), source)
    )
