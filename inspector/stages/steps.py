"""Lines a record's graphs up, and compares each with the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from inspector.diff.result import Diagnosis
from inspector.findings import DIVERGED, INCONCLUSIVE, FilePath, Finding, remark
from inspector.formats.files import Files
from inspector.inputs.calls import Call
from inspector.inputs.sources import origin_of, samples_of
from inspector.ir.origin import Origins
from inspector.mapping.method import Method
from inspector.progress import with_progress
from inspector.replay.operators import SuppliedOperators
from inspector.stages.compare import Stage, compare_stages, is_quantized
from inspector.stages.in_place import AliasEvaluator, without_writes
from inspector.stages.names import graph_name, stage_graphs
from inspector.stages.result import DEVICE, Culprit, StageComparison, Transition
from inspector.stages.subclasses import with_plain_weights


def stage_of(method: Method, label: str) -> Stage:
    name = graph_name(method, label)
    role = next((role for role, each in stage_graphs(method).items() if each == name), None)
    origins = method.origins if role in ("edge", "transformed") else Origins()
    program = method.record.graph(name)
    if role == "aten":
        program = with_plain_weights(program, method.record.graph(stage_graphs(method)["edge"]))
    return Stage(label, without_writes(program), origins, role == "aten", method.folds_quantization)


def first_quantized_stage(method: Method) -> Stage:
    """Or the last stage, where none is quantized."""
    graphs = {
        label: method.record.graph(name) for label, name in method.record.stage_names(method.name).items()
    }
    quantized = (label for label, program in graphs.items() if is_quantized(program.graph))
    return stage_of(method, next(quantized, list(graphs)[-1]))


def compare_graphs(
    files: Files,
    methods: Sequence[Method],
    labels: Sequence[str] | None,
    calls: Sequence[Call],
    operators: SuppliedOperators,
) -> StageComparison:
    """Without `labels`, all stages that the record has."""
    evaluator = AliasEvaluator(operators)
    steps, origins, notes = [], {}, []
    for method in methods:
        stages = [stage_of(method, label) for label in labels or stage_graphs(method)]
        if labels is None and "aten" not in stage_graphs(method):
            notes.append(remark("no_aten_graph", record=FilePath(method.record.name), method=method.name))
        if len(stages) < 2:
            continue
        samples = samples_of(files, method, calls)
        origins[method.name] = origin_of(samples)
        for before, after in pairwise(stages):
            found = [
                compare_stages(method.name, before, after, sample, evaluator)
                for sample in with_progress(samples, f"{before.label} → {after.label}")
            ]
            steps.append(max(found, key=_severity))
    return StageComparison(tuple(steps), origins, tuple(notes))


def _severity(step: Transition) -> tuple[bool, bool, int, float]:
    return step.status == DIVERGED, step.status == INCONCLUSIVE, len(step.culprits), step.rel_l2 or 0.0


def with_device_steps(
    comparison: StageComparison, methods: Mapping[str, Method], diagnoses: Mapping[str, Diagnosis | Finding]
) -> StageComparison:
    """`diagnoses` holds the diff of each method that ran, or why there is none."""
    steps = list(comparison.steps)
    for name, diagnosis in diagnoses.items():
        step = Transition(name, list(stage_graphs(methods[name]))[-1], DEVICE, INCONCLUSIVE)
        steps.append(
            replace(step, summary=diagnosis) if isinstance(diagnosis, Finding) else _ran(step, diagnosis)
        )
    order = list(methods)
    return replace(comparison, steps=tuple(sorted(steps, key=lambda step: order.index(step.method))))


def _ran(step: Transition, diagnosis: Diagnosis) -> Transition:
    culprits = [
        Culprit(
            *(step.method, step.before, step.after, row.module, row.op),
            source=None if row.is_partition else row.source,
            own_rel_l2=row.own_rel_l2,
            allowance=row.allowance,
            finding=row.finding,
            aten_nodes=row.aten_nodes,
            suspects=row.aten_nodes if row.is_partition else (),
        )
        for row in (diagnosis.rows[number] for number in diagnosis.culprits)
    ]
    results = {
        run: {getattr(output, "name", None) for output in paired.program.user_outputs}
        for run, paired in diagnosis.runs.items()
    }
    outputs = [row for row in diagnosis.rows if row.value in results[row.run] and row.rel_l2 is not None]
    worst = max(outputs, key=lambda row: row.rel_l2 or 0.0, default=None)
    return replace(
        step,
        status=diagnosis.verdict,
        rel_l2=worst.rel_l2 if worst else None,
        sqnr_db=worst.sqnr_db if worst else None,
        checked=diagnosis.checked,
        summary=diagnosis.summary,
        culprits=tuple(culprits),
        findings=tuple(each for each in diagnosis.findings if each.code != "passes_unchecked"),
    )
