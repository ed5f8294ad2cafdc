"""Sweeps of a quantized classifier, against eager PyTorch and the real runtime."""

import json
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest
import torch
from playwright.sync_api import expect
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import inspector
from inspector.sweeps.result import SampleResult
from inspector.sweeps.summary import stage_scores
from tests.support.browser import browser, open_report  # noqa: F401
from tests.support.planning import static_quantizer

STAGES = ["float", "aten", "edge", "device"]


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    """Calibration saw a huge value, so some decisions flip."""
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)).eval(), torch.randn(40, 8) * 3
    folder = tmp_path_factory.mktemp("swept")
    options = {"quantizer": static_quantizer(), "calibration": [x[:1] * 100], "timing_runs": 0}
    inspector.capture(model, (x[:1],), partitioner="xnnpack", out=folder, **options)
    with torch.no_grad():
        labels = model(x).argmax(1)
    labels[:10] = (labels[:10] + 1) % 4
    return folder, model, x, labels


def test_a_loader_is_scored_at_each_stage(subject):
    folder, _, x, labels = subject
    sweep = inspector.sweep(inspector.load(folder), DataLoader(TensorDataset(x, labels)), labeled=True)
    scores, table = sweep.scores, sweep.table
    assert list(scores.index) == STAGES and sweep.complete and sweep.notes == []
    assert list(scores.loc["float", ["mean", "low", "high"]]) == pytest.approx([0.75, 0.598, 0.858], abs=1e-3)
    assert scores.flipped["device"] == table.flipped.sum() > 0
    assert table.flipped[table["float"] != table.device].all() and "aten" in set(table.flipped_at)
    assert scores.change["device"] == pytest.approx(table.device.mean() - 0.75)


def test_the_worst_sample_is_traced(subject):
    folder, model, x, _ = subject
    sweep = inspector.sweep(folder, x.split(1), lambda output, float_output: (output - float_output).norm())
    traced, worst = sweep.worst(), sweep.table.device.idxmax()
    assert traced.stages().table.sqnr_db[0] == pytest.approx(sweep.table.sqnr_db[worst], abs=0.5)
    assert traced.diff().verdict == "match"
    firsts = inspector.sweep(folder, x[:3].split(1), lambda output, _: output[0, 0]).table["float"]
    assert list(firsts) == pytest.approx(model(x[:3])[:, 0].tolist(), abs=1e-5)


def test_a_failure_is_a_row_and_an_interrupt_keeps_what_is_done(subject):
    folder, _, x, _ = subject

    def stream():
        yield from (x[:1], x[:2], x[2:3])
        yield from x[3:5].split(1)
        raise KeyboardInterrupt

    sweep = inspector.sweep(folder, stream())
    assert not sweep.complete and "interrupted" in sweep.notes[0] and len(sweep.table) == 5
    assert "float32[2, 8]" in sweep.table.error[1]
    assert sweep.table.device.notna()[[0, 2, 3, 4]].all() and sweep.scores.samples["edge"] == 4


class Rows:
    """A data set that is read by index, and raises `error` for its fourth row and past its end."""

    def __init__(self, x, error):
        self.x, self.error = x, error

    def __len__(self):
        return 10

    def __getitem__(self, index):
        if index == 3 or index >= 10:
            raise self.error(index)
        return self.x[index : index + 1]


@pytest.mark.parametrize("error", [KeyError, IndexError, OSError])
def test_a_data_set_is_read_to_its_length_past_a_sample_that_raises(subject, error):
    sweep = inspector.sweep(subject[0], Rows(subject[2], error))
    assert sweep.complete and list(sweep.table.error.notna()) == [index == 3 for index in range(10)]


def test_a_generator_that_raises_makes_the_sweep_incomplete(subject):
    rows = Rows(subject[2], OSError)
    sweep = inspector.sweep(subject[0], (rows[index] for index in range(10)))
    assert not sweep.complete and "reading sample 3 raised" in sweep.notes[0] and len(sweep.table) == 4


class WritesToItsInput(nn.Module):
    def forward(self, x):
        return x.neg_().flip(1) * 2


def test_a_model_that_writes_to_its_input_is_scored_by_its_own_output():
    x = torch.randn(8, 4)
    labels = WritesToItsInput()(x.clone()).argmax(1)
    run = inspector.capture(WritesToItsInput(), (x[:1].clone(),), timing_runs=0)
    sweep = inspector.sweep(run, list(zip(x.split(1), labels, strict=True)), labeled=True)
    assert "device" in sweep.scores.index and set(sweep.scores["mean"]) == {1.0}


def test_an_accuracy_s_interval_stays_between_zero_and_one():
    for values, end, bound in (([1.0, 1.0, 0.75], "high", 1), ([0.0, 0.0, 0.25], "low", 0)):
        rows = [SampleResult(index, None, {"float": value}) for index, value in enumerate(values)]
        assert getattr(stage_scores(["float"], rows, "accuracy")[0], end) == bound


def test_a_runner_stands_for_the_device(subject):
    folder, model, x, _ = subject

    def runner(program, method, inputs):
        if inputs[0].equal(x[1:2]):
            raise RuntimeError("the kernel refused")
        return model(*inputs).detach() * 1.5

    table = inspector.sweep(folder, x[:3].split(1), runner=runner).table
    assert list(table.device[[0, 2]]) == pytest.approx([0.5, 0.5], abs=1e-5)
    assert "the kernel refused" in table.error[1] and table.edge.notna().all()


@pytest.mark.parametrize("executor", [lambda: None, lambda: ThreadPoolExecutor(1)])
def test_a_lost_device_stops_the_sweep_and_is_no_sample_s_failure(subject, executor):
    folder, model, x, _ = subject

    def runner(program, method, inputs):
        if not inputs[0].equal(x[:1]):
            raise ConnectionError("the phone is gone")
        return model(*inputs).detach()

    sweep = inspector.sweep(folder, x[:3].split(1), executor=executor(), runner=runner)
    assert not sweep.complete and "the phone is gone" in sweep.notes[0]
    assert len(sweep.table) == 1 and sweep.table.error.isna().all()
    with pytest.raises(inspector.InspectorError, match=r"^The runner lost its device"):
        inspector.sweep(folder, x[1:3].split(1), executor=executor(), runner=runner)


def test_what_cannot_be_swept_is_refused_with_the_remedy(subject, tmp_path):
    folder, _, x, _ = subject
    for samples, options, message in [
        (x, {}, r"tensor\.split"),
        ([], {}, "no samples"),
        (tmp_path, {}, "holds no samples"),
        (iter(lambda: x, None), {}, "first 20 samples"),
        ([x[:1]], {"labeled": True}, "a labeled sample is"),
        ([x[:1]], {"metric": torch.sub}, "not one number"),
        ([x[:1]], {"executor": 2}, "get_executor"),
    ]:
        with pytest.raises(inspector.InspectorError, match=message):
            inspector.sweep(folder, samples, **options)


def test_a_mean_has_students_interval():
    rows = [SampleResult(index, None, {"float": value}) for index, value in enumerate([1.0, 2.0, 6.0])]
    (score,) = stage_scores(["float"], rows)
    assert (score.mean, score.high) == pytest.approx((3, 3 + 4.3027 * (7 / 3) ** 0.5), abs=1e-3)


def test_the_command_reads_a_folder(subject, command, tmp_path):
    folder, _, x, labels = subject
    (data := tmp_path / "data").mkdir()
    for index in range(11):
        torch.save((x[index : index + 1].clone(), labels[index].clone()), data / f"{index}.pt")
    arguments = ["sweep", folder, "--samples", data, "--labeled", "--json", tmp_path / "a.json"]
    result = command(*arguments, "--worst", tmp_path / "worst")
    assert result.exit_code == 0 and "Accuracy is 0.09091 at float" in result.stdout
    assert [row["name"] for row in json.loads((tmp_path / "a.json").read_text())["rows"]][-2:] == [
        "9.pt",
        "10.pt",
    ]
    assert (tmp_path / "worst" / "run.etdp").exists()
    (data / "11.pt").write_bytes(b"")
    result = command(*arguments)
    assert result.exit_code == 2 and "11.pt is empty" in result.stderr


def test_the_report_shows_the_sweep_and_the_plan(subject, command, open_report, tmp_path):  # noqa: F811
    folder, _, x, _ = subject
    run = inspector.load(folder)
    inspector.sweep(run, x.split(1))
    run.quantization(inputs=list(x[:6].split(1))).plan(sqnr_db=30)
    page = open_report(run.report(tmp_path / "report.html"), "tab=Sweep")
    expect(page.locator(".errorbar").first).to_be_attached()
    expect(page.get_by_text("Samples, the worst first")).to_be_visible()
    page.get_by_role("button", name="Plan", exact=True).click()
    expect(page.get_by_text("this plan", exact=True)).to_be_visible()
    assert "Raising 2 layers" in command("quantization", folder, "--sqnr-db", 60).stdout


def test_threads_give_the_same_table(subject):
    folder, _, x, _ = subject
    with ThreadPoolExecutor(2) as pool:
        assert inspector.sweep(folder, x.split(1), executor=pool).table.equals(
            inspector.sweep(folder, x.split(1)).table
        )


@pytest.mark.slow
def test_a_pool_of_processes_is_sent_the_job_when_it_asks(subject):
    record, samples = subject[0] / "model.etrecord", subject[2].split(1)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert inspector.sweep(record, samples, executor=pool).table.equals(
            inspector.sweep(record, samples).table
        )


def counting_metric(log):
    """Part of the job. A process that unpickles it writes its id to `log`."""

    def arrive():
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return Counting()

    class Counting:
        def __call__(self, output, float_output):
            return (output - float_output).norm()

        def __reduce__(self):
            return arrive, ()

    return Counting()


@pytest.mark.slow
def test_dask_gets_the_job_once_a_worker_and_survives_losing_one(subject, tmp_path):
    from distributed import Client, LocalCluster

    folder, _, x, _ = subject
    metric = counting_metric(log := tmp_path / "arrivals")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        workers = list(client.run(os.getpid).values())

        def stream():
            for index, sample in enumerate(x.split(1)):
                if index == 20:
                    os.kill(workers[0], signal.SIGKILL)
                yield sample

        spread = inspector.sweep(folder, stream(), metric, executor=client.get_executor())
    assert spread.complete and spread.table.equals(inspector.sweep(folder, x.split(1), metric).table)
    assert [log.read_text().split().count(str(each)) for each in workers] == [1, 1]
