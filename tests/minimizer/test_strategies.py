import functools
import math

import pytest

from inspector.lowering.strategies import STRATEGIES, bisect

ITEMS = tuple(range(100))


def search(strategy, needed):
    fails = functools.cache(lambda part: needed <= set(part))
    fails(ITEMS)
    return set(strategy(ITEMS, fails)), fails.cache_info().misses


def test_bisection_finds_any_node_and_any_neighboring_pair_within_the_bound():
    for first in ITEMS:
        found, trials = search(bisect, {first})
        assert found == {first} and trials <= math.ceil(math.log2(100)) + 2
    for first in ITEMS[:-1]:
        found, trials = search(bisect, {first, first + 1})
        assert found == {first, first + 1} and trials <= 2 * math.log2(100) + 1


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("needed", [{0}, {99}, {49, 50}, {3, 97}, {10, 11, 14}, {20, 50, 51, 80}], ids=str)
def test_every_strategy_ends_on_just_what_the_fault_needs(name, needed):
    assert search(STRATEGIES[name], needed)[0] == needed
