"""Builds the runner of docs/getting-files.md against the wheel, and reads what it writes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import inspector
from tests.support.vendor_models import Cnn, example

pytestmark = pytest.mark.vendor
PAGE = Path(__file__).resolve().parents[2] / "docs" / "getting-files.md"


@pytest.mark.skipif(shutil.which("g++") is None, reason="there is no C++ compiler")
def test_the_runner_of_the_docs_builds_and_its_dump_matches(tmp_path):
    section = PAGE.read_text(encoding="utf-8").split("## In your own C++")[1]
    source, script = re.findall(r"^```(?:cpp|sh)\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[:2]
    options = {"partitioner": "xnnpack", "quantizer": "int8", "inside": True}
    inspector.capture(*example(Cnn), run=False, out=tmp_path, **options)
    (tmp_path / "runner.cpp").write_text(source)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    diff = inspector.load(tmp_path).diff()
    assert diff.verdict == "match", str(diff)
    assert {"stem", "middle", "head"} <= set(diff.table.module)
