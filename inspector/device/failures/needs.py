"""What a program needs from the runtime, and which of ExecuTorch's libraries has each part."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from inspector.backends import backend_of
from inspector.findings import Cause, FilePath, Finding, Phase, fault
from inspector.formats.files import Files
from inspector.formats.program import PlannedTensor, Program
from inspector.formats.source import open_source

KERNEL_COLUMNS = ("kind", "name", "library", "calls", "methods")
# By CMake target: the wheel's files that list its kernels. A library holds each kernel's name as a C string.
_LISTINGS = {
    "portable_ops_lib": ("kernels/portable/*.yaml",),
    "quantized_ops_lib": ("kernels/quantized/quantized.yaml",),
    "executorch": ("lib/libexecutorch.*",),
    "optimized_native_cpu_ops_lib": ("lib/*kernels_optimized.*", "extension/pybindings/_[Cp]*.so"),
    "custom_ops": ("extension/llm/custom_ops/*custom_ops_aot_lib.*",),
}
_DECLARED = re.compile(r"^- (?:op|func): ([\w:.]+)", re.MULTILINE)
_COMPILED = re.compile(rb"::[\w.]{1,80}\0")


@cache
def _wheel_folders() -> tuple[Path, ...]:
    spec = find_spec("executorch")
    return tuple(map(Path, spec.submodule_search_locations or ())) if spec else ()


@cache
def _kernels_in(path: Path) -> frozenset[str]:
    if path.suffix == ".yaml":
        names = _DECLARED.findall(path.read_text("utf-8"))
        return frozenset(name if "::" in name else f"aten::{name}" for name in names)
    data = open_source(path).data
    # Searching for the separator is quick. The namespace is what stands before it.
    around = (bytes(data[max(each.start() - 40, 0) : each.end() - 1]) for each in _COMPILED.finditer(data))
    return frozenset(each.rpartition(b"\0")[2].decode("latin-1") for each in around)


@cache
def library_of(kernel: str) -> str | None:
    """The library of the installed ExecuTorch that has the kernel, such as `aten::add.out`."""
    if kernel.startswith("executorch_prim::"):
        return "executorch"
    for library, patterns in _LISTINGS.items():
        paths = (path for folder in _wheel_folders() for each in patterns for path in folder.glob(each))
        if any(kernel in _kernels_in(path) for path in paths):
            return library
    return None


def kernel_rows(program: Program) -> list[dict[str, Any]]:
    """One for each backend and each operator. `library` is `None` where no shipped library has it."""
    calls = Counter(
        (each.kind, each.name, plan.name)
        for plan in program.methods.values()
        for each in plan.instructions
        if each.kind in ("kernel", "delegate")
    )
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for (called, name, method), count in sorted(calls.items()):
        kind, library = (
            ("operator", library_of(name)) if called == "kernel" else ("backend", backend_of(name).library)
        )
        row = rows.setdefault(
            (kind, name), {"kind": kind, "name": name, "library": library, "calls": 0, "methods": []}
        )
        row["calls"] += count
        row["methods"].append(method)
    return list(rows.values())


def unshipped_kernels(program: Program) -> list[str]:
    """Empty where ExecuTorch is not installed, since nothing is known then."""
    rows = kernel_rows(program) if _wheel_folders() else []
    return [row["name"] for row in rows if row["kind"] == "operator" and not row["library"]]


def missing_weights(files: Files) -> Finding | None:
    plans = files.program.methods.values() if files.program else ()
    tensors = (each for plan in plans for each in plan.values if isinstance(each, PlannedTensor))
    absent = tuple(
        dict.fromkeys(
            t.qualified_name or "" for t in tensors if t.external and t.qualified_name not in files.data
        )
    )
    if not absent or files.program is None:
        return None
    found = fault("weights_missing", Cause.FILES, program=FilePath(files.program.name), weights=absent)
    return found.with_remedy("add_data_file").at(Phase.LOAD).about(names=absent)
