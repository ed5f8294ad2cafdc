"""The profile's views in a browser, and its trace in Perfetto's parser."""

import pytest
from playwright.sync_api import expect

import inspector
from tests.support.browser import column_texts, settle
from tests.support.dump_writer import delegate_run, inner, kernel_run, profile_of
from tests.support.perfetto import perfetto
from tests.support.timed_runs import timed

MARKUP = "<img src=x onerror=alert(1)><b>%{x}"


@pytest.fixture(scope="module")
def run():
    return inspector.load(timed("convnet", "xnnpack"))


def show(page, group):
    page.get_by_role("button", name=group, exact=True).click()
    settle(page)


def test_every_view_draws_the_run(run, open_report, tmp_path):
    profile = run.profile()
    page = open_report(run.report(tmp_path / "report.html"), "tab=Profile")
    expect(page.locator(".etx-key-figures")).to_contain_text("File size")
    expect(page.locator(".iciclelayer .slicetext").first).to_have_text("forward")
    assert "conv2" in column_texts(page.get_by_role("grid").first, "Module")

    show(page, "Timeline")
    expect(page.locator(".bartext:visible").first).to_have_text("Method::execute")
    expect(page.locator(".scatterlayer .point:visible")).to_have_count(profile.runs)

    show(page, "Events")
    expect(page.locator(".ytick:visible", has_text="erf.out")).to_have_count(1)

    show(page, "Delegation")
    assert column_texts(page.get_by_role("grid", name="What runs where"), "Operator")[0] == "aten.erf"

    show(page, "Memory")
    expect(page.locator(".barlayer .point:visible")).to_have_count(len(profile.memory))

    show(page, "File size")
    expect(page.locator(".treemaplayer .slicetext").first).to_contain_text("all")

    show(page, "Time and error")
    expect(page.locator(".scatterlayer .point:visible")).to_have_count(
        int(profile.with_errors().own_rel_l2.count())
    )


def test_an_event_selects_its_node(run, open_report, tmp_path):
    page = open_report(run.report(tmp_path / "report.html"), "tab=Profile&group=Events")
    page.get_by_role("row").filter(has_text="erf.out").get_by_role("button").click()
    expect(page.locator(".etx-selection")).to_contain_text("erf")


def test_a_comparison_in_the_dark_keeps_names_as_text(open_report, tmp_path):
    now, before = (
        profile_of([kernel_run([median + run, 900], names=[MARKUP, "add"]) for run in range(8)])
        for median in (9000, 1000)
    )
    page = open_report(now.compare(before).report(tmp_path / "report.html"), theme="dark")
    expect(page.locator(".etx-key-figures:visible")).to_contain_text("slower")
    expect(page.locator(".ytick").first).to_have_text(f"0 {MARKUP}.out")
    assert column_texts(page.get_by_role("grid"), "Verdict") == ["slower", "same", "same"]
    page.get_by_role("button", name="Profile", exact=True).click()
    expect(page.locator("text.slicetext", has_text=MARKUP)).to_have_count(1)
    expect(page.locator(".etx img")).to_have_count(0)


PROBLEMS = ("name", "FROM stats WHERE value > 0 AND severity != 'info'")


def test_perfetto_reads_the_trace(run, browser, tmp_path):
    profile = run.profile()
    table = profile.table
    with perfetto(browser, profile.save_trace(tmp_path / "trace.json")) as select:
        assert select(*PROBLEMS) == []
        assert select("count(*)", "FROM slice") == [[table["count"].sum()]]
        erf = table[table.name == "native_call_erf.out"].iloc[0]
        assert select(
            "avg(dur), min(depth), max(depth), extract_arg(arg_set_id, 'args.source')",
            "FROM slice WHERE name = 'native_call_erf.out'",
        ) == [[pytest.approx(erf["mean"]), 2, 2, erf.source]]
        modules = select(
            "extract_arg(arg_set_id, 'args.module')", "FROM slice WHERE name GLOB 'Convolution*'"
        )
        assert {module for (module,) in modules} == {"conv1", "conv2"}


def test_the_trace_keeps_another_clock_on_another_track(browser, tmp_path):
    shader = '{"kernel_name": "add"}'
    events = [inner("ETVK_EXECUTE", 1100, 1900), inner(shader, 5, 3005), inner("VTCM (bytes)", 0, 9)]
    profile = profile_of([delegate_run(events)] * 2)
    with perfetto(browser, profile.save_trace(tmp_path / "trace.json")) as select:
        assert select(*PROBLEMS) == []
        assert select("name, dur, depth", "FROM slice GROUP BY name, dur, depth ORDER BY dur") == [
            ["ETVK_EXECUTE", 800, 2],
            ["DELEGATE_CALL", 1000, 1],
            ["Method::execute", 1010, 0],
            [shader, 3000, 0],
        ]
