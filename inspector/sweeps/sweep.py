"""Runs a data set through every stage, from the float model to the device."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor
from typing import Any

from inspector.device.errors import DeviceError
from inspector.device.host import Host
from inspector.device.interface import Device
from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted, remark, warning
from inspector.formats.files import Files
from inspector.mapping.method import Method
from inspector.progress import with_progress
from inspector.quantization.metric import Metric, check_metric
from inspector.stages.names import stage_graphs
from inspector.stages.result import DEVICE
from inspector.sweeps.job import Job
from inspector.sweeps.result import ACCURACY, OWN_METRIC, RELATIVE_ERROR, SampleResult, SweepResult
from inspector.sweeps.samples import Sample, Samples
from inspector.sweeps.summary import stage_scores
from inspector.sweeps.workers import Scored, scored_here, scored_on

# When this many samples have all failed at every stage, the fault is in the call and not in a sample.
_HOPELESS = 20


def swept(
    files: Files,
    chosen: Method,
    samples: Any,
    metric: Metric | None,
    labeled: bool,
    executor: Executor | None,
    device: Device,
    operators: Mapping[str, Callable[..., Any]],
) -> tuple[SweepResult, Sample | None]:
    """Also returns the sample that lost most."""
    check_metric(metric, "label" if labeled else "float_output")
    if executor is not None and not isinstance(executor, Executor):
        raise InspectorError(
            f"The executor is a {type(executor).__name__}. Pass a concurrent.futures.Executor, such as "
            "Dask's client.get_executor()."
        )
    record, program = files.required_record, files.program_source
    if not isinstance(device, Host) and program is None:
        raise InspectorError(f"There is no program beside {record.name} for the device to run. Add the .pte.")
    stream = Samples(samples, chosen.program, labeled)
    data = tuple(each.source.data for each in files.data_files)
    content = None if program is None else program.data
    job = Job(record.source.data, content, data, chosen.name, device, metric, labeled, operators)
    stages = (*stage_graphs(chosen), *([] if program is None else [DEVICE]))
    if executor is None and program is not None:
        device.start()
    tally = _Tally(stages, OWN_METRIC if metric else ACCURACY if labeled else RELATIVE_ERROR)
    scored = scored_on(executor, job, stream) if executor else scored_here(job, stream)
    try:
        return tally.gathered(scored, stream), tally.worst
    finally:
        device.release()


class _Tally:
    """Keeps a small row for each sample, and the inputs of the worst alone."""

    def __init__(self, stages: tuple[str, ...], metric_name: str) -> None:
        self._stages, self._metric_name = stages, metric_name
        self._rows: list[SampleResult] = []
        self.worst: Sample | None = None
        self._most_harm: tuple[float, float, int] | None = None

    def gathered(self, scored: Scored, stream: Samples) -> SweepResult:
        stop: Finding | None = None
        try:
            with contextlib.closing(scored):
                for sample, row in with_progress(scored, "Sweeping", stream.total):
                    self._add(sample, row)
                    if len(self._rows) == _HOPELESS:
                        self._require_a_score()
            stop = stream.stop
        except KeyboardInterrupt:
            if not any(row.scores for row in self._rows):
                raise
            stop = warning("sweep_interrupted", done=len(self._rows))
        except DeviceError as error:
            if not any(row.scores for row in self._rows):
                raise
            stop = warning("sweep_lost_device", done=len(self._rows), reason=Quoted(str(error)))
        except BrokenExecutor as error:
            stop = warning("executor_broke", done=len(self._rows), reason=Quoted(str(error)))
        if not self._rows:
            raise InspectorError(stop or "There are no samples. An iterator that was read before is empty.")
        self._require_a_score()
        rows = tuple(sorted(self._rows, key=lambda row: row.index))
        worst = self.worst.index if self.worst else None
        return SweepResult(
            self._stages,
            self._metric_name,
            stage_scores(self._stages, rows, self._metric_name),
            rows,
            worst,
            stop,
        )

    def _add(self, sample: Sample, row: SampleResult) -> None:
        harm = row.harm(self._stages, self._metric_name)
        if harm and (self._most_harm is None or harm > self._most_harm):
            self.worst, self._most_harm = sample, harm
        self._rows.append(row)

    def _require_a_score(self) -> None:
        if not any(row.scores for row in self._rows):
            raise InspectorError(
                remark("no_sample_scored", count=len(self._rows), reason=self._rows[0].failure)
            )
