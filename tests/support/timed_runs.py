"""Runs programs on the real runtime by its plain Python interface, with and without a debug buffer."""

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
    """A folder with one of the shared models: as `capture` writes it, and with a clean timing.etdp."""
    from tests.support.lowering import subject

    folder = Path(tempfile.mkdtemp(prefix=f"{name}-{backend}-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    lowered = subject(name, backend)
    lowered.write(folder)
    other_branch = [(-lowered.inputs[0],)] if name == "branches" else []
    trace(folder / "model.pte", [lowered.inputs, *other_branch], folder / "timing.etdp", runs=RUNS)
    return folder
