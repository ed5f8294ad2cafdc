"""Turns inputs, in any form that users have them, into values for a method's placeholders."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from inspector.formats.source import Source
from inspector.formats.tensors.stored import StoredTensor, dense_strides, item_size
from inspector.formats.tensors.tensor_files import RawTensor, read_tensor_file
from inspector.formats.tensors.torch_file import Skipped
from inspector.ir.graph import ExportedGraph, TensorMeta, UserInput
from inspector.replay.tensors import as_value, dtype_name, load_tensor, torch_dtype


class InputMismatchError(Exception):
    """The inputs do not fit the method. The message says how."""


def read_sources(given: Any) -> Any:
    """The inputs with each file replaced by its content."""
    if isinstance(given, Source):
        return read_tensor_file(given)
    if type(given) in (list, tuple):
        return type(given)(map(read_sources, given))
    return {key: read_sources(item) for key, item in given.items()} if type(given) is dict else given


def bind_inputs(program: ExportedGraph, given: Any) -> dict[str, Any]:
    """Values by placeholder for one run. Inputs that export fixed to a constant may be left out."""
    expected = program.user_inputs
    variable = [each for each in expected if not each.is_constant]
    values = {each.name: each.constant for each in expected if each.is_constant}
    if (
        isinstance(given, Mapping)
        and variable
        and {each.name for each in variable} <= set(given) <= {e.name for e in expected}
        and not any(isinstance(item, Mapping | list | tuple) for item in given.values())
    ):
        leaves = [given[each.name] for each in variable]
    else:
        leaves = _leaves_in_order(given, program.input_structure)
    if len(leaves) not in (len(expected), len(variable)):
        names = ", ".join(each.name for each in expected)
        raise InputMismatchError(
            f"the method takes {len(expected)} inputs ({names}), and these are {len(leaves)}"
        )
    for each, leaf in zip(expected if len(leaves) == len(expected) else variable, leaves, strict=True):
        if not each.is_constant:
            values[each.name] = _fit(leaf, each, program.graph.tensors.get(each.name))
    return values


def flat_leaves(given: Any, structure: Any = None) -> list[Any]:
    """A dictionary's leaves come in the order that export saw, where its keys are the same."""
    if isinstance(given, Mapping):
        known = isinstance(structure, dict) and set(structure) == set(given)
        keys = list(structure if known else given)
        return [leaf for key in keys for leaf in flat_leaves(given[key], structure[key] if known else None)]
    if isinstance(given, list | tuple):
        parts = (
            structure if isinstance(structure, list) and len(structure) == len(given) else [None] * len(given)
        )
        return [leaf for item, part in zip(given, parts, strict=True) for leaf in flat_leaves(item, part)]
    leaves: list[Any] = pytree.tree_leaves(given)
    return leaves


def _leaves_in_order(given: Any, structure: Any) -> list[Any]:
    if not (isinstance(structure, list) and len(structure) == 2 and isinstance(structure[0], list)):
        return flat_leaves(given)
    args, kwargs = structure
    if isinstance(given, Mapping):
        if len(args) == 1 and isinstance(args[0], dict) and set(args[0]) == set(given):
            return flat_leaves(given, args[0])
        if not args and isinstance(kwargs, dict) and set(kwargs) == set(given):
            return flat_leaves(given, kwargs)
        return flat_leaves([given[key] for key in _numbered(given)])
    if (
        isinstance(given, Sequence)
        and len(given) == 2
        and isinstance(given[0], list | tuple)
        and isinstance(given[1], Mapping)
    ):
        return flat_leaves(given, structure)
    return flat_leaves(given, [*args, kwargs] if kwargs else args)


def _numbered(given: Mapping[Any, Any]) -> list[Any]:
    """Keys such as `arr_0` give an order. Other names that the method lacks would be a guess."""
    numbers = {key: re.search(r"\d{1,9}$", str(key)) for key in given}
    if len(given) > 1 and not all(numbers.values()):
        raise InputMismatchError(
            f"the names {', '.join(map(str, given))} are not those of the method's inputs"
        )
    return sorted(given, key=lambda key: int(found[0]) if (found := numbers[key]) else 0)


def _fit(leaf: Any, holder: UserInput, meta: TensorMeta | None) -> Any:
    if isinstance(leaf, Skipped):
        raise InputMismatchError(f"input {holder.name} is a pickled {leaf.name}, which is not loaded")
    if isinstance(leaf, RawTensor) and meta is not None:
        return _from_raw(leaf.source, holder, meta)
    value = as_value(leaf)
    if meta is None:
        if not isinstance(value, int | float | torch.Tensor):
            raise InputMismatchError(f"input {holder.name} is a {type(value).__name__}, not a number")
        return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if isinstance(value, int | float) and not meta.sizes:
        return torch.tensor(value, dtype=torch_dtype(meta.dtype))
    if not isinstance(value, torch.Tensor):
        raise InputMismatchError(
            f"input {holder.name} is a {type(value).__name__}, and the method takes {meta}"
        )
    if not meta.admits(dtype_name(value), tuple(value.shape)):
        shown = TensorMeta(dtype_name(value), tuple(value.shape))
        raise InputMismatchError(f"input {holder.name} is {shown}, and the method takes {meta}")
    return value


def _from_raw(source: Source, holder: UserInput, meta: TensorMeta) -> torch.Tensor:
    fixed = math.prod(size for size in meta.sizes if size is not None) * item_size(meta.dtype)
    free, rest = divmod(len(source), max(fixed, 1))
    dynamic = meta.sizes.count(None)
    if rest or dynamic > 1 or (not dynamic and free != 1):
        raise InputMismatchError(
            f"the {len(source):,} raw bytes of {source.name} do not make input {holder.name}, {meta}"
        )
    sizes = tuple(free if size is None else size for size in meta.sizes)
    return load_tensor(StoredTensor(meta.dtype, sizes, dense_strides(sizes, meta.dim_order), source))
