"""How often a build is called slower or faster than itself, with one session a side and with five.

python benchmarks/profile_noise.py
"""

import itertools
import tempfile
from pathlib import Path

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

import inspector

SESSIONS, RUNS, POOLED, THRESHOLD = 60, 20, 5, 0.10


def record_sessions(folder):
    layers = [torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3), torch.nn.ReLU()]
    inputs = (torch.randn(1, 3, 48, 48),)
    exported = torch.export.export(torch.nn.Sequential(*layers).eval(), inputs)
    content = to_edge_transform_and_lower(exported).to_executorch().buffer
    dumps = [folder / f"{index}.etdp" for index in range(SESSIONS)]
    for dump in dumps:
        program = Runtime.get().load_program(content, enable_etdump=True, debug_buffer_size=0)
        method = program.load_method("forward")
        for _ in range(RUNS):
            method.execute(inputs)
        program.write_etdump_result_to_file(str(dump), str(folder / "unused.bin"))
    return dumps


def report(label, pairs):
    verdicts = [now.compare(before, threshold=THRESHOLD).verdict for now, before in pairs]
    false = verdicts.count("slower") + verdicts.count("faster")
    print(f"{label}: {false} of {len(verdicts)} comparisons called a change")


def profile(dumps):
    return inspector.load(*dumps).profile(warmup=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        dumps = record_sessions(Path(scratch))
        report("one session a side", itertools.combinations([profile([dump]) for dump in dumps], 2))
        windows = [dumps[first : first + 2 * POOLED] for first in range(SESSIONS - 2 * POOLED + 1)]
        report(f"{POOLED} a side, in turn", [(profile(each[::2]), profile(each[1::2])) for each in windows])
