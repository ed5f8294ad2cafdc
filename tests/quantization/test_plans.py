"""Plans, held to what the real quantizers make of them."""

import copy
import functools
import math

import pytest
import torch
from torch import nn
from torchao.quantization import (
    FqnToConfig,
    Int8DynamicActivationIntxWeightConfig,
    IntxWeightOnlyConfig,
    PerGroup,
    quantize_,
)

import inspector
from inspector.quantization import ranking
from inspector.tokens.logits import divergence
from tests.support.layer_truth import output_sqnr
from tests.support.planning import Chain, converted, static_quantizer


def studied(model, shape, **config):
    samples = [(torch.randn(shape),) for _ in range(3)]
    program = torch.export.export(model.eval(), samples[0])
    module = program.module()
    cost = inspector.quantization_cost(
        program, converted(module, static_quantizer(**config), samples), samples
    )

    def applied(plan):
        """The SQNR on the sample that checked the plan."""
        quantized = converted(module, plan.apply(static_quantizer(**config)), samples)
        return output_sqnr(module, quantized, samples[2:])

    return cost, applied


@functools.cache
def chain():
    torch.manual_seed(0)
    return studied(Chain(), (1, 3, 16, 16))


def test_a_tensor_between_two_layers_needs_both_in_float():
    cost, applied = chain()
    plan = cost.plan(sqnr_db=35)
    assert plan.keep == {"first": "float", "depthwise": "float"}
    assert cost.sqnr_db < 25 and plan.sqnr_db > 35 and plan.reached and plan.notes == []
    assert applied(plan) == pytest.approx(plan.sqnr_db, abs=0.1)
    # Three more bytes for each weight, less the scales.
    assert plan.extra_bytes == plan.table.extra_bytes.sum() == 3 * 16 * (27 + 9) - 2 * 16 * 4
    assert list(plan.frontier[plan.frontier.chosen].sqnr_db) == [plan.sqnr_db]


def test_the_advice_names_both_layers_and_the_channel():
    advice = chain()[0].table.advice[0]
    assert "together: first, depthwise" in advice and "Outlier channel 3 " in advice


def test_a_target_that_is_met_or_out_of_reach():
    cost, _ = chain()
    assert cost.plan(sqnr_db=5).keep == cost.plan(extra_bytes=0).keep == {}
    plan = cost.plan(sqnr_db=35, extra_bytes=500)
    assert not plan.reached and plan.extra_bytes <= 500
    assert f"The nearest is {plan.sqnr_db:.1f} dB" in plan.notes[0] and "cannot be reached" in repr(plan)


def test_what_cannot_be_planned_is_refused_with_the_remedy():
    cost, _ = chain()
    for target, message in [
        ({}, "needs one target"),
        ({"sqnr_db": 30, "metric_bound": 1}, "needs one target"),
        ({"sqnr_db": math.nan}, "Give a number"),
        ({"extra_bytes": -1}, "zero or more"),
        ({"metric_bound": 0.1}, "Pass metric="),
    ]:
        with pytest.raises(inspector.InspectorError, match=message):
            cost.plan(**target)
    plan, x = cost.plan(sqnr_db=35), (torch.ones(1, 2),)
    with pytest.raises(inspector.InspectorError, match="cannot be applied to a float"):
        plan.apply(0.5)
    with pytest.raises(inspector.InspectorError, match="no quantizer named 'int3'"):
        plan.apply("int3")
    with pytest.raises(inspector.InspectorError, match="no such layer"):
        converted(torch.export.export(nn.Linear(2, 2), x).module(), plan.apply(static_quantizer()), [x])


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.branch = nn.Conv2d(8, 8, 3, padding=1)
        self.head = nn.Linear(8 * 4 * 4, 64)

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.branch(x)).relu().flatten(1))


@pytest.mark.parametrize(
    ("config", "gains"), [({}, (3, 6, 60)), ({"weight_qmin": -8, "weight_qmax": 7}, (12,))]
)
def test_plans_hold_across_pooling_views_and_sums(config, gains):
    torch.manual_seed(0)
    cost, applied = studied(Residual(), (4, 3, 10, 10), **config)
    for gain in gains:
        plan = cost.plan(sqnr_db=cost.sqnr_db + gain)
        assert plan.sqnr_db >= cost.sqnr_db + gain
        assert min(applied(plan), 100) == pytest.approx(min(plan.sqnr_db, 100), abs=0.5)
        assert ("int8" in plan.keep.values()) == bool(config)


class Recurrent(nn.Module):
    """A language model in which `remember` reaches only the next step's logits."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(200, 64)
        self.layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(6))
        self.remember, self.head = nn.Linear(64, 64), nn.Linear(64, 200)
        self.register_buffer("memory", torch.zeros(1, 8, 64))
        for index, layer in enumerate(self.layers):
            layer.weight.data *= 0.5**index

    def forward(self, tokens):
        x = self.embed(tokens) + 3 * self.memory
        self.memory.copy_(self.remember(self.embed(tokens)))
        for layer in self.layers:
            x = x + layer(x).tanh()
        return self.head(x)


CONFIG = Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(64))


@functools.cache
def language_model():
    torch.manual_seed(0)
    model, steps = Recurrent().eval(), [(torch.randint(200, (1, 8)),) for _ in range(3)]
    quantized = copy.deepcopy(model)
    quantize_(quantized, CONFIG)
    programs = [torch.export.export(each, steps[0]) for each in (model, quantized)]
    return model, steps, programs, inspector.quantization_cost(*programs, steps)


def last_step(model, config, steps):
    model = copy.deepcopy(model)
    if config:
        quantize_(model, config, filter_fn=None)
    with torch.no_grad():
        return [model(*each) for each in steps][-1][0]


def test_state_is_carried_from_step_to_step():
    _, steps, programs, cost = language_model()
    assert cost.table.set_index("layer").share["remember"] > 0.1
    alone = inspector.quantization_cost(*programs, steps[0])
    assert alone.table.set_index("layer").share["remember"] == 0
    assert "only one sample" in alone.plan(extra_bytes=0).notes[0]


@pytest.mark.parametrize("config", [CONFIG, FqnToConfig({r"re:head|remember|layers\.\d": CONFIG})])
def test_logits_are_planned_by_their_kl_and_torchao_follows(config):
    model, steps, _, cost = language_model()
    bound = cost.plan(extra_bytes=0).metric / 5
    plan = cost.plan(metric_bound=bound)
    assert plan.metric <= bound and "int8" in plan.keep.values() and "layers.5" not in plan.keep
    rows = zip(last_step(model, None, steps), last_step(model, plan.apply(config), steps), strict=True)
    assert sum(divergence(a.double(), b.double()) for a, b in rows) / 8 == pytest.approx(
        plan.metric, rel=0.02
    )


def test_a_small_budget_buys_a_smaller_group():
    model, steps, _, cost = language_model()
    plan = cost.plan(extra_bytes=600)
    assert set(plan.keep.values()) == {"int4, group 32"} and plan.extra_bytes <= 600
    exact, planned = (last_step(model, each, steps) for each in (None, plan.apply(CONFIG)))
    assert float(20 * (exact.norm() / (exact - planned).norm()).log10()) == pytest.approx(
        plan.sqnr_db, abs=0.05
    )
    with pytest.raises(inspector.InspectorError, match="No layer of the planned model"):
        plan.apply(IntxWeightOnlyConfig(torch.int2))


def test_a_bound_on_a_metric_that_falls_with_the_damage():
    _, steps, programs, _ = language_model()

    def cosine(output, float_output):
        return torch.cosine_similarity(output.flatten(), float_output.flatten(), 0)

    cost = inspector.quantization_cost(*programs, steps, metric=cosine)
    bound = 1 - (1 - cost.metric) / 4
    plan = cost.plan(metric_bound=bound)
    assert plan.metric >= bound and 0 < len(plan.keep) < 8
    assert "with every layer in float" in cost.plan(metric_bound=1.5).notes[0]


def test_estimates_are_marked_and_near_the_measurements(monkeypatch):
    _, steps, programs, cost = language_model()
    for name in ("_SHORT_LIST", "_CERTAIN"):
        monkeypatch.setattr(ranking, name, 3)
    quick = inspector.quantization_cost(*programs, steps, exact=False)
    assert list(quick.table.estimated) == [False] * 3 + [True] * 5 and not cost.table.estimated.any()
    assert quick.table[:3].output_sqnr_db.equals(cost.table[:3].output_sqnr_db)
    exact, estimated = (
        dict(zip(each.table.layer, each.table.output_sqnr_db, strict=True)) for each in (cost, quick)
    )
    assert estimated == pytest.approx(exact, abs=2)
    assert "exact=True" in repr(quick)


class Stepped(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.Linear(64, 64), nn.Linear(64, 64)

    def forward(self, x):
        return self.after(x + self.before(x).detach())


def test_without_a_gradient_every_layer_is_measured(monkeypatch):
    monkeypatch.setattr(ranking, "_SHORT_LIST", 0)
    model = Stepped()
    quantize_(quantized := copy.deepcopy(model), CONFIG)
    table = inspector.quantization_cost(model, quantized, torch.randn(4, 64), exact=False).table
    assert not table.estimated.any() and table.share.min() > 0


def test_a_plan_applies_to_the_name_that_capture_quantized_with():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8)).eval(), (torch.randn(16, 8),)

    def cost_with(quantizer):
        return inspector.capture(
            model, x, partitioner="xnnpack", quantizer=quantizer, run=False
        ).quantization()

    cost = cost_with("int8")
    plan = cost.plan(sqnr_db=cost.sqnr_db + 1)
    assert len(plan.keep) == 1 and cost_with(plan.apply("int8")).sqnr_db >= cost.sqnr_db + 1
