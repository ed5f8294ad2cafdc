"""Summarizes a dump of a million events with etinspect and with ExecuTorch's Inspector, as whole processes.

python -m benchmarks.profile_speed [--events N] [--folder DIR] [--ours-only]
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.process import compile_bytecode, measure

OPERATORS = 250
EVENTS_IN_A_RUN = 2 * OPERATORS + 1

WRITE_DUMP = """
import sys, torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

class Chain(torch.nn.Module):
    def forward(self, x):
        for index in range(int(sys.argv[2])):
            x = (torch.sin, torch.cos, torch.tanh, torch.sigmoid, torch.erf)[index % 5](x)
        return x

inputs = (torch.randn(16),)
program = to_edge_transform_and_lower(torch.export.export(Chain(), inputs)).to_executorch()
loaded = Runtime.get().load_program(program.buffer, enable_etdump=True, debug_buffer_size=0)
method = loaded.load_method("forward")
for _ in range(int(sys.argv[3])):
    method.execute(inputs)
loaded.write_etdump_result_to_file(sys.argv[1], sys.argv[1] + ".bin")
"""

INCUMBENT = """
import sys
from executorch.devtools import Inspector
from executorch.devtools.inspector import TimeScale

Inspector(etdump_path=sys.argv[1], target_time_scale=TimeScale.NS).to_dataframe(include_units=False)[
    ["event_name", "avg"]
].to_json(sys.argv[2], orient="values")
"""


def run(folder, events, ours_only):
    runs = math.ceil(events / EVENTS_IN_A_RUN)
    dump = folder / f"chain-{runs}.etdp"
    if not dump.exists():
        measure(sys.executable, "-c", WRITE_DUMP, dump, OPERATORS, runs)
    command = Path(sys.executable).with_name("etinspect")
    compile_bytecode()
    timings = sorted(measure(command, "profile", dump, "--json", folder / "ours.json") for _ in range(5))
    seconds, megabytes = timings[2]
    rows = json.loads((folder / "ours.json").read_text())["rows"]
    print(f"{sum(row['count'] for row in rows):,} events, {dump.stat().st_size / 1e6:.0f} MB")
    print(f"etinspect profile   {seconds:7.2f} s {megabytes:6.0f} MB   (median of 5)", flush=True)
    if ours_only:
        return
    their_seconds, their_megabytes = measure(sys.executable, "-c", INCUMBENT, dump, folder / "theirs.json")
    print(f"Inspector           {their_seconds:7.2f} s {their_megabytes:6.0f} MB")
    theirs = sorted(json.loads((folder / "theirs.json").read_text()))
    ours = sorted([row["name"], row["mean"]] for row in rows)
    same = all(a == b and math.isclose(x, y) for (a, x), (b, y) in zip(ours, theirs, strict=True))
    print(
        f"{their_seconds / seconds:.0f} times as fast; the {len(ours)} means {'agree' if same else 'DIFFER'}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path, help="keep the dump here, and reuse it")
    parser.add_argument("--ours-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(arguments.folder or Path(scratch), arguments.events, arguments.ours_only)
