"""Reads a pickle as data. No name in it is imported and nothing in it is called.

Python's own unpickler can be limited to some names, but a file can still make it allocate
gigabytes for its memo or hash a key for hours. This one builds containers and leaves the rest as
`PickledCall` records for the caller to recognize.
"""

from __future__ import annotations

import pickletools
from dataclasses import dataclass
from typing import IO, Any


@dataclass(frozen=True)
class Name:
    path: str


@dataclass(eq=False)
class PickledCall:
    """What the pickle wanted to call. A stored reference has the name `persistent`."""

    name: str
    args: Any


_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT", "NONE"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_EMPTY: dict[str, Any] = {"EMPTY_LIST": list, "EMPTY_SET": list, "EMPTY_DICT": dict, "EMPTY_TUPLE": tuple}


def read_pickle(stream: IO[bytes]) -> Any:
    """One pickle from the stream. Raises `ValueError` when it is none."""
    machine = _Machine()
    try:
        for opcode, argument, _ in pickletools.genops(stream):
            machine.step(opcode.name, argument)
        return machine.stack.pop()
    except (IndexError, KeyError, TypeError, AttributeError, OverflowError, MemoryError) as error:
        raise ValueError("its pickle is malformed") from error


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, code: str, argument: Any) -> None:
        stack = self.stack
        if code in _LITERALS:
            stack.append(argument)
        elif code in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif code in ("BINGET", "LONG_BINGET", "GET"):
            stack.append(self._memo[argument])
        elif code == "MARK":
            self._marks.append(len(stack))
        elif code in ("NEWTRUE", "NEWFALSE"):
            stack.append(code == "NEWTRUE")
        elif code in _EMPTY:
            stack.append(_EMPTY[code]())
        elif code not in ("PROTO", "FRAME", "STOP") and not self._fill(code):
            self._refer(code, argument)

    def _fill(self, code: str) -> bool:
        if code.startswith("TUPLE"):
            items = self._take(int(code[5:]) if code[5:] else None)
            self.stack.append(tuple(items))
        elif code in ("APPEND", "APPENDS", "ADDITEMS"):
            items = self._take(1 if code == "APPEND" else None)
            if not isinstance(self.stack[-1], PickledCall):
                self.stack[-1].extend(items)
        elif code in ("SETITEM", "SETITEMS"):
            items = self._take(2 if code == "SETITEM" else None)
            if isinstance(self.stack[-1], dict):
                pairs = zip(items[::2], items[1::2], strict=True)
                self.stack[-1].update(pair for pair in pairs if isinstance(pair[0], str | int))
        else:
            return False
        return True

    def _refer(self, code: str, argument: Any) -> None:
        if code == "GLOBAL":
            self.stack.append(Name(argument.replace(" ", ".")))
        elif code == "STACK_GLOBAL":
            self.stack.append(Name(".".join(self._take(2))))
        elif code == "BINPERSID":
            self.stack.append(PickledCall("persistent", self.stack.pop()))
        elif code in ("REDUCE", "NEWOBJ"):
            target, args = self._take(2)
            name = target.path if isinstance(target, Name) else "an object"
            self.stack.append({} if name == "collections.OrderedDict" else PickledCall(name, args))
        elif code == "BUILD":
            self.stack.pop()
        else:
            raise ValueError(f"its pickle uses the operation {code}, which tensors never need")

    def _take(self, count: int | None) -> list[Any]:
        start = self._marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise IndexError(start)
        items = self.stack[start:]
        del self.stack[start:]
        return items
