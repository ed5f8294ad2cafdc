"""One version of the model to lower and run: the user's own, or one with remedies and stand-ins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch.export import ExportedProgram

from inspector.checking.stand_ins import nodes_named, with_stand_ins
from inspector.findings import Finding
from inspector.formats.captured_runs import CapturedRun
from inspector.lowering.lower import Lowering
from inspector.lowering.places import operators_in
from inspector.lowering.rebuild import root_name


@dataclass(frozen=True)
class Attempt:
    exported: Mapping[str, ExportedProgram]
    lowering: Lowering
    all_runs: Sequence[CapturedRun]
    # The programs before a quantizer saw them, to which the diff holds PyTorch's outputs.
    float_programs: Mapping[str, ExportedProgram]
    # True for a draft export, which holds only for the example's path and sizes.
    is_draft: bool = False
    stood_in: frozenset[str] = frozenset()
    decomposed: frozenset[Any] = frozenset()

    @property
    def is_cut(self) -> bool:
        return self.is_draft or bool(self.stood_in)

    @cached_property
    def runs(self) -> list[CapturedRun]:
        """A program with stand-ins is right only for the first run of each method."""
        if not self.is_cut:
            return list(self.all_runs)
        first = {run.method: CapturedRun(run.method, run.inputs) for run in reversed(self.all_runs)}
        return list(reversed(first.values()))

    @cached_property
    def programs(self) -> dict[str, ExportedProgram]:
        from torch._decomp import decomposition_table

        programs = dict(self.exported)
        if self.is_cut:
            programs = {
                run.method: with_stand_ins(programs[run.method], self.stood_in, run.inputs)
                for run in self.runs
            }
        if self.decomposed:
            table = {op: decomposition_table[op] for op in self.decomposed}
            programs = {name: each.run_decompositions(table) for name, each in programs.items()}
        return programs

    def with_oldest_names(self, finding: Finding) -> Finding:
        """A record names the nodes of this attempt's programs, which each export names afresh."""
        oldest = {
            node.name: root_name(node) for each in self.programs.values() for node in operators_in(each)
        }
        return replace(
            finding, aten_nodes=tuple(dict.fromkeys(oldest.get(name, name) for name in finding.aten_nodes))
        )

    def without(self, finding: Finding) -> Attempt:
        return replace(self, stood_in=self.stood_in.union(finding.aten_nodes))

    def with_remedy_for(self, finding: Finding) -> tuple[Attempt, Finding] | None:
        """The attempt with a mechanical remedy applied, and what the finding says if that works."""
        from torch._decomp import decomposition_table

        if self.lowering.function is not None or finding.code not in (
            "not_core",
            "not_core_inside",
            "no_kernel",
        ):
            return None
        if finding.remedy == "allow_operator":
            lowering = self.lowering.allowing(_operator(finding["overload"]))
            allowed = lowering.compile_config._core_aten_ops_exception_list
            listed = ", ".join(f"torch.ops.{each}" for each in allowed)
            line = f"compile_config = EdgeCompileConfig(_core_aten_ops_exception_list=[{listed}])"
            return replace(self, lowering=lowering), finding.saying(lines=(line,), tried=1)
        targets: set[Any] = {node.target for node in nodes_named(self.exported.values(), finding.aten_nodes)}
        if len(targets) != 1 or (op := targets.pop()) not in decomposition_table:
            return None
        lines = (
            "from torch._decomp import get_decompositions",
            f"exported = exported.run_decompositions(get_decompositions([torch.ops.{op}]))",
        )
        return replace(self, decomposed=self.decomposed | {op}), finding.with_remedy(
            "decompose", lines=lines, tried=1
        )


def _operator(name: str) -> Any:
    namespace, packet, overload = name.split(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload)
