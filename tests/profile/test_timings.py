"""Figures, self time, units and runs, on dumps whose right answers are known by construction."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.api.result import document_of, view_of
from inspector.errors import InspectorError
from inspector.views.render.terminal import terminal_text
from inspector_widgets.payload import page_document
from tests.support.damage import DAMAGE, damaged
from tests.support.dump_writer import (
    allocation,
    block,
    delegate_run,
    event,
    inner,
    kernel_run,
    logged_integer,
    profile_of,
    serial_lines,
    write_dump,
)

LOADING = block([event("Method::init", 10, 40), event("Program::load_method", 5, 50)], "Default")


def row(profile, name):
    (found,) = profile.table[profile.table.name == name].to_dict("records")
    return found


def noted(profile, text):
    return any(text in note for note in profile.notes)


def test_figures_over_runs():
    profile = profile_of([kernel_run([duration, 5]) for duration in (10, 20, 30, 40, 100)])
    found = row(profile, "native_call_op0.out")
    assert [found[key] for key in ("count", "mean", "p50", "p90", "min", "max")] == [5, 40, 30, 76, 10, 100]
    assert (profile.runs, profile.unit, found["instruction"]) == (5, "ns", 0)


def test_loading_framework_and_kernels_are_told_apart():
    profile = profile_of([LOADING, kernel_run([10, 20])])
    assert profile.table[["name", "kind", "self"]].values.tolist() == [
        ["Program::load_method", "loading", 15],
        ["Method::init", "loading", 30],
        ["Method::execute", "framework", 2],
        ["OPERATOR_CALL", "framework", 2],
        ["native_call_op0.out", "kernel", 10],
        ["OPERATOR_CALL", "framework", 2],
        ["native_call_op1.out", "kernel", 20],
    ]
    assert profile.by("kind")[["kind", "mean"]].values.tolist() == [["kernel", 30], ["framework", 6]]


def test_an_operator_with_no_event_of_its_own_is_a_kernel():
    profile = profile_of([block([event("OPERATOR_CALL", 2, 9, 0), event("Method::execute", 1, 10)])])
    assert row(profile, "OPERATOR_CALL")["kind"] == "kernel"


TREES = st.recursive(
    st.tuples(st.integers(0, 3), st.just([])),
    lambda children: st.tuples(st.integers(0, 3), st.lists(children, max_size=4)),
    max_leaves=20,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(tree=TREES, start=st.sampled_from([0, 2**32 - 9, 1_790_000_000_123_456_789]), backward=st.booleans())
def test_self_time_of_any_nesting_with_ties(tree, start, backward):
    events, expected = [], {}

    def write(node, now):
        own, children = node
        # Written outermost first, equal intervals would not say which holds which.
        own += backward
        begin, name = now, f"event {len(expected)}"
        expected[name] = own
        for child in children:
            now = write(child, now)
        events.append(event(name, begin, now + own, 0))
        return now + own

    write(tree, start)
    table = profile_of([block(events[::-1] if backward else events)]).table
    assert dict(zip(table.name, table["self"], strict=True)) == expected


def test_a_loop_counts_each_occurrence_and_its_self_time_is_for_a_run():
    calls = [event("native_call_sin.out", 10 * step, 10 * step + 4, 0) for step in (1, 2, 3)]
    found = row(profile_of([block([*calls, event("Method::execute", 1, 50)])] * 2), "native_call_sin.out")
    assert (found["count"], found["mean"], found["self"]) == (6, 4, 12)


def test_one_stalled_run_does_not_turn_the_order():
    runs = [kernel_run([300, 90_000 if run == 4 else 100], names=["conv", "erf"]) for run in range(9)]
    profile = profile_of(runs)
    conv, erf, _ = profile.by("op").itertuples()
    assert (conv.op, conv.typical, erf.typical) == ("conv.out", 300, 100)
    assert conv.share == pytest.approx(3 * erf.share) and erf.mean > conv.mean
    assert noted(profile, "run 4 (") and noted(profile, "most of the extra time in erf.out")
    steady = profile_of(runs[:4] + runs[5:])
    assert steady.notes == []
    assert any(note.startswith("Baseline: ") and "run 4" in note for note in steady.compare(profile).notes)


def test_warm_up_is_set_aside_in_each_dump():
    dump = write_dump([kernel_run([900]), kernel_run([10]), kernel_run([12])])
    run = inspector.load(dump, write_dump([kernel_run([800]), kernel_run([14])]))
    assert noted(run.profile(), "run.profile(warmup=1)")
    warm = run.profile(warmup=1)
    assert (warm.runs, row(warm, "native_call_op0.out")["mean"], warm.notes) == (3, 12, [])
    with pytest.raises(InspectorError, match="leaves none"):
        run.profile(warmup=3)


def test_dumps_that_number_their_names_differently_are_merged():
    dumps = write_dump([LOADING, kernel_run([10, 20])]), write_dump([kernel_run([30, 40])])
    assert row(inspector.load(*dumps).profile(), "native_call_op1.out")["mean"] == 30


def test_runs_of_different_kernels_are_different_methods():
    profile = profile_of([kernel_run([10], names=["add"]), kernel_run([30], names=["mul"])] * 2)
    wholes = profile.table[profile.table.name == "Method::execute"]
    assert wholes[["method", "count", "mean"]].values.tolist() == [["method 1", 2, 14], ["method 2", 2, 34]]


def test_a_failed_run_is_left_out_unless_it_is_all_there_is():
    failed = block([event("native_call_op0.out", 2, 502, 0), event("OPERATOR_CALL", 1, 503, 0)])
    mixed = profile_of([failed, kernel_run([10, 20])])
    assert (mixed.runs, row(mixed, "native_call_op0.out")["max"]) == (1, 10)
    assert noted(mixed, "left out")
    assert row(profile_of([failed]), "native_call_op0.out")["max"] == 500


def test_runs_that_logged_tensors_count_only_when_no_other_does():
    call, whole = event("OPERATOR_CALL", 2, 900, 0), event("Method::execute", 1, 901)
    logged = block([logged_integer(1, 0), call, whole])
    outputs_only = block(
        [event("OPERATOR_CALL", 2, 9, 0), event("Method::execute", 1, 10), logged_integer(1, 0)]
    )
    assert noted(profile_of([logged]), "distorted")
    both = profile_of([logged, outputs_only])
    assert (row(both, "OPERATOR_CALL")["max"], noted(both, "distorted")) == (7, False)


@pytest.mark.parametrize(
    ("options", "unit", "mean"),
    [
        ({}, "ns", 2000),
        ({"unit": "us"}, "us", 2),
        ({"source_unit": "us", "unit": "s"}, "s", 0.002),
        ({"source_unit": "ms"}, "ms", 2000),
        ({"source_unit": "cycles"}, "cycles", 2000),
        ({"clock_hz": 400e6}, "ns", 5000),
        ({"clock_hz": 400e6, "unit": "cycles"}, "cycles", 2000),
        ({"source_unit": "ns", "unit": "cycles", "clock_hz": 2e9}, "cycles", 4000),
    ],
)
def test_units(options, unit, mean):
    profile = profile_of([kernel_run([2000])], **options)
    found = row(profile, "native_call_op0.out")
    assert (profile.unit, found["mean"], found["self"]) == (unit, pytest.approx(mean), pytest.approx(mean))


@pytest.mark.parametrize(
    "options",
    [{"source_unit": "cycles", "unit": "ms"}, {"unit": "min"}, {"clock_hz": 0}, {"clock_hz": float("nan")}],
)
def test_impossible_units_are_refused(options):
    with pytest.raises(InspectorError, match=r"clock rate|not a unit"):
        profile_of([kernel_run([1])], **options)


def test_the_assumed_unit_is_shown_and_a_serial_log_counts_cycles():
    dump = write_dump([kernel_run([2000])])
    assert "ticks assumed to be nanoseconds" in repr(inspector.load(dump).profile())
    from_log = inspector.load("\r\n".join(serial_lines(dump + bytes(16))).encode()).profile()
    assert (from_log.unit, "ticks assumed to be cycles" in repr(from_log)) == ("cycles", True)


@pytest.mark.parametrize("before_wrap", range(1, 37, 5))
def test_a_counter_that_wraps_anywhere_changes_nothing(before_wrap):
    wrapped = profile_of([kernel_run([10, 20, 3], start=2**32 - before_wrap, modulus=2**32)])
    assert wrapped.table.equals(profile_of([kernel_run([10, 20, 3])]).table)
    assert noted(wrapped, "counter wrapped")


def test_a_run_longer_than_the_counter():
    durations = [3_000_000_000] * 4
    wrapped = profile_of([kernel_run(durations, modulus=2**32)])
    assert wrapped.table.equals(profile_of([kernel_run(durations)]).table)


def test_a_counter_that_stays_at_zero_is_named():
    profile = profile_of([block([event("OPERATOR_CALL", 0, 0, 0), event("Method::execute", 0, 0)])])
    assert noted(profile, "never advanced")
    assert profile.table.share.isna().all()


def test_a_wide_clock_that_runs_backward_is_named():
    profile = profile_of([block([event("OPERATOR_CALL", 2**40, 2**40 - 5, 0)])])
    assert (row(profile, "OPERATOR_CALL")["max"], noted(profile, "ran backward")) == (0, True)


def test_allocators():
    events = [allocation(1, 100), allocation(2, 7), allocation(1, 28), allocation(9, 1)]
    profile = profile_of([block(events, "Default", allocators=["method", "scratch"])])
    assert profile.allocators.values.tolist() == [
        ["method", "Default", 2, 128, 100],
        ["scratch", "Default", 1, 7, 7],
        ["allocator 9", "Default", 1, 1, 1],
    ]
    assert noted(profile, "has no run")


def test_what_needs_another_file_says_which():
    profile = profile_of([kernel_run([1])])
    with pytest.raises(InspectorError, match="Add the ETRecord"):
        profile.by("module")
    with pytest.raises(InspectorError, match=r"Add the \.pte"):
        profile.plot("memory")


INSIDE = [inner("Add (ND) #1", 1010, 1100), inner(3, 0, 50, metadata=b"\1"), inner("x (us)", 0, 5)]
VARIED = write_dump([LOADING, kernel_run([10, 20]), kernel_run([11, 21]), delegate_run(INSIDE)])


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(damage=DAMAGE)
def test_a_damaged_dump_gives_every_view_or_a_clear_error(tmp_path_factory, damage):
    try:
        profile = inspector.load(dump=damaged(VARIED, damage)).profile()
        profile.save_trace(tmp_path_factory.getbasetemp() / "damaged.json")
        view = view_of(profile)
        outline = view.outline(view.audience("file"))
        views = [document_of(view), terminal_text(outline, 0), page_document(outline)]
    except InspectorError as error:
        assert str(error).endswith(".")
    else:
        assert len(views[0]["rows"]) == len(profile.table)


def test_the_chart_numbers_runs_as_the_notes_do():
    profile = profile_of([kernel_run([9000 if run == 8 else 1000]) for run in range(12)], warmup=3)
    trace = profile.plot("runs").data[0]
    assert trace.x[trace.y.index(max(trace.y))] == 8
    assert noted(profile, "run 8 ")
