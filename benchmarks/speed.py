"""Files to full diff, beside `executorch.devtools.Inspector`, each as a whole process.

    python -m benchmarks.speed [--ours-only] [NAME ...]

The names are those of benchmarks/runs.py, which captures what is missing.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.process import compile_bytecode, measure

RUNS = Path(__file__).parent / "out" / "runs"
DEFAULT = ("resnet18-xnnpack", "resnet18-portable", "minilm-xnnpack", "minilm-portable", "distilgpt2-xnnpack")
SYNTHETIC = ("chain500-portable", "chain5000-portable", "wide400-portable", "wide4000-portable")
INCUMBENT = """
import os, sys, threading
def give_up():
    print(f"not done after {sys.argv[2]} s", file=sys.stderr, flush=True)
    os._exit(1)
timer = threading.Timer(float(sys.argv[2]), give_up)
timer.daemon = True
timer.start()
from executorch.devtools import Inspector
folder = sys.argv[1]
Inspector(
    folder + "/run.etdp", etrecord=folder + "/model.etrecord", debug_buffer_path=folder + "/run.bin"
).calculate_numeric_gap("MSE")
"""
PATIENCE_SECONDS = 60
COMMAND = (sys.executable, "-m", "inspector")
IMPORT_TORCH = (sys.executable, "-c", "import torch")
WORK = """
import gc, sys, time
gc.set_threshold(200_000)
import inspector.api.load, inspector.diff.diagnose
start = time.perf_counter()
inspector.load(sys.argv[1]).diff()
print(time.perf_counter() - start)
"""
REPEATS = 5


def medians(*commands: tuple[object, ...]) -> list[tuple[float, float]]:
    """The commands take turns, so that a change in the machine's speed meets them all."""
    rounds = [[measure(*command) for command in commands] for _ in range(REPEATS)]
    return [
        (statistics.median(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs))
        for runs in zip(*rounds, strict=True)
    ]


def prepared(name: str) -> Path:
    if not (RUNS / name / "floor.json").exists():
        subprocess.run([sys.executable, "-m", "benchmarks.runs", name], check=True, capture_output=True)
    return RUNS / name


def row(name: str, ours_only: bool) -> list[str]:
    folder = prepared(name)
    facts = json.loads((folder / "floor.json").read_text())
    # The incumbent refuses a dump whose runs differ, so both get the first run alone.
    folder = folder / "first" if (folder / "first").exists() else folder
    commands = [IMPORT_TORCH, (*COMMAND, "diff", folder), (*COMMAND, "diff", folder, "--no-stages")]
    incumbent = [] if ours_only else [(sys.executable, "-c", INCUMBENT, folder, PATIENCE_SECONDS)]
    try:
        measured, others = medians(*commands, *incumbent), []
    except ChildProcessError as error:
        measured, others = medians(*commands), [f"fails: {str(error).strip().splitlines()[-1][:120]}"]
    (torch_seconds, torch_megabytes), (seconds, megabytes), (last_step_seconds, _), *theirs = measured
    for their_seconds, their_megabytes in theirs:
        others = [
            f"{their_seconds:.1f} s, {their_megabytes:.0f} MB",
            f"{their_seconds / seconds:.1f}",
            f"{their_seconds / last_step_seconds:.1f}",
        ]
    floor = torch_seconds + facts["forward_seconds"]
    return [
        name,
        f"{facts['weight_bytes'] / 1e6:.0f} MB",
        f"{(folder / 'run.bin').stat().st_size / 1e6:.0f} MB",
        f"{floor:.1f} s, {torch_megabytes:.0f} MB",
        f"{seconds:.1f} s, {megabytes:.0f} MB",
        f"{seconds / floor:.2f}",
        *others,
    ]


def growth(small: str, large: str) -> str:
    """Without the imports, which would hide it."""
    rounds = [
        [float(subprocess.check_output([sys.executable, "-c", WORK, RUNS / name])) for name in (small, large)]
        for _ in range(REPEATS)
    ]
    before, after = map(statistics.median, zip(*rounds, strict=True))
    return f"{small} to {large}: {before:.2f} s to {after:.2f} s, {after / before:.1f} times"


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--ours-only", is_flag=True)
def main(names: tuple[str, ...], ours_only: bool) -> None:
    compile_bytecode()
    click.echo(
        "| Run | Weights | Buffer | Floor | etinspect | × floor | Incumbent | × etinspect | × --no-stages |"
    )
    names = names or (*DEFAULT, *SYNTHETIC)
    for name in names:
        click.echo(f"| {' | '.join(row(name, ours_only))} |")
    for pair in (SYNTHETIC[:2], SYNTHETIC[2:]):
        if set(pair) <= set(names):
            click.echo(growth(*pair))
    quick = [("--help",), *((command, RUNS / names[0]) for command in ("info", "nodes", "profile"))]
    for arguments, (seconds, _) in zip(quick, medians(*((*COMMAND, *each) for each in quick)), strict=True):
        click.echo(f"{arguments[0]}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
