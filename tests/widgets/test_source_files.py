"""Which source files the explorer shows whole, and how it cites a notebook's cell."""

from types import SimpleNamespace

import pytest

from inspector.ir.graph import make_node
from inspector.ir.origin import Origins
from inspector.views.explorer.source import cell_names, files_at_hand
from inspector.views.render.audience import Audience


def method_with(frames, modules=""):
    trace = "".join(
        f'  File "{file}", line {line}, in {name}\n    {text}\n' for file, line, name, text in frames
    )
    node = make_node(
        "n", "aten.add.Tensor", (), ("n",), 1, {"stack_trace": trace, "nn_module_stack": modules}
    )
    return SimpleNamespace(program=SimpleNamespace(graph=SimpleNamespace(nodes=[node])), origins=Origins())


@pytest.mark.parametrize(
    ("name", "content", "source", "is_shown"),
    [
        ("net.py", b"import torch\n  x + 1", True, True),
        ("net.py", b"\xef\xbb\xbfimport torch\r\n  x + 1", True, True),
        ("net.py", b"import torch\n  x + 2", True, False),
        ("net.py", b"import torch", True, False),
        ("net.py", b"import torch\n  x + 1", False, False),
        ("net.txt", b"import torch\n  x + 1", True, False),
    ],
)
def test_a_python_file_is_shown_whole_if_it_agrees_with_the_record(tmp_path, name, content, source, is_shown):
    (tmp_path / name).write_bytes(content)
    found = files_at_hand([method_with([(tmp_path / name, 2, "forward", "x + 1")])], Audience(source=source))
    assert found == ({str(tmp_path / name): ["import torch", "  x + 1"]} if is_shown else {})


def test_a_cell_is_cited_by_its_class_and_method():
    cell = "/tmp/ipykernel_71/1821178797.py"
    frames = [
        (cell, 20, "forward", "self.block(x)"),
        (cell, 9, "forward", "self.mix(x)"),
        (cell, 5, "mix", "x + 1"),
    ]
    method = method_with(frames, "L__self__,,__main__.Net;L__self__block,block,__main__.Block")
    audience = Audience(cells=lambda: cell_names([method]))
    cited = [audience.cite(f"{cell}:{line}") for line in (20, 9, 5, 1)]
    assert cited == ["Net.forward:20", "Block.forward:9", "Block.mix:5", "notebook cell:1"]
