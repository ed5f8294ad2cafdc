"""Weights are read once, and kept while there is room."""

import torch

from inspector.formats.etrecord import Record
from inspector.formats.source import open_source
from inspector.mapping.method import Method
from inspector.mapping.unroll import unroll
from inspector.replay.evaluate import Evaluator
from inspector.replay.weight_cache import WeightCache
from tests.support.lowering import lower_model


def test_the_graphs_of_a_record_share_one_copy_of_a_weight(tmp_path):
    inputs = (torch.ones(1, 4),)
    lower_model(torch.nn.Linear(4, 4), inputs, "portable").write(tmp_path, [inputs])
    record = Record(open_source(tmp_path / "model.etrecord"))
    method, evaluator = Method(record, "forward"), Evaluator(cache_bytes=2**20)
    executed = unroll(method.program, method.maps).program
    first, second = (
        evaluator.weights_of(each)("p_weight") for each in (executed, record.aten_graph("forward"))
    )
    assert first.shape == (4, 4) and first is second


def test_spares_that_do_not_all_fit_still_serve_the_next_run():
    cache, made = WeightCache(budget=2 * 4), []

    def ask(key, is_spare):
        cache.get(key, lambda: made.append(key) or (torch.zeros(1),), is_spare=is_spare)

    for key in "abcabc":
        ask(key, is_spare=True)
    assert made == list("abcc")
    for _ in range(2):
        ask("d", is_spare=False)
    assert made == list("abccd")
