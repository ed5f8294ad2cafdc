"""A model that no single layer's advice can mend, and the real quantizer to check plans with."""

import copy

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import get_symmetric_quantization_config
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from tests.support.quantizing import PostTrainingQuantizer


class Chain(nn.Module):
    """Channel 3 is tiny between `first` and `depthwise`, whose weights make up for that."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(3, 16, 3, padding=1)
        self.depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.last = nn.Conv2d(16, 8, 1)
        self.first.weight.data[3] *= 0.005
        self.first.bias.data[3] *= 0.005
        self.depthwise.weight.data[3] *= 200

    def forward(self, x):
        return self.last(self.depthwise(self.first(x).relu()))


def static_quantizer(kind=PostTrainingQuantizer, **config):
    return kind().set_global(get_symmetric_quantization_config(is_per_channel=True, **config))


def converted(module, quantizer, calibration):
    """`module` is that of an exported program."""
    observed = prepare_pt2e(copy.deepcopy(module), quantizer)
    with torch.no_grad():
        for sample in calibration:
            observed(*sample)
    return convert_pt2e(observed)
