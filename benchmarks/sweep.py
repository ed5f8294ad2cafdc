"""Times a sweep of an int8 ResNet-18 against the bare runs of its stages, and measures its memory.

    python -m benchmarks.sweep [--samples N] [--dask]

The bare runs are the float, the quantized and the edge program as modules, and the runtime in this process.
Times are CPU seconds, the runtime's process included. Memory is the peak after a tenth of the samples, and
after all. `--dask` also sweeps on two local workers, and compares the tables.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import psutil
import torch

import inspector
from benchmarks import real_models
from inspector.device.host import loaded_methods
from inspector.device.interface import ProgramFiles
from inspector.formats.captured_runs import CapturedRun
from inspector.lowering.lower import Lowering
from tests.support.planning import static_quantizer


def cpu_seconds() -> float:
    children = (each.cpu_times() for each in psutil.Process().children(recursive=True))
    return time.process_time() + sum(each.user + each.system for each in children)


def images(count: int, peaks: list[float] | None = None) -> Iterator[torch.Tensor]:
    for seed in range(count):
        yield real_models.image(seed)
        if peaks is not None:
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            peaks.append(sum(each.memory_info().rss for each in processes) / 1e6)


@click.command(help=__doc__)
@click.option("--samples", default=1000)
@click.option("--dask", is_flag=True)
def main(samples: int, dask: bool) -> None:
    torch.set_grad_enabled(False)
    model, example = real_models.resnet18().model, (real_models.image(0),)
    kept = {}

    def lower(programs):
        kept["aten"] = programs["forward"] if isinstance(programs, dict) else programs
        return Lowering("xnnpack")({"forward": kept["aten"]})

    with tempfile.TemporaryDirectory() as folder:
        run = inspector.capture(
            model, example, quantizer=static_quantizer(), lower=lower, out=folder, timing_runs=0
        )
        from executorch.exir import EdgeCompileConfig, to_edge

        edge = to_edge(kept["aten"], compile_config=EdgeCompileConfig(_check_ir_validity=False))
        modules = [model, kept["aten"].module(), edge.exported_program().module()]
        device = loaded_methods(ProgramFiles(Path(folder, "model.pte")))
        peaks: list[float] = []
        start = cpu_seconds()
        sweep = inspector.sweep(run, images(samples, peaks))
        ours, start = cpu_seconds() - start, cpu_seconds()
        for image in images(samples):
            for module in modules:
                module(image)
            device(CapturedRun("forward", (image,)))
        bare = cpu_seconds() - start
        print(sweep, f"sweep {ours:.1f} s, bare {bare:.1f} s: {ours / bare:.2f} times", sep="\n")
        print(
            f"{max(peaks[: samples // 10]):,.0f} MB after {samples // 10}, {max(peaks):,.0f} MB after all",
            flush=True,
        )
        if dask:
            from distributed import Client

            local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
            scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            with Client(n_workers=2, scheduler_kwargs=scheduler, **local) as client:
                spread = inspector.sweep(run, images(samples), executor=client.get_executor())
            print("the same table on Dask:", spread.table.equals(sweep.table))


if __name__ == "__main__":
    main()
