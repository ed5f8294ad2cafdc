"""Quantizes a model the ways that people do before lowering to XNNPACK."""

import contextlib

import pytest
import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    IntxWeightOnlyConfig,
    PerAxis,
    PerGroup,
    quantize_,
)
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from tests.support.lowering import Subject, partitioner_for

PT2E = {
    "static": {},
    "per channel": {"is_per_channel": True},
    "dynamic": {"is_per_channel": True, "is_dynamic": True},
}
TORCHAO = {
    "int8 weights": lambda: IntxWeightOnlyConfig(torch.int8, PerAxis(0)),
    "int4 weights": lambda: IntxWeightOnlyConfig(torch.int4, PerGroup(32)),
    "int4 weights, dynamic": lambda: Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)),
}


class PostTrainingQuantizer(XNNPACKQuantizer):
    """Skips the patterns for quantization-aware training, which take seconds to build and match nothing."""

    SUPPORTED_PATTERNS = tuple(each for each in XNNPACKQuantizer.SUPPORTED_PATTERNS if not each.is_qat)


def quantized(model, inputs, scheme, calibration=None):
    """The exported program of the quantized model. torchao's schemes change `model` itself."""
    model = model.eval().requires_grad_(False)
    if scheme in TORCHAO:
        quantize_(model, TORCHAO[scheme]())
        return torch.export.export(model, inputs)
    quantizer = PostTrainingQuantizer().set_global(get_symmetric_quantization_config(**PT2E[scheme]))
    observed = prepare_pt2e(torch.export.export(model, inputs).module(), quantizer)
    for sample in calibration or [inputs]:
        observed(*sample)
    return torch.export.export(convert_pt2e(observed), inputs)


def lower_quantized(program, inputs, backend="xnnpack"):
    from inspector.lowering.lower import lower

    return Subject(program.module(), inputs, lower({"forward": program}, partitioner_for(backend)))


@contextlib.contextmanager
def where_weight_only_lowers():
    try:
        yield
    except RuntimeError as error:
        if "Missing out variants: {'torchao::dequantize_affine'}" in str(error):
            pytest.skip("from 1.6.0 on, weight-only layers need ExecuTorch's torchao kernels")
        raise
