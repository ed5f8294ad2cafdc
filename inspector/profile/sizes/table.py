"""Counts every byte of a program's files once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.files import Files
from inspector.formats.source import Source
from inspector.mapping.method import Method
from inspector.profile.sizes.claims import PADDING, UNATTRIBUTED, Claim, claims_in
from inspector.profile.sizes.waste import left_in_float, stored_twice

SIZE_COLUMNS = ("kind", "name", "module", "dtype", "bytes")
# A longer gap is no padding for alignment, and is not read to find out whether it holds zeros.
_LONGEST_PADDING = 2**20


@dataclass(frozen=True)
class Sizes:
    """`rows` have `SIZE_COLUMNS` and `source`, the largest first. Their bytes add up to `total`."""

    rows: list[dict[str, Any]]
    total: int
    findings: tuple[Finding, ...]


def sizes_of(files: Files, methods: Mapping[str, Method]) -> Sizes:
    if files.program is None or files.program_source is None:
        raise InspectorError("The sizes are those of the program. Add the .pte, and its .ptd if it has one.")
    sources = [files.program_source, *(each.source for each in files.data_files)]
    # The entries of a data file are parts of it.
    file_of = {tensor.source: each.source for each in files.data_files for tensor in each.tensors.values()}
    by_file: dict[Source, list[Claim]] = {source: [] for source in sources}
    for claim in claims_in(files, methods):
        by_file[file_of.get(claim.stored.source, claim.stored.source)].append(claim)
    owned: Counter[Claim | str] = Counter()
    for source, claims in by_file.items():
        for owner, length in _owners(source, claims):
            owned[owner] += length
    total = sum(map(len, sources))
    weights = [each for each in owned if isinstance(each, Claim) and each.constant]
    return Sizes(_rows(owned), total, (*stored_twice(weights, total), *left_in_float(weights, total)))


def _owners(source: Source, claims: Sequence[Claim]) -> Iterator[tuple[Claim | str, int]]:
    """Cuts the file wherever a claim starts or ends, and gives each piece to one owner."""
    starts = [each.stored.source.base - source.base + each.stored.offset for each in claims]
    ends = [start + each.stored.byte_length for start, each in zip(starts, claims, strict=True)]
    spans = np.array([[min(edge, len(source)) for edge in edges] for edges in (starts, ends)], np.int64)
    cuts = np.unique([0, len(source), *spans.ravel()])
    firsts, lasts = np.searchsorted(cuts, spans)
    owners = np.full(len(cuts) - 1, -1)
    for index in sorted(range(len(claims)), key=lambda at: (starts[at] - ends[at], -at)):
        owners[firsts[index] : lasts[index]] = index
    for index, start, end in zip(owners.tolist(), cuts.tolist(), cuts[1:].tolist(), strict=False):
        claim = claims[index] if index >= 0 else None
        is_gap = claim is None or (claim.kind == UNATTRIBUTED and end - start < claim.stored.byte_length)
        if is_gap and end - start <= _LONGEST_PADDING and not any(source.data[start:end]):
            yield PADDING, end - start
        else:
            yield claim or UNATTRIBUTED, end - start


def _rows(owned: Mapping[Claim | str, int]) -> list[dict[str, Any]]:
    merged: Counter[tuple[str | None, ...]] = Counter()
    for owner, length in owned.items():
        if isinstance(owner, str):
            merged[owner, owner, None, None, None] += length
        else:
            merged[owner.kind, owner.name, owner.place.module, owner.dtype, owner.place.source] += length
    columns = ("kind", "name", "module", "dtype", "source", "bytes")
    return [dict(zip(columns, (*key, length), strict=True)) for key, length in merged.most_common()]
