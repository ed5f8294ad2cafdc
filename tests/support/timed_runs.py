"""Models lowered once and run on the real runtime, with and without a debug buffer."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

RUNS = 12


def trace(program, inputs, dump, *, runs=1, debug_buffer=0, methods=("forward",)):
    from executorch.runtime import Runtime

    loaded = Runtime.get().load_program(str(program), enable_etdump=True, debug_buffer_size=debug_buffer)
    executables = [loaded.load_method(method) for method in methods]
    for index in range(runs):
        for executable in executables:
            executable.execute(inputs[index % len(inputs)])
    loaded.write_etdump_result_to_file(str(dump), str(dump.with_suffix(".bin")))
    return dump


def lower(exported, folder, *, xnnpack=False, record=True):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    partitioner = [XnnpackPartitioner()] if xnnpack else None
    manager = to_edge_transform_and_lower(exported, partitioner=partitioner, generate_etrecord=record)
    manager = manager.to_executorch()
    (folder / "model.pte").write_bytes(manager.buffer)
    if record:
        manager.get_etrecord().save(str(folder / "model.etrecord"))
    return manager


@cache
def timed(name, backend="portable"):
    """A folder with model.etrecord, model.pte, run.etdp, run.bin and timing.etdp."""
    import torch

    from tests.support import models

    torch.manual_seed(0)
    x = torch.rand(3, 4)
    model, inputs = {
        "conv": lambda: (models.ConvNet(), [(torch.randn(1, 3, 32, 32),)]),
        "block": lambda: (models.Block(), [(torch.randn(1, 6, 16),)]),
        "branches": lambda: (models.Branches(), [(x,), (-x,)]),
        "cache": lambda: (models.Cache(), [(torch.randn(2, 8), torch.arange(2))]),
    }[name]()
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-{backend}-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    lower(
        torch.export.export(model.eval().requires_grad_(False), inputs[0]),
        folder,
        xnnpack=backend == "xnnpack",
    )
    trace(folder / "model.pte", inputs, folder / "run.etdp", debug_buffer=1 << 20)
    trace(folder / "model.pte", inputs, folder / "timing.etdp", runs=RUNS)
    return folder
