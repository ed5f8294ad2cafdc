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

from benchmarks.process import measure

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


def median(*command: object, repeats: int = 3) -> tuple[float, float]:
    seconds, megabytes = zip(*(measure(*command) for _ in range(repeats)), strict=True)
    return statistics.median(seconds), max(megabytes)


def row(name: str, torch_seconds: float, ours_only: bool) -> list[str]:
    folder = RUNS / name
    if not (folder / "floor.json").exists():
        subprocess.run([sys.executable, "-m", "benchmarks.runs", name], check=True, capture_output=True)
    facts = json.loads((folder / "floor.json").read_text())
    floor = torch_seconds + facts["forward_seconds"]
    # The incumbent refuses a dump whose runs differ, so both get the first run alone.
    folder = folder / "first" if (folder / "first").exists() else folder
    seconds, megabytes = median(*COMMAND, "diff", folder)
    cells = [
        name,
        f"{facts['weight_bytes'] / 1e6:.0f} MB",
        f"{(folder / 'run.bin').stat().st_size / 1e6:.0f} MB",
    ]
    cells += [f"{floor:.1f} s", f"{seconds:.1f} s, {megabytes:.0f} MB", f"{seconds / floor:.2f}"]
    if ours_only:
        return cells
    try:
        theirs, their_megabytes = measure(sys.executable, "-c", INCUMBENT, folder, PATIENCE_SECONDS)
    except ChildProcessError as error:
        return [*cells, f"fails: {str(error).strip().splitlines()[-1][:120]}", ""]
    return [*cells, f"{theirs:.1f} s, {their_megabytes:.0f} MB", f"{theirs / seconds:.1f}"]


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--ours-only", is_flag=True)
def main(names: tuple[str, ...], ours_only: bool) -> None:
    torch_seconds, torch_megabytes = median(sys.executable, "-c", "import torch")
    click.echo(f"import torch: {torch_seconds:.2f} s, {torch_megabytes:.0f} MB")
    click.echo("| Run | Weights | Buffer | Floor | etinspect | × floor | Incumbent | × etinspect |")
    names = names or (*DEFAULT, *SYNTHETIC)
    for name in names:
        click.echo(f"| {' | '.join(row(name, torch_seconds, ours_only))} |")
    click.echo(f"--help: {median(*COMMAND, '--help')[0]:.2f} s")
    for command in ("info", "nodes", "profile"):
        click.echo(f"{command} {names[0]}: {median(*COMMAND, command, RUNS / names[0])[0]:.2f} s")


if __name__ == "__main__":
    main()
