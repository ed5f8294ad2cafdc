"""Keeps where each run started from, so that its tensors can be replayed later."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from typing import IO, Any

import torch

from inspector.diff.walk import Start
from inspector.replay.tensors import dtype_name, torch_dtype

# A cache is copied for every run. Past this much, the copies go to a temporary file.
MEMORY_BYTES = 2**26


class StartStore:
    def __init__(self) -> None:
        self._held = 0
        self._file: IO[bytes] | None = None

    def keep(self, start: Start) -> Callable[[], Start]:
        sides = (start.own, start.reference)
        kept = {id(value): value for side in sides for value in side.values()}
        fetchers = {key: self._keep(value) for key, value in kept.items()}
        keys = [{name: id(value) for name, value in side.items()} for side in sides]

        def fetch() -> Start:
            values = {key: fetcher() for key, fetcher in fetchers.items()}
            return Start(*({name: values[key] for name, key in side.items()} for side in keys))

        return fetch

    def _keep(self, value: Any) -> Callable[[], Any]:
        self._held += value.nbytes if isinstance(value, torch.Tensor) else 0
        if not isinstance(value, torch.Tensor) or not value.numel() or self._held <= MEMORY_BYTES:
            return lambda: value
        return self._spill(value)

    def _spill(self, tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
        file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        offset, length, dtype, shape = file.seek(0, 2), tensor.nbytes, dtype_name(tensor), tensor.shape
        file.write(tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data)

        def read() -> torch.Tensor:
            file.seek(offset)
            return torch.frombuffer(bytearray(file.read(length)), dtype=torch_dtype(dtype)).reshape(shape)

        return read
