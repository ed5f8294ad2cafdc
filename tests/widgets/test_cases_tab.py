from inspector.diff.result import CaseRow, Row
from inspector.views.diff import row_values
from inspector.views.explorer.cases import cases_sections
from inspector.views.render.audience import Audience


def test_the_worst_case_and_the_worst_node_come_first():
    errors = {(0, 0): 1e-7, (0, 1): 2e-7, (1, 0): 3e-7, (1, 1): 0.5}
    rows = [
        row_values(
            Row(
                "forward",
                case,
                case,
                node,
                0,
                "culprit" if error > 0.1 else "ok",
                "op",
                f"m{node}",
                None,
                "portable",
                error,
            ),
            Audience(),
        )
        for (case, node), error in errors.items()
    ]
    cases = [CaseRow("forward", 1, 1, "fail", worst_row=3), CaseRow("forward", 0, 0, "pass", worst_row=1)]
    counts, _, error_map, nodes = cases_sections(cases, rows)

    assert [(figure.label, figure.value) for figure in counts.figures] == [("Passed", "1"), ("Failed", "1")]
    (cells,) = error_map.figure["data"]
    assert (cells["y"], cells["text"]) == (["case 1", "case 0"], [["", "✕"], ["", ""]])
    assert error_map.links[cells["customdata"][0][1]].row == 3
    assert [(row["module"], row["blamed"], row["worst"], row["least"]) for row in nodes.rows] == [
        ("m1", 1, 0.5, 2e-7),
        ("m0", 0, 3e-7, 1e-7),
    ]
