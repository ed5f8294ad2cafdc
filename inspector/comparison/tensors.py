"""The tensors that two dumps both logged, one against the other, though their instructions differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inspector.diff.prerequisites import Evidence, gather_evidence
from inspector.errors import InspectorError
from inspector.findings import Finding, place, remark
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.debug_buffer import stored_in
from inspector.formats.files import Files
from inspector.ir.graph import refs_in
from inspector.mapping.method import methods_of
from inspector.mapping.pairing.checks import EXACT, Logged
from inspector.mapping.pairing.run import PairedRun, pair_run
from inspector.mapping.pairing.runs import methods_of_runs
from inspector.numerics import metrics
from inspector.numerics.metrics import is_equal
from inspector.numerics.outputs import agree
from inspector.replay.tensors import as_value, load_tensor

COLUMNS = (
    *("method", "run", "name", "instruction", "baseline_instruction", "module", "source", "aten_nodes"),
    *(*metrics.NAMES, "nonfinite", "baseline_nonfinite", "op", "agrees"),
)
RunOutputs = tuple[CapturedRun | None, Sequence[Any], Sequence[Any]]


@dataclass(frozen=True)
class _Side:
    evidence: Evidence
    # By method, and by which of that method's runs it is: the run's number in the dump, and its pairing.
    runs: dict[tuple[str, int], tuple[int, PairedRun]]
    # Each run's inputs, where `capture` kept them.
    captured: tuple[CapturedRun, ...] | None

    def tensor(self, result: Logged) -> Any:
        return load_tensor(stored_in(self.evidence.buffer, result.tensor))

    def outputs(self, paired: PairedRun) -> list[Any]:
        results = sorted(
            (each for each in paired.results if each.instruction is None), key=lambda r: r.output
        )
        return list(map(self.tensor, results))


def compare_tensors(files: Files, baseline: Files, method: str | None) -> list[dict[str, Any]]:
    """In execution order. `agrees` is false where two tensors are further apart than a few roundings."""
    ours, theirs = _sides(files, baseline, method)
    rows = []
    for number, paired, before in _same_runs(ours, theirs):
        others = dict(_named_results(before))
        for name, result in _named_results(paired):
            other = others.get(name)
            if other is None or not _comparable(result, other):
                continue
            tensor, reference = ours.tensor(result), theirs.tensor(other)
            found = metrics.compare(tensor, reference)
            rows.append(
                {"method": paired.method.name, "run": number, **_describe(paired, result)}
                | {"baseline_instruction": other.instruction, **found.by_name()}
                | {"nonfinite": found.nonfinite, "baseline_nonfinite": found.reference_nonfinite}
                | {"agrees": found.is_exact or agree([tensor], [reference])}
            )
    if not rows:
        raise InspectorError(
            f"{ours.evidence.dump.name} and {theirs.evidence.dump.name} have no tensor in common. "
            "Trace the same method of the same model, with inputs of the same shape, on both sides."
        )
    return rows


def first_parting(rows: Sequence[Mapping[str, Any]]) -> list[Finding]:
    """Names the first tensor that differs at all, and the first that differs by more than a few roundings."""

    def about(code: str, row: Mapping[str, Any]) -> Finding:
        where = place(row["module"] or row["name"], row["op"], row["source"])
        found = remark(code, place=where, run=row["run"], error=row["rel_l2"])
        return found.about(aten_nodes=row["aten_nodes"])

    first = next((row for row in rows if row["max_abs"] != 0), None)
    apart = next((row for row in rows if not row["agrees"]), None)
    if first is None:
        return []
    rounded = [] if first is apart else [about("first_tensor_rounded", first)]
    return [about("first_tensor_apart", apart), *rounded] if apart else [*rounded, remark("no_tensor_apart")]


def logged_outputs(files: Files, baseline: Files, method: str | None) -> dict[str, list[RunOutputs]]:
    """By method, for each run that both sides made: its inputs if they are known, and both sides' outputs."""
    ours, theirs = _sides(files, baseline, method)
    found: dict[str, list[RunOutputs]] = {}
    for number, paired, before in _same_runs(ours, theirs):
        run = ours.captured and ours.captured[number]
        known = CapturedRun(run.method, tuple(map(as_value, run.inputs))) if run else None
        found.setdefault(paired.method.name, []).append((known, ours.outputs(paired), theirs.outputs(before)))
    return found


def _sides(files: Files, baseline: Files, method: str | None) -> tuple[_Side, _Side]:
    return _side(files, method), _side(replace(baseline, record=baseline.record or files.record), method)


def _same_runs(ours: _Side, theirs: _Side) -> Iterator[tuple[int, PairedRun, PairedRun]]:
    """A method's first run meets the baseline's first, and so on. They must have had the same inputs."""
    for key, (number, paired) in ours.runs.items():
        if key in theirs.runs:
            _require_same_inputs(ours, number, theirs, theirs.runs[key][0])
            yield number, paired, theirs.runs[key][1]


def _side(files: Files, method: str | None) -> _Side:
    evidence = gather_evidence(files)
    if evidence.doubts:
        raise InspectorError(evidence.doubts[0])
    methods = methods_of_runs(
        files, evidence.dump, methods_of(evidence.record, files.program, files.reports), method
    )
    seen: Counter[str] = Counter()
    runs = {}
    for number, (block, ran) in enumerate(zip(evidence.dump.runs, methods, strict=True)):
        if method in (None, ran.name):
            runs[ran.name, seen[ran.name]] = (number, pair_run(ran, block))
            seen[ran.name] += 1
    captured = files.captured.runs if files.captured and files.was_captured(evidence.dump) else None
    return _Side(evidence, runs, captured)


def _require_same_inputs(ours: _Side, number: int, theirs: _Side, their_number: int) -> None:
    if ours.captured and theirs.captured:
        first, second = ours.captured[number].inputs, theirs.captured[their_number].inputs
        if len(first) != len(second) or not all(map(is_equal, map(as_value, first), map(as_value, second))):
            raise InspectorError(
                f"Run {number} of {ours.evidence.dump.name} and run {their_number} of "
                f"{theirs.evidence.dump.name} had different inputs. Capture both on the same ones."
            )


def _named_results(paired: PairedRun) -> Iterator[tuple[Hashable, Logged]]:
    """Each result under a name that holds in any lowering: which of which ATen node's results it is.

    What an ATen node computes on the way depends on how it was decomposed, so such a value goes by
    its edge node and by that decomposition.
    """
    graph, origins = paired.program.graph, paired.method.origins
    returned = set(refs_in(graph.outputs))
    decomposition: dict[str | None, list[str]] = {}
    for node in graph.nodes:
        decomposition.setdefault(origins[node].aten_node, []).append(node.op)
    names: dict[str, Hashable] = {}
    counts: Counter[Hashable] = Counter()
    for node in graph.nodes:
        aten = origins[node].aten_node
        for value in node.outputs if aten else ():
            users = graph.consumers.get(value, ())
            leaves = value in returned or any(origins[user].aten_node != aten for user in users)
            kind = (aten, origins[node].aten_op, None if leaves else tuple(decomposition[aten]))
            names[value] = (kind, counts[kind])
            counts[kind] += 1
    for result in paired.results:
        if result.instruction is None:
            yield result.output, result
        elif result.evidence == EXACT and result.doubt is None and result.value in names:
            yield names[result.value], result


def _comparable(result: Logged, other: Logged) -> bool:
    """Quantized integers mean nothing beside floats."""
    first, second = result.tensor, other.tensor
    both_float = "float" in first.dtype and "float" in second.dtype
    return (
        first.sizes == second.sizes and 0 not in first.sizes and (both_float or first.dtype == second.dtype)
    )


def _describe(paired: PairedRun, result: Logged) -> dict[str, Any]:
    node = paired.program.graph.producers.get(result.value or "")
    about = paired.method.describe([node] if node else [])
    return {
        "name": f"output {result.output}" if result.instruction is None else result.value,
        "instruction": result.instruction,
        "op": about.op,
        "module": about.module,
        "source": about.source,
        "aten_nodes": list(about.aten_nodes),
    }
