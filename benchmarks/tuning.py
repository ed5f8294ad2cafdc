"""Tunes real architectures, and times the saved programs side by side without etinspect.

    python benchmarks/tuning.py [NAME ...] [--layers N] [--seconds S] [--sqnr-db N --goal size]

It needs transformers, and for the last column onnxruntime and onnxscript. Everything runs on one thread. A
time is the median CPU time of runs that take turns, which other work on the machine disturbs least.
"""

from __future__ import annotations

import argparse
import copy
import json
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime
from tuning_models import FOR_QUANTIZING, ONLY_REPORTED, STUDIED

from inspector.api.tune import tune

ROUNDS = 9


def runner(program: bytes) -> Callable[..., Any]:
    loaded = Runtime.get().load_program(program)
    method = loaded.load_method("forward")
    # The method reads the program's memory, so the program has to outlive it.
    return lambda *inputs, keep=loaded: method.execute(inputs)[0]


def onnx_runner(exported: Any, folder: Path) -> Callable[..., Any]:
    import onnxruntime

    torch.onnx.export(exported, f=folder / "model.onnx", verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, {n: x.numpy() for n, x in zip(names, inputs, strict=True)})


def milliseconds(runners: Mapping[str, Callable[..., Any]], inputs: tuple[Any, ...]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(1 + ROUNDS):
        for name, run in runners.items():
            started = time.process_time()
            run(*inputs)
            times[name].append(time.process_time() - started)
    return {name: round(1e3 * statistics.median(each[1:]), 2) for name, each in times.items()}


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual - expected).norm() / expected.norm())


def measure(make: Any, given: argparse.Namespace, folder: Path) -> dict[str, Any]:
    torch.manual_seed(0)
    model, new_inputs = make(given.layers)
    inputs, samples = new_inputs(), [new_inputs() for _ in range(1 if given.sqnr_db is None else 6)]
    wish = {"seconds": given.seconds, "sqnr_db": given.sqnr_db, "goal": given.goal}
    tuning = tune(model, inputs, partitioner="xnnpack", samples=samples, **wish)
    tuning.save(folder)
    print(tuning.to_markdown(), flush=True)

    exported = torch.export.export(copy.deepcopy(model), inputs, strict=hasattr(model, "static_cache"))
    default = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
    again = runpy.run_path(str(folder / "export.py"))["export"](copy.deepcopy(model), inputs)
    runners = {"default": runner(default.buffer), "tuned": runner((folder / "model.pte").read_bytes())}
    unseen = new_inputs()
    expected, outputs = model(*unseen), {name: run(*unseen) for name, run in runners.items()}
    row = {
        "model": make.__name__,
        "changes": tuning.changes,
        "search_seconds": round(tuning.to_dict()["seconds_spent"]),
        "bytes": {"default": len(default.buffer), "tuned": (folder / "model.pte").stat().st_size},
        "errors": {name: relative_error(each, expected) for name, each in outputs.items()},
        "script_gives_same_outputs": torch.equal(runner(again.buffer)(*unseen), outputs["tuned"]),
    }
    runners["eager"] = model
    try:
        onnx = onnx_runner(exported, folder)
        onnx(*inputs)
        runners["onnxruntime"] = onnx
    except Exception as error:
        print(f"ONNX Runtime is left out: {type(error).__name__}")
    times = milliseconds(runners, inputs)
    return row | {"ms": times, "promised": tuning.speedup, "measured": times["default"] / times["tuned"]}


def main() -> None:
    models = {each.__name__: each for each in (*STUDIED, *ONLY_REPORTED, *FOR_QUANTIZING)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"Of {', '.join(models)}. By default all but the last."
    )
    parser.add_argument("--layers", type=int, help="Cut each transformer to this many layers.")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--sqnr-db", type=float)
    parser.add_argument("--goal", default="time")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    _unsafe_reset_threadpool(1)
    speedups = []
    for name in given.names or [each.__name__ for each in (*STUDIED, *ONLY_REPORTED)]:
        with tempfile.TemporaryDirectory() as folder:
            row = measure(models[name], given, Path(folder))
        print(json.dumps(row), flush=True)
        speedups.append(row["measured"])
    print(f"Geometric mean: {statistics.geometric_mean(speedups):.2f}; least: {min(speedups):.2f}")


if __name__ == "__main__":
    main()
