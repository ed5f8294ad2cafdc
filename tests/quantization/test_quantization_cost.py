"""The ranking of layers, against the real quantizer, torchao's debugger and ranges spoiled on purpose."""

import copy
import functools
import math

import pytest
import torch
from torch import nn
from torch.ao.ns.fx.utils import compute_sqnr
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e

import inspector
from inspector.quantization import ranking
from tests.support import models
from tests.support.layer_truth import observe, output_sqnr, spoiled, sqnr_with_only
from tests.support.quantizing import lower_quantized, quantized, where_weight_only_lowers


@functools.cache
def calibrated(name):
    torch.manual_seed(1)
    model, (example,), _ = models.EXAMPLES[name]()
    samples = [(torch.randn_like(example),) for _ in range(3)]
    program = torch.export.export(model.eval(), samples[0])
    observed, layers = observe(program.module(), samples, is_per_channel=True)
    return program, samples, observed, layers


@functools.cache
def healthy(name):
    program, samples, observed, _ = calibrated(name)
    converted = convert_pt2e(copy.deepcopy(observed))
    return program, converted, torch.export.export(converted, samples[0]), samples


@pytest.mark.parametrize("name", ["convnet", "block"])
def test_each_layer_costs_what_quantizing_it_alone_does(name):
    program, converted, exported, samples = healthy(name)
    module, layers = program.module(), calibrated(name)[3]
    cost = inspector.quantization_cost(program, exported, samples)
    truth = {layer: sqnr_with_only(layer, module, samples, samples, is_per_channel=True) for layer in layers}
    assert dict(zip(cost.table.node, cost.table.output_sqnr_db, strict=True)) == pytest.approx(
        truth, abs=0.05
    )
    assert set(cost.table.node[:3]) == set(sorted(truth, key=truth.get)[:3])
    assert cost.sqnr_db == pytest.approx(output_sqnr(module, converted, samples), abs=0.01)
    assert cost.notes == []
    assert cost.table.share.sum() == pytest.approx(1)


def test_sqnr_agrees_with_torchaos_numeric_debugger():
    program, converted, exported, samples = healthy("block")
    logged = []
    for module in (program.module(), converted):
        with_loggers = pt2e.prepare_for_propagation_comparison(module)
        with_loggers(*samples[0])
        logged.append(pt2e.extract_results_from_loggers(with_loggers))
    theirs = {each.ref_node_name: each.results[0] for each in pt2e.compare_results(*logged).values()}
    table = inspector.quantization_cost(program, exported, samples[0]).table
    assert len(table) == 6
    results = [theirs[node] for node in table.node]
    assert list(table.sqnr_db) == pytest.approx([float(each.sqnr) for each in results], abs=0.05)
    # What is left is a convention: the debugger takes the quantized tensor as the signal.
    swapped = [float(compute_sqnr(each.ref, each.actual)) for each in results]
    assert list(table.sqnr_db) == pytest.approx(swapped, abs=1e-4)


@pytest.mark.parametrize(("fault", "cause"), [("outlier", "wide range"), ("narrow", "clipping")])
@pytest.mark.parametrize(
    ("name", "node", "layer"),
    [("convnet", "conv2d", "conv1"), ("convnet", "conv2d_1", "conv2"), ("block", "linear_2", "up")],
)
def test_a_spoiled_range_ranks_first_with_its_reason(name, node, layer, fault, cause):
    program, samples, observed, _ = calibrated(name)
    first = inspector.quantization_cost(program, spoiled(observed, node, fault), samples).table.iloc[0]
    assert (first.layer, first.tensor, first.cause) == (layer, "output", cause)
    assert first.range_used < 0.05 if fault == "outlier" else first.clipped > 0.1
    assert ("Narrow" if fault == "outlier" else "Widen") in first.advice


def test_a_spoiled_range_gets_its_reason_wherever_it_ranks(monkeypatch):
    monkeypatch.setattr(ranking, "_ALWAYS_EXPLAINED", 0)
    monkeypatch.setattr(ranking, "_NOTABLE_SHARE", math.inf)
    program, samples, observed, _ = calibrated("block")
    table = inspector.quantization_cost(program, spoiled(observed, "linear_2", "outlier"), samples).table
    assert dict(zip(table.layer, table.cause, strict=True))["up"] == "wide range"
    assert table.cause.isna().any()


class Uneven(nn.Module):
    """Folding the norm makes one channel's weights 60 times the others'. `idle` hardly reaches the output."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(4, 8, 3), nn.BatchNorm1d(8))
        self.idle = nn.Conv1d(4, 8, 3)
        self.stem[1].running_var[0] = 1 / 60**2
        self.stem[0].weight.data[0, 1:] = self.stem[0].bias.data[0] = 0
        self.idle.weight.data[0, 0] *= 1000
        self.mask = torch.tensor([0.0, 1, 1, 1]).reshape(4, 1)

    def forward(self, x):
        x = x * self.mask
        return self.stem(x).sin() + self.idle(x).sin() / 1000


def test_the_rank_is_by_the_output_and_per_channel_weights_are_advised():
    torch.manual_seed(0)
    model, inputs = Uneven().eval(), (torch.randn(2, 4, 32),)
    cost = inspector.quantization_cost(model, quantized(model, inputs, "static"), inputs)
    table = cost.table.set_index("layer")
    assert (table.index[0], table.cause.iloc[0]) == ("stem.0", "per-tensor weights")
    assert table.own_sqnr_db["idle"] < table.own_sqnr_db["stem.0"]
    assert cost.notes == []


@pytest.mark.parametrize(
    ("scheme", "tensors"),
    [
        ("dynamic", {"input", "weight"}),
        ("int4 weights", {"weight"}),
        ("int4 weights, dynamic", {"input", "weight"}),
    ],
)
def test_other_schemes_from_a_program_and_from_a_record(scheme, tensors, tmp_path):
    torch.manual_seed(0)
    model, inputs = models.Block(32).eval(), (torch.randn(1, 5, 32),)
    program = quantized(copy.deepcopy(model), inputs, scheme)
    cost = inspector.quantization_cost(model, program, inputs)
    assert (set(cost.table.layer), set(cost.tensors.tensor), cost.notes) == (
        {"qkv", "proj", "up", "down"},
        tensors,
        [],
    )
    assert cost.sqnr_db == pytest.approx(output_sqnr(model, program.module(), [inputs]), abs=0.01)
    assert (cost.table.cause[0] == "few bits") == ("int4" in scheme)
    if scheme == "int4 weights":
        with where_weight_only_lowers():
            run = inspector.load(lower_quantized(program, inputs).lowered.record)
        assert run.quantization(model).table.equals(cost.table)


def test_an_edge_graph_gives_the_same_layers_as_the_aten_graph():
    from executorch.exir import to_edge

    program, _, exported, samples = healthy("block")
    record = to_edge(exported, generate_etrecord=True).to_executorch().get_etrecord()
    record.exported_program = None
    ours = inspector.load(record).quantization(program, inputs=samples).table
    expected = inspector.quantization_cost(program, exported, samples).table
    assert list(ours.layer) == list(expected.layer)
    assert list(ours.output_sqnr_db) == pytest.approx(list(expected.output_sqnr_db), abs=0.1)


def test_state_is_left_alone():
    torch.manual_seed(0)
    model, inputs, _ = models.EXAMPLES["cache"]()
    program = quantized(copy.deepcopy(model), inputs, "dynamic")
    program.state_dict["cache"].zero_()
    cost = inspector.quantization_cost(model.eval(), program, {"x": inputs[0], "positions": inputs[1]})
    assert not model.cache.any() and not program.state_dict["cache"].any()
    assert cost.sqnr_db == pytest.approx(output_sqnr(model, program.module(), [inputs]), abs=0.01)


def test_a_metric_ranks_whether_it_rises_or_falls():
    torch.manual_seed(0)
    model, inputs = models.Twins().eval(), (torch.randn(64, 8),)
    model.forward = lambda x: (model.first(x), model.second(x))
    program = quantized(model, inputs, "dynamic")
    for index, layer in enumerate(["first", "second"]):
        for shape in (lambda e: e, lambda e: 1 - e, lambda e: -math.log(e) if e else math.inf):

            def metric(outputs, references, index=index, shape=shape):
                return shape(float((outputs[index] - references[index]).abs().max()))

            cost = inspector.quantization_cost(model, program, iter([inputs]), metric=metric)
            assert cost.table.layer[0] == layer
            assert cost.metric == pytest.approx(cost.table.metric[0])


def test_another_float_model_is_noticed():
    _, _, exported, samples = healthy("block")
    notes = inspector.quantization_cost(models.Block().eval(), exported, samples[0]).notes
    assert "no weight that fits" in notes[0]
    assert "does not explain" in notes[1]


def test_what_cannot_be_used_is_refused_with_the_remedy():
    program, _, exported, samples = healthy("convnet")
    for arguments, options, message in [
        ((exported, program, samples), {}, "float model first"),
        ((exported, exported, samples), {}, "deepcopy"),
        ((models.ConvNet(), exported, samples), {}, r"\.eval\(\)"),
        (("model.pt", exported, samples), {}, "is a str"),
        ((program, exported, []), {}, "no inputs"),
        ((program, exported, torch.zeros(2)), {}, r"input x is float32\[2\]"),
        ((models.Block(), exported, samples), {}, "torch.export failed"),
        ((healthy("block")[0], exported, samples), {}, "with the float model: input x"),
        ((program, exported, samples), {"metric": torch.sub}, "not one number"),
    ]:
        with pytest.raises(inspector.InspectorError, match=message):
            inspector.quantization_cost(*arguments, **options)
