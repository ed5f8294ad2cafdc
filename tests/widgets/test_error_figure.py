from inspector_widgets.error_figure import error_figure
from tests.support.synthetic_page import synthetic_page


def test_zeros_and_nans_have_lanes_of_their_own_and_unchecked_rows_are_gaps():
    figure = error_figure(synthetic_page(modules={12: "<b>"}).rows, "rel_l2", "title")
    traces = {trace.name: trace for trace in figure.data}
    lanes = dict(zip(figure.layout.yaxis.ticktext, figure.layout.yaxis.tickvals, strict=True))
    heights = traces["Accumulated"].y
    assert (heights[0], heights[38], heights[39]) == (lanes["exact 0"], None, lanes["NaN, ∞"])
    assert all(heights[0] < height < heights[39] for height in heights[1:38])
    assert (traces["Culprit"].x, traces["Culprit"].y) == ((12,), (0.01,))
    assert "&lt;b&gt;" in traces["Culprit"].text[0]
    assert traces["Delegate partition"].x.count(None) == 16
