"""The shape of the package, read from its source."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(folder.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in (ROOT / "inspector", ROOT / "widgets" / "inspector_widgets")
    for path in folder.rglob("*.py")
}


def imported_by(path):
    """Also the imports inside functions, and those for types."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_modules_import_each_other_in_a_circle():
    imports = {name: set(imported_by(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert "inspector.api.session" in imports["inspector.api.run"]
    graphlib.TopologicalSorter(imports).prepare()


@pytest.mark.parametrize("folder", ["api", "cli", "views"])
def test_no_object_reads_the_private_field_of_another(folder):
    reads = {
        ast.unparse(node)
        for path in (ROOT / "inspector" / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) not in ("self", "cls", "super()")
    }
    # `view_of` is the one way behind a public object.
    assert reads <= {"result._view"}
