"""Models and their inputs from files. Unlike the rest of the inspector, this trusts a `.pt2`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.errors import InspectorError, summary
from inspector.formats.source import open_source
from inspector.formats.tensors.tensor_files import read_tensor_file
from inspector.inputs.values import flat_leaves
from inspector.lowering.quiet import quietly
from inspector.replay.tensors import as_value


def _is_exported_file(path: str | os.PathLike[str]) -> bool:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            return any(
                name.endswith(("archive_format", "serialized_exported_program.json"))
                for name in archive.namelist()
            )
    except (OSError, zipfile.BadZipFile):
        return False


def is_offered_as_exported(path: str | os.PathLike[str]) -> bool:
    """The name decides, not the content: a file that passes for a record must never be unpickled."""
    if Path(path).suffix.lower() == ".pt2":
        return True
    if _is_exported_file(path):
        raise InspectorError(
            f"{Path(path).name} holds an exported program, and loading one can run code. "
            "If you trust it, give it a name that ends in .pt2."
        )
    return False


def load_exported(path: str | os.PathLike[str]) -> ExportedProgram:
    name = open_source(path).name
    if not _is_exported_file(path):
        raise InspectorError(
            f"{name} is not an exported program. Pass the .pt2 that torch.export.save wrote."
        )
    with quietly():
        # This registers the operators of quantized programs.
        import_module("executorch.exir")
        try:
            with Path(path).expanduser().open("rb") as stream:
                return torch.export.load(stream)
        except Exception as error:
            raise InspectorError(
                f"{name} cannot be loaded ({summary(error)}). "
                "Export it with this torch, or import its operators."
            ) from error


def load_run(program: ExportedProgram, paths: Sequence[str]) -> Any:
    """One run's `(args, kwargs)`, from files that hold its inputs in order."""
    leaves = [as_value(leaf) for path in paths for leaf in flat_leaves(read_tensor_file(open_source(path)))]
    spec = program.call_spec.in_spec
    if len(leaves) != spec.num_leaves or not all(
        isinstance(v, torch.Tensor | int | float | None) for v in leaves
    ):
        raise InspectorError(
            f"{', '.join(paths)}: the method takes {spec.num_leaves} tensors or numbers, and these "
            "are not that. Pass .pt, .npy, .npz or .safetensors files."
        )
    return pytree.tree_unflatten(leaves, spec)
