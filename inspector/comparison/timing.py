"""Which of two programs is faster on a device, measured so that the machine's noise does not decide.

Runs within one session resemble each other far more than two sessions do. So the unit of evidence is a
pair of short sessions, one of each program, and pairs are added until their interval decides.
"""

from __future__ import annotations

import filecmp
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspector.comparison.statuses import BETTER, SAME, UNKNOWN, WORSE
from inspector.device.interface import ProgramFiles
from inspector.device.session import TIMING_RUNS, DeviceSession
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etdump import read_dump
from inspector.formats.source import open_source

__all__ = ["BETTER", "SAME", "UNKNOWN", "WORSE", "PairedTiming", "are_identical", "compare_times"]

# Why a `PairedTiming` has its status.
IDENTICAL, NO_REAL_CLOCK, DECIDED, OUT_OF_TIME = "identical", "no_real_clock", "decided", "out_of_time"
DEFAULT_THRESHOLD, DEFAULT_SECONDS = 0.1, 60.0
_FEWEST_PAIRS = 4
# For an interval of 99.5%. It is wide because we look at it again after every pair.
_NORMAL_QUANTILE = 2.807
# Short sessions keep the two halves of a pair close in time, and so under the same load.
_SESSION_SECONDS, _MOST_ROUNDS = 0.05, 30


@dataclass(frozen=True)
class PairedTiming:
    """`status` says how the new program compares with the old one, and `reason` why.

    The times are those of one round of the runs, and are `None` where nothing ran.
    """

    status: str
    reason: str
    new_seconds: float | None = None
    old_seconds: float | None = None
    # New over old, so that a ratio above 1 is slower.
    ratio: float | None = None
    # Of the ratio. `None` where there were too few pairs.
    interval: tuple[float, float] | None = None
    pairs: int = 0
    seconds_spent: float = 0.0
    # True where the runs could not be repeated, so that no warm-up came before them.
    is_cold: bool = False


def compare_times(
    new: DeviceSession,
    old: DeviceSession,
    runs: Sequence[CapturedRun],
    threshold: float = DEFAULT_THRESHOLD,
    seconds: float = DEFAULT_SECONDS,
    *,
    threads: int | None = 1,
    method: str | None = None,
) -> PairedTiming:
    """Times both programs in turns, until the interval decides or `seconds` have passed.

    A change of less than `threshold`, a share of the time, is `same`. With `method`, all the runs are made,
    and only those of that method count. One thread is the default because a pool waits for its slowest
    thread, and so measures the machine's other work. `threads=None` lets ExecuTorch pick.
    """
    if not (0 <= threshold < math.inf and seconds > 0):
        raise InspectorError("Give a threshold of 0 or more, such as 0.1, and a budget above 0 seconds.")
    counted = [method in (None, run.method) for run in runs]
    if not any(counted):
        raise InspectorError("There is no run to time. Give inputs for the method.")
    if are_identical(new.files, old.files):
        return PairedTiming(SAME, IDENTICAL, ratio=1.0)
    if not (new.device.has_real_timings and old.device.has_real_timings):
        return PairedTiming(UNKNOWN, NO_REAL_CLOCK)
    timers = [_SessionTimer(session, runs, counted, threads) for session in (new, old)]
    # The first sessions start the device, copy the files and tell how long a round takes.
    slowest = max(timer() for timer in timers)
    for timer in timers:
        timer.rounds = min(math.ceil(_SESSION_SECONDS / slowest), _MOST_ROUNDS)
    timing = alternated(timers[0], timers[1], threshold, seconds)
    return replace(timing, is_cold=any(timer.is_cold for timer in timers))


def are_identical(new: ProgramFiles, old: ProgramFiles) -> bool:
    return all(
        ours is theirs if ours is None or theirs is None else filecmp.cmp(ours, theirs, shallow=False)
        for ours, theirs in ((new.program, old.program), (new.data, old.data))
    )


def alternated(
    time_new: Callable[[], float],
    time_old: Callable[[], float],
    threshold: float,
    seconds: float,
    clock: Callable[[], float] = time.monotonic,
) -> PairedTiming:
    """Each of the two functions makes a session, and returns its time."""
    new: list[float] = []
    old: list[float] = []
    started = clock()
    while True:
        # Taking turns at going first cancels a drift, and any advantage of going second.
        for timer, times in [(time_new, new), (time_old, old)][:: -1 if len(new) % 2 else 1]:
            times.append(timer())
        ratio, interval = ratio_interval(np.divide(new, old).tolist())
        spent = clock() - started
        is_last = spent + spent / len(new) > seconds
        status = _status(ratio, interval, threshold, is_last)
        if status != UNKNOWN or is_last:
            # The new time follows from the ratio, so that the three figures agree.
            before = float(np.median(old))
            reason = OUT_OF_TIME if status == UNKNOWN else DECIDED
            return PairedTiming(status, reason, before * ratio, before, ratio, interval, len(new), spent)


def ratio_interval(ratios: Sequence[float]) -> tuple[float, tuple[float, float] | None]:
    """The trimmed mean of the logarithms, with Tukey and McLaughlin's interval, as ratios again.

    Trimming drops the pairs in which another process hit one side only.
    """
    logs, count = np.sort(np.log(ratios)), len(ratios)
    if count < _FEWEST_PAIRS:
        return math.exp(np.median(logs)), None
    cut = min(count // 4, (count - _FEWEST_PAIRS) // 2)
    kept = logs[cut : count - cut]
    winsorized = np.clip(logs, kept[0], kept[-1])
    error = math.sqrt(count * winsorized.var() / (len(kept) * (len(kept) - 1)))
    middle, margin = kept.mean(), _student_quantile(len(kept) - 1) * error
    return math.exp(middle), (math.exp(middle - margin), math.exp(middle + margin))


def _student_quantile(freedom: int) -> float:
    """An approximation from the normal quantile, good to 2% from three degrees of freedom on."""
    return math.sqrt(freedom * math.expm1(_NORMAL_QUANTILE**2 * (freedom - 1.5) / (freedom - 1) ** 2))


def _status(ratio: float, interval: tuple[float, float] | None, threshold: float, is_last: bool) -> str:
    if interval is None:
        return UNKNOWN
    (low, high), limit = interval, 1 + threshold
    # A true ratio right at the limit would never leave the interval. So in the end, or once the interval
    # is narrow, the estimate decides, provided that at least half of that change is certain.
    is_final = is_last or high / low < math.sqrt(limit)
    certain = math.sqrt(limit) if is_final else limit
    if ratio > limit and low > certain:
        return WORSE
    if ratio < 1 / limit and high < 1 / certain:
        return BETTER
    if high <= limit and (is_final or low >= 1 / limit):
        return SAME
    return UNKNOWN


@dataclass
class _SessionTimer:
    session: DeviceSession
    runs: Sequence[CapturedRun]
    counted: Sequence[bool]
    threads: int | None
    rounds: int = 1
    is_cold: bool = False

    def __call__(self) -> float:
        """The seconds of one round. Other processes only ever add time, so each run counts at its fastest."""
        count = self.rounds * len(self.runs)
        # `time` takes its default count as leave to choose another.
        dump = self.session.time(self.runs, count + (count == TIMING_RUNS), threads=self.threads)
        self.is_cold = self.session.timed_on is not None and self.session.timed_on.warmup == 0
        # The event of the whole method is the last to end, and the runtime's clock counts nanoseconds.
        wholes = [run.profile_events[-1] for run in read_dump(open_source(dump)).runs]
        ticks = np.array([int(each["end"] - each["start"]) for each in wholes]).reshape(-1, len(self.runs))
        return max(float(ticks.min(axis=0)[list(self.counted)].sum()), 1.0) / 1e9
