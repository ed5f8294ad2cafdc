"""A set of files, and all that can be asked of it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.cases import cases_table
from inspector.api.diff import Diff
from inspector.api.graph_table import graph_table
from inspector.api.tables import data_frame
from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL, MetricFunction, Options
from inspector.diff.prerequisites import gather_evidence
from inspector.errors import InspectorError
from inspector.formats.etrecord import Record
from inspector.formats.files import Files
from inspector.mapping import instructions
from inspector.mapping.instructions import InstructionInfo, map_instructions
from inspector.mapping.lookup import Query
from inspector.mapping.method import Method, methods_of
from inspector.mapping.pairing.methods import check_program, kernel_names_by_method
from inspector.numerics.tolerance import Tolerance
from inspector.views.info import info_text

if TYPE_CHECKING:
    import pandas as pd

    from inspector.api.profile import Profile
    from inspector.api.quantization import QuantizationCost
    from inspector.api.stages import Stages
    from inspector.replay.calls import Call
    from inspector_widgets.widget import Explorer


class Run:
    """What `inspector.load` and `inspector.capture` return. In a notebook it displays as the explorer."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._plain_diff: Diff | None = None
        # The explorer and the report show these.
        self._latest_stages: Stages | None = None
        self._latest_cost: QuantizationCost | None = None
        if files.record and files.program:
            check_program(files.record, files.program)

    @property
    def files(self) -> dict[str, str]:
        """The name of each file in use, and its role."""
        return {name: role for role, name in self._files.names()}

    @property
    def methods(self) -> list[str]:
        files = self._files
        return list(files.record.methods if files.record else files.program.methods if files.program else ())

    @property
    def nodes(self) -> pd.DataFrame:
        """Each instruction with its debug handles, edge and ATen nodes, module and source line."""
        return self.find()

    def find(
        self,
        *,
        method: str | None = None,
        instruction: int | None = None,
        debug_handle: int | None = None,
        edge_node: str | None = None,
        aten_node: str | None = None,
        module: str | None = None,
        source: str | None = None,
    ) -> pd.DataFrame:
        """The rows of `nodes` that fit all that is given.

        `module` includes its submodules. `source` is the end of a path, with or without `:line`.
        """
        query = Query(method, instruction, debug_handle, edge_node, aten_node, module, source)
        found = self._find(query)
        table = data_frame(
            instructions.COLUMNS, (row.as_dict() for row in found.values()), integers=["instruction"]
        )
        return table.set_axis(list(found))

    @property
    def cases(self) -> pd.DataFrame:
        """Each test case of a bundled program, with its inputs and expected outputs."""
        return cases_table(self._files, next(iter(self.methods), None))

    def graph(self, name: str | None = None) -> pd.DataFrame:
        """The nodes of a method's last graph, by default the first's, or of any that `repr(run)` lists."""
        return graph_table(self._record, name)

    def diff(
        self,
        *,
        inputs: Any = None,
        method: str | Sequence[str] | None = None,
        run: int | None = None,
        precision: str | Mapping[str, str] | None = None,
        tolerance: Tolerance | Mapping[str, Tolerance] | None = None,
        metrics: Mapping[str, MetricFunction | Mapping[str, MetricFunction]] | None = None,
        operators: Mapping[str, Callable[..., Any]] | None = None,
        rtol: float = DEFAULT_RTOL,
        atol: float = DEFAULT_ATOL,
    ) -> Diff:
        """Compares every logged tensor with the record's graph, and names the nodes to blame.

        inputs: what the device ran, in any form that `load` takes.
        method: only this method's runs; or a list that names the method of each run.
        run: only this run, counted from 0.
        precision: "float16" or "bfloat16" where delegates compute in that, or one for each backend.
        tolerance: the own `rel_l2` to allow in place of what rounding explains, or a function
            `(device, reference) -> bool`; for all rows, or by a pattern of operator, module or backend.
        metrics: functions `(device, reference) -> float` by column name, each for all rows or by pattern.
        operators: functions for operators that are not registered here, by name ("my_library.my_op").
        rtol, atol: for the pass or fail of test cases.
        """
        options = Options(
            method,
            run,
            precision,
            tolerance,
            metrics or {},
            operators or {},
            rtol,
            atol,
        )
        plain = inputs is None and options == Options()
        if plain and self._plain_diff is not None:
            return self._plain_diff
        evidence = gather_evidence(self._files)
        from inspector.diff.diagnose import diagnose

        diff = Diff(self, diagnose(self._files, evidence, self._methods, self._calls(inputs), options))
        if plain:
            self._plain_diff = diff
        return diff

    def stages(
        self,
        *,
        before: str | None = None,
        after: str | None = None,
        method: str | None = None,
        inputs: Any = None,
        precision: str | Mapping[str, str] | None = None,
        operators: Mapping[str, Callable[..., Any]] | None = None,
    ) -> Stages:
        """Says in which step a difference arose: float, aten, edge, transformed, device. A record will do.

        before, after: compare only these two, each a stage or the name of an extra graph.
        inputs: a sample or a list of samples, by default those in the files. A run of the device
            is held to the one that fits its first tensors.
        precision, operators: as for `diff`.
        """
        from inspector.api.stages import build_stages

        self._latest_stages = build_stages(self, before, after, method, inputs, precision, operators)
        return self._latest_stages

    def quantization(
        self,
        float_model: Any = None,
        *,
        method: str | None = None,
        inputs: Any = None,
        metric: Callable[[Any, Any], Any] | None = None,
        operators: Mapping[str, Callable[..., Any]] | None = None,
    ) -> QuantizationCost:
        """`inspector.quantization_cost` for the record's quantized graph.

        float_model: a module, an `ExportedProgram` or the name of an extra graph. By default the graph
            that `capture` kept when it quantized.
        inputs: a sample or a list of samples, by default those in the files.
        """
        from inspector.api.quantization import build_cost

        self._latest_cost = build_cost(self, float_model, method, inputs, metric, operators)
        return self._latest_cost

    def profile(
        self,
        *,
        method: str | None = None,
        warmup: int = 0,
        source_unit: str | None = None,
        unit: str | None = None,
        clock_hz: float | None = None,
        delegate_metadata_parser: Callable[..., Any] | None = None,
        delegate_time_scale_converter: Callable[..., Any] | None = None,
    ) -> Profile:
        """Where the time and the memory go. A dump alone is enough; docs/profiling.md has the options."""
        from inspector.api.profile import build_profile

        return build_profile(
            self,
            method=method,
            warmup=warmup,
            source_unit=source_unit,
            unit=unit,
            clock_hz=clock_hz,
            delegate_metadata_parser=delegate_metadata_parser,
            delegate_time_scale_converter=delegate_time_scale_converter,
        )

    def explore(self) -> Explorer:
        """The explorer, as an ipywidget."""
        from inspector.api.explore import explore

        return explore(self)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        tensors: bool = True,
        source: bool = True,
        tensor_budget_mb: float = 6.0,
    ) -> Path:
        """Writes the explorer as one offline HTML file, on request without tensor values or source text."""
        from inspector.api.explore import report

        return report(self, path, tensors=tensors, source=source, tensor_budget_mb=tensor_budget_mb)

    def __repr__(self) -> str:
        return info_text(self._files)

    def _ipython_display_(self) -> None:
        from inspector.api.explore import display

        display(self)

    @property
    def _record(self) -> Record:
        if self._files.record is None:
            raise InspectorError(
                f"There is no ETRecord beside {', '.join(self.files)}, and only that has the graph. "
                "Add the ETRecord that export wrote (generate_etrecord=True)."
            )
        return self._files.record

    @cached_property
    def _methods(self) -> dict[str, Method]:
        return methods_of(self._record, self._files.program)

    @cached_property
    def _instructions(self) -> list[InstructionInfo]:
        names = {} if self._files.program else kernel_names_by_method(self._files.dumps, self._methods)
        return [
            row for name, method in self._methods.items() for row in map_instructions(method, names.get(name))
        ]

    def _calls(self, inputs: Any) -> list[Call]:
        """Those in `inputs`, or else those that `load` was given."""
        from inspector.replay.calls import GraphSignatures, read_calls

        graphs = {name: method.program for name, method in self._methods.items()}
        return list(read_calls(self._files.inputs if inputs is None else inputs, GraphSignatures(graphs)))

    def _find(self, query: Query) -> dict[int, InstructionInfo]:
        rows = enumerate(self._instructions)
        return {number: row for number, row in rows if query.fits(row, self._methods[row.method])}
