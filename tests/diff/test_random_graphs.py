"""A few seeds of the benchmark that runs random graphs on awkward inputs."""

import pytest

from benchmarks.random_graphs import examine


@pytest.mark.parametrize(("backend", "seeds"), [("portable", range(4)), ("xnnpack", range(10, 14))])
def test_every_alarm_is_confirmed_against_float64(backend, seeds):
    outcome = examine(seeds, backend)
    assert len(outcome.refused) < len(seeds)
    assert [alarm for alarm in outcome.alarms if not alarm.is_confirmed] == []
