"""A candidate's changes, lowered to a program."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch.export import ExportedProgram

from inspector.backends.portable import PORTABLE
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.formats.discover import discover
from inspector.lowering.lower import Lowered, data_files, recorded
from inspector.mapping.method import methods_of
from inspector.profile.analysis import Analysis
from inspector.profile.backend_costs import backend_costs
from inspector.profile.build import analyze
from inspector.profile.clock import choose_clock
from inspector.tuning.build import Workshop
from inspector.tuning.change import Changes
from inspector.tuning.reference import Reference, Results
from inspector.tuning.result import CandidateRow


class Contender:
    """Its files lie in a temporary folder, which is removed with the object."""

    def __init__(
        self,
        workshop: Workshop,
        changes: Changes,
        device: Device,
        programs: Mapping[str, ExportedProgram] | None = None,
    ) -> None:
        self.changes, self._workshop = changes, workshop
        self._folder = tempfile.TemporaryDirectory(prefix="etinspect-", ignore_cleanup_errors=True)
        self._programs = programs or workshop.programs(changes)
        self._reports: dict[str, bytes] = {}
        lowering = workshop.lowering_with(changes, self._programs)
        self._manager = lowering(self._programs, reports=self._reports)
        self.program, self.data = Path(self._folder.name, "model.pte"), data_files(self._manager)
        with self.program.open("wb") as file:
            self._manager.write_to_file(file)
        self.session = DeviceSession(device, self.program, self.data.values())

    @cached_property
    def lowered(self) -> Lowered:
        """With its record, which takes time to write and which most candidates never need."""
        is_quantized = any(each.quantizes for each in self.changes)
        float_programs = self._workshop.float_programs if is_quantized else None
        lowered = recorded(self._manager, self._programs, None, float_programs, Path(self._folder.name))
        # The files now hold all that these did.
        del self._manager, self._programs
        return replace(lowered, reports=self._reports)

    def results(self, references: Sequence[Reference]) -> list[Results]:
        return [self.session.run(each.runs) for each in references]

    def analysis(self, *dumps: bytes) -> Analysis:
        named: dict[str, Any] = {"record": self.lowered.record, "program": self.program}
        files = discover([*dumps, *self._reports.values()], named, None)
        methods = methods_of(files.required_record, files.program, files.reports)
        return analyze(files, methods, choose_clock(None, None, None, likely="ns"))

    def estimated_cycles(self) -> float | None:
        """What the backend's compiler expects its partitions to take, if it says."""
        return sum(row["cost"] for row in backend_costs(self.analysis()) if row["estimated"]) or None

    def row(self, name: str, status: str) -> CandidateRow:
        """With all the figures that need no run."""
        plans = self.session.plans.values()
        kinds = [each.kind for plan in plans for each in plan.instructions]
        return CandidateRow(
            name,
            status,
            bytes=self.program.stat().st_size + sum(map(len, self.data.values())),
            planned_bytes=sum(sum(plan.arena_sizes[1:]) for plan in plans),
            partitions=kinds.count("delegate"),
            portable_calls=kinds.count("kernel"),
        )

    @property
    def backends(self) -> set[str]:
        calls = (each for plan in self.session.plans.values() for each in plan.instructions)
        return {each.name for each in calls if each.kind == "delegate"} - {PORTABLE}
