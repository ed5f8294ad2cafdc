"""ExecuTorch's ScalarType codes, which are also c10's."""

from __future__ import annotations

_TYPES = {
    0: ("uint8", 1),
    1: ("int8", 1),
    2: ("int16", 2),
    3: ("int32", 4),
    4: ("int64", 8),
    5: ("float16", 2),
    6: ("float32", 4),
    7: ("float64", 8),
    8: ("complex32", 4),
    9: ("complex64", 8),
    10: ("complex128", 16),
    11: ("bool", 1),
    12: ("qint8", 1),
    13: ("quint8", 1),
    14: ("qint32", 4),
    15: ("bfloat16", 2),
    16: ("quint4x2", 1),
    17: ("quint2x4", 1),
    18: ("bits1x8", 1),
    19: ("bits2x4", 1),
    20: ("bits4x2", 1),
    21: ("bits8", 1),
    22: ("bits16", 2),
    23: ("float8_e5m2", 1),
    24: ("float8_e4m3fn", 1),
    25: ("float8_e5m2fnuz", 1),
    26: ("float8_e4m3fnuz", 1),
    27: ("uint16", 2),
    28: ("uint32", 4),
    29: ("uint64", 8),
}

DTYPE_NAMES: dict[int, str] = {code: name for code, (name, _) in _TYPES.items()}
ITEM_SIZES: dict[str, int] = dict(_TYPES.values())


def dtype_name(code: int) -> str:
    """A code from a newer release gets a name that `ITEM_SIZES` lacks, so only that tensor is lost."""
    return DTYPE_NAMES.get(code, f"unknown type {code}")
