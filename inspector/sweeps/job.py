"""The work for one sample: a pure function of the job and the sample, whichever process runs it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from inspector.device.errors import DeviceError, RunError
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.errors import InspectorError, summary
from inspector.findings import Quoted, remark
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etrecord import Record
from inspector.formats.source import open_source
from inspector.ir.graph import ExportedGraph, Ref, refs_in
from inspector.mapping.method import Method
from inspector.numerics.outputs import noise
from inspector.quantization.metric import Metric, as_score, for_metric
from inspector.quantization.sequences import state_of
from inspector.quantization.sites import require_values
from inspector.replay.evaluate import Evaluator
from inspector.replay.from_torch import tensor_lookup
from inspector.stages.frozen import varying_values
from inspector.stages.in_place import AliasEvaluator
from inspector.stages.names import stage_graphs
from inspector.stages.result import DEVICE
from inspector.stages.steps import stage_of
from inspector.sweeps.result import SampleResult
from inspector.sweeps.samples import Sample

Content = bytes | memoryview
RunStage = Callable[[Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Job:
    """All that a worker needs beside the samples. Without a program, the last stage is the last graph."""

    record: Content
    program: Content | None
    data: tuple[Content, ...]
    method: str
    device: Device
    metric: Metric | None
    labeled: bool
    operators: Mapping[str, Callable[..., Any]]

    def portable(self) -> Job:
        """With its files' bytes in place of their mappings, which cannot be pickled."""
        program = None if self.program is None else bytes(self.program)
        return replace(self, record=bytes(self.record), program=program, data=tuple(map(bytes, self.data)))


class Scorer:
    """A job with its graphs read and its program ready. Each sample starts from the recorded buffers."""

    def __init__(self, job: Job) -> None:
        self._job = job
        method, evaluator = Method(Record(open_source(job.record)), job.method), AliasEvaluator(job.operators)
        self._stages: dict[str, RunStage] = {
            label: _GraphStage(stage_of(method, label).program, evaluator) for label in stage_graphs(method)
        }
        if job.program is not None:
            session = DeviceSession(
                job.device, job.program, job.data, is_stateless=not state_of(method.program)
            )
            self._stages[DEVICE] = lambda inputs: session.run([CapturedRun(job.method, tuple(inputs))])[0]

    def score(self, sample: Sample) -> SampleResult:
        outputs, scores, failures = {}, {}, []
        first, last = next(iter(self._stages)), next(reversed(self._stages))
        for stage, run in self._stages.items():
            try:
                # A model may write to its inputs, and each stage must get them as they were.
                outputs[stage] = run(pytree.tree_map_only(torch.Tensor, torch.clone, sample.inputs))
                if self._job.labeled or first in outputs:
                    scores[stage] = self._metric(outputs[stage], outputs.get(first, []), sample.label)
            except DeviceError:
                raise
            except RunError as error:
                error.explain(self._job.program or b"", self._job.record, self._job.data)
                failures.append(remark("stage_failed", stage=stage, reason=error.found[0]))
            except Exception as error:  # The user's metric and runner may raise anything.
                reason = str(error) if isinstance(error, InspectorError) else summary(error)
                failures.append(remark("stage_failed", stage=stage, reason=Quoted(reason)))
        decisions = {stage: _decision(each) for stage, each in outputs.items()}
        flips = None
        if (wanted := decisions.get(first)) is not None:
            flips = tuple(
                stage for stage, made in decisions.items() if made is None or not made.equal(wanted)
            )
        error_power = noise(outputs[last], outputs[first]) if {first, last} <= set(outputs) else None
        return SampleResult(sample.index, sample.name, scores, flips, error_power, next(iter(failures), None))

    def _metric(self, outputs: list[Any], reference: list[Any], label: Any) -> float:
        metric, labeled = self._job.metric, self._job.labeled
        if metric:
            second = for_metric([label] if labeled else reference)
            return as_score(metric(for_metric(outputs), second))
        return _accuracy(outputs, label) if labeled else math.sqrt(noise(outputs, reference))


class _GraphStage:
    """What no input affects, such as a dequantized weight, is computed once."""

    def __init__(self, program: ExportedGraph, evaluator: Evaluator) -> None:
        self._program, self._evaluator = program, evaluator
        self._names, varying = list(refs_in(program.user_outputs)), varying_values(program)
        needed = program.graph.cone(self._names)
        self._nodes = [node for node in needed if varying.intersection(node.inputs)]
        read = {*self._names, *(name for node in self._nodes for name in node.inputs)} - varying
        fixed = [node for node in needed if not varying.intersection(node.inputs)]
        self._constants = evaluator.nodes(fixed, tensor_lookup(program), read)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        given = dict(zip((each.name for each in self._program.user_inputs), inputs, strict=True))
        values = self._evaluator.nodes(self._nodes, (self._constants | given).__getitem__, self._names)
        require_values(values.values(), self._program.name)
        return [values[each.name] if isinstance(each, Ref) else each for each in self._program.user_outputs]


def _decision(outputs: Sequence[Any]) -> torch.Tensor | None:
    """The best class at each position of the first output. An image has its classes on axis 1."""
    first = next(iter(outputs), None)
    if not isinstance(first, torch.Tensor) or not first.numel() or first.is_complex():
        return None
    if not first.is_floating_point():
        return first.long()
    axis = 1 if first.dim() > 3 else -1
    if not first.dim() or first.shape[axis] < 2:
        return None
    return first.argmax(axis).masked_fill(first.isnan().any(axis), -1)


def _accuracy(outputs: Sequence[Any], label: Any) -> float:
    decision = _decision(outputs)
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        if decision is not None:
            return float((decision == torch.as_tensor(label).reshape(decision.shape)).double().mean())
    raise InspectorError("The label is not one class for each row of the output. Pass a metric of your own.")
