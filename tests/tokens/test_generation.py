"""Generating tokens in a capture, and the views of them."""

import json
import zipfile

import pytest
import torch
from playwright.sync_api import expect

import inspector
from inspector.demo.language_demo import FIRST_WRONG_POSITION, PROMPT, STEPS
from inspector.errors import InspectorError
from tests.support.browser import browser, open_report  # noqa: F401
from tests.support.language import Language
from tests.support.report_content import readable_text

PROMPT_INPUTS = torch.tensor([[3, 1, 4]]), torch.arange(3)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    out = tmp_path_factory.mktemp("generated")
    inspector.capture(Language().eval(), PROMPT_INPUTS, generate=4, out=out)
    return out


@pytest.fixture(scope="module")
def language_demo(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("language_demo")
    return out, command("demo", "--language", "--out", out)


def greedy(model, tokens, count):
    chosen, start = [], 0
    for _ in range(count):
        logits = model(tokens, torch.arange(start, start + tokens.numel()))
        start, tokens = start + tokens.numel(), logits[:, -1:].argmax(-1)
        chosen.append(int(tokens))
    return chosen


def test_each_step_is_given_the_devices_last_token(generated):
    run = inspector.load(generated)
    table = run.tokens().table
    assert (run.diff().verdict, list(table.run)) == ("match", [0, 0, 0, 1, 2, 3, 4])
    with torch.no_grad():
        assert list(table.device_token[2:]) == greedy(Language(), PROMPT_INPUTS[0], 5)


def test_a_finished_program_generates_the_same(generated, tmp_path):
    again = inspector.capture(generated / "model.pte", PROMPT_INPUTS[0], generate=4, out=tmp_path)
    assert list(again.tokens().table.device_token) == list(
        inspector.load(generated).tokens().table.device_token
    )


def test_a_program_of_executorchs_exporter_generates(samples, tmp_path):
    with zipfile.ZipFile(samples / "language-models" / "healthy.zip") as archive:
        archive.extractall(tmp_path, ["model.pte", "etrecord.bin"])
    run = inspector.capture(tmp_path / "model.pte", PROMPT_INPUTS[0], generate=4, out=tmp_path / "run")
    assert (run.diff().verdict, list(run.tokens().table.position)) == ("match", [2, 3, 4, 5, 6])


def test_a_full_cache_is_named(generated, tmp_path):
    with pytest.raises(InspectorError, match="ran 13 steps after the prompt"):
        inspector.capture(generated / "model.pte", PROMPT_INPUTS[0], generate=20, out=tmp_path)


@pytest.mark.parametrize("files", [["."], ["model.etrecord", "run.etdp", "run.bin"]])
def test_prefill_and_decode_are_timed_apart(generated, files):
    run = inspector.load(*(generated / name for name in files))
    profile = run.profile()
    phases = profile.phases.set_index("phase")
    assert list(phases.tokens / phases.runs) == [3, 1]
    assert list(profile.steps.position[:5]) == [0, 3, 4, 5, 6]
    decode = profile.steps.query("phase == 'decode'")
    assert phases.tokens_per_second["decode"] == pytest.approx(1e9 / decode.time.mean())
    assert not any("first run" in note for note in profile.notes)
    assert [run.profile(phase=each).runs for each in phases.index] == list(phases.runs)


def test_timings_alone_cannot_tell_the_phases(generated):
    with pytest.raises(InspectorError, match="No run is known to be a prefill"):
        inspector.load(generated / "timing.etdp").profile(phase="prefill")


def test_a_model_without_tokens_is_refused(traced, command):
    result = command("tokens", traced("convnet"))
    assert (result.exit_code, "no run of a language model" in result.stderr) == (2, True)


@pytest.mark.slow
def test_the_demo_finds_the_first_wrong_token(language_demo, command, tmp_path):
    folder, printed = language_demo
    assert "layers.0.attention.angles" in printed.stdout
    assert "the model was right in PyTorch" in printed.stdout
    result = command("tokens", folder, "--json", tmp_path / "tokens.json")
    document = json.loads((tmp_path / "tokens.json").read_text())
    rows = document["rows"]
    assert (result.exit_code, len(rows)) == (1, PROMPT + STEPS)
    assert next(row["position"] for row in rows if row["kl"] > 1e-6) == FIRST_WRONG_POSITION
    differing = [row["position"] for row in rows if row["device_token"] != row["reference_token"]]
    assert document["first_difference"] == differing[0]


@pytest.mark.slow
def test_a_report_without_values_does_not_spell_out_the_text(language_demo, tmp_path):
    folder, _ = language_demo
    tokens = inspector.load(folder).tokens()
    for tensors in (True, False):
        # The demo's source holds the text too.
        report = tokens.report(tmp_path / f"{tensors}.html", tensors=tensors, source=False)
        assert ("nonsense" in readable_text(report.read_text())) is tensors


@pytest.mark.slow
def test_a_token_leads_to_its_steps_rows(language_demo, open_report):  # noqa: F811
    page = open_report(language_demo[0] / "report.html")
    expect(page.get_by_text("Error by layer and position")).to_be_visible()
    page.locator(".etx-shaded .etx-marked").first.click()
    folding = page.get_by_role("button", name="Fold runs")
    expect(folding).to_have_attribute("aria-pressed", "true")
    footer = page.locator("footer", has=folding).last
    expect(footer).to_contain_text(" of ")
    folding.click()
    expect(footer).not_to_contain_text(" of ")
