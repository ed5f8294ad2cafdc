"""Has Dask's scheduler give a job once to each worker, also to one that joins or restarts later."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from distributed import WorkerPlugin

from inspector.sweeps import held_jobs
from inspector.sweeps.job import Job


class JobPlugin(WorkerPlugin):  # type: ignore[misc]
    def __init__(self, key: str, job: Job) -> None:
        self.key, self.job = key, job

    def setup(self, worker: Any) -> None:
        held_jobs.hold(self.key, self.job)

    def teardown(self, worker: Any) -> None:
        held_jobs.drop(self.key)


@contextlib.contextmanager
def on_every_worker(executor: Any, key: str, job: Job) -> Iterator[int]:
    """Gives the number of the cluster's threads."""
    client = executor._client
    client.register_plugin(JobPlugin(key, job), name=key)
    try:
        yield sum(client.nthreads().values())
    finally:
        # A cluster that is gone has dropped the job, and what was scored must not be lost over that.
        with contextlib.suppress(Exception):
            client.unregister_worker_plugin(key)
