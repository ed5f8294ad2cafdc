"""A language model's runs as prefill and decode steps, told apart by how many tokens each was given."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from inspector.errors import InspectorError
from inspector.formats.captured_runs import digest
from inspector.formats.etdump import Dump
from inspector.formats.files import Files
from inspector.mapping.method import Method
from inspector.mapping.pairing.run import PairedRun, Placements, pair_run
from inspector.mapping.pairing.runs import methods_of_runs

PREFILL, DECODE = PHASES = "prefill", "decode"


class Feed(NamedTuple):
    """What one run was given. `position` is that of its first token."""

    tokens: int
    position: int

    @property
    def phase(self) -> str:
        return DECODE if self.tokens == 1 else PREFILL


def keeps_tokens(method: Method) -> bool:
    """Whether it looks up embeddings and has buffers that a cache could be."""
    program = method.program
    has_cache = not set(program.mutations).isdisjoint(program.weight_names)
    return has_cache and any(node.base_op.startswith("embedding") for node in program.graph.nodes)


def feeds_of(files: Files, methods: Mapping[str, Method]) -> dict[Dump, Sequence[Feed]]:
    """For each dump that has the same runs as the inputs or the traced dump. Timings have no shapes."""
    feeds, found = _known(files, methods), dict[Dump, Sequence[Feed]]()
    written = files.captured.digests.values() if files.captured else ()
    for dump in files.dumps if feeds else ():
        # `capture` repeats its runs for the timings.
        repeats = len(dump.runs) // len(feeds) if digest(files.dump_sources[dump].data) in written else 1
        if len(dump.runs) == repeats * len(feeds):
            found[dump] = feeds * repeats
    return found


def _known(files: Files, methods: Mapping[str, Method]) -> list[Feed]:
    if not any(map(keeps_tokens, methods.values())):
        return []
    if files.captured and all(run.method in methods for run in files.captured.runs):
        return _given(files, methods)
    try:
        return _logged(files, files.traced_dumps[0], methods) if files.traced_dumps else []
    except InspectorError:  # The diff says why. Timings do not need the tensors.
        return []


def _given(files: Files, methods: Mapping[str, Method]) -> list[Feed]:
    from inspector.inputs.calls import Call
    from inspector.replay.conventions import convention_in

    feeds, start = [], 0
    for run in files.captured.runs if files.captured else ():
        program, call = methods[run.method].program, Call.of(run.inputs)
        inputs = list(call.bind(program).values()) if call.fits(program) else []
        convention = convention_in(program, inputs)
        if convention is None:
            return []
        positions = convention.positions_of(inputs, start)
        feeds.append(Feed(len(positions), positions[0]))
        start = positions[-1] + 1
    return feeds


def _logged(files: Files, dump: Dump, methods: Mapping[str, Method]) -> list[Feed]:
    feeds, start, known = [], 0, Placements()
    for method, block in zip(methods_of_runs(files, dump, methods), dump.runs, strict=True):
        count = _embedded_tokens(pair_run(method, block, known))
        if count is None:
            return []
        feeds.append(Feed(count, start))
        start += count
    return feeds


def _embedded_tokens(paired: PairedRun) -> int | None:
    for result in paired.results:
        node = paired.program.graph.producers.get(result.value or "")
        if node and node.base_op.startswith("embedding"):
            return math.prod(result.tensor.sizes[:-1])
    return None
