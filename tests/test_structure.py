"""Rules of the code's layout that the import contracts cannot express."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import inspector

ROOT = Path(inspector.__file__).parent
SOURCES = {path.relative_to(ROOT): path.read_text() for path in ROOT.rglob("*.py")}
BACKEND_NAMES = re.compile(r"xnnpack|core ?ml|qnn|vulkan|neutron|openvino|tosa|ethos", re.IGNORECASE)


def code_of(source):
    """Without docstrings and the help texts of commands."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if (isinstance(node, ast.keyword) and node.arg == "help") or (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        ):
            node.value = ast.Constant("")
    return ast.unparse(tree)


def test_only_the_backends_folder_names_a_backend():
    outside = {path: code_of(text) for path, text in SOURCES.items() if path.parts[0] != "backends"}
    assert [str(path) for path, code in outside.items() if BACKEND_NAMES.search(code)] == []


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for path, text in SOURCES.items():
        for name in re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE):
            homes[name].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
