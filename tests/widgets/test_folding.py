"""The boxes of the graph view and their layout, on hand-built graphs."""

import graphlib

from hypothesis import given, settings
from hypothesis import strategies as st

from inspector_widgets.folding import fold
from inspector_widgets.graph_layout import layout_document
from inspector_widgets.page import GraphNode
from inspector_widgets.ranks import arrange


def chain(modules):
    nodes = [
        GraphNode(f"n{at}", "op", module=module or "", placed=module is not None)
        for at, module in enumerate(modules)
    ]
    return nodes, [[at - 1] if at else [] for at in range(len(nodes))]


def outline(box):
    """A node is its number, and a group its label with its children."""
    return box.node if box.node is not None else (box.label, *map(outline, box.children))


def test_a_module_that_is_called_twice_has_two_boxes():
    root = fold(*chain(["act.a", "act.b", "conv", "act.a", "act.b"]))
    assert outline(root) == ("", ("act", 0, 1), 2, ("act", 3, 4))


def test_a_node_that_a_quantizer_added_does_not_split_its_module():
    assert outline(fold(*chain(["block.a", None, "block.b", ""]))) == ("", ("block", ("a", 0, 1), 2), 3)


def test_what_is_computed_from_weights_stands_beside_its_reader():
    nodes = [
        GraphNode("w", "", "weight"),
        GraphNode("x", "", "input"),
        GraphNode("dequantize", "", placed=False),
    ]
    nodes += [GraphNode("first", ""), GraphNode("linear", "", module="head")]
    assert outline(fold(nodes, [[], [], [0], [1], [3, 2]])) == ("", 1, 3, ("head", 2, 4))


def test_repeated_blocks_fold_around_the_culprit():
    root = fold(*chain([f"layers.{block}.{part}" for block in range(9) for part in "ab"]), apart=[8])
    assert [(box.label, box.repeats) for box in root.children[0].children] == [
        ("layers.0 … 3", 4),
        ("layers.4", 0),
        ("layers.5 … 8", 4),
    ]


def test_many_plain_nodes_beside_a_module_fold():
    root = fold(*chain([""] * 12 + ["block", "block", ""]))
    assert outline(root) == ("", ("", *range(12)), ("block", 12, 13), 14)


def test_a_residual_edge_shows_inside_its_block():
    nodes, inputs = chain(["", "block", "block", "block"])
    inputs[3].append(0)
    document = layout_document(root=(fold(nodes, inputs), inputs))
    routes = document["layouts"][document["root"]["children"][1]["layout"]]["routes"]
    assert sorted((route[0], route[-1]) for route in routes) == [(0, 1), (1, 2), (3, 0), (3, 2)]


def test_two_branches_stand_on_either_side_of_their_source():
    top, left, right, bottom = arrange(4, ((0, 1), (0, 2), (1, 3), (2, 3)))["spots"]
    assert [each[0] for each in (top, left, right, bottom)] == [0, 1, 1, 2]
    assert left[1] < top[1] == bottom[1] < right[1]


def test_a_dense_box_has_no_bends():
    edges = tuple((start, end) for end in range(40) for start in range(end))
    assert len(arrange(40, edges)["spots"]) == 40


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "a", "a.0", "a.1", "b.c", None]), st.lists(st.integers(1, 9), max_size=2)
        ),
        max_size=90,
    )
)
def test_any_graph_keeps_every_node_once_and_flows_downward(drawn):
    nodes, _ = chain([module for module, _ in drawn])
    inputs = [[at - back for back in set(backs) if back <= at] for at, (_, backs) in enumerate(drawn)]
    root = fold(nodes, inputs)
    assert sorted(root.nodes()) == list(range(len(nodes)))
    for layout in layout_document(root=(root, inputs))["layouts"]:
        spots, order = layout["spots"], graphlib.TopologicalSorter()
        assert len(set(map(tuple, spots))) == len(spots)
        for route in layout["routes"]:
            order.add(route[-1], route[0])
            assert [spots[each][0] for each in route] == sorted({spots[each][0] for each in route})
        order.prepare()
