"""`capture` and `bundle`: from a model to its files."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from inspector.api.first_fault import unreproduced
from inspector.api.load import files_of, load
from inspector.api.run import Run
from inspector.capturing.bundle import write_bundle
from inspector.capturing.capture import Request, captured_files
from inspector.device.choose import chosen_device
from inspector.device.failures.needs import missing_weights
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.device.session import TIMING_RUNS
from inspector.formats.etrecord import is_record
from inspector.formats.source import open_source


def capture(
    model: Any,
    inputs: Any = None,
    *,
    partitioner: Any = None,
    out: str | os.PathLike[str] | None = None,
    dynamic_shapes: Any = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format | None = None,
    quantizer: Any = None,
    calibration: Any = None,
    transform_passes: Any = None,
    compile_specs: Sequence[Any] | None = None,
    compile_config: Any = None,
    backend_config: Any = None,
    lower: Callable[[Any], Any] | None = None,
    extra_graphs: Mapping[str, Any] | None = None,
    strict: bool | None = None,
    generate: int = 0,
    inside: bool | str | Sequence[str] = False,
    run: bool = True,
    timing_runs: int = TIMING_RUNS,
    device: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Run:
    """Exports, lowers and saves a copy of the model, traces the saved program, and loads all the files.

    model: a module or an exported program, or a mapping of them by method; or a `.pte` with its record.
    inputs: those of one run, a list of runs, `{method: either}`, or `[(method, inputs), ...]`.
    partitioner: a partitioner, a backend's name, a list, or either by method.
    quantizer: a PT2E quantizer, "int8", "int8-dynamic" or a backend's name. It sees `calibration`.
    lower: your own function from the exported program to a program manager with an ETRecord.
    inside: also log the values inside partitions: all, or those of the nodes that match these patterns.
    run: `False` only writes the record, the program and the inputs, for a device to run.
    generate: after the inputs, this many steps that each feed back the device's best token.
    device: where the program runs: "host", "qemu:CPU", "ssh://[user@]host[:port]", "adb" or "adb:SERIAL".

    docs/capture.md has the other options.
    """
    options = {
        "dynamic_shapes": dynamic_shapes,
        "dtype": dtype,
        "memory_format": memory_format,
        "quantizer": quantizer,
        "calibration": calibration,
        "strict": strict,
        "partitioner": partitioner,
        "transform_passes": transform_passes,
        "compile_specs": compile_specs,
        "compile_config": compile_config,
        "backend_config": backend_config,
        "lower": lower,
    }
    subject, target = model_or_files(model), chosen_device(None, timeout, device)
    request = Request(
        out, extra_graphs, generate, inside, run, timing_runs, unreproduced(subject) if inside else ()
    )
    return load(*captured_files(subject, inputs, options, request, target))


def bundle(
    model: Any,
    inputs: Any = None,
    *,
    out: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Path:
    """Writes the `.bpte` `out`, with a test case for each run in `inputs`.

    The model, the inputs and the options for export and lowering are those of `capture`. `folder` also
    gets the model, and each case as `input_N.pt` and `output_ref_N.pt`.
    """
    return write_bundle(model, inputs, options, out, folder)


def model_or_files(model: Any) -> Any:
    """A `Run`, a folder, several paths or a `.pte` beside its record become `Files`. A model stays."""
    if isinstance(model, Run):
        return files_of(model)
    if isinstance(model, str | os.PathLike):
        paths = _with_record(Path(model).expanduser())
        files = files_of(load(*paths))
        beside = (
            sorted(paths[0].parent.glob("*.ptd")) if paths[0].is_file() and missing_weights(files) else []
        )
        return files_of(load(*paths, *beside)) if beside else files
    if isinstance(model, list | tuple) and model and all(isinstance(p, str | os.PathLike) for p in model):
        return files_of(load(*model))
    return model


def _with_record(path: Path) -> list[Path]:
    if not path.is_file() or is_record(open_source(path)):
        return [path]
    return [
        path,
        *(each for each in sorted(path.parent.iterdir()) if each.is_file() and is_record(open_source(each))),
    ]
