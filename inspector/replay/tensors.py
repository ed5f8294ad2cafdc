"""Stored tensors as torch tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from inspector.errors import InspectorError
from inspector.formats.tensors.stored import StoredTensor

# As torch aligns its own tensors. A matrix product can round otherwise on another alignment.
_ALIGNMENT = 64
# Torch cannot compute with the quantized types; their bytes are plain integers.
_STAND_INS = {
    "qint8": "int8",
    "quint8": "uint8",
    "qint32": "int32",
    "bits16": "int16",
    "quint4x2": "uint8",
    "quint2x4": "uint8",
}


def torch_dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, _STAND_INS.get(name, name), None)
    if not isinstance(dtype, torch.dtype):
        raise InspectorError(f"This torch has no dtype {name}. Upgrade torch.")
    return dtype


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def load_tensor(stored: StoredTensor) -> torch.Tensor:
    """A copy: the file's pages are read-only and may be unaligned, and need not stay in memory."""
    if flaw := stored.flaw:
        raise InspectorError(f"A tensor in {stored.source.name} {flaw}. Copy the file again.")
    dtype, length = torch_dtype(stored.dtype), stored.byte_length
    if not length:
        return torch.empty(stored.sizes, dtype=dtype)
    raw = _aligned_copy(stored.data)
    stored.source.release_pages(stored.offset, length)
    flat = raw != 0 if dtype == torch.bool else raw.view(dtype)
    return flat.as_strided(stored.sizes, stored.strides)


def _aligned_copy(data: memoryview) -> torch.Tensor:
    """NumPy allocates it, because NumPy asks for huge pages, which fill four times as fast."""
    room = np.empty(len(data) + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    copy = room[start : start + len(data)]
    copy[:] = np.frombuffer(data, np.uint8)
    return torch.from_numpy(copy)


def as_value(item: Any) -> Any:
    """A tensor from any form that one comes in. Other things stay as they are."""
    if isinstance(item, StoredTensor):
        return load_tensor(item)
    if isinstance(item, np.ndarray):
        return torch.from_numpy(item.astype(item.dtype.newbyteorder("=")))
    if isinstance(item, np.generic):
        return item.item()
    return item.detach().cpu() if isinstance(item, torch.Tensor) else item
