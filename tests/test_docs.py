"""The examples in the docs run, and their links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

import inspector

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.tutorial
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, demo_folder, tmp_path, monkeypatch):
    shutil.copytree(demo_folder, tmp_path / "artifacts")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for number, example in enumerate(examples(page)):
        path = tmp_path / f"example_{number}.py"
        path.write_text(example, encoding="utf-8")
        exec(compile(example, str(path), "exec"), namespace)


def test_the_readme_shows_what_the_demo_prints(demo_folder, command):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r"^\$ etinspect diff artifacts/\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)[1]
    printed = command("diff", demo_folder).output
    assert re.sub(r"\S*[/\\](?=demo_model)", "", printed) == shown


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", inspector.__all__)
def test_the_reference_lists_every_public_name(name):
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert f"`{name}" in reference
    if isinstance(kind := getattr(inspector, name), type) and not issubclass(kind, Exception):
        section = reference.split(f"## `{name}`")[1].split("\n## ")[0]
        assert [each for each in dir(kind) if each[0] != "_" and not re.search(f"`{each}[`(]", section)] == []
