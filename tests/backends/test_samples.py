"""Files that vendors' backends wrote. tests/backends/test_vendors.py makes such files afresh."""

import pytest

import inspector


def opened(samples, name):
    return inspector.load(samples / "backends" / f"{name}.zip")


@pytest.mark.parametrize(
    ("name", "checked"),
    [
        ("qnn_cnn_fp16_prof", 1),
        ("qnn_cnn_fp16_inner", 11),
        ("tosa_cnn_float_inner", 13),
        ("tosa_cnn_int8_inner", 13),
        ("vgf_cnn_int8", 3),
    ],
)
def test_a_healthy_run_matches_whatever_it_logs(samples, name, checked):
    diff = opened(samples, name).diff()
    assert (diff.verdict, (diff.table.status == "ok").sum()) == ("match", checked)


def test_only_the_pooling_is_blamed_on_the_htp(samples):
    diff = opened(samples, "qnn_cnn_int8_inner").diff()
    assert list(diff.culprits.op) == ["aten.avg_pool2d"]
    assert diff.checked == diff.total == 14
    assert "export" not in set(diff.findings.cause)


def test_cycles_reach_modules(samples):
    costs = opened(samples, "qnn_cnn_fp16_prof").profile().backend_costs("module")
    assert set(costs.unit) == {"cycles"}
    assert costs.set_index("module").cost["pool"] == 1374363
    assert costs.share.sum() == pytest.approx(1)


def test_vela_s_estimates_need_no_dump(samples):
    costs = opened(samples, "ethosu_cnn").profile().backend_costs()
    assert costs[["module", "cost", "macs", "sram"]].values.tolist() == [["fc", 1648, 1280, 144]]


@pytest.mark.parametrize(
    ("name", "count", "kernel"),
    [("cortex_m_cnn", 10, "cortex_m.pad"), ("cadence_cnn", 20, "cadence.quantized_fully_connected")],
)
def test_each_instruction_of_a_dialect_has_a_row(samples, name, count, kernel):
    nodes = opened(samples, name).nodes
    assert list(nodes.instruction) == list(range(count))
    assert kernel in set(nodes.op)


@pytest.mark.parametrize("name", ["ethosu_cnn", "cadence_cnn"])
def test_a_source_line_is_the_user_s(samples, name):
    assert {each.partition(":")[0] for each in opened(samples, name).nodes.source.dropna()} == {"common.py"}


def test_tosa_s_products_and_sums_are_replayed_exactly(samples):
    diff = opened(samples, "tosa_cnn_int8_inner").diff()
    replayed = diff.table[diff.table.op.str.contains("conv2d|linear|add", na=False)]
    assert (len(replayed), replayed.own_max_steps.max(), replayed.allowance.max()) == (5, 0, 0)
