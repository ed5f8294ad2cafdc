"""All that the user gave, sorted by role."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PureWindowsPath
from typing import Any

from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.bundle import Bundle
from inspector.formats.captured_runs import CapturedRuns, digest
from inspector.formats.cases import Case, bundled_cases, cases_from_files
from inspector.formats.data_file import DataFile
from inspector.formats.debug_buffer import choose_buffer
from inspector.formats.etdump import Dump
from inspector.formats.etrecord import Record
from inspector.formats.program import Program
from inspector.formats.source import Source, file_note
from inspector.formats.tensors.stored import StoredTensor


@dataclass(eq=False)
class Files:
    record: Record | None = None
    # Every dump, with the bytes that it was read from.
    dump_sources: dict[Dump, Source] = field(default_factory=dict)
    program: Program | None = None
    program_source: Source | None = None
    bundle: Bundle | None = None
    captured: CapturedRuns | None = None
    # What the user passed as inputs: tensors, containers of them, or sources.
    inputs: Any = None
    named_buffers: list[Source] = field(default_factory=list)
    # Files from folders and zips, whose role is a guess.
    found_buffers: list[Source] = field(default_factory=list)
    found_tensors: list[Source] = field(default_factory=list)
    found_tokenizer: Source | None = None
    given_cases: list[Case] = field(default_factory=list)
    data_files: list[DataFile] = field(default_factory=list)
    reports: list[Source] = field(default_factory=list)
    # What the runtime, or a script that exports, printed.
    logs: list[Source] = field(default_factory=list)
    # What `discover` did to the files, and which it had no use for.
    remarks: list[Finding] = field(default_factory=list)

    @cached_property
    def data(self) -> dict[str, StoredTensor]:
        """The weights that the program keeps in `.ptd` files, by name. Their bytes are mapped, not read."""
        merged: dict[str, StoredTensor] = {}
        for key, tensor in (item for each in self.data_files for item in each.tensors.items()):
            known = merged.setdefault(key, tensor)
            if known is not tensor and digest(known.data) != digest(tensor.data):
                raise InspectorError(
                    f"{known.source.name} and {tensor.source.name} hold different values for {key!r}. "
                    "Pass only the .ptd that the device had."
                )
        return merged

    @property
    def required_record(self) -> Record:
        if self.record is None:
            raise InspectorError(
                f"There is no ETRecord beside {', '.join(name for _, name in self.names())}, and only "
                "that has the graph. Add the ETRecord that export wrote (generate_etrecord=True)."
            )
        return self.record

    @property
    def dumps(self) -> list[Dump]:
        return list(self.dump_sources)

    @cached_property
    def traced_dumps(self) -> list[Dump]:
        """The dumps that logged tensors, whose timings are therefore distorted."""
        return [dump for dump in self.dumps if any(block.debug_event_count for block in dump.blocks)]

    @property
    def timing_dumps(self) -> list[Dump]:
        return [dump for dump in self.dumps if dump not in self.traced_dumps]

    @property
    def dump(self) -> Dump | None:
        """The one dump whose tensors are compared."""
        if len(self.traced_dumps) > 1:
            first, second = self.traced_dumps[:2]
            raise InspectorError(
                f"Both {first.name} and {second.name} are dumps with tensors. "
                "Name one with --dump, or dump= in Python."
            )
        return next(iter(self.traced_dumps or self.dumps), None)

    @cached_property
    def debug_buffer(self) -> Source | None:
        dump = self.dump
        if dump is None or dump not in self.traced_dumps:
            return None
        return choose_buffer(dump, self.named_buffers, self.found_buffers)

    @cached_property
    def cases(self) -> list[Case]:
        return self.given_cases or (
            bundled_cases(self.bundle) if self.bundle else cases_from_files(self.found_tensors)
        )

    def was_captured(self, dump: Dump) -> bool:
        """Whether `captured` lists the runs of this very dump."""
        return (
            self.captured is not None
            and len(self.captured.runs) == len(dump.runs)
            and self.captured.dump_digest == digest(self.dump_sources[dump].data)
        )

    def is_as_captured(self, dump: Dump, buffer: Source, length: int) -> bool | None:
        """Whether the buffer's first `length` bytes are what `capture` wrote. `None` if it wrote none."""
        written = self.captured.digests.get(PureWindowsPath(buffer.name).name) if self.captured else None
        if not written or not self.was_captured(dump) or len(buffer) < length:
            return None
        return digest(buffer.data[:length]) == written

    @property
    def notes(self) -> list[Finding]:
        read = (self.record, *self.dumps, self.bundle, self.program, *self.data_files, self.captured)
        noted = [note for each in read if each is not None for note in each.notes]
        return list(dict.fromkeys([*noted, *self.remarks, *self._unused_buffers()]))

    def _unused_buffers(self) -> list[Finding]:
        """A named file of no known format is taken for a debug buffer, and need not be one."""
        if len(self.traced_dumps) > 1 or (self.traced_dumps and len(self.named_buffers) < 2):
            return []
        unused = (each for each in self.named_buffers if each is not self.debug_buffer)
        return [file_note("unused_buffer", each.name) for each in unused]

    def names(self) -> list[tuple[str, str]]:
        """(role, name) of each file that is in use."""
        buffer = self.debug_buffer if len(self.traced_dumps) == 1 else None
        roles = [
            ("record", self.record),
            *(("dump" if dump in self.traced_dumps else "timing dump", dump) for dump in self.dumps),
            ("debug buffer", buffer),
            ("program", self.program if not self.bundle or self.program is not self.bundle.program else None),
            ("bundled program", self.bundle),
            *(("weights", each) for each in self.data_files),
            *(("compiler report", each) for each in self.reports),
            *(("log", each) for each in self.logs),
            ("inputs", self.captured),
        ]
        return [(role, each.name) for role, each in roles if each is not None]
