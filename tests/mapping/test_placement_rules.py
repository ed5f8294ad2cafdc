"""Which instruction ran which nodes, on hand-built graphs."""

import pytest

from tests.support.graphs import delegate, graph_of, kernel, paired

FOUR = [4]
# The graph, the instructions, and the nodes that each instruction ran. `?` marks a guess.
CASES = {
    "one handle each": (
        ["a = relu(x) @1", "b = sin(a) @2"],
        [kernel("relu", 1), kernel("sin", 2)],
        ["a", "b"],
    ),
    "names split a decomposed operator": (
        ["t = permute_copy(w) @1", "y = addmm(b, x, t) @1"],
        [kernel("permute_copy", 1), kernel("addmm", 1)],
        ["t", "y"],
    ),
    "equal kernels of one handle run in the graph's order": (
        ["a = mul(x, 2) @1", "b = mul(y, 3) @1", "c = add(a, b) @1"],
        [kernel("mul", 1), kernel("mul", 1), kernel("add", 1)],
        ["a", "b", "c"],
    ),
    "an in-place kernel runs the functional node": (["a = relu(x) @1"], [kernel("relu_", 1)], ["a"]),
    "a view needs no instruction": (
        ["v = view_copy(x) @1", "m = mm(v, w) @1", "u = view_copy(m) @1"],
        [kernel("mm", 1)],
        ["m"],
    ),
    "a view may have one": (
        ["v = view_copy(x) @1", "m = mm(v, w) @1"],
        [kernel("view_copy", 1), kernel("mm", 1)],
        ["v", "m"],
    ),
    "a slice that changes nothing is dropped": (
        ["whole = slice_copy(x) @1", "half = slice_copy(whole) @1 [2]"],
        [kernel("slice_copy", 1, logs=[[2]])],
        ["half"],
    ),
    "a kernel without a handle runs the node that a pass added": (
        ["a = relu(x) @1", "added = abs(a)", "b = sin(added) @2"],
        [kernel("relu", 1), kernel("abs"), kernel("sin", 2)],
        ["a", "added", "b"],
    ),
    "a kernel that contradicts the graph runs no node": (["a = sin(x) @1"], [kernel("cos", 1)], [""]),
    "a partition holds its handles": (
        ["a = relu(x) @1", "b = sigmoid(a) @2", "c = erf(b) @3"],
        [delegate(1, 2), kernel("erf", 3)],
        ["a b", "c"],
    ),
    "a partition holds an added node between its members": (
        ["a = relu(x) @1", "added = abs(a)", "b = sigmoid(added) @2"],
        [delegate(1, 2)],
        ["a added b"],
    ),
    "data flow splits one handle between two partitions": (
        ["a = mul(x, 2) @1", "b = erf(a) @1", "c = mul(b, 3) @1"],
        [delegate(1), kernel("erf", 1), delegate(1)],
        ["a", "b", "c"],
    ),
    "logged sizes tell two partitions of one handle apart": (
        ["a = mean(x) @1 [2]", "b = mean(x) @1 [3]", "c = cat(a, b) @2 [5]"],
        [delegate(1, logs=[FOUR, [3]]), delegate(1, logs=[FOUR, [2]]), kernel("cat", 2, logs=[[5]])],
        ["b", "a", "c"],
    ),
    "two partitions that nothing tells apart are guesses": (
        ["a = mul(x, 2) @1", "b = mul(x, 3) @1", "c = atan2(a, b) @2"],
        [delegate(1), delegate(1), kernel("atan2", 2)],
        ["a?", "b?", "c"],
    ),
    "partitioning may have reordered equal kernels": (
        ["a = pow(x, 2) @1", "b = pow(x, 3) @1", "c = add(a, b) @2"],
        [kernel("pow", 1), kernel("pow", 1), delegate(2, logs=[FOUR] * 3)],
        ["a?", "b?", "c"],
    ),
    "a partition with another number of outputs is a guess": (
        ["a = relu(x) @1"],
        [delegate(1, outputs=2, logs=[FOUR] * 3)],
        ["a?"],
    ),
}


@pytest.mark.parametrize(("lines", "instructions", "expected"), CASES.values(), ids=CASES)
def test_placement(lines, instructions, expected):
    placement = paired(graph_of(*lines), *instructions).placement
    assert [
        " ".join(node.name for node in members) + ("" if placement.is_certain(position) else "?")
        for position, members in enumerate(placement.members)
    ] == expected


@pytest.mark.parametrize(
    ("handles", "inputs", "outputs"),
    [((1, 2), ("x", "y"), ("a", "b")), ((2, 1), ("y", "x"), ("b", "a"))],
)
def test_a_partition_s_inputs_and_outputs_follow_its_handle_list(handles, inputs, outputs):
    graph = graph_of("a = relu(x) @1", "b = relu(y) @2", returns="a b")
    boundary = paired(graph, delegate(*handles, outputs=2, logs=[FOUR] * 4)).placement.boundaries[0]
    assert (boundary.inputs, boundary.outputs) == (inputs, outputs)
