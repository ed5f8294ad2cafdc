"""The inputs that each run may have had, the likeliest first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from inspector.errors import InspectorError
from inspector.findings import FilePath, Finding, remark
from inspector.formats.cases import Case
from inspector.formats.files import Files
from inspector.inputs.calls import Call
from inspector.inputs.files import calls_in_files
from inspector.inputs.values import InputMismatchError, bind_inputs
from inspector.ir.graph import ExportedGraph
from inspector.mapping.method import Method
from inspector.numerics.metrics import is_equal

# Of those that the files hold, the stages and the ranking use this many.
_MAX_STORED_SAMPLES = 8


class Trust(Enum):
    GIVEN = auto()  # The user, or `capture`, says that this run had them.
    IN_ORDER = auto()  # A file lists as many runs as the dump has, and this run's are these.
    LISTED = auto()  # Meant to be run, as a test case is, but not tied to this run.
    RECORDED = auto()  # What export happened to be given.


@dataclass(frozen=True)
class Candidate:
    values: Mapping[str, Any]
    origin: Finding
    trust: Trust
    case: Case | None = None


def same_inputs(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return all(is_equal(value, second.get(name)) for name, value in first.items())


def bound(call: Call, program: ExportedGraph, owner: str) -> dict[str, Any]:
    try:
        return call.bind(program)
    except InputMismatchError as error:
        raise InspectorError(
            remark("inputs_do_not_fit", inputs=call.origin, owner=FilePath(owner), reason=str(error))
        ) from None


def assign_given(
    calls: Sequence[Call], methods: Mapping[int, Method], selected: Sequence[int]
) -> dict[int, Candidate]:
    """By run. One call stands for all runs of its method; several are one for each."""
    assigned = {}
    names = [call.method for call in calls]
    for name in dict.fromkeys(names):
        mine = [call for call in calls if call.method == name]
        runs = [run for run, method in methods.items() if name in ("", method.name)]
        runs = runs if len(runs) == len(mine) else [run for run in runs if run in selected]
        if len(mine) not in (1, len(runs)) and runs:
            method = methods[runs[0]]
            raise InspectorError(
                remark(
                    "inputs_of_other_runs",
                    inputs=mine[0].origin,
                    given=len(mine),
                    runs=len(runs),
                    arity=len(method.program.user_inputs),
                )
            )
        trust = Trust.GIVEN if len(mine) == len(runs) else Trust.LISTED
        for run, call in zip(runs, mine * len(runs), strict=False):
            values = bound(call, methods[run].program, methods[run].record.name)
            assigned[run] = Candidate(values, call.origin, trust)
    return assigned


def samples_of(files: Files, method: Method, given: Iterable[Call] | None) -> list[Call]:
    """The given inputs; else the test cases and captured runs; else what export was given."""
    calls = [call for call in given or () if call.method in ("", method.name)]
    if calls:
        return [
            flat_call(bound(each, method.program, method.record.name), method.program, each.origin)
            for each in calls
        ]
    found: list[Candidate] = []
    for candidate in stored_candidates(files, method, 0):
        if len(found) == _MAX_STORED_SAMPLES or (found and candidate.trust is Trust.RECORDED):
            break
        if not any(same_inputs(candidate.values, other.values) for other in found):
            found.append(candidate)
    if not found:
        raise InspectorError(
            remark("no_stored_inputs", record=FilePath(method.record.name), method=method.name)
        )
    return [flat_call(each.values, method.program, each.origin) for each in found]


def origin_of(samples: Sequence[Call]) -> Finding:
    more = len({each.origin for each in samples}) - 1
    return remark("and_more_inputs", first=samples[0].origin, count=more) if more else samples[0].origin


def flat_call(values: Mapping[str, Any], program: ExportedGraph, origin: Finding) -> Call:
    """With a value for each input in order, which fits every graph of the method, whatever its names."""
    return Call(
        "", tuple(values[each.name] for each in program.user_inputs if not each.is_constant), {}, origin
    )


def cases_of(files: Files, method: Method) -> list[Case]:
    return [case for case in files.cases if case.method in (method.name, None)]


def stored_candidates(files: Files, method: Method, likeliest_case: int) -> Iterator[Candidate]:
    """What the files hold that fits the method. Each is read only when it is asked for."""
    for inputs, origin, trust, case in _stored(files, method, likeliest_case):
        try:
            yield Candidate(bind_inputs(method.program, inputs), origin, trust, case)
        except InputMismatchError:
            continue


def _stored(
    files: Files, method: Method, likeliest_case: int
) -> Iterator[tuple[Any, Finding, Trust, Case | None]]:
    for case in sorted(cases_of(files, method), key=lambda case: case.index != likeliest_case):
        yield (
            case.inputs,
            remark("test_case", index=case.index, file=FilePath(case.origin)),
            Trust.LISTED,
            case,
        )
    for captured in files.captured.runs if files.captured else ():
        if files.captured and captured.method == method.name:
            yield (
                captured.inputs,
                remark("inputs_in", files=FilePath(files.captured.name)),
                Trust.LISTED,
                None,
            )
    for call in calls_in_files(files, {method.name: method.program}):
        yield call.nested_for(method.program), call.origin, Trust.LISTED, None
    record = method.record
    is_first = method.name == "forward" or len(record.methods) == 1
    if is_first and (inputs := record.representative_inputs()) is not None:
        yield inputs, remark("representative_inputs"), Trust.RECORDED, None
    for name in reversed(record.stage_names(method.name).values()):
        if (inputs := record.graph(name).load_example_inputs()) is not None:
            yield inputs, remark("example_inputs"), Trust.RECORDED, None
            return
