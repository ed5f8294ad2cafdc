"""Gives ExecuTorch's runtime a TOSA backend, which the wheel lacks, without a compiler.

The backend is a C++ object that is laid out by hand, and whose methods call Arm's reference model. The
kernels around it and the tracer are the runtime's own. The layouts are those of the wheel's headers under
`runtime/`, on Linux x86-64.
"""

from __future__ import annotations

import ctypes
import logging
import platform
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_size_t, c_uint32, c_void_p
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from inspector.errors import InspectorError
from inspector.formats.flatbuffers.tables import Flatbuffer
from inspector.formats.tensors.scalar_type import dtype_name
from inspector.formats.tensors.stored import item_size

_REGISTER_BACKEND = "_ZN10executorch7runtime16register_backendERKNS0_7BackendE"
_OK, _INTERNAL_ERROR, _NOT_SUPPORTED = 0, 1, 0x10
_log = logging.getLogger(__name__)
_graphs: dict[int, bytes] = {}


class _TensorImpl(ctypes.Structure):
    _fields_ = (
        ("sizes", POINTER(ctypes.c_int32)),
        ("dim_order", POINTER(ctypes.c_uint8)),
        ("strides", c_void_p),
        ("data", c_void_p),
        ("dim", ctypes.c_ssize_t),
        ("numel", ctypes.c_ssize_t),
        ("numel_bound", c_size_t),
        ("type", ctypes.c_int8),
    )


class _FreeableBuffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("how_to_free", c_void_p * 3), ("size", c_size_t))


class _Result(ctypes.Structure):
    _fields_ = (("value", c_size_t), ("has_value", c_bool))


class _Backend(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("instance", c_void_p))


def _array_over(tensor: _TensorImpl) -> Any:
    """The runtime's own memory, with the dimensions in the order in which they lie there."""
    dtype = dtype_name(tensor.type)
    memory = (ctypes.c_char * (tensor.numel * item_size(dtype))).from_address(tensor.data)
    # Arm's model takes the bits of the types that NumPy lacks.
    kind = dtype if hasattr(np, dtype) else f"uint{8 * item_size(dtype)}"
    return np.frombuffer(memory, kind).reshape([tensor.sizes[d] for d in tensor.dim_order[: tensor.dim]])


def _input_count(graph: bytes) -> int:
    region = next(Flatbuffer("The TOSA graph", memoryview(graph), "Lower it again.").root().tables(1))
    return len(next(region.tables(1)).numbers(3, "I"))


def _run(graph: bytes, arguments: list[Any]) -> None:
    model, count = import_module("tosa_reference_model"), _input_count(graph)
    results, status = model.run(graph, [each.copy() for each in arguments[:count]])
    if status != model.GraphStatus.TOSA_VALID:
        raise ValueError(f"TOSA's reference model ended with {status}")
    for output, result in zip(arguments[len(arguments) - len(results) :], results, strict=True):
        output[...] = np.frombuffer(result.tobytes(), output.dtype).reshape(output.shape)


# A result that has a destructor is returned through a hidden first argument.
@CFUNCTYPE(c_void_p, POINTER(_Result), c_void_p, c_void_p, POINTER(_FreeableBuffer))  # type: ignore[untyped-decorator]
def _init(result: Any, this: int, context: int, blob: Any) -> int:
    handle = max(_graphs, default=0) + 1
    _graphs[handle] = ctypes.string_at(blob.contents.data, blob.contents.size)
    result[0] = _Result(handle, True)
    return ctypes.addressof(result.contents)


# An `EValue` that holds a tensor starts with the pointer to its `TensorImpl`.
@CFUNCTYPE(c_uint32, c_void_p, c_void_p, c_size_t, POINTER(POINTER(POINTER(_TensorImpl))), c_size_t)  # type: ignore[untyped-decorator]
def _execute(this: int, context: int, handle: int, values: Any, count: int) -> int:
    try:
        _run(_graphs[handle], [_array_over(values[index][0][0]) for index in range(count)])
    except (
        Exception
    ) as error:  # An exception cannot cross the runtime. It reports the code, and we the cause.
        _log.error("%s", error)
        return _INTERNAL_ERROR
    return _OK


@cache
def register(name: str) -> object:
    """The cache keeps the returned objects alive, since the runtime holds pointers to them."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise InspectorError("TOSA runs here only on Linux x86-64. Pass --no-run, or run=False in Python.")
    destructor = CFUNCTYPE(None)(lambda: None)
    option = CFUNCTYPE(c_uint32)(lambda: _NOT_SUPPORTED)
    destroy = CFUNCTYPE(None, c_void_p, c_size_t)(lambda this, handle: _graphs.pop(handle, None))
    is_available = CFUNCTYPE(c_bool)(lambda: True)
    methods = (destructor, destructor, is_available, _init, _execute, option, option, destroy)
    table = (c_void_p * len(methods))(*(ctypes.cast(each, c_void_p) for each in methods))
    instance = c_void_p(ctypes.addressof(table))
    backend = _Backend(name.encode(), ctypes.addressof(instance))
    package = Path(import_module("executorch.runtime").__file__ or "").parents[1]
    ctypes.CDLL(str(package / "lib" / "libexecutorch.so"))[_REGISTER_BACKEND](ctypes.byref(backend))
    return methods, table, instance, backend
