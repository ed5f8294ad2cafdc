"""Model inputs as people save them: `.pt`, `.npy`, `.npz`, `.safetensors`, or raw bytes."""

from __future__ import annotations

import json
import operator
import tokenize
from dataclasses import dataclass
from typing import Any

from numpy.lib import format as npy

from inspector.errors import InspectorError
from inspector.formats.archive import Archive, is_zip
from inspector.formats.source import Source
from inspector.formats.tensors.stored import StoredTensor, dense_strides
from inspector.formats.tensors.torch_file import is_torch_file, read_torch_file

_NPY_MAGIC = b"\x93NUMPY"
_SAFETENSORS_DTYPES = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "BF16": "bfloat16",
    "BOOL": "bool",
}
_MALFORMED = (
    ValueError,
    TypeError,
    KeyError,
    IndexError,
    AttributeError,
    RecursionError,
    SyntaxError,
    tokenize.TokenError,
)


@dataclass(frozen=True)
class RawTensor:
    """Bytes with no header, as device runners take them. The graph gives their shape and dtype."""

    source: Source


def is_tensor_file(source: Source) -> bool:
    return is_torch_file(source) or _is_npy(source) or _is_npz(source) or _is_safetensors(source)


def read_tensor_file(source: Source) -> Any:
    """A tensor, or containers of tensors and scalars."""
    if not len(source):
        raise InspectorError(f"{source.name} is empty. Save the inputs again.")
    try:
        if _is_npy(source):
            return _read_npy(source)
        if _is_npz(source):
            archive = Archive(source)
            return {name.removesuffix(".npy"): _read_npy(archive.member(name)) for name in archive.names}
        if _is_safetensors(source):
            return _read_safetensors(source)
    except _MALFORMED as error:
        raise InspectorError(f"{source.name} cannot be read as tensors: {error}. Save it again.") from None
    pickled = source.name.lower().endswith((".pt", ".pth", ".pkl"))
    return read_torch_file(source) if pickled or is_torch_file(source) else RawTensor(source)


def _is_npy(source: Source) -> bool:
    return bytes(source.data[:6]) == _NPY_MAGIC


def _is_npz(source: Source) -> bool:
    if not is_zip(source):
        return False
    first_name = bytes(source.data[30 : 30 + int.from_bytes(source.data[26:28], "little")])
    if not first_name.endswith(b".npy"):
        return False
    try:
        return all(name.endswith(".npy") for name in Archive(source).names)
    except InspectorError:
        return True


def _is_safetensors(source: Source) -> bool:
    return bytes(source.data[4:10]) == b'\0\0\0\0{"'


def _read_npy(source: Source) -> StoredTensor:
    stream = source.stream()
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    sizes, fortran_order, dtype = read_header(stream)
    if dtype.hasobject or not dtype.isnative:
        raise ValueError("it holds Python objects or big-endian numbers")
    order = list(range(len(sizes)))[:: -1 if fortran_order else 1]
    return _checked(StoredTensor(dtype.name, sizes, dense_strides(sizes, order), source, stream.tell()))


def _read_safetensors(source: Source) -> dict[str, StoredTensor]:
    start = 8 + int.from_bytes(source.data[:8], "little")
    header = json.loads(bytes(source.data[8:start]))
    header.pop("__metadata__", None)
    return {
        name: _checked(
            StoredTensor(
                _SAFETENSORS_DTYPES.get(entry["dtype"], entry["dtype"]),
                tuple(entry["shape"]),
                dense_strides([operator.index(size) for size in entry["shape"]]),
                source,
                start + operator.index(entry["data_offsets"][0]),
            )
        )
        for name, entry in header.items()
    }


def _checked(tensor: StoredTensor) -> StoredTensor:
    if flaw := tensor.flaw:
        raise ValueError(f"a tensor {flaw}")
    return tensor
