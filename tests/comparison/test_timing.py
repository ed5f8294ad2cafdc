import itertools

import numpy as np
import pytest
import torch
from executorch.exir import to_edge

from inspector.comparison.timing import alternated, compare_times
from inspector.device.host import Host
from inspector.device.session import DeviceSession
from inspector.formats.captured_runs import CapturedRun


def simulated(ratio, seed, noise=0.03, seconds=400):
    """Sessions of one second each, on a machine that drifts and now and then doubles a session's time."""
    random, ticks = np.random.default_rng(seed), itertools.count()
    now = [0]

    def session(scale):
        now[0] = next(ticks)
        return scale * (1 + now[0] / 200) * random.lognormal(0, noise) * (2 if random.random() < 0.1 else 1)

    return alternated(lambda: session(ratio), lambda: session(1), 0.1, seconds, clock=lambda: now[0])


@pytest.mark.parametrize(("ratio", "status"), [(1, "same"), (1.04, "same"), (1.15, "worse"), (0.8, "better")])
def test_noise_and_drift_do_not_decide(ratio, status):
    assert [simulated(ratio, seed).status for seed in range(100)].count(status) >= 98


def test_a_large_change_is_decided_in_a_few_pairs():
    assert np.median([simulated(0.3, seed).pairs for seed in range(20)]) <= 6


def test_a_budget_that_ends_in_noise_is_unknown():
    timing = simulated(1.1, 0, noise=0.5, seconds=12)
    assert (timing.status, timing.reason) == ("unknown", "out_of_time")
    assert timing.interval[0] < 1 < 1.1 < timing.interval[1]


class Repeated(torch.nn.Module):
    def __init__(self, count):
        super().__init__()
        self.count = count

    def forward(self, x):
        for _ in range(self.count):
            x = x.sin()
        return x


class Emulator(Host):
    has_real_timings = False


def test_real_programs():
    runs = [CapturedRun("forward", (torch.ones(20_000),))]
    short, long = (
        to_edge(torch.export.export(Repeated(count), runs[0].inputs)).to_executorch().buffer
        for count in (1, 12)
    )

    def timed(new, old, device=Host):
        with DeviceSession(device(), new) as ours, DeviceSession(device(), old) as theirs:
            return compare_times(ours, theirs, runs)

    slower = timed(long, short)
    assert slower.status == "worse"
    assert slower.new_seconds > slower.old_seconds > 0
    assert (timed(short, short).reason, timed(short, short).pairs) == ("identical", 0)
    assert timed(long, short, Emulator).status == "unknown"
