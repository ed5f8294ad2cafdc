"""Sorts any mix of files, folders, archives and objects into roles."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.errors import InspectorError
from inspector.formats import recognize as kinds
from inspector.formats.archive import gunzipped
from inspector.formats.bundle import read_bundle
from inspector.formats.captured_runs import is_captured_runs, read_captured_runs
from inspector.formats.cases import CASE_FILE, outputs_without_inputs
from inspector.formats.data_file import read_data_file
from inspector.formats.etdump import UndescribedTensorError, read_dump
from inspector.formats.etrecord import Record
from inspector.formats.files import Files
from inspector.formats.in_memory import is_executorch_object, serialize
from inspector.formats.program import read_program
from inspector.formats.repair.device_dump import SizeFinder, repair_dump
from inspector.formats.serial_log import log_text, read_serial_log
from inspector.formats.source import UNNAMED, Source, file_note, mark_as_used_text, open_source

_ROLES = {
    "record": (kinds.RECORD,),
    "dump": (kinds.DUMP, kinds.SERIAL_LOG),
    "program": (kinds.PROGRAM, kinds.BUNDLE),
}


def discover(
    given: Sequence[Any],
    named: Mapping[str, Any],
    inputs: Any = None,
    find_sizes: SizeFinder = lambda files, plan: (),
    is_log: Callable[[Source], bool] = lambda text: False,
) -> Files:
    """`named` maps "record", "dump", "debug_buffer" and "program" to what overrides those in `given`.

    `is_log` tells whether a text file is a log of ExecuTorch, which only `device/` knows how to read.
    """
    sorter = _Sorter(is_log)
    for item in _each(given):
        sorter.add(item)
    for role, item in named.items():
        if item is not None:
            sorter.name(role, item)
    files = sorter.read(inputs, find_sizes)
    if not (files.record or files.dumps or files.program or files.logs):
        where = ", ".join(
            str(item) if isinstance(item, str | os.PathLike) else "the given data" for item in _each(given)
        )
        raise InspectorError(
            f"No ETRecord, ETDump or program was {'found in ' + where if where else 'given'}. "
            "Pass the folder or the files that export and the device wrote."
        )
    return files


def _each(given: Iterable[Any]) -> list[Any]:
    return [item for entry in given for item in (entry if isinstance(entry, list | tuple) else [entry])]


def open_inputs(inputs: Any) -> Any:
    """Inputs with each path, and each open file, as a source."""
    if isinstance(inputs, str | os.PathLike | bytes | bytearray) or hasattr(inputs, "read"):
        return gunzipped(open_source(inputs, "the given inputs"))
    if type(inputs) is tuple and len(inputs) == 2 and isinstance(inputs[0], str) and inputs[0].isidentifier():
        # A method's name, and its inputs.
        return inputs[0], open_inputs(inputs[1])
    if type(inputs) in (list, tuple):
        return type(inputs)(map(open_inputs, inputs))
    return {key: open_inputs(item) for key, item in inputs.items()} if type(inputs) is dict else inputs


class _Sorter:
    def __init__(self, is_log: Callable[[Source], bool]) -> None:
        self._is_log = is_log
        self._files = Files()
        self._sources: list[tuple[Source, str]] = []
        self._loose_tensors: list[Source] = []
        self._corrupt_dumps: list[Source] = []

    def add(self, item: Any) -> None:
        if is_executorch_object(item):
            self._sources += self._from_object(item)
        elif isinstance(item, str | os.PathLike) and Path(item).expanduser().is_dir():
            self._add_found(kinds.files_in_folder(Path(item).expanduser()))
        else:
            self._add_file(open_source(item))

    def _from_object(self, item: Any) -> list[tuple[Source, str]]:
        sources, cases = serialize(item)
        self._files.given_cases += cases
        return [(source, kinds.recognize(source)) for source in sources]

    def _add_file(self, source: Source) -> None:
        source, kind = kinds.opened(source)
        kinds.refuse_if_misnamed(source, kind)
        if source.name == UNNAMED and kind in kinds.EXECUTORCH_KINDS:
            source = replace(source, name=f"the given {kind.partition(' ')[2]}")
        if self._took_log(source, kind):
            return
        if kind == kinds.ARCHIVE:
            self._add_found(kinds.files_in_archive(source))
        elif kind == kinds.EMPTY:
            raise InspectorError(f"{source.name} is empty. Copy the file again.")
        elif kind == kinds.TENSORS:
            is_case = CASE_FILE.fullmatch(source.file_name)
            (self._files.found_tensors if is_case else self._loose_tensors).append(source)
        elif kind == kinds.UNKNOWN:
            self._files.named_buffers.append(source)
        elif kind == kinds.OTHER:
            # A shell pattern brings other files along, so this is no error.
            self._files.remarks.append(file_note("unused_file", source.name))
        else:
            self._sources.append((source, kind))

    def _took_log(self, source: Source, kind: str) -> bool:
        """Whether the file is a log and nothing else. A serial log also holds dumps."""
        may_be_text = kind in (kinds.OTHER, kinds.UNKNOWN, kinds.SERIAL_LOG) and not kinds.expected_kind(
            source
        )
        if not (may_be_text and log_text(source) is not None and self._is_log(source)):
            return False
        self._files.logs.append(source)
        mark_as_used_text(source)
        return kind != kinds.SERIAL_LOG

    def _add_found(self, found: list[tuple[Source, str]]) -> None:
        for source, kind in found:
            if source.file_name == kinds.TOKENIZER_FILE:
                self._files.found_tokenizer = source
                mark_as_used_text(source)
                continue
            if (kinds.may_be_log(source) and self._took_log(source, kind)) or kind == kinds.OTHER:
                continue
            if kind in (kinds.UNKNOWN, kinds.EMPTY):
                self._files.found_buffers.append(source)
            elif kind == kinds.TENSORS:
                self._files.found_tensors.append(source)
            else:
                self._sources.append((source, kind))

    def name(self, role: str, item: Any) -> None:
        if role == "debug_buffer":
            source, kind = kinds.opened(open_source(item, "the given debug buffer"))
            if kind in kinds.EXECUTORCH_KINDS:
                raise kinds.wrong_kind(source, kind, "a debug buffer")
            self._files.named_buffers = [source]
            return
        accepted, chosen = _ROLES[role], []
        for each in _each([item]):
            if is_executorch_object(each):
                offered = self._from_object(each)
                present = {kind for _, kind in self._sources}
                self._sources += [pair for pair in offered if pair[1] not in (*accepted, *present)]
                offered = [pair for pair in offered if pair[1] in accepted] or offered[:1]
            else:
                offered = [kinds.opened(open_source(each, f"the given {role}"))]
            chosen += offered
        for source, kind in chosen:
            if kind not in accepted:
                raise kinds.wrong_kind(source, kind, accepted[0])
        self._sources = [pair for pair in self._sources if pair[1] not in accepted] + chosen

    def read(self, inputs: Any, find_sizes: SizeFinder) -> Files:
        files = self._files
        self._refuse_unreadable()
        if record := self._only(kinds.RECORD, "--record"):
            files.record = Record(record)
        if bundle := self._only(kinds.BUNDLE, "--program"):
            files.bundle = read_bundle(bundle)
            files.program, files.program_source = files.bundle.program, files.bundle.program_source
        if program := self._only(kinds.PROGRAM, "--program"):
            if bundle and files.program_source and files.program_source.data[: len(program)] != program.data:
                raise _two_candidates(program, bundle, kinds.PROGRAM, "--program")
            files.program, files.program_source = read_program(program), program
        if captured := self._only(kinds.CAPTURED_RUNS, "--inputs"):
            files.captured = read_captured_runs(captured)
        for source in self._all(kinds.DUMP):
            self._read_dump(source)
        for log in self._all(kinds.SERIAL_LOG):
            self._read_log(log)
        files.named_buffers = _distinct(files.named_buffers)
        files.data_files = [read_data_file(source) for source in self._all(kinds.DATA)]
        files.reports = self._all(kinds.REPORT)
        self._read_inputs(inputs)
        for source in self._corrupt_dumps:
            dump = repair_dump(source, files, find_sizes)
            files.dump_sources[dump] = source
            files.remarks.append(file_note("repaired_dump", source.name))
        return files

    def _read_inputs(self, inputs: Any) -> None:
        files = self._files
        files.inputs = self._loose_tensors or None
        opened = open_inputs(inputs)
        if isinstance(opened, Source) and is_captured_runs(opened):
            files.captured = read_captured_runs(opened)
            files.inputs = [(run.method, run.inputs) for run in files.captured.runs]
        elif inputs is not None:
            files.inputs = opened
            named = {each.name for each in _each([files.inputs]) if isinstance(each, Source)}
            passed_over = (each.name for each in self._loose_tensors if each.name not in named)
            files.remarks += (file_note("overridden_inputs", name) for name in passed_over)
        files.remarks += (
            file_note("output_without_input", each.name)
            for each in outputs_without_inputs(files.found_tensors)
        )

    def _read_dump(self, source: Source) -> None:
        try:
            self._files.dump_sources[read_dump(source)] = source
        except UndescribedTensorError:
            self._corrupt_dumps.append(source)

    def _read_log(self, log: Source) -> None:
        files, given = self._files, bool(self._files.named_buffers)
        for dump, buffer in read_serial_log(log):
            # People keep the log beside the files that they decoded from it.
            if not any(
                dump.data == known.data for known in (*files.dump_sources.values(), *self._corrupt_dumps)
            ):
                self._read_dump(dump)
                files.named_buffers += [buffer] if buffer is not None and not given else []

    def _refuse_unreadable(self) -> None:
        present = {kind for _, kind in self._sources}
        for source in (*self._files.named_buffers, *self._files.found_buffers):
            expected = kinds.expected_kind(source)
            if expected and expected not in present:
                raise kinds.wrong_kind(source, kinds.UNKNOWN, expected)

    def _all(self, kind: str) -> list[Source]:
        return _distinct([source for source, found in self._sources if found == kind])

    def _only(self, kind: str, flag: str) -> Source | None:
        sources = self._all(kind)
        if len(sources) > 1:
            raise _two_candidates(sources[0], sources[1], kind, flag)
        return sources[0] if sources else None


def _distinct(sources: list[Source]) -> list[Source]:
    return list({source.path.resolve() if source.path else id(source): source for source in sources}.values())


def _two_candidates(first: Source, second: Source, kind: str, flag: str) -> InspectorError:
    return InspectorError(
        f"Both {first.name} and {second.name} are {kind}. Name one with {flag}, or {flag[2:]}= in Python."
    )
