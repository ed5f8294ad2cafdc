"""Test cases, from a bundled program or from files named `input_N.pt` and `output_ref_N.pt`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inspector.formats.bundle import Bundle, BundledTensor
from inspector.formats.source import Source
from inspector.formats.tensors.stored import StoredTensor, dense_strides
from inspector.formats.tensors.tensor_files import read_tensor_file

# In a model with several methods, the method's name comes first.
CASE_FILE = re.compile(
    r"(?:(?P<method>.+)\.)?(?P<kind>input|output_ref)_(?P<index>\d{1,9})\.pt", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Case:
    """`method` is `None` where the files do not name one."""

    method: str | None
    index: int
    inputs: Any
    expected: Any
    origin: str


def bundled_cases(bundle: Bundle) -> list[Case]:
    def stored(value: Any) -> Any:
        if not isinstance(value, BundledTensor):
            return value
        strides = dense_strides(value.sizes, value.dim_order)
        return StoredTensor(value.dtype, value.sizes, strides, Source(bundle.name, value.data))

    return [
        Case(
            method,
            index,
            tuple(map(stored, case.inputs)),
            tuple(map(stored, case.expected_outputs)),
            bundle.name,
        )
        for method, cases in bundle.cases.items()
        for index, case in enumerate(cases)
    ]


def _by_case(sources: Sequence[Source]) -> dict[tuple[str, int], dict[str, Source]]:
    found: dict[tuple[str, int], dict[str, Source]] = {}
    for source in sources:
        if name := CASE_FILE.fullmatch(source.file_name):
            found.setdefault((name["method"] or "", int(name["index"])), {})[name["kind"].lower()] = source
    return found


def outputs_without_inputs(sources: Sequence[Source]) -> list[Source]:
    return [files["output_ref"] for files in _by_case(sources).values() if "input" not in files]


def cases_from_files(sources: Sequence[Source]) -> list[Case]:
    return [
        Case(
            method or None,
            index,
            read_tensor_file(files["input"]),
            read_tensor_file(files["output_ref"]) if "output_ref" in files else None,
            files["input"].name,
        )
        for (method, index), files in sorted(_by_case(sources).items())
        if "input" in files
    ]
