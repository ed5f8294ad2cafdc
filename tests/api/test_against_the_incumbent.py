"""Each figure that docs/from-inspector.md maps, against `executorch.devtools.Inspector` on the same files."""

import math

import pytest
from executorch.devtools import Inspector
from executorch.devtools.inspector import TimeScale

import inspector
from tests.support.lowering import subject


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    twins = subject("twins")
    return twins.write(
        tmp_path_factory.mktemp("faulty"), program=twins.with_weight("first.bias", lambda bias: bias + 0.1)
    )


def incumbent(folder, **options):
    return Inspector(
        str(folder / "run.etdp"),
        etrecord=str(folder / "model.etrecord"),
        debug_buffer_path=str(folder / "run.bin"),
        **options,
    )


@pytest.mark.parametrize(
    ("distance", "ours"),
    [
        ("MSE", lambda row: row.mse),
        ("L1", lambda row: row.mean_abs * math.prod(row.shape)),
        ("SNR", lambda row: row.sqnr_db),
    ],
)
def test_numeric_gaps(folder, distance, ours):
    rows = {tuple(row.debug_handles): row for row in inspector.load(folder).diff().table.itertuples()}
    theirs = {
        tuple(row.aot_debug_handle): row.gap[0]
        for row in incumbent(folder).calculate_numeric_gap(distance).itertuples()
    }
    # Where the error is rounding alone, it depends on which of two equal formulas the reference used.
    faulty = [handles for handles in theirs if rows[handles].status != "ok"]
    assert len(faulty) == 4
    assert [ours(rows[handles]) for handles in faulty] == pytest.approx(
        [theirs[handles] for handles in faulty], rel=1e-4
    )


@pytest.mark.parametrize(("unit", "scale"), [("us", TimeScale.US), ("ms", TimeScale.MS), ("s", TimeScale.S)])
def test_module_totals_in_each_time_scale(folder, unit, scale):
    totals = (
        inspector.load(folder).profile(source_unit="ns", unit=unit).by("module").set_index("module")["mean"]
    )
    theirs = incumbent(folder, source_time_scale=TimeScale.NS, target_time_scale=scale)
    for module in ("first", "second"):
        assert totals[module] == pytest.approx(theirs.find_total_for_module(module))


def test_the_graph_s_nodes(folder):
    program = incumbent(folder).get_exported_program()
    program = program["forward"] if isinstance(program, dict) else program
    theirs = [
        (node.name, node.meta["debug_handle"]) for node in program.graph.nodes if node.op == "call_function"
    ]
    run = inspector.load(folder)
    assert list(zip(run.graph().name, run.graph().debug_handle, strict=True)) == theirs
    assert list(run.graph("exported_program").op)[:2] == ["aten.sigmoid.default", "aten.linear.default"]
