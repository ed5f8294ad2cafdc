"""The search, on the real runtime. Wins are judged by size or memory wherever timing is not the subject."""

import json
import runpy
import subprocess
import sys

import pytest
import torch
from click.testing import CliRunner
from torch import nn
from torch.nn import functional as F

from inspector.api.tune import tune
from inspector.cli.commands.tune import tune as command
from inspector.device.host import Host
from inspector.device.session import DeviceSession
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.tuning import search
from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import aten, calls, redirect
from inspector.tuning.rewrites import attention, constants
from tests.support.planning import static_quantizer


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)

    def forward(self, x):
        return F.scaled_dot_product_attention(self.project(x), x, x)


def tokens(seed, length=256):
    return (torch.randn(1, 2, length, 8, generator=torch.Generator().manual_seed(seed)),)


def seeded(make):
    torch.manual_seed(0)
    return make().eval()


def statuses(tuning):
    return dict(zip(tuning.table.name, tuning.table.status, strict=True))


def outputs_of(program, inputs):
    with DeviceSession(Host(60), program) as session:
        return session.run([CapturedRun("forward", inputs)])[0]


def made_by_script(folder, model, inputs):
    """Runs export.py in a process that cannot import etinspect."""
    torch.export.save(torch.export.export(model, inputs), folder / "given.pt2")
    code = (
        "import sys; sys.modules['inspector'] = None; import torch, export; "
        "open('again.pte', 'wb').write(export.export(torch.export.load('given.pt2')).buffer)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "again.pte"


@pytest.fixture
def only(monkeypatch):
    """Limits the search to these rewrites, with no settings."""

    def limit(*rewrites):
        monkeypatch.setattr(search, "REWRITES", rewrites)
        monkeypatch.setattr("inspector.tuning.build.REWRITES", rewrites)
        monkeypatch.setattr(search.options, "settings", lambda *_: [])

    return limit


@pytest.fixture(scope="module")
def tuned():
    samples = [tokens(1), tokens(2)]
    return tune(
        seeded(Attention), tokens(0), partitioner="xnnpack", samples=samples, goal="memory", seconds=200
    )


def test_the_guard_goes_and_its_line_is_named(tuned):
    assert statuses(tuned)["attention without its guard"] == "kept"
    assert tuned.table.planned_bytes.iloc[-1] < tuned.table.planned_bytes[0] / 4
    line = tuned.lines.iloc[0]
    assert "test_tune.py" in line.source and "scaled_dot_product_attention" in line.code
    assert "within rounding" in repr(tuned) and tuned.speedup > 0
    assert {"checked_on_unseen", "setting_needs"} <= set(tuned.findings.code)


def test_the_best_program_matches_the_user_s_module_in_the_diff(tuned):
    assert tuned.best.diff().verdict == "match"


def test_the_script_makes_the_program_again_without_us(tuned, tmp_path):
    folder, model = tuned.save(tmp_path), seeded(Attention)
    [saved] = outputs_of(folder / "model.pte", tokens(7))
    [again] = outputs_of(made_by_script(folder, model, tokens(0)), tokens(7))
    assert torch.equal(saved, again)
    torch.testing.assert_close(saved, model(*tokens(7)))


def test_saving_does_not_replace_a_file_of_the_user_s(tuned, tmp_path):
    (tmp_path / "export.py").write_text("mine")
    with pytest.raises(InspectorError, match="would be lost"):
        tuned.save(tmp_path)
    assert (tmp_path / "export.py").read_text() == "mine"


def test_a_result_without_source_has_neither_paths_nor_code(tuned, tmp_path):
    texts = json.dumps(tuned.to_dict(source=False)), tuned.to_markdown(source=False)
    assert not any("test_tune" in each or "self.project" in each for each in texts)
    assert "self.project" in tuned.to_markdown() and tuned.report(tmp_path / "page.html").exists()


def test_a_faster_program_wins_on_time(only):
    only(attention.REWRITE)
    tuning = tune(seeded(Attention), tokens(0), partitioner="xnnpack", seconds=300)
    assert tuning.changes == ["attention without its guard"]
    assert tuning.lines.ms_saved.sum() == pytest.approx(
        1e3 * tuning.to_dict()["original_seconds"] * (1 - 1 / tuning.speedup)
    )


class TwoScales(nn.Module):
    def forward(self, x):
        return torch.cat([1e6 * x, x.tanh()])


def drop_tanh(module):
    return [redirect(node, aten.clone.default, node.args[0]) for node in calls(module, aten.tanh.default)]


def break_lowering(module):
    return [redirect(node, aten.mm.default, *node.args * 2) for node in calls(module, aten.tanh.default)]


def test_a_wrong_or_broken_rewrite_is_listed_and_not_kept(only):
    """The wrong half of the output is a millionth of its norm."""
    only(
        TuningChange("wrong", ChangeStep.REWRITE, drop_tanh),
        TuningChange("broken", ChangeStep.REWRITE, break_lowering),
    )
    tuning = tune(TwoScales(), (torch.linspace(0.1, 0.5, 64),), partitioner="xnnpack")
    assert statuses(tuning) == {"your program": "original", "wrong": "inaccurate", "broken": "failed"}
    assert tuning.changes == [] and tuning.table.sqnr_db[1] > 120


class Clipped(nn.Module):
    def forward(self, x):
        return x.erf().clamp(min=0).erf()


def drop_clamp(module):
    return [redirect(node, aten.alias.default, node.args[0]) for node in calls(module, aten.clamp.default)]


def test_a_winner_that_fails_on_the_held_back_samples_gives_way(only, monkeypatch):
    only(TuningChange("right for positive inputs", ChangeStep.REWRITE, drop_clamp))
    monkeypatch.setattr(
        search.TuningSearch, "_score", lambda self, row: 1000 - 100 * (row.status != "original")
    )
    positive = torch.rand(64) + 0.1
    tuning = tune(Clipped(), (positive,), partitioner="xnnpack", samples=[(-positive,)], goal="memory")
    assert tuning.changes == [] and "held back" in tuning.table.finding[1]


def test_ctrl_c_keeps_the_best_so_far(only, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    only(attention.REWRITE)
    monkeypatch.setattr(
        search.options, "settings", lambda *_: [TuningChange("next", ChangeStep.PLANNER, interrupt)]
    )
    monkeypatch.setattr("inspector.tuning.tune._confirmed", interrupt)
    tuning = tune(seeded(Attention), tokens(0), partitioner="xnnpack", goal="memory", seconds=200)
    assert tuning.changes == ["attention without its guard"]
    assert {"tuning_interrupted", "tuning_unconfirmed"} <= set(tuning.findings.code)


def test_nothing_is_started_after_the_budget():
    tuning = tune(seeded(Attention), tokens(0), seconds=1e-3)
    assert set(tuning.table.status[1:]) == {"not tried"} and tuning.table.name[1] == "the xnnpack backend"
    assert "tuning_out_of_time" in set(tuning.findings.code)


def test_tighter_bounds_are_only_suggested(only):
    only()
    shapes = ({2: torch.export.Dim("length", max=512)},)
    tuning = tune(
        seeded(Attention), tokens(0, 16), partitioner="xnnpack", dynamic_shapes=shapes, goal="memory"
    )
    assert list(tuning.table.status) == ["original", "suggested"] and tuning.changes == []
    assert tuning.table.planned_bytes[1] < tuning.table.planned_bytes[0] / 100


def test_a_bound_on_the_sqnr_allows_quantizing(only, monkeypatch, tmp_path):
    only()
    recipes = search.options.recipes
    monkeypatch.setattr(search.options, "recipes", lambda *args: recipes(*args)[:3])
    model = seeded(lambda: nn.Sequential(nn.Embedding(300, 128), nn.Linear(128, 256)))
    samples = [(each,) for each in torch.randint(0, 300, (4, 1, 16))]
    tuning = tune(model, samples[0], partitioner="xnnpack", samples=samples[1:], sqnr_db=35, goal="size")
    assert tuning.changes == ["int8 embeddings", "int8-dynamic"]
    assert 35 <= tuning.sqnr_db <= tuning.table.sqnr_db[tuning.table.status == "kept"].iloc[-1]
    assert statuses(tuning)["int4 weights"] == "inaccurate"
    assert statuses(tuning)["int4 weights, mixed precision"] != "failed"
    folder = tuning.save(tmp_path)
    assert (folder / "model.pte").stat().st_size < tuning.table.bytes[0] / 3
    again = made_by_script(folder, model, samples[0])
    assert torch.equal(outputs_of(again, samples[3])[0], outputs_of(folder / "model.pte", samples[3])[0])


@pytest.mark.parametrize("recipe", ["int8-dynamic", "int8"])
def test_an_outlier_channel_is_rescaled_where_a_recipe_misses_the_bound(only, monkeypatch, tmp_path, recipe):
    only()
    recipes = search.options.recipes
    monkeypatch.setattr(
        search.options, "recipes", lambda *args: [each for each in recipes(*args) if each.name == recipe]
    )
    model = seeded(lambda: nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 128)))
    model[0].weight.data[3] *= 100
    model[2].weight.data[:, 3] /= 100
    samples = [(each,) for each in torch.randn(4, 256, 128)]
    tuning = tune(model, samples[0], partitioner="xnnpack", samples=samples[1:], sqnr_db=25, goal="size")
    assert statuses(tuning)[recipe] == "inaccurate"
    assert tuning.changes == ["rescaled channels", recipe] and tuning.sqnr_db >= 25
    folder = tuning.save(tmp_path)
    again = made_by_script(folder, model, samples[0])
    assert torch.equal(outputs_of(again, samples[3])[0], outputs_of(folder / "model.pte", samples[3])[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "speed"}, "time, size, memory"),
        ({"seconds": 0}, "above 0"),
        ({"sqnr_db": 30}, "samples="),
        ({"sqnr_db": float("nan")}, "decibels"),
        ({"device": "qemu:cortex-a76"}, "real CPU"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused_at_once(options, message):
    with pytest.raises(InspectorError, match=message):
        tune(Attention(), tokens(0), **options)


def test_the_command_saves_the_program_and_its_json(only, tmp_path):
    only(attention.REWRITE)
    torch.export.save(torch.export.export(seeded(Attention), tokens(0)), tmp_path / "model.pt2")
    torch.save(tokens(1), tmp_path / "sample.pt")
    arguments = [tmp_path / "model.pt2", "--backend", "xnnpack", "--goal", "memory", "--seconds", "100"]
    arguments += [
        "--samples",
        tmp_path / "sample.pt",
        "--out",
        tmp_path / "out",
        "--json",
        tmp_path / "t.json",
    ]
    done = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    document = json.loads((tmp_path / "t.json").read_text())
    assert done.exit_code == 0 and "attention without its guard" in done.output
    assert document["changes"] == ["attention without its guard"] and document["format_version"] == 1
    assert {"model.pte", "export.py"} <= {each.name for each in (tmp_path / "out").iterdir()}


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, 2, 64, 8))

    def write(self, x):
        self.keys.copy_(x)
        return x.sum()

    def read(self, x):
        return F.scaled_dot_product_attention(x, self.keys.tanh(), self.keys)


def test_methods_still_share_their_state(only, tmp_path):
    only(constants.REWRITE, attention.REWRITE)
    runs = [
        ("write", tokens(0, 64)),
        ("read", tokens(1, 64)),
        ("write", tokens(2, 64)),
        ("read", tokens(3, 64)),
    ]
    tuning = tune(Memory(), runs, partitioner="xnnpack", goal="memory", seconds=200)
    assert statuses(tuning) == {"your program": "original", "attention without its guard": "kept"}
    assert tuning.sqnr_db > 100
    with pytest.raises(TypeError, match="write, read"):
        runpy.run_path(tuning.save(tmp_path) / "export.py")["export"](Memory())


def test_the_user_s_own_lowering_and_quantizer_stay(only, tmp_path):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    def lower(program):
        return to_edge_transform_and_lower(
            program, partitioner=[XnnpackPartitioner()], generate_etrecord=True
        )

    only(attention.REWRITE)
    model, quantizer = seeded(Attention), static_quantizer()
    tuning = tune(model, tokens(0), lower=lower, quantizer=quantizer, goal="memory", seconds=200)
    assert tuning.changes == ["attention without its guard"] and 20 < tuning.sqnr_db < 80
    export = runpy.run_path(tuning.save(tmp_path) / "export.py")["export"]
    again = export(model, tokens(0), lower=lower, quantizer=quantizer).buffer
    assert torch.equal(outputs_of(again, tokens(1))[0], outputs_of(tmp_path / "model.pte", tokens(1))[0])
