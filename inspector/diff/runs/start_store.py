"""Keeps where each run started from, so that its tensors can be replayed later.

A run changes a few slots of a cache, so a buffer is kept as a checkpoint and the changes since.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import torch

from inspector.diff.walk import Start
from inspector.numerics.metrics import comparable
from inspector.replay.tensors import dtype_name, torch_dtype

# Past this much, checkpoints go to a temporary file.
MEMORY_BYTES = 2**26
# Once the changes since a checkpoint are this share of the tensor, a new checkpoint is no larger.
_CHANGED_SHARE = 0.25


@dataclass(frozen=True)
class _Version:
    checkpoint: Callable[[], Any]
    # The flat positions and the new values of each change since.
    changes: tuple[tuple[torch.Tensor, torch.Tensor], ...] = ()

    def restored(self) -> Any:
        value = self.checkpoint()
        if self.changes:
            value = value.clone(memory_format=torch.contiguous_format)
        for positions, values in self.changes:
            value.view(-1)[positions] = values
        return value


class StartStore:
    def __init__(self) -> None:
        self._held = 0
        self._file: IO[bytes] | None = None
        # By side and name.
        self._latest: dict[tuple[int, str], tuple[Any, _Version]] = {}

    def keep(self, start: Start) -> Callable[[], Start]:
        own = {name: self._version((0, name), value) for name, value in start.own.items()}
        # The walk replays once for both sides where they hold the very same tensor.
        other = {n: self._version((1, n), v) for n, v in start.reference.items() if v is not start.own.get(n)}

        def fetch() -> Start:
            values = {name: each.restored() for name, each in own.items()}
            return Start(values, values | {name: each.restored() for name, each in other.items()})

        return fetch

    def _version(self, key: tuple[int, str], value: Any) -> _Version:
        before, version = self._latest.get(key, (value, None))
        if version and comparable(value, before) and value.dtype == before.dtype:
            flat = value.reshape(-1)
            positions = (flat != before.reshape(-1)).nonzero().flatten()
            count = len(positions) + sum(len(each) for each, _ in version.changes)
            fits = count < _CHANGED_SHARE * value.numel()
            version = (
                _Version(version.checkpoint, (*version.changes, (positions, flat[positions])))
                if fits
                else None
            )
        else:
            version = None
        self._latest[key] = value, version or _Version(self._checkpoint(value))
        return self._latest[key][1]

    def _checkpoint(self, value: Any) -> Callable[[], Any]:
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
