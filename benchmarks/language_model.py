"""SmolLM2 from files to an answer: healthy, and with one linear's scales 5% too large.

    python -m benchmarks.language_model [--layers N] [--scheme {float,8da4w}]

The diff gets the record, the dump and the buffer: no program and no inputs. Its time is set against the
same steps of the same model in eager PyTorch. Memory is the peak of the pages that map no file (Linux).
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import click
import torch

import inspector
from benchmarks import smollm
from benchmarks.process import compile_bytecode
from inspector.formats.etrecord import Record
from inspector.formats.source import open_source
from inspector.replay.evaluate import weight_lookup

TOKENS = 32
BARE_FILES = ("model.etrecord", "run.etdp", "run.bin")


def captured(lowered: Path, name: str, program: bytes | None = None) -> Path:
    out = lowered.with_name(f"{lowered.name}-{name}")
    if not (out / "run.bin").exists():
        if program:
            source = lowered.with_name(f"{lowered.name}-edited")
            source.mkdir(exist_ok=True)
            (source / "model.etrecord").unlink(missing_ok=True)
            (source / "model.etrecord").hardlink_to(lowered / "model.etrecord")
            (source / "model.pte").write_bytes(program)
            lowered = source
        inspector.capture(lowered / "model.pte", smollm.prompt(), generate=TOKENS, timing_runs=0, out=out)
    return out


def with_wrong_scales(lowered: Path, module: str) -> bytes:
    """XNNPACK stores the scales of a group as bfloat16."""
    graph = Record(open_source(lowered / "model.etrecord")).device_graph("forward")
    weight, program = weight_lookup(graph), (lowered / "model.pte").read_bytes()
    for name, qualified in graph.weight_names.items():
        if f"{module}." in qualified and (scales := weight(name)).is_floating_point():
            right, wrong = ((scales * by).bfloat16().view(torch.int16).numpy().tobytes() for by in (1, 1.05))
            if program.count(right) == 1:
                return program.replace(right, wrong)
    raise LookupError(f"the scales of {module} are not in the program")


def _children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def measured(*arguments: object) -> str:
    began, spent, peak = time.perf_counter(), _children_seconds(), 0
    with subprocess.Popen([sys.executable, "-m", "inspector", *map(str, arguments)]) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.05)
    processor = _children_seconds() - spent
    return f"{time.perf_counter() - began:.1f} s, {processor:.1f} s of CPU, {peak * 1024 / 1e9:.2f} GB"


def eager_time(layers: int, scheme: str, folder: Path) -> str:
    model, runs = smollm.model(layers, scheme), torch.load(folder / "inputs.pt")["runs"]
    began, spent = time.perf_counter(), time.process_time()
    with torch.no_grad():
        for tokens, positions in (run["inputs"] for run in runs):
            model(input_ids=tokens, cache_position=positions)
    return f"{time.perf_counter() - began:.1f} s, {time.process_time() - spent:.1f} s of CPU"


@click.command(help=__doc__)
@click.option("--layers", default=30, show_default=True)
@click.option("--scheme", type=click.Choice(["float", "8da4w"]), default="8da4w", show_default=True)
def main(layers: int, scheme: str) -> None:
    compile_bytecode()
    lowered, module = smollm.lowered(layers, scheme), f"layers.{layers // 2}.mlp.up_proj"
    folders = {"healthy": captured(lowered, "healthy")}
    if scheme == "8da4w":
        folders[f"scales of {module}"] = captured(lowered, "faulty", with_wrong_scales(lowered, module))
    for label, folder in folders.items():
        files, answer = [folder / name for name in BARE_FILES], lowered / "answer.json"
        cost = measured("diff", *files, "--json", answer)
        click.echo(f"{label}: {json.loads(answer.read_text())['verdict']}, {cost}")
    click.echo(f"eager: {eager_time(layers, scheme, folders['healthy'])}")
    cost = measured("diff", *files, "--html", report := lowered / "report.html")
    click.echo(f"report: {report.stat().st_size / 1e6:.1f} MB, {cost}")


if __name__ == "__main__":
    main()
