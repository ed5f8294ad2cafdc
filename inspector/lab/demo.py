"""Writes the demo's files: the record of a good model, and the trace of a faulty copy."""

from __future__ import annotations

import copy
from pathlib import Path

import torch

from inspector.lab.capture import RECORD_FILE, capture
from inspector.lab.demo_model import LENGTH, VOCABULARY, Transformer
from inspector.lab.lower import export_methods, lower
from inspector.views.output import write_whole

FAULTY_WEIGHT, FACTOR = "blocks.1.up.weight", 1.01
FAULT = f"Planted fault: in the program that ran, {FAULTY_WEIGHT} is {FACTOR} times what the record holds."


def write_demo(out: Path) -> None:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, inputs = Transformer().eval(), (torch.randint(VOCABULARY, (LENGTH,)),)
    faulty = copy.deepcopy(model)
    faulty.get_parameter(FAULTY_WEIGHT).data.mul_(FACTOR)
    capture(faulty, inputs, out=out)
    write_whole(
        out / RECORD_FILE, lower(export_methods({"forward": model}, {"forward": (inputs, {})})).record
    )
