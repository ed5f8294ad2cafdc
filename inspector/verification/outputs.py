"""Judges the outputs of one test case."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from torch import Tensor

from inspector.backends.scales import scales_in
from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL, Options
from inspector.diff.runs.cases import expected_outputs
from inspector.diff.unplaced import judged_as_any, possible_numerics
from inspector.findings import Finding, Severity, doubt, fault, remark
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.cases import Case
from inspector.formats.files import Files
from inspector.formats.program_data import ProgramData
from inspector.ir.graph import Ref
from inspector.mapping.method import Method
from inspector.numerics.judgment import BLUNT, judge
from inspector.numerics.metrics import compare
from inspector.numerics.outputs import agreement, aligned, outside
from inspector.numerics.replay import replay_of
from inspector.replay.evaluate import Evaluator, weight_lookup
from inspector.stages.compare import is_quantized
from inspector.verification.steps import judged_in_steps, possible_scales, step_among

_NOTABLE_SHARE, _MANY, _UNDERFLOW = 5e-3, 0.05, 1e-30


class CaseJudge:
    def __init__(self, files: Files, options: Options) -> None:
        assert files.program is not None and files.program_source is not None
        self._files, self._options, self._plans = files, options, files.program.methods
        data, record = ProgramData(files.program_source, files.data), files.record
        self._scales = cache(lambda method: scales_in(self._plans[method], data))
        self._graph = cache(
            lambda method: Method(record, method).program if record and method in record.methods else None
        )

    def outcome(
        self, case: Case, run: CapturedRun, outputs: Sequence[Any], *, is_fresh: bool
    ) -> tuple[Finding | None, dict[str, Any]]:
        """The gravest finding, if any, and the row's figures. `is_fresh` says that no buffer changed."""
        expected = [] if case.expected is None else expected_outputs(case)
        if not expected:
            return doubt("case_expects_nothing"), {}
        rtol, atol = self._options.rtol, self._options.atol
        pairs, figures = aligned(outputs, expected), agreement(outputs, expected, rtol, atol)
        if pairs is None or figures is None:
            return fault("case_of_other_shape", None), {}
        found = [
            self._excuse(run, position - len(pairs), *pair, is_fresh) or fault("case_differs", None)
            for position, pair in enumerate(pairs)
            if outside(*pair, rtol, atol).any()
        ]
        if not found and atol == DEFAULT_ATOL and any(_hides_below_atol(*pair, rtol) for pair in pairs):
            found.append(doubt("case_below_atol", atol=atol))
        gravest = min(found, key=lambda each: each.severity, default=None)
        is_excused = gravest is not None and gravest.severity is Severity.REMARK
        return gravest, vars(figures) | ({"mismatched": 0} if is_excused else {})

    def _excuse(
        self, run: CapturedRun, position: int, actual: Tensor, expected: Tensor, is_fresh: bool
    ) -> Finding | None:
        """For a quantized model. A bound that the user made tighter than the default is held as it is."""
        if self._options.rtol < DEFAULT_RTOL or self._options.atol < DEFAULT_ATOL:
            return None
        if is_fresh and (replayed := self._by_replay(run, position, actual, expected)):
            return replayed
        scales = self._scales(run.method)
        if step := step_among(scales.fixed, [actual, expected]):
            return judged_in_steps(actual, expected, step)
        # A float output moves too, when a tie moves a quantized tensor before it.
        follows_quantized = scales.has_dynamic or (scales.fixed and not step_among(scales.fixed, [expected]))
        if (
            follows_quantized
            and expected.is_floating_point()
            and (error := compare(actual, expected).rel_l2) <= BLUNT
        ):
            return doubt("case_after_quantized", error=error)
        if scales.has_unknown and (guess := step_among(possible_scales([expected]), [actual, expected])):
            is_near = judged_in_steps(actual, expected, guess).severity is not Severity.FAULT
            return doubt("case_of_unknown_scale") if is_near else None
        return None

    def _by_replay(self, run: CapturedRun, position: int, actual: Tensor, expected: Tensor) -> Finding | None:
        """With the record, holds the device to the backend's arithmetic. `position` is from the end."""
        program = self._graph(run.method)
        if program is None or not is_quantized(program.graph) or -position > len(program.user_outputs):
            return None
        output, weight = program.user_outputs[position], weight_lookup(program)
        given = dict(zip((each.name for each in program.user_inputs), run.inputs, strict=False))
        if not isinstance(output, Ref):
            return None
        plain = replay_of(
            program.graph,
            output.name,
            given.__contains__,
            lambda name: given[name] if name in given else weight(name),
            Evaluator(),
        )
        of_expected = judge(expected, plain.expectation(output.name))
        if of_expected.failed or of_expected.excuse:
            return None
        replays = [plain.throughout(each) for each in possible_numerics([self._plans[run.method]])]
        judgment, _ = judged_as_any(output.name, actual, replays)
        if judgment.excuse or judgment.is_blunt:
            return None
        return fault("case_differs_from_replay", None) if judgment.failed else remark("case_is_as_replayed")


def _hides_below_atol(actual: Tensor, expected: Tensor, rtol: float) -> bool:
    """Whether many elements pass only because they are so small that the default `atol` accepts anything."""
    is_off = outside(actual, expected, max(rtol, _NOTABLE_SHARE), _UNDERFLOW)
    return int(is_off.sum()) > _MANY * int(expected.count_nonzero())
