"""Writes the demo's files: the record of a good model, and the trace of a faulty copy."""

from __future__ import annotations

import copy
from pathlib import Path

import torch

from inspector.capturing.capture import run_and_write
from inspector.demo.demo_model import LENGTH, VOCABULARY, Transformer
from inspector.device.interface import Device
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.source import Source
from inspector.lowering.lower import Lowered, export_methods, lower
from inspector.lowering.quiet import quietly

FAULTY_WEIGHT, FACTOR = "blocks.1.up.weight", 1.01
FAULT = f"Planted fault: in the program that ran, {FAULTY_WEIGHT} is {FACTOR} times what the record holds."


def write_demo(out: Path, device: Device) -> list[Source]:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, inputs = Transformer().eval(), (torch.randint(VOCABULARY, (LENGTH,)),)
    faulty = copy.deepcopy(model)
    faulty.get_parameter(FAULTY_WEIGHT).data.mul_(FACTOR)
    runs = [CapturedRun("forward", inputs)]
    with quietly():
        good, bad = (
            lower(export_methods({"forward": each}, {"forward": (inputs, {})})) for each in (model, faulty)
        )
    return run_and_write(out, Lowered(bad.program, good.record), runs, device)
