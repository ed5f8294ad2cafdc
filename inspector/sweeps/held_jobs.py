"""The jobs that this process has been sent, so that a task need carry only its sample."""

from __future__ import annotations

import threading

from inspector.sweeps.job import Job, Scorer
from inspector.sweeps.result import SampleResult
from inspector.sweeps.samples import Sample

# A pool's process is never told that a sweep has ended, so the oldest job makes room.
_MOST_HELD = 2
_held: dict[str, Job | Scorer] = {}
_lock = threading.RLock()


def hold(key: str, job: Job) -> None:
    with _lock:
        _held.setdefault(key, job)
        while len(_held) > _MOST_HELD:
            del _held[next(iter(_held))]


def drop(key: str) -> None:
    _held.pop(key, None)


def score(key: str, sample: Sample, job: Job | None) -> SampleResult | None:
    """`None` asks for the sample again, with the job."""
    with _lock:
        if job:
            hold(key, job)
        held = _held.get(key)
        if isinstance(held, Job):
            held = _held[key] = Scorer(held)
    return held.score(sample) if held else None
