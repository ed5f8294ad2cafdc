"""A set of files, and all that can be asked of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from inspector.api.check import Check
from inspector.api.diff import Diff
from inspector.api.explorer import explore, explore_run
from inspector.api.file_tables import cases_table, graph_table
from inspector.api.profile import Profile
from inspector.api.quantization import QuantizationCost
from inspector.api.result import ResultWithTensors
from inspector.api.session import Session
from inspector.api.stages import Stages
from inspector.api.tables import data_frame
from inspector.api.tokens import Tokens
from inspector.checking.result import explanation
from inspector.device.failures.needs import KERNEL_COLUMNS, kernel_rows
from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL, MetricFunction, Options
from inspector.errors import InspectorError
from inspector.mapping import instructions
from inspector.mapping.lookup import Query
from inspector.numerics.tolerance import Tolerance
from inspector.profile.sizes.table import SIZE_COLUMNS, sizes_of
from inspector.views.check import check_view
from inspector.views.info import info_document, info_outline
from inspector.views.quantization import cost_view
from inspector.views.render.audience import Audience
from inspector.views.stages import stages_view
from inspector.views.tokens import tokens_view
from inspector.views.view import View
from inspector_widgets.page import Page

if TYPE_CHECKING:
    import pandas as pd


class Run(ResultWithTensors[Session]):
    """What `inspector.load` and `inspector.capture` return. In a notebook it displays as the explorer."""

    def __init__(self, session: Session) -> None:
        def outline(audience: Audience) -> Page:
            return info_outline(session.files, session.methods, session.unsafe_plans(), audience)

        document = partial(info_document, session.files, session.methods)
        super().__init__(
            View(session, outline, document, explorer=partial(explore_run, session), methods=session.methods)
        )
        self._session = session

    @property
    def files(self) -> dict[str, str]:
        """The name of each file in use, and its role."""
        return {name: role for role, name in self._session.files.names()}

    @property
    def methods(self) -> list[str]:
        files = self._session.files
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
        found = self._session.find(query)
        table = data_frame(
            instructions.COLUMNS, (row.as_dict() for row in found.values()), integers=["instruction"]
        )
        return table.set_axis(list(found))

    @property
    def cases(self) -> pd.DataFrame:
        """Each test case of a bundled program, with its inputs and expected outputs."""
        return cases_table(self._session.files, next(iter(self.methods), None))

    @property
    def kernels(self) -> pd.DataFrame:
        """Each backend and operator that the program needs, with the library that has it."""
        if (program := self._session.files.program) is None:
            raise InspectorError("Only the program lists its kernels. Add the .pte.")
        return data_frame(KERNEL_COLUMNS, kernel_rows(program))

    @property
    def sizes(self) -> pd.DataFrame:
        """Each weight, the code and the padding. The bytes add up to the .pte and its .ptd files."""
        return data_frame(SIZE_COLUMNS, sizes_of(self._session.files, self._session.methods).rows)

    def explain(self) -> Check:
        """Why the program failed, from a log among the files: the cause, the line and a remedy."""
        return Check(check_view(explanation(self._session.files, self._session.methods)))

    def graph(self, name: str | None = None) -> pd.DataFrame:
        """The nodes of a method's last graph, by default the first's, or of any that `repr(run)` lists."""
        return graph_table(self._session.record, name)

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
        stages: bool = True,
        all_runs: bool = True,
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
        stages: False checks the device against the last graph alone, and no step before it.
        all_runs: False is a quick look at most runs' outputs, which can find a fault and is never a match.
        """
        options = Options(
            method, run, precision, tolerance, metrics or {}, operators or {}, rtol, atol, stages, all_runs
        )
        return Diff(self._session, self._session.diagnose(options, inputs))

    def tokens(self, tokenizer: Any = None, inputs: Any = None) -> Tokens:
        """Compares a language model's logits position by position, and finds the first token that differs.

        tokenizer: an object with `decode`, a `tokenizer.json`, its folder, or a name on Hugging Face.
        inputs: what the device ran, where neither the files nor the dump show it.
        """
        comparison, diagnosis = self._session.tokens(tokenizer, inputs)
        explorer = partial(explore, self._session, diagnosis, tokens=comparison)
        return Tokens(replace(tokens_view(comparison), explorer=explorer, methods=self._session.methods))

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
        found = self._session.stages(
            before, after, method, inputs, Options(precision=precision, operators=operators or {})
        )
        return Stages(replace(stages_view(found), methods=self._session.methods))

    def quantization(
        self,
        float_model: Any = None,
        *,
        method: str | None = None,
        inputs: Any = None,
        metric: Callable[[Any, Any], Any] | None = None,
        operators: Mapping[str, Callable[..., Any]] | None = None,
        exact: bool | None = None,
    ) -> QuantizationCost:
        """`inspector.quantization_cost` for the record's quantized graph.

        float_model: a module, an `ExportedProgram` or the name of an extra graph. By default the graph
            that `capture` kept when it quantized.
        inputs: a sample or a list of samples, by default those in the files.
        """
        cost = self._session.quantization(float_model, method, inputs, metric, operators, exact)
        return QuantizationCost(replace(cost_view(cost), methods=self._session.methods))

    def profile(
        self,
        *,
        method: str | None = None,
        warmup: int = 0,
        phase: str | None = None,
        source_unit: str | None = None,
        unit: str | None = None,
        clock_hz: float | None = None,
        delegate_metadata_parser: Callable[..., Any] | None = None,
        delegate_time_scale_converter: Callable[..., Any] | None = None,
    ) -> Profile:
        """Where the time and the memory go. A dump alone is enough; docs/profiling.md has the options."""
        hooks = {"metadata_parser": delegate_metadata_parser, "converter": delegate_time_scale_converter}
        analysis = self._session.profile(
            source_unit, unit, clock_hz, method=method, warmup=warmup, phase=phase, **hooks
        )
        return Profile(self._session, analysis)
