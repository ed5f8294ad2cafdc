"""The inputs that each run may have had, the likeliest first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from inspector.errors import InspectorError
from inspector.formats.cases import CASE_FILE, Case
from inspector.formats.files import Files
from inspector.formats.source import Source
from inspector.formats.tensor_files import read_tensor_file
from inspector.mapping.method import Method
from inspector.replay.inputs import InputMismatchError, bind_inputs, read_sources


class Trust(Enum):
    GIVEN = auto()  # The user, or `capture`, says that this run had them.
    LISTED = auto()  # Meant to be run, as a test case is, but not tied to this run.
    RECORDED = auto()  # What export happened to be given.


@dataclass(frozen=True)
class Candidate:
    values: Mapping[str, Any]
    origin: str
    trust: Trust
    case: Case | None = None


def assign_given(given: Any, methods: Mapping[int, Method], selected: Sequence[int]) -> dict[int, Candidate]:
    """Reads `inputs=` as one set for all runs, a list with one for each, or either of those by method."""
    label = _label(given)
    given = read_sources(given)
    names = {method.name for method in methods.values()}
    any_method = next(iter(methods.values()))
    try:
        if (
            isinstance(given, Mapping)
            and given
            and set(given) <= set(any_method.record.methods)
            and names & set(given)
        ):
            parts = (
                (given[name], {r: m for r, m in methods.items() if m.name == name})
                for name in names & set(given)
            )
            return {
                run: each
                for part, runs in parts
                for run, each in _assign(part, runs, selected, label).items()
            }
        return _assign(given, methods, selected, label)
    except InputMismatchError as error:
        raise InspectorError(
            f"{label[0].upper()}{label[1:]} do not fit {any_method.record.name}: {error}.\n"
            f"Pass the inputs of one run, or a list with those of each of the dump's {len(methods)} runs."
        ) from None


def _assign(
    given: Any, methods: Mapping[int, Method], selected: Sequence[int], label: str
) -> dict[int, Candidate]:
    def bind(run: int, inputs: Any, trust: Trust) -> Candidate:
        return Candidate(bind_inputs(methods[run].program, inputs), label, trust)

    wanted = [run for run in methods if run in selected]
    try:
        return {run: bind(run, given, Trust.GIVEN if len(wanted) == 1 else Trust.LISTED) for run in wanted}
    except InputMismatchError:
        if not isinstance(given, list | tuple):
            raise
        for runs in (list(methods), wanted):
            if len(runs) > 1 and given and len(given) % len(runs) == 0:
                # Files come flat: the inputs of the first run, then those of the second.
                size = len(given) // len(runs)
                parts = [
                    given[i] if size == 1 else given[i * size : (i + 1) * size] for i in range(len(runs))
                ]
                return {run: bind(run, part, Trust.GIVEN) for run, part in zip(runs, parts, strict=True)}
        raise


def _label(given: Any) -> str:
    sources = [
        each for each in (given if isinstance(given, list | tuple) else [given]) if isinstance(each, Source)
    ]
    return f"the inputs in {', '.join(source.name for source in sources)}" if sources else "the given inputs"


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
) -> Iterator[tuple[Any, str, Trust, Case | None]]:
    for case in sorted(cases_of(files, method), key=lambda case: case.index != likeliest_case):
        yield case.inputs, f"test case {case.index} of {case.origin}", Trust.LISTED, case
    for captured in files.captured.runs if files.captured else ():
        if files.captured and captured.method == method.name:
            yield captured.inputs, f"the inputs in {files.captured.name}", Trust.LISTED, None
    for source in files.found_tensors:
        if "input" in source.file_name.lower() and not CASE_FILE.fullmatch(source.file_name):
            try:
                yield read_tensor_file(source), f"the inputs in {source.name}", Trust.LISTED, None
            except InspectorError:
                continue
    record = method.record
    if (method.name == "forward" or len(record.methods) == 1) and (
        inputs := record.representative_inputs()
    ) is not None:
        yield inputs, "the record's representative inputs", Trust.RECORDED, None
    for name in reversed(record.stage_names(method.name).values()):
        if (inputs := record.graph(name).load_example_inputs()) is not None:
            yield inputs, "the record's example inputs", Trust.RECORDED, None
            return
