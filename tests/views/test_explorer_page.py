"""What the explorer's page is given agrees with what the other results say."""

import pytest
import torch
from torch import nn

import inspector
from inspector.api.result import view_of
from inspector.formats.captured_runs import CapturedRun
from inspector.lowering.lower import Lowered
from inspector_widgets.paths import short_names
from inspector_widgets.sections import KeyFigures
from tests.support.lowering import Subject


def page_of(result):
    view = view_of(result)
    return view.explorable(view.audience("file")).page


def tab(page, title):
    return next(each for each in page.tabs if each.title == title).load()


def test_a_faulty_pass_is_not_laid_at_the_device_s_door(tmp_path):
    from executorch.exir.dialects._ops import ops
    from executorch.exir.pass_base import ExportPass

    class ErfAsTanh(ExportPass):
        def call_operator(self, op, args, kwargs, meta):
            wrong = ops.edge.aten.tanh.default if op == ops.edge.aten.erf.default else op
            return super().call_operator(wrong, args, kwargs, meta)

    class Erf(nn.Module):
        def forward(self, x):
            return x.erf() + 1

    run = inspector.capture(Erf(), (torch.randn(8),), transform_passes=[ErfAsTanh()], out=tmp_path)
    (figures,) = (each for each in tab(page_of(run.diff()), "Stages") if isinstance(each, KeyFigures))
    shown = {each.label: each.value for each in figures.figures}
    assert (shown["edge → transformed"], shown["transformed → device"]) == ("diverged", "match")
    assert list(shown.values()) == list(run.stages().table.status)


def test_the_graph_s_time_shares_add_up_to_the_profile_s(traced):
    run = inspector.load(traced("block", "xnnpack"))
    kinds = run.profile().by("kind")
    outside_framework = kinds.share.sum() - kinds[kinds.kind == "framework"].share.sum()
    assert sum(each.share for each in page_of(run).shares["time"]()) == pytest.approx(outside_framework)


def test_a_diff_of_a_dump_without_tensors_still_has_the_graph(demo_folder):
    page = page_of(inspector.load(demo_folder / "model.etrecord", demo_folder / "timing.etdp"))
    assert page.rows and page.graphs["forward"]


def test_files_of_one_name_are_told_apart():
    files = ["/a/encoder/model.py", "/a/decoder/model.py", "C:\\a\\layers.py"]
    assert list(short_names(files).values()) == ["encoder/model.py", "decoder/model.py", "layers.py"]


def test_a_fault_in_each_of_two_methods_is_shown_for_each(tmp_path):
    torch.manual_seed(0)
    models, x = {"first": nn.Linear(4, 4), "second": nn.Linear(4, 4)}, (torch.randn(2, 4),)
    run = inspector.capture(models, dict.fromkeys(models, x), out=tmp_path / "right", timing_runs=0)
    program = (tmp_path / "right" / "model.pte").read_bytes()
    for each in models.values():
        program = program.replace(*((each.bias.detach() * k).numpy().tobytes() for k in (1, 2)))
    assert run.diff().verdict == "match"
    lowered = Lowered(program, (tmp_path / "right" / "model.etrecord").read_bytes())
    diff = Subject(None, x, lowered).run(tmp_path / "wrong", [CapturedRun(name, x) for name in models]).diff()
    assert sorted(diff.culprits.method) == ["first", "second"]
    assert "of first" in repr(diff) and "of second" in repr(diff) and "It begins" not in repr(diff)
