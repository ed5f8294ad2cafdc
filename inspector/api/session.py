"""A set of files with what has been computed from them. The public objects and the commands share it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from inspector.device.failures.explain import findings_in_log
from inspector.diff.options import Options
from inspector.diff.overview import FLOAT
from inspector.diff.prerequisites import gather_evidence
from inspector.diff.result import Diagnosis
from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted, doubt
from inspector.formats.etrecord import Record
from inspector.formats.files import Files
from inspector.formats.serial_log import is_from_serial_log
from inspector.mapping.instructions import InstructionInfo, map_instructions
from inspector.mapping.lookup import Query
from inspector.mapping.method import Method, methods_of
from inspector.mapping.pairing.methods import check_program, kernel_names_by_method
from inspector.mapping.pairing.runs import methods_of_runs
from inspector.profile.analysis import Analysis
from inspector.profile.build import analyze
from inspector.profile.clock import CYCLES, choose_clock
from inspector.profile.generation import keeps_tokens
from inspector.profile.memory import unsafe_plan
from inspector.quantization.result import Cost
from inspector.stages.names import graph_name, method_named, stage_graphs
from inspector.stages.result import StageComparison
from inspector.sweeps.result import SweepResult
from inspector.tokens.result import TokenComparison

if TYPE_CHECKING:
    from inspector.inputs.calls import Call
    from inspector.tokens.collector import TokenCollector

Operators = Mapping[str, Callable[..., Any]]


class Session:
    """What needs torch is imported where it is used, so that reading files stays quick."""

    def __init__(self, files: Files) -> None:
        self.files = files
        # The diff with no option, which the explorer and the tokens share.
        self._plain: tuple[Diagnosis, TokenCollector | None] | None = None
        self._tokenizer: Any = None
        self._asked_with: WeakKeyDictionary[Diagnosis, tuple[Options, Any]] = WeakKeyDictionary()
        # The explorer shows the latest of each that the user asked for.
        self.latest_profile: Analysis | None = None
        self.latest_stages: StageComparison | None = None
        self.latest_cost: Cost | None = None
        self.latest_sweep: SweepResult | None = None
        if files.record and files.program:
            check_program(files.record, files.program)

    @property
    def record(self) -> Record:
        return self.files.required_record

    @cached_property
    def methods(self) -> dict[str, Method]:
        """Empty without a record."""
        return methods_of(self.record, self.files.program, self.files.reports) if self.files.record else {}

    @cached_property
    def instructions(self) -> list[InstructionInfo]:
        methods = {name: self.methods[name] for name in self.record.methods}
        names = {} if self.files.program else kernel_names_by_method(self.files.dumps, methods)
        return [row for name, method in methods.items() for row in map_instructions(method, names.get(name))]

    def find(self, query: Query) -> dict[int, InstructionInfo]:
        return {
            at: row for at, row in enumerate(self.instructions) if query.fits(row, self.methods[row.method])
        }

    def unsafe_plans(self) -> list[Finding]:
        plans = self.files.program.methods if self.files.program else {}
        found = (unsafe_plan(plan, self.methods.get(name)) for name, plan in plans.items())
        return [each for each in found if each]

    def calls(self, inputs: Any = None) -> list[Call]:
        """Those in `inputs`, or else those that `load` was given."""
        from inspector.inputs.calls import GraphSignatures, read_calls

        graphs = {name: self.methods[name].program for name in self.record.methods}
        return list(read_calls(self.files.inputs if inputs is None else inputs, GraphSignatures(graphs)))

    def diagnose(self, options: Options | None = None, inputs: Any = None) -> Diagnosis:
        options = options or Options()
        if inputs is not None or options != Options():
            return self._diagnosed(options, inputs, with_tokens=False)[0]
        if self._plain is None:
            # Tokens come almost free with the diff, unless the float model must be run for them too.
            are_cheap = any(
                keeps_tokens(each) and FLOAT not in stage_graphs(each) for each in self.methods.values()
            )
            self._plain = self._diagnosed(options, None, with_tokens=are_cheap)
        return self._plain[0]

    def tokens(self, tokenizer: Any = None, inputs: Any = None) -> tuple[TokenComparison, Diagnosis]:
        """Also the diff that the comparison's links lead to."""
        from inspector.tokens.vocabulary import found_tokenizer, open_tokenizer, texts_for

        if tokenizer is not None:
            self._tokenizer = open_tokenizer(tokenizer)
        elif self._tokenizer is None and self.files.found_tokenizer:
            self._tokenizer = found_tokenizer(self.files.found_tokenizer)
        is_known = inputs is None and self._plain and self._plain[1]
        found = (
            self._plain if self._plain and is_known else self._diagnosed(Options(), inputs, with_tokens=True)
        )
        self._plain = found if inputs is None else self._plain
        diagnosis, collector = found
        assert collector is not None
        comparison = collector.result(diagnosis)
        texts = {} if self._tokenizer is None else texts_for(comparison, self._tokenizer)
        return replace(comparison, texts=texts), diagnosis

    def _diagnosed(
        self, options: Options, inputs: Any, *, with_tokens: bool
    ) -> tuple[Diagnosis, TokenCollector | None]:
        evidence = gather_evidence(self.files)
        from inspector.diff.diagnose import diagnose
        from inspector.stages.chain import Chain
        from inspector.tokens.collector import TokenCollector

        chain = Chain(options) if options.stages else None
        collector = TokenCollector(chain.float_outputs) if chain and with_tokens else None
        found = diagnose(self.files, evidence, self.methods, self.calls(inputs), options, chain, collector)
        found = self._with_failure_first(found)
        self._asked_with[found] = options, inputs
        return found, collector

    def _with_failure_first(self, diagnosis: Diagnosis) -> Diagnosis:
        """A run that failed is the news. Where a log gives the cause, that replaces the dump's bare note."""
        failed = [each for each in diagnosis.findings if each.code == "run_failed"]
        if not failed:
            return diagnosis
        logged = (each for log in self.files.logs for each in findings_in_log(log, self.files))
        stopped_at = {each["instruction"] for each in failed}
        causes = [each for each in logged if each.cause and each.get("instruction") in stopped_at]
        # The failure leaves the verdict as it is: what ran before it may well be right.
        first = [replace(each, severity=failed[0].severity) for each in causes] or failed
        others = (each for each in diagnosis.findings if each not in failed)
        return replace(diagnosis, summary=first[0], findings=(*first, *others))

    def profile(
        self,
        source_unit: str | None = None,
        unit: str | None = None,
        clock_hz: float | None = None,
        **options: Any,
    ) -> Analysis:
        """`options` are those of `analyze`."""
        # Only the Arm runner prints dumps to a serial line, and it counts cycles.
        is_serial = self.files.dumps and all(map(is_from_serial_log, self.files.dump_sources.values()))
        likely = CYCLES if is_serial else "ns"
        clock = choose_clock(source_unit, unit, clock_hz, likely=likely)
        if options.get("converter") and unit is None and clock.unit != CYCLES:
            # Converters are written for ExecuTorch's Inspector, which wants milliseconds.
            clock = choose_clock(source_unit, "ms", clock_hz, likely=likely)
        self.latest_profile = analyze(self.files, self.methods, clock, **options)
        return self.latest_profile

    def stages(
        self, before: str | None, after: str | None, method: str | None, inputs: Any, options: Options
    ) -> StageComparison:
        self.latest_stages = self._stages(before, after, method, inputs, options)
        return self.latest_stages

    def _stages(
        self, before: str | None, after: str | None, method: str | None, inputs: Any, options: Options
    ) -> StageComparison:
        if (before is None) != (after is None):
            raise InspectorError("Only one graph is named. Name both `before` and `after`, or neither.")
        labels = [before, after] if before is not None and after is not None else None
        calls = self.calls(inputs)
        methods = [method_named(self.methods, method)] if method or labels else list(self.methods.values())
        from inspector.stages.steps import compare_graphs, with_device_steps

        found = compare_graphs(self.files, methods, labels, calls, options.operators)
        if labels is None and self.files.traced_dumps:
            samples = [] if inputs is None else [replace(call, is_sample=True) for call in calls]
            found = with_device_steps(found, self.methods, self._device_steps(methods, samples, options))
        return found

    def stages_for(self, diagnosis: Diagnosis | None) -> StageComparison:
        """For the explorer: what `stages` says of the inputs and options that the shown diff was given."""
        options, inputs = self._asked_with[diagnosis] if diagnosis else (Options(), None)
        return self._stages(
            None, None, None, inputs, Options(precision=options.precision, operators=options.operators)
        )

    def _device_steps(
        self, methods: list[Method], samples: list[Call], options: Options
    ) -> dict[str, Diagnosis | Finding]:
        from inspector.diff.diagnose import diagnose

        try:
            evidence, calls = gather_evidence(self.files), [*self.calls(), *samples]
            ran = methods_of_runs(self.files, evidence.dump, self.methods)
            return {
                each.name: diagnose(
                    self.files, evidence, self.methods, calls, replace(options, method=each.name)
                )
                for each in methods
                if each in ran
            }
        except InspectorError as error:
            return {methods[0].name: doubt("quoted", text=Quoted(str(error)))}

    def quantization(
        self,
        float_model: Any = None,
        method: str | None = None,
        inputs: Any = None,
        metric: Any = None,
        operators: Operators | None = None,
        exact: bool | None = None,
    ) -> Cost:
        record = self.record
        chosen = method_named(self.methods, method)
        if float_model is None and FLOAT not in stage_graphs(chosen):
            raise InspectorError(
                f"{record.name} has no float graph of {chosen.name!r} to compare with. Pass the float model "
                "to Run.quantization, name an extra graph with --float, or let inspector.capture quantize."
            )
        float_model = FLOAT if float_model is None else float_model
        name = graph_name(chosen, float_model) if isinstance(float_model, str) else None
        from inspector.inputs.sources import samples_of
        from inspector.quantization.ranking import find_cost
        from inspector.replay.from_torch import from_model
        from inspector.stages.in_place import without_writes
        from inspector.stages.steps import first_quantized_stage

        samples = samples_of(self.files, chosen, self.calls(inputs))
        stage = first_quantized_stage(chosen)
        original = (
            record.graph(name)
            if name
            else from_model(float_model, samples[0].nested_for(stage.program), "the float model")
        )
        cost = find_cost(without_writes(original), stage, samples, metric, operators or {}, exact)
        self.latest_cost = replace(cost, method=chosen.name)
        return self.latest_cost
