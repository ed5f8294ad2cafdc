"""Scores samples in this process, or on an executor whose workers each keep the job."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait

from inspector.device.errors import DeviceError
from inspector.errors import summary
from inspector.findings import Quoted, remark
from inspector.sweeps import held_jobs
from inspector.sweeps.job import Job, Scorer
from inspector.sweeps.result import SampleResult
from inspector.sweeps.samples import Sample

Scored = Generator[tuple[Sample, SampleResult], None, None]
# This many samples wait for each worker, and no more are read.
_AHEAD = 2


def scored_here(job: Job, samples: Iterable[Sample]) -> Scored:
    scorer = Scorer(job)
    for sample in samples:
        yield sample, _unread(sample) if sample.failure else scorer.score(sample)


def scored_on(executor: Executor, job: Job, samples: Iterable[Sample]) -> Scored:
    """In the order in which they finish. Raises `BrokenExecutor` when it can take no more."""
    key, job = f"etinspect-{uuid.uuid4().hex}", job.portable()
    pending: dict[Future[SampleResult | None], Sample] = {}

    def submit(sample: Sample, sent: Job | None) -> None:
        try:
            pending[executor.submit(held_jobs.score, key, sample, sent)] = sample
        except Exception as error:  # Each executor has its own way to say that it is closed.
            raise BrokenExecutor(summary(error)) from error

    def finished() -> Scored:
        # An untimed wait cannot be interrupted on Windows.
        done, _ = wait(pending, timeout=1, return_when=FIRST_COMPLETED)
        for future in sorted(done, key=lambda each: each.cancelled() or each.exception() is not None):
            sample = pending.pop(future)
            try:
                result = future.result()
            except (BrokenExecutor, CancelledError) as error:
                raise BrokenExecutor(summary(error)) from error
            except DeviceError:
                raise
            except Exception as error:  # Such as Dask's, for a sample that killed several workers.
                failure = remark("worker_failed", reason=Quoted(summary(error)))
                result = SampleResult(sample.index, sample.name, {}, failure=failure)
            if result is None:
                submit(sample, job)
            else:
                yield sample, result

    with _shared(executor, key, job) as workers:
        try:
            for sample in samples:
                if sample.failure:
                    yield sample, _unread(sample)
                    continue
                submit(sample, None)
                while len(pending) >= _AHEAD * workers:
                    yield from finished()
            while pending:
                yield from finished()
        finally:
            for future in pending:
                future.cancel()


@contextlib.contextmanager
def _shared(executor: Executor, key: str, job: Job) -> Iterator[int]:
    """Gives the job to the workers that can be reached ahead of time, and says how many there may be."""
    with contextlib.ExitStack() as stack:
        # Threads and forked processes find it here.
        held_jobs.hold(key, job)
        stack.callback(held_jobs.drop, key)
        workers = os.cpu_count() or 1
        if type(executor).__module__.startswith("distributed."):
            from inspector.sweeps.dask_plugin import on_every_worker

            workers = max(workers, stack.enter_context(on_every_worker(executor, key, job)))
        yield workers


def _unread(sample: Sample) -> SampleResult:
    return SampleResult(sample.index, sample.name, {}, failure=sample.failure)
