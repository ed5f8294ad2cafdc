"""What `torch.save` wrote, in its zip and its older form, and the raw pickles of old records."""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inspector.errors import InspectorError
from inspector.formats.archive import Archive, is_zip
from inspector.formats.source import Source
from inspector.formats.tensors.inert_pickle import Name, PickledCall, read_pickle
from inspector.formats.tensors.stored import StoredTensor, item_size

MAX_DEPTH = 64
MAX_ITEMS = 1_000_000
_OLD_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES = {
    "torch.FloatStorage": "float32",
    "torch.DoubleStorage": "float64",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.LongStorage": "int64",
    "torch.IntStorage": "int32",
    "torch.ShortStorage": "int16",
    "torch.CharStorage": "int8",
    "torch.ByteStorage": "uint8",
    "torch.BoolStorage": "bool",
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
}
_Storages = Callable[[str], Source]


@dataclass(frozen=True)
class Skipped:
    """Stands for an object that only running its class's code could rebuild."""

    name: str


def is_torch_file(source: Source) -> bool:
    if is_zip(source):
        return b"/data.pkl" in bytes(source.data[30:330]) and b"archive_format" not in bytes(
            source.data[:330]
        )
    return bytes(source.data[:4]) == b"\x80\x02\x8a\x0a"


def read_torch_file(source: Source, *, verify: bool = True) -> Any:
    """Containers, scalars, `StoredTensor`s, and `Skipped` for everything else."""
    try:
        if is_zip(source):
            return _read_zip(Archive(source), verify)
        return _Builder(*_read_stream(source)).build_root()
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, struct.error) as error:
        cause = error if type(error) is ValueError else "its content is malformed"
        raise InspectorError(
            f"{source.name} cannot be read as tensors: {cause}. Save it again with torch.save."
        ) from None


def _read_zip(archive: Archive, verify: bool) -> Any:
    index = next((name for name in archive.names if name.endswith("/data.pkl")), None)
    if index is None:
        raise ValueError("it has no data.pkl")
    folder = index.removesuffix("data.pkl")
    if folder + "byteorder" in archive and bytes(archive.member(folder + "byteorder").data) == b"big":
        raise ValueError("it was saved on a big-endian machine")
    storages: dict[str, Source] = {}

    def storage(key: str) -> Source:
        if key not in storages:
            storages[key] = archive.member(f"{folder}data/{key}", verify=verify)
        return storages[key]

    return _Builder(read_pickle(archive.member(index).stream()), storage).build_root()


def _read_stream(source: Source) -> tuple[Any, _Storages]:
    stream = source.stream()
    first = read_pickle(stream)
    storages: dict[str, Source] = {}
    if not isinstance(first, int) or first != _OLD_MAGIC:
        return first, storages.__getitem__
    _version, _system, root, keys = (read_pickle(stream) for _ in range(4))
    # Each storage follows as a count of elements and the elements, whose size only the pickle tells.
    dtypes: dict[str, str] = {}
    _find_storage_dtypes(root, dtypes, set(), 0)
    position = stream.tell()
    for key in keys:
        length = struct.unpack_from("<Q", source.data, position)[0] * item_size(dtypes[_text(key)])
        storages[key] = source.part(source.name, position + 8, length)
        position += 8 + length
    return root, storages.__getitem__


def _find_storage_dtypes(item: Any, found: dict[str, str], seen: set[int], depth: int) -> None:
    if id(item) in seen or depth > MAX_DEPTH:
        return
    seen.add(id(item))
    if isinstance(item, PickledCall) and item.name == "persistent":
        found[_text(item.args[2])] = _STORAGE_DTYPES.get(item.args[1].path, "uint8")
    elif isinstance(item, PickledCall):
        _find_storage_dtypes(item.args, found, seen, depth + 1)
    elif isinstance(item, list | tuple | dict):
        for child in item.values() if isinstance(item, dict) else item:
            _find_storage_dtypes(child, found, seen, depth + 1)


def _text(key: Any) -> str:
    if not isinstance(key, str):
        raise TypeError(type(key))
    return key


class _Builder:
    def __init__(self, root: Any, storages: _Storages) -> None:
        self._root = root
        self._storages = storages
        self._items_left = MAX_ITEMS

    def build_root(self) -> Any:
        return self._build(self._root, 0)

    def _build(self, item: Any, depth: int) -> Any:
        self._items_left -= 1
        if depth > MAX_DEPTH or self._items_left < 0:
            raise ValueError(f"it nests deeper than {MAX_DEPTH} or has over {MAX_ITEMS:,} items")
        if isinstance(item, dict):
            return {key: self._build(child, depth + 1) for key, child in item.items()}
        if isinstance(item, list | tuple):
            return type(item)(self._build(child, depth + 1) for child in item)
        if isinstance(item, Name):
            return Skipped(item.path)
        if not isinstance(item, PickledCall):
            return item
        if item.name in ("torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state"):
            return self._build(item.args[0], depth + 1)
        if item.name in ("torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor_v3"):
            return self._tensor(item)
        if item.name == "torch._tensor._rebuild_from_type_v2":
            rebuild, kind, args = item.args[:3]
            # A plain tensor that carries attributes is saved this way, and so are subclasses.
            plain = kind.path in ("torch.Tensor", "torch.nn.parameter.Parameter")
            return self._build(PickledCall(rebuild.path, args), depth + 1) if plain else Skipped(kind.path)
        return Skipped(item.name)

    def _tensor(self, call: PickledCall) -> StoredTensor | Skipped:
        storage, offset, sizes, strides = call.args[:4]
        storages = self._storages
        if storage.name == "torch.storage._load_from_bytes":
            storage, storages = _read_stream(Source("a pickled tensor", memoryview(storage.args[0])))
        kind = storage.args[1].path
        typed = call.name.endswith("v3")
        dtype = call.args[6].path.removeprefix("torch.") if typed else _STORAGE_DTYPES.get(kind)
        if dtype is None:
            return Skipped(kind)
        if type(offset) is not int:
            raise TypeError(type(offset))
        source = storages(_text(storage.args[2]))
        tensor = StoredTensor(dtype, tuple(sizes), tuple(strides), source, offset * item_size(dtype))
        if flaw := tensor.flaw:
            raise ValueError(f"a tensor {flaw}")
        return tensor
