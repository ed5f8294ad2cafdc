"""The messages between us and the runner. `source/channel.h` is the other end.

A number takes 8 bytes, little-endian. A blob is its length and then its bytes. A message's kind is first.

    greeting       the line `GREETING`; blobs of the architecture, CPU features and backends; the thread count
    RUN            the calls, each a method and its inputs; how often to repeat them; whether to send outputs
      LOGGED_BYTES   an offset in the debug buffer, and a blob
      OUTPUTS        the values that one call returned
      DONE
    FINISH
      DUMP           the ETDump; a byte for the dtype of each logged tensor; the peak memory

A runner that fails sends DUMP unasked, and ends.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import IO, Any

import torch

from inspector.device.errors import DeviceError
from inspector.device.layouts import dim_order_of
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.source import open_source
from inspector.formats.tensors import scalar_type
from inspector.formats.tensors.stored import StoredTensor, dense_strides
from inspector.replay.tensors import dtype_name, load_tensor

GREETING = b"etinspect runner, protocol 1\n"
_CHUNK = 2**20
_DTYPE_CODES = {name: code for code, name in scalar_type.DTYPE_NAMES.items()}


class RequestKind(IntEnum):
    RUN = 1
    FINISH = 2


class ReplyKind(IntEnum):
    LOGGED_BYTES = 1
    OUTPUTS = 2
    DONE = 3
    DUMP = 4


class _ValueKind(IntEnum):
    NONE = 0
    TENSOR = 1
    INT = 2
    DOUBLE = 3
    BOOL = 4
    STRING = 5


@dataclass(frozen=True)
class Greeting:
    architecture: str
    features: tuple[str, ...]
    backends: tuple[str, ...]
    threads: int


def _numbers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _blob(content: bytes) -> bytes:
    return _numbers(len(content)) + content


def finish_request() -> bytes:
    return _numbers(RequestKind.FINISH)


def run_request(runs: Sequence[CapturedRun], rounds: int, with_outputs: bool) -> bytes:
    calls = (
        b"".join([_blob(run.method.encode()), _numbers(len(run.inputs)), *map(_encoded, run.inputs)])
        for run in runs
    )
    return b"".join([_numbers(RequestKind.RUN, len(runs)), *calls, _numbers(rounds, with_outputs)])


def _encoded(value: Any) -> bytes:
    match value:
        case torch.Tensor():
            order = dim_order_of(value)
            content = value.detach().permute(order).reshape(-1).contiguous()
            code = _DTYPE_CODES[dtype_name(value)]
            header = _numbers(_ValueKind.TENSOR, code, value.dim(), *value.shape, *order)
            return header + _blob(content.view(torch.uint8).numpy().tobytes() if content.numel() else b"")
        case bool():
            return _numbers(_ValueKind.BOOL, value)
        case int():
            return _numbers(_ValueKind.INT, value)
        case float():
            return struct.pack("<qd", _ValueKind.DOUBLE, value)
        case str():
            return _numbers(_ValueKind.STRING) + _blob(value.encode())
        case None:
            return _numbers(_ValueKind.NONE)
    raise InspectorError(
        f"An input is a {type(value).__name__}, which a program cannot take. Pass a tensor or a number."
    )


class ReplyReader:
    """Each method raises `EOFError` where the runner's output ends early."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def greeting(self) -> Greeting:
        # A login script may print something first.
        while not (line := self._stream.readline(_CHUNK)).endswith(GREETING):
            if not line:
                raise EOFError
            if GREETING.partition(b",")[0] in line:
                raise DeviceError("The runner is of another release of etinspect. Build it again.")
        architecture, features, backends = self._text(), self._text(), self._text()
        return Greeting(architecture, tuple(features.split()), tuple(backends.split()), self.number())

    def number(self) -> int:
        return int.from_bytes(b"".join(self._chunks(8)), "little", signed=True)

    def kind(self) -> ReplyKind:
        try:
            return ReplyKind(self.number())
        except ValueError:
            raise _garbled() from None

    def blob(self) -> bytes:
        return b"".join(self._chunks(self.number()))

    def append_logged_bytes(self, buffer: IO[bytes]) -> None:
        padding = self.number() - buffer.tell()
        if not 0 <= padding < _CHUNK:
            raise _garbled()
        buffer.write(bytes(padding))
        buffer.writelines(self._chunks(self.number()))

    def outputs(self) -> list[Any]:
        return [self._value() for _ in range(self.number())]

    def _text(self) -> str:
        return self.blob().decode("utf-8", "replace")

    def _chunks(self, size: int) -> Iterator[bytes]:
        """In pieces, so that memory grows with the bytes that arrive and not with a size that is claimed."""
        while size > 0:
            if not (chunk := self._stream.read(min(size, _CHUNK))):
                raise EOFError
            size -= len(chunk)
            yield chunk

    def _value(self) -> Any:
        match self.number():
            case _ValueKind.TENSOR:
                return self._tensor()
            case _ValueKind.INT:
                return self.number()
            case _ValueKind.DOUBLE:
                return struct.unpack("<d", _numbers(self.number()))[0]
            case _ValueKind.BOOL:
                return bool(self.number())
            case _ValueKind.STRING:
                return self._text()
            case _ValueKind.NONE:
                return None
        raise _garbled()

    def _tensor(self) -> torch.Tensor:
        dtype, rank = scalar_type.dtype_name(self.number()), self.number()
        sizes, order = (tuple(self.number() for _ in range(rank)) for _ in range(2))
        stored = StoredTensor(dtype, sizes, dense_strides(sizes, order), open_source(self.blob()))
        if stored.flaw:
            raise _garbled()
        return load_tensor(stored)


def _garbled() -> DeviceError:
    return DeviceError(
        "The runner's reply is garbled. Check that nothing else on the device writes to the connection."
    )
