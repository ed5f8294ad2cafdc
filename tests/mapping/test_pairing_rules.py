"""Which graph value each logged tensor is, on hand-built graphs."""

import pytest

from tests.support.graphs import delegate, graph_of, kernel, paired

FOUR = [4]
TWO_OUTPUTS = {"outputs": 2, "logs": [FOUR] * 3}
# The run, and the value of each logged result. `~` marks one that only its numbers can settle,
# and `?` one whose difference from the reference would prove nothing.
CASES = {
    "a kernel's results, in order": (
        paired(graph_of("values, indices = topk(x) @1 [2]"), kernel("topk", 1, logs=[[2], [2]])),
        ["values", "indices"],
    ),
    "a delegate's logged inputs are no results": (
        paired(graph_of("a = add(x, y) @1", "b = relu(a) @2"), delegate(1, 2, logs=[FOUR] * 3)),
        ["b"],
    ),
    "outputs of one shape follow the handle list": (
        paired(graph_of("a = relu(x) @1", "b = abs(x) @2", returns="a b"), delegate(2, 1, **TWO_OUTPUTS)),
        ["b", "a"],
    ),
    "outputs of one handle follow their sizes": (
        paired(
            graph_of("a = mean(x) @1 [2]", "b = mean(x) @1 [3]", returns="a b"),
            delegate(1, 1, outputs=2, logs=[FOUR, [3], [2]]),
        ),
        ["b", "a"],
    ),
    "outputs of one handle and shape follow the data flow": (
        paired(graph_of("a = relu(x) @1", "b = abs(a) @1", returns="a b"), delegate(1, 1, **TWO_OUTPUTS)),
        ["a", "b"],
    ),
    "independent outputs of one handle and shape are left open": (
        paired(graph_of("a = relu(x) @1", "b = abs(x) @1", returns="a b"), delegate(1, 1, **TWO_OUTPUTS)),
        ["a~", "b~"],
    ),
    "kernels that partitioning may have reordered are left open": (
        paired(
            graph_of("a = pow(x, 2) @1", "b = pow(x, 3) @1", "c = add(a, b) @2"),
            *(kernel("pow", 1), kernel("pow", 1), delegate(2, logs=[FOUR] * 3)),
        ),
        ["a~", "b~", "c"],
    ),
    "an output of a shape that the partition lacks is unpaired": (
        paired(graph_of("a = relu(x) @1"), delegate(1, logs=[FOUR, [7]])),
        ["None?"],
    ),
    "another kernel than the graph's is in doubt": (
        paired(graph_of("a = sin(x) @1"), kernel("cos", 1)),
        ["a?"],
    ),
    "another kernel with another shape is unpaired": (
        paired(graph_of("a = sin(x) @1"), kernel("cos", 1, logs=[[7]])),
        ["None?"],
    ),
    "a copy that emitting added repeats its input": (
        paired(graph_of("a = sin(x) @1"), kernel("_to_dim_order_copy", 1), kernel("sin", 1)),
        ["x?", "a"],
    ),
    "a dump without kernel names is paired by handle": (
        paired(graph_of("a = sin(x) @1", "b = cos(a) @2"), kernel("sin", 1), kernel("cos", 2), named=False),
        ["a", "b"],
    ),
    "a value may be returned twice": (
        paired(graph_of("a = sin(x) @1", returns="a a"), kernel("sin", 1), outputs=[FOUR, FOUR]),
        ["a", "a", "a"],
    ),
    "a program output of another shape is unpaired": (
        paired(graph_of("a = sin(x) @1"), kernel("sin", 1), outputs=[[7]]),
        ["a", "None?"],
    ),
}


@pytest.mark.parametrize(("run", "expected"), CASES.values(), ids=CASES)
def test_pairing(run, expected):
    assert [
        f"{each.value}{'~' if each.rivals else ''}{'?' if each.doubt else ''}" for each in run.results
    ] == expected


def test_a_check_replays_from_the_last_logged_values_through_nodes_that_logged_nothing():
    graph = graph_of("a = sin(x) @1", "v = view_copy(a) @2", "b = mm(v, w) @2")
    check = paired(graph, kernel("sin", 1), kernel("mm", 2)).checks[1]
    assert ([node.name for node in check.cone], check.leaves) == (["v", "b"], ("a", "w"))


def test_a_delegate_s_logged_inputs_get_their_values():
    graph = graph_of("a = sum(x) @1 [2]", "b = add(y, a) @2")
    run = paired(graph, kernel("sum", 1, logs=[[2]]), delegate(2, logs=[[2], FOUR, FOUR]))
    assert [(value, tensor.sizes) for value, tensor in run.checks[1].inputs] == [("a", (2,)), ("y", (4,))]
