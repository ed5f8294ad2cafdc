"""Exports, lowers, runs and traces a model on this machine."""

from __future__ import annotations

import atexit
import io
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from inspector.api.load import load
from inspector.api.run import Run
from inspector.formats.captured_runs import CapturedRun, to_document
from inspector.lab.host import Trace, trace
from inspector.lab.lower import Lowered, export_methods, lower
from inspector.replay.inputs import flat_leaves
from inspector.views.output import write_whole

RECORD_FILE = "model.etrecord"


def capture(
    model: Any, inputs: Any, *, partitioner: Any = None, out: str | os.PathLike[str] | None = None
) -> Run:
    """Writes the record, the program, the dump and its debug buffer to `out`, and loads them."""
    args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    lowered = lower(export_methods({"forward": model}, {"forward": (args, {})}), partitioner)
    runs = [CapturedRun("forward", tuple(flat_leaves(args)))]
    if out is None:
        out = tempfile.mkdtemp(prefix="etinspect-")
        atexit.register(shutil.rmtree, out, ignore_errors=True)
    return load(*write_capture(Path(out), lowered, runs, trace(lowered.program, runs)))


def write_capture(out: Path, lowered: Lowered, runs: Sequence[CapturedRun], traced: Trace) -> list[Path]:
    inputs = io.BytesIO()
    torch.save(to_document(runs, traced.dump), inputs)
    contents = {
        RECORD_FILE: lowered.record,
        "model.pte": lowered.program,
        "run.etdp": traced.dump,
        "run.bin": traced.debug_buffer,
        "inputs.pt": inputs.getvalue(),
    }
    return [write_whole(out / name, content) for name, content in contents.items()]
