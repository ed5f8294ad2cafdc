"""Reads samples one at a time, from an iterable or a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from inspector.device.generate import with_first_position
from inspector.errors import InspectorError, summary
from inspector.findings import Finding, Quoted, remark, warning
from inspector.formats.discover import open_inputs
from inspector.inputs.calls import Call
from inspector.inputs.values import InputMismatchError, read_sources
from inspector.ir.graph import ExportedGraph
from inspector.replay.tensors import as_value

_SUFFIXES = (".pt", ".pth", ".npy", ".npz", ".safetensors", ".bin", ".raw")
_LABEL_KEYS = ("label", "labels")
# An iterator that raises this often in a row will never give another sample.
_MOST_FAILURES = 100


@dataclass(frozen=True)
class Sample:
    """`inputs` has a value for each input of the graph, unless the sample has a `failure`."""

    index: int
    name: str | None
    inputs: tuple[Any, ...] = ()
    label: Any = None
    failure: Finding | None = None


class Samples:
    def __init__(self, given: Any, program: ExportedGraph, labeled: bool) -> None:
        if isinstance(given, str | os.PathLike):
            given = _entries(Path(given).expanduser())
        is_data_set = isinstance(given, Iterable) or hasattr(given, "__getitem__")
        if isinstance(given, torch.Tensor | np.ndarray | Mapping) or not is_data_set:
            raise InspectorError(
                f"The samples are a {type(given).__name__}. Pass a DataLoader, a list or any other iterable "
                "of samples, or a folder. For a tensor with a sample in each row, pass tensor.split(1)."
            )
        self._given, self._program, self._labeled = given, program, labeled
        # Why the samples ended early, once they have.
        self.stop: Finding | None = None
        self.total: int | None = None
        # A loader over a stream has a `__len__` that raises.
        with suppress(TypeError):
            self.total = len(given) if isinstance(given, Sized) else None

    def __iter__(self) -> Iterator[Sample]:
        read, failures = self._reader(), 0
        for index in count():
            try:
                item = read(index)
            except StopIteration:
                # A generator is finished once it has raised, however many samples it had left.
                if failures and index != self.total:
                    self.stop = warning("samples_ended_at_failure", index=index - 1)
                return
            except Exception as error:  # A loader goes on after an item that it cannot read.
                failures += 1
                yield Sample(index, None, failure=remark("unread_sample", reason=Quoted(summary(error))))
                if failures >= _MOST_FAILURES and index >= (self.total or 0):
                    self.stop = warning("samples_kept_failing", count=failures)
                    return
            else:
                failures = 0
                yield self._sample(index, item)

    def _reader(self) -> Callable[[int], Any]:
        """Gives the sample of each index in turn, and raises `StopIteration` after the last."""
        if isinstance(self._given, Iterable):
            items = iter(self._given)
            return lambda index: next(items)

        # Python's own iteration by index ignores the length, and never gets past an index that raises.
        def by_index(index: int) -> Any:
            if index == self.total:
                raise StopIteration
            try:
                return self._given[index]
            except IndexError:
                if self.total is None:
                    raise StopIteration from None
                raise

        return by_index

    def _sample(self, index: int, item: Any) -> Sample:
        name = Path(item).name if isinstance(item, str | os.PathLike) else None
        try:
            if name is not None:
                item = read_sources(open_inputs(_entries(Path(item)) if Path(item).is_dir() else item))
            inputs, label = _split(item) if self._labeled else (item, None)
            call = with_first_position(Call.of(self._trimmed(inputs)), self._program)
            values = call.bind(self._program)
            flat = tuple(_own(values[each.name]) for each in self._program.user_inputs)
            return Sample(index, name, flat, pytree.tree_map(_own, label))
        except (InputMismatchError, InspectorError) as error:
            return Sample(index, name, failure=remark("unread_sample", reason=Quoted(str(error))))

    def _trimmed(self, inputs: Any) -> Any:
        """A batch often has more keys than the model takes."""
        names = {each.name for each in self._program.user_inputs if not each.is_constant}
        return (
            {key: inputs[key] for key in names}
            if isinstance(inputs, Mapping) and names < set(inputs)
            else inputs
        )


def _split(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping) and (key := next((each for each in _LABEL_KEYS if each in item), None)):
        return {name: value for name, value in item.items() if name != key}, item[key]
    if isinstance(item, list | tuple) and len(item) > 1:
        return item[0] if len(item) == 2 else tuple(item[:-1]), item[-1]
    raise InputMismatchError("a labeled sample is (inputs, label), or a dictionary with the key 'label'")


def _own(item: Any) -> Any:
    """A loader may reuse its tensors, and a slice would be pickled with all that it was cut from."""
    value = as_value(item)
    return value.clone() if isinstance(value, torch.Tensor) else value


def _entries(folder: Path) -> list[Path]:
    """Its tensor files and folders, with 2 before 10."""
    if not folder.is_dir():
        raise InspectorError(f"{folder} is no folder. Name one that holds a file for each sample.")
    visible = (each for each in folder.iterdir() if not each.name.startswith("."))
    found = [each for each in visible if each.is_dir() or each.suffix.lower() in _SUFFIXES]
    if not found:
        raise InspectorError(f"{folder} holds no samples. Save each as one of: {', '.join(_SUFFIXES)}.")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))
