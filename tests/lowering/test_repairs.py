"""Each repair that made a difference is a finding, and no other is."""

import sys

import pytest
import torch
from torch import nn

from inspector.findings import Cause, Severity
from inspector.lowering.lower import lower
from inspector.lowering.prepare import prepare
from inspector.lowering.repairs import QUANTIZED_KERNELS
from tests.support.releases import fixed_in_1_6

X, IMAGE = torch.randn(4, 8), torch.randn(1, 3, 4, 4)


class Calls(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def positions():
    return Calls(lambda self, x: self.up(self.table(x + 1)), table=nn.Embedding(9, 8), up=nn.Linear(8, 8))


@pytest.mark.parametrize(
    ("model", "inputs", "codes"),
    [
        (nn.Linear(8, 8), (X.clone().requires_grad_(),), []),
        (nn.Dropout(0.0), (X,), []),
        (nn.Dropout().eval(), (X,), []),
        (nn.TransformerEncoderLayer(8, 2, 8, 0.0, batch_first=True), (X[None],), []),
        (nn.ReLU(), (X[:, ::2],), []),
        (nn.ReLU(), (IMAGE.to(memory_format=torch.channels_last),), []),
        (nn.Dropout(), (X,), ["needed_eval"]),
        (nn.BatchNorm1d(8), (X,), ["needed_eval"]),
        (Calls(lambda self, x: x * 2 if self.training else x + 1), (X,), ["needed_eval"]),
        (Calls(lambda self, x: nn.functional.dropout(x)), (X,), ["ignores_eval"]),
        (nn.ReLU(), (X.T,), ["needed_contiguous"]),
        (nn.ReLU(), (X[:1].expand(4, 8),), ["needed_contiguous"]),
        (nn.ReLU(), [(IMAGE,), (IMAGE.to(memory_format=torch.channels_last),)], ["other_layout"]),
        (nn.ReLU(inplace=True), (X.clone().requires_grad_(),), ["needed_no_grad"]),
        (nn.ReLU(inplace=True), (X,), []),
    ],
)
def test_only_repairs_that_matter_are_findings(model, inputs, codes):
    repairs = prepare(model, inputs).repairs
    assert [each.code for each in repairs] == codes
    assert all(each.remedy and each.severity is Severity.WARNING for each in repairs)


def test_a_program_with_active_dropout_is_a_fault():
    (found,) = prepare(torch.export.export(nn.Sequential(nn.Dropout()), (X,)), None).repairs
    assert (found.code, found.severity, found.cause) == ("exported_in_training", Severity.FAULT, Cause.EXPORT)


@fixed_in_1_6
def test_the_lines_for_the_stock_quantizer_work():
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack

    tokens = (torch.tensor([1, 2]),)
    (found,) = prepare(positions(), tokens, quantizer="int8").repairs
    quantizer = xnnpack.XNNPACKQuantizer().set_global(xnnpack.get_symmetric_quantization_config())
    with pytest.raises(Exception, match="indices"):
        prepare(positions(), tokens, quantizer=quantizer)
    exec("\n".join(found["lines"]), {"quantizer": quantizer})
    assert prepare(positions(), tokens, quantizer=quantizer).repairs == ()


def test_the_import_is_asked_for_until_the_user_makes_it(monkeypatch):
    monkeypatch.delitem(sys.modules, QUANTIZED_KERNELS, raising=False)
    programs = prepare(nn.Linear(8, 8), (X,), quantizer="int8").programs
    assert [each["lines"] for each in lower(programs).repairs] == [(f"import {QUANTIZED_KERNELS}",)]
    assert lower(programs, "xnnpack").repairs == ()
    __import__(QUANTIZED_KERNELS)
    assert lower(programs).repairs == ()
