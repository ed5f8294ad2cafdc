"""Findings in words."""

import ast
import string
from importlib import import_module
from pathlib import Path

import pytest

import inspector
from inspector.findings import FilePath, Quoted, Value, place, remark
from inspector.views import wording
from inspector.views.wording import Wording, templates

MAKERS = ("remark", "warning", "doubt", "fault")
# Other code adds these to a finding after it is made.
ADDED_LATER = {"subject", "buffers", "places"}


def findings_in_the_source():
    for path in Path(inspector.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and getattr(call.func, "id", None) in MAKERS:
                first = call.args[0]
                for code in (first.body, first.orelse) if isinstance(first, ast.IfExp) else [first]:
                    if isinstance(code, ast.Constant):
                        yield code.value, {each.arg for each in call.keywords}


def test_each_finding_has_a_template_and_the_data_that_it_needs():
    found = list(findings_in_the_source())
    assert len(found) > 50
    for code, keys in found:
        fields = {name for _, name, _, _ in string.Formatter().parse(templates()[code]) if name}
        assert None in keys or {name for name in fields if "|" not in name} <= keys | ADDED_LATER, code


def test_no_two_areas_share_a_code():
    areas = [path.stem for path in Path(wording.__file__).parent.glob("[a-z]*.py")]
    codes = [code for area in areas for code in import_module(f"{wording.__name__}.{area}").TEMPLATES]
    assert len(codes) == len(set(codes))


@pytest.mark.parametrize(
    ("reader", "advice"),
    [("terminal", "pass --inputs."), ("python", "pass inputs=."), ("file", "--inputs (in Python, inputs=).")],
)
def test_advice_fits_the_place(reader, advice):
    assert Wording(reader).sentence(remark("no_inputs")).endswith(advice)


@pytest.mark.parametrize(
    ("finding", "secret", "left_out"),
    [
        (remark("all_alike", value=Value(0.4579)), "0.4579", {"values": False}),
        (remark("inputs_in", files=(FilePath("my files/x.pt"),)), "my files", {"source": False}),
        (remark("wrong_node", place=place("up", "aten.mm", "a b/model.py:3")), "model", {"source": False}),
        (remark("quoted", text=Quoted("index 7 of /home/x")), "index 7", {"values": False}),
    ],
)
def test_values_and_paths_are_left_out_by_their_type(finding, secret, left_out):
    assert secret in Wording().sentence(finding)
    assert secret not in Wording(**left_out).sentence(finding)


def test_a_name_keeps_its_case_and_its_braces():
    assert Wording().sentence(remark("random_operator", op="aten.{rand}")).startswith("aten.{rand} is")
