"""Each private name of torch or ExecuTorch that the source uses still exists, and still does its job.

The uses are found in the source. A full name, such as `torch._ops.OpOverload`, is simply looked up.
An attribute of an object, such as `program._state_dict`, needs a check in `ATTRIBUTES`.
"""

import ast
import importlib.util
import pkgutil
import re
from pathlib import Path

import pytest
import torch

import inspector

PACKAGE = Path(inspector.__file__).parent
LIBRARY_NAME = re.compile(r"(?<![\w.])(?:torch|torchao|executorch)(?:\.\w+)+")
LOGGERS = {"torch.__trace"}
NAMED_TUPLE = {"_asdict", "_fields", "_replace"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def imported_names(tree):
    """What each imported name stands for: `pytree` for `torch.utils._pytree`."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        elif isinstance(node, ast.Import):
            names |= {each.asname or each.name: each.name for each in node.names}
    return names


def full_name(node, imports):
    if isinstance(node, ast.Attribute):
        return (owner := full_name(node.value, imports)) and f"{owner}.{node.attr}"
    return imports.get(node.id) if isinstance(node, ast.Name) else None


def own_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
            yield node.attr
        elif isinstance(node, ast.ClassDef):
            yield from (ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign))


def private_uses(sources):
    """The full names with a private part, and the private attributes of objects that are not ours."""
    names, attributes, own = set(), set(), set()
    for tree in map(ast.parse, sources):
        imports = imported_names(tree)
        names.update(imports.values())
        own.update(own_names(tree))
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                name = full_name(node, imports)
                (names if name else attributes).add(name or node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                names.update(LIBRARY_NAME.findall(node.value))
            elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
                attributes.add(str(getattr(node.args[1], "value", "")))
    return (
        {name for name in names if LIBRARY_NAME.fullmatch(name) and any(map(is_private, name.split(".")))},
        set(filter(is_private, attributes)) - own - NAMED_TUPLE,
    )


NAMES, USED_ATTRIBUTES = private_uses(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))


def exported_linear():
    return torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),))


def check_state_dict():
    program, replacement = exported_linear(), {}
    program._state_dict = replacement
    assert program.state_dict is replacement


def check_schema():
    from executorch.exir.dialects._ops import ops

    assert torch.ops.aten.add_.Tensor._schema.is_mutable
    for operator in (torch.ops.aten.add.Tensor, ops.edge.aten.add.Tensor):
        arguments = [(each.name, each.kwarg_only) for each in operator._schema.arguments]
        assert arguments == [("self", False), ("other", False), ("alpha", True)]


def check_tensor_data():
    from executorch.exir import ExecutorchBackendConfig, to_edge

    manager = to_edge(exported_linear()).to_executorch(ExecutorchBackendConfig(external_constants=True))
    assert [bytes(each)[4:6] for each in manager._tensor_data.values()] == [b"FT"]


def check_client():
    from distributed.cfexecutor import ClientExecutor

    assert ClientExecutor(client := object())._client is client


def check_op():
    from executorch.exir.dialects._ops import ops

    assert ops.edge.aten.add.Tensor._op is torch.ops.aten.add.Tensor


def check_exception_list():
    from executorch.exir import EdgeCompileConfig

    allowed = [torch.ops.aten.erfinv.default]
    assert EdgeCompileConfig(_core_aten_ops_exception_list=allowed)._core_aten_ops_exception_list == allowed


def check_tag_module():
    """Arm's partitioner needs packages that may be absent, so its source is read and not imported."""
    (backends,) = importlib.util.find_spec("executorch.backends").submodule_search_locations
    tree = ast.parse(Path(backends, "arm", "tosa", "partitioner.py").read_text("utf-8"))
    (method,) = (each for each in ast.walk(tree) if getattr(each, "name", "") == "_tag_module")
    assert [each.arg for each in method.args.args][3] == "reporter"


ATTRIBUTES = {
    "_tag_module": check_tag_module,
    "_op": check_op,
    "_core_aten_ops_exception_list": check_exception_list,
    "_client": check_client,
    "_state_dict": check_state_dict,
    "_schema": check_schema,
    "_tensor_data": check_tensor_data,
}


@pytest.mark.parametrize("name", sorted(NAMES))
def test_a_private_name_exists(name):
    if name in LOGGERS:
        assert torch._logging._internal.trace_log.name == name
    else:
        pkgutil.resolve_name(name)


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_private_attribute_does_its_job(name):
    ATTRIBUTES[name]()


def test_each_private_attribute_in_use_has_a_check():
    assert set(ATTRIBUTES) == USED_ATTRIBUTES


def test_the_search_finds_each_form_of_use():
    source = (
        "import os, torch\n"
        "from torch.utils import _pytree as pytree\n"
        "def _ours(x): x._ours, x._read, getattr(x, '_asked', 0), os._exit, pytree.leaves, torch._C._f\n"
        "PICKLED = 'torch._utils._rebuild'\n"
    )
    names = {"utils._pytree", "utils._pytree.leaves", "_C", "_C._f", "_utils._rebuild"}
    assert private_uses([source]) == ({f"torch.{name}" for name in names}, {"_read", "_asked"})
