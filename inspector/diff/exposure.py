"""Says whether exposing the values inside partitions changed what the program returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from inspector.diff.run_checker import CheckedRun
from inspector.findings import Finding, doubt, remark
from inspector.ir.graph import Ref, refs_in
from inspector.numerics.judgment import judge
from inspector.numerics.outputs import distance
from inspector.numerics.replay import Replay

# Less than this is float32's own rounding.
_NOTABLE = 1e-5


def effect_of_exposing(run: CheckedRun, plain: Sequence[Any]) -> Iterator[Finding]:
    """`plain` is what the program returned without the exposed values."""
    program, prober = run.paired.program, run.prober
    # Some capture folders hold the mutated inputs too, before the outputs.
    plain = plain[len(plain) - len(program.user_outputs) :]
    error = distance(plain, run.device_outputs)
    if error is None or error < _NOTABLE:
        return
    yield remark("exposing_changed", error=error)
    # The plain program kept buffers of its own, which no file holds.
    if any(each.failed for each in run.tensors) or (program.mutations and run.number):
        return
    wanted, start = list(refs_in(program.user_outputs)), prober.walk(run.start).leaf
    whole = Replay(program.graph, program.graph.cone(wanted), wanted, start, prober.evaluator, prober.policy)
    for output, tensor in zip(program.user_outputs, plain, strict=True):
        judgment = judge(tensor, whole.expectation(output.name)) if isinstance(output, Ref) else None
        if judgment and judgment.failed and judgment.error and not judgment.excuse:
            yield doubt("exposing_hid_fault", error=judgment.error.rel_l2)
            return
