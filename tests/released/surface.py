"""Lists all that a program may depend on. `python -m tests.released.surface` prints it as JSON.

surface.json is that output for the last release, commit 1081999, which also wrote `capture_v2`.
Commit 9577e31 wrote `capture` and `bundle`.
"""

import csv
import inspect
import json
import sys
import tempfile
from pathlib import Path

import click
import pandas as pd
import torch
from click.testing import CliRunner

import inspector
from inspector.cli.main import etinspect
from tests.support.faulty_passes import WrongActivation

HERE = Path(__file__).parent
CAPTURE, CAPTURE_V2, BUNDLE = HERE / "capture", HERE / "capture_v2", HERE / "bundle"


class Bigram(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = torch.nn.Embedding(20, 8), torch.nn.Linear(8, 20)

    def forward(self, tokens):
        return self.head(self.table(tokens))


def parameters(function):
    """Each keyword with its default. One that may be passed by position also has that position."""
    found = []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            found.append("*" if each.kind is each.VAR_POSITIONAL else "**")
            continue
        found.append(each.name)
        if each.default is not each.empty:
            found.append(f"{each.name}={each.default!r}")
        if each.kind is not each.KEYWORD_ONLY:
            found.append(f"{each.name} at {position}")
    return found


def python_names():
    found = {"inspector": list(inspector.__all__), "inspector.testing": list(inspector.testing.__all__)}
    for module in (inspector, inspector.testing):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                found[f"{name}()"] = parameters(value)
            elif inspect.isclass(value) and not issubclass(value, Exception):
                found[name] = [each for each in dir(value) if not each.startswith("_")]
                methods = [each for each in found[name] if inspect.isfunction(getattr(value, each))]
                found |= {f"{name}.{each}()": parameters(getattr(value, each)) for each in methods}
    return found


def flags():
    found = {"etinspect": etinspect.list_commands(None)}
    for name in found["etinspect"]:
        listed = found[f"etinspect {name}"] = []
        for option in etinspect.get_command(None, name).params:
            if isinstance(option, click.Option):
                for flag in (*option.opts, *option.secondary_opts):
                    listed.append(flag if option.is_flag else f"{flag} VALUE")
                    listed.extend(f"{flag} {each}" for each in getattr(option.type, "choices", ()))
    return found


def key_paths(document, prefix=""):
    if isinstance(document, list):
        return sorted({path for item in document for path in key_paths(item, prefix)})
    if isinstance(document, dict):
        inner = (path for key, item in document.items() for path in key_paths(item, f"{prefix}{key}."))
        return sorted({*(prefix + key for key in document), *inner})
    return []


def written_files(scratch):
    """The keys of each command's JSON, and the columns of its CSV."""
    found, samples = {}, scratch / "samples"
    samples.mkdir()
    torch.save(torch.ones(2, 4), samples / "first.pt")
    inspector.capture(Bigram(), torch.tensor([[3, 5]]), generate=2, out=scratch / "language", timing_runs=0)
    for label, arguments, has_csv in [
        ("nodes", [CAPTURE], False),
        ("diff", [CAPTURE], True),
        ("profile", [CAPTURE], True),
        ("profile against", [CAPTURE, "--against", CAPTURE], True),
        ("quantization", [CAPTURE], True),
        ("stages", [CAPTURE], False),
        ("verify", [BUNDLE], False),
        ("sweep", [CAPTURE_V2, "--samples", samples], True),
        ("tokens", [scratch / "language"], False),
        ("quantization plan", [CAPTURE_V2, "--sqnr-db", 80], False),
    ]:
        json_path, csv_path = scratch / f"{label}.json", scratch / f"{label}.csv"
        words = [label.split()[0], *arguments, "--json", json_path, *(["--csv", csv_path] if has_csv else [])]
        done = CliRunner().invoke(etinspect, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        found[f"{label} --json"] = key_paths(json.loads(json_path.read_bytes()))
        if has_csv:
            found[f"{label} --csv"] = next(csv.reader(csv_path.read_text("utf-8-sig").splitlines()))
    return found


def results(scratch):
    """The attributes of each kind of result, and the columns of its tables."""
    run = inspector.load(CAPTURE)
    model = torch.nn.Sequential(torch.nn.Sigmoid(), torch.nn.Tanh())
    minimized = inspector.minimize(model, torch.ones(2), transform_passes=[WrongActivation(["0"])])
    other_inputs = (torch.linspace(-9, 9, 8).reshape(2, 4),)
    diff, profile = run.diff(), run.profile()
    changed = run.stages(before="float", after="edge", inputs=other_inputs)
    comparison = profile.compare(profile)
    tables = {
        "Run.find()": run.find(instruction=0),
        "Run.graph()": run.graph(),
        "Profile.with_errors()": profile.with_errors(diff),
        "Profile.backend_costs()": profile.backend_costs(),
        "verify()": inspector.verify(BUNDLE),
        **{f"Profile.by({key})": profile.by(key) for key in ("op", "module", "source", "backend", "kind")},
    }
    found = {"Diff.tensors()": [each for each in dir(diff.tensors(0)) if not each.startswith("_")]}
    cost, tokens = run.quantization(), inspector.load(scratch / "language").tokens()
    sweep = inspector.sweep(CAPTURE_V2, [other_inputs])
    for result in (
        run,
        diff,
        profile,
        comparison,
        cost,
        cost.plan(sqnr_db=80),
        changed,
        minimized,
        sweep,
        tokens,
    ):
        kind = type(result).__name__
        names = found[f"a {kind}"] = [each for each in dir(result) if not each.startswith("_")]
        tables |= {f"{kind}.{each}": getattr(result, each) for each in names}
        if "to_dict" in names:
            found[f"{kind}.to_dict()"] = key_paths(result.to_dict())
    minimized.save(scratch / "reproduction")
    found["reproduction folder"] = sorted(each.name for each in (scratch / "reproduction").iterdir())
    return found | {
        name: list(each.columns) for name, each in tables.items() if isinstance(each, pd.DataFrame)
    }


def surface():
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "python": python_names(),
            "flags": flags(),
            "files": written_files(Path(scratch)),
            "results": results(Path(scratch)),
        }
    return {f"{part}: {name}": each for part, found in parts.items() for name, each in found.items()}


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in surface().items())
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")
