import pytest

from inspector_widgets.error_chart import chart_document, error_figure, metrics
from tests.support.synthetic_page import synthetic_page


def test_zeros_and_nans_have_lanes_of_their_own_and_unchecked_rows_are_gaps():
    figure = error_figure(synthetic_page(modules={12: "<b>"}).rows, metrics([])["rel_l2"], "title")
    traces = {trace.name: trace for trace in figure.data}
    lanes = dict(zip(figure.layout.yaxis.ticktext, figure.layout.yaxis.tickvals, strict=True))
    heights = traces["Accumulated"].y
    assert (heights[0], heights[38], heights[39]) == (lanes["exact"], None, lanes["NaN, ∞"])
    assert all(heights[0] < height < heights[39] for height in heights[1:38])
    assert (traces["Culprit"].x, traces["Culprit"].y) == ((12,), (0.01,))
    assert "&lt;b&gt;" in traces["Culprit"].text[0]
    assert traces["Delegate partition"].x.count(None) == 16


@pytest.mark.parametrize("metric", metrics(["drift"]).values(), ids=lambda metric: metric.key)
def test_the_browser_and_the_figure_draw_the_same_chart(metric):
    rows = synthetic_page().rows
    figure, document = error_figure(rows, metric, ""), chart_document(rows, metric)
    (trace,) = figure.select_traces({"name": "Accumulated"})
    assert [label for label, _ in document["ticks"]] == list(figure.layout.yaxis.ticktext)
    pairs = sorted(pair for pair in zip(trace.y, document["heights"]["Accumulated"], strict=True) if pair[0])
    steps = [step for _, step in pairs]
    assert steps == sorted(steps) and 0 < steps[0] < steps[-1] < 1000


def test_one_tiny_error_sits_on_the_lowest_tick_and_does_not_stretch_the_axis():
    rows = synthetic_page().rows
    rows[5]["own_rel_l2"] = 1e-30
    figure = error_figure(rows, metrics([])["rel_l2"], "")
    (own,) = figure.select_traces({"name": "Own"})
    axis = figure.layout.yaxis
    assert axis.ticktext[1].startswith("≤ 1e-") and own.y[5] == axis.tickvals[1] > 1e-12
    assert "1e-30" in own.text[5]
