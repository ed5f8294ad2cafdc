"""How well `compare` does its three jobs.

python -m benchmarks.compare timing [TRIALS]     false alarms, and a slowdown of 15%, beside a busy core
python -m benchmarks.compare edits [NAME ...]    seeded edits of the benchmark's architectures
python -m benchmarks.compare sizes [FILE ...]    a program of 1 GB, and whether the files' bytes add up
"""

import copy
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
from torch import nn

import inspector
from benchmarks.architectures import ARCHITECTURES

LAYERS = 20


class Stack(nn.Module):
    """Layers of equal cost, so that 23 of them are 15% more work than 20."""

    def __init__(self, extra=0, inert=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.extra = nn.Linear(192, 192), extra
        self.register_buffer("unused", torch.tensor([inert]))

    def forward(self, x):
        for _ in range(LAYERS):
            x = self.layer(x).sigmoid()
        wasted = x
        for _ in range(self.extra):
            wasted = self.layer(wasted).sigmoid()
        return x[:1] + wasted[:1] * (self.unused * 0)


def timing(trials="100"):
    inputs = torch.randn(64, 192)
    old, inert, slower = (
        inspector.capture(model.eval(), inputs, partitioner="xnnpack", run=False)
        for model in (Stack(), Stack(inert=2.0), Stack(extra=3))
    )
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    found = {"inert change": [], "15% more work": []}
    try:
        for trial in range(1, int(trials) + 1):
            for (label, results), new in zip(found.items(), (inert, slower), strict=True):
                results.append(inspector.compare(new, old, max_size=1e3, max_memory=1e3).to_dict())
                if trial % 10 == 0:
                    _report_timings(label, results)
    finally:
        busy.kill()


def _report_timings(label, results):
    timings = [each["timings"][0] for each in results]
    spent = [each["seconds_spent"] for each in timings]
    print(
        f"{label}: {dict(Counter(each['verdict'] for each in results))}, "
        f"median ratio {statistics.median(each['ratio'] for each in timings):.3f}, "
        f"decided in {statistics.median(spent):.1f} s (median), {max(spent):.1f} s (most)",
        flush=True,
    )


def _pick(model, ran, chooser, wanted):
    names = [name for name, module in model.named_modules() if name in ran and wanted(module)]
    return chooser.choice(names) if names else None


def _is_dense(module):
    return isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d)


def _replace(model, name, module):
    parent, _, child = name.rpartition(".")
    setattr(model.get_submodule(parent), child, module)


def edit_weight(model, ran, chooser):
    name = _pick(model, ran, chooser, _is_dense)
    model.get_submodule(name).weight.data *= 1.02
    return name, {}


def edit_attribute(model, ran, chooser):
    values = {
        "eps": 0.05,
        "negative_slope": 0.3,
        "approximate": "tanh",
        "alpha": 0.5,
        "count_include_pad": False,
    }
    name = _pick(model, ran, chooser, lambda module: values.keys() & vars(module).keys())
    if name is not None:
        module = model.get_submodule(name)
        vars(module).update({key: values[key] for key in values.keys() & vars(module).keys()})
    return name, {}


def add_layer(model, ran, chooser):
    """Into a `Sequential` where there is one, so that the modules after it get other names."""
    name = _pick(model, ran, chooser, _is_dense)
    parent, _, child = name.rpartition(".")
    if isinstance(holder := model.get_submodule(parent), nn.Sequential):
        holder.insert(int(child) + 1, nn.Tanh())
        return f"{parent}.{int(child) + 1}".lstrip("."), {}
    _replace(model, name, nn.Sequential(model.get_submodule(name), nn.Tanh()))
    return f"{name}.1", {}


def remove_layer(model, ran, chooser):
    kinds = nn.ReLU | nn.GELU | nn.Tanh | nn.LeakyReLU | nn.Hardswish | nn.ELU | nn.LayerNorm
    name = _pick(model, ran, chooser, lambda module: isinstance(module, kinds))
    if name is not None:
        parent, _, child = name.rpartition(".")
        if isinstance(holder := model.get_submodule(parent), nn.Sequential):
            del holder[int(child)]
        else:
            stand_in = nn.Identity()
            # torch's encoder layer reads the epsilon of its norms.
            stand_in.eps = 0.0
            _replace(model, name, stand_in)
    return name, {}


def lose_delegation(model, ran, chooser):
    name = _pick(model, ran, chooser, _is_dense)
    nodes = ran[name]
    return name, {"partitioner": inspector.keep_off("xnnpack", nodes)}


def quantize_one(model, ran, chooser):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnn

    name = _pick(model, ran, chooser, lambda module: isinstance(module, nn.Linear))
    config = xnn.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)
    return name, {"quantizer": xnn.XNNPACKQuantizer().set_module_name(name, config)}


EDITS = (edit_weight, edit_attribute, add_layer, remove_layer, lose_delegation, quantize_one)


def edits(*names):
    tally = Counter()
    for name in names or ARCHITECTURES:
        make, draw = ARCHITECTURES[name]
        torch.manual_seed(0)
        model, inputs = make().eval(), draw()
        # The ATen nodes of each module that runs.
        ran = {}
        for node in torch.export.export(model, (inputs,)).graph.nodes:
            for path, _ in list(node.meta.get("nn_module_stack", {}).values())[-1:]:
                ran.setdefault(path, []).append(node.name)
        old = inspector.capture(model, inputs, partitioner="xnnpack", run=False)
        for edit in EDITS:
            edited = copy.deepcopy(model)
            module, options = edit(edited, ran, random.Random(f"{name} {edit.__name__}"))
            if module is None:
                continue
            new = inspector.capture(edited.eval(), inputs, run=False, **{"partitioner": "xnnpack"} | options)
            change = inspector.compare(new, old, seconds=0)
            found = list(zip(change.layers.module, change.layers.change, strict=True))
            is_first, others = bool(found) and found[0][0] == module, [e for e in found if e[0] != module]
            tally.update({"edits": 1, "first is right": is_first, "others named": bool(others)})
            print(name, edit.__name__, module, change.table.status[0], found, flush=True)
    print(dict(tally))


def sizes(*paths):
    for path in paths:
        print(path, inspector.load(path).sizes.bytes.sum(), "of", Path(path).stat().st_size)
    if paths:
        return
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    model = nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(60))).eval()
    exported = torch.export.export(model, (torch.ones(1, 2048),))
    script = (
        "import sys, time, pandas; from inspector import load; imported = time.process_time();"
        "total = load(sys.argv[1]).sizes.bytes.sum();"
        "print(f'{total} bytes; CPU: {imported:.2f} s to import,',"
        "f'{time.process_time() - imported:.2f} s to count;',"
        "'torch imported:', 'torch' in sys.modules)"
    )
    with tempfile.NamedTemporaryFile(suffix=".pte") as file:
        to_edge_transform_and_lower(
            exported, partitioner=[XnnpackPartitioner()]
        ).to_executorch().write_to_file(file)
        file.flush()
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", script, file.name], check=True)
        print(f"{file.tell()} bytes in {time.perf_counter() - started:.2f} s, with Python's start")


if __name__ == "__main__":
    {"timing": timing, "edits": edits, "sizes": sizes}[sys.argv[1]](*sys.argv[2:])
