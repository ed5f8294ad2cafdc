"""The operators of the random graphs. Each takes two tensors, and may ignore the second."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as f

Operator = Callable[[Tensor, Tensor], Tensor]

_UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log10 log1p log2 neg
    reciprocal relu round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc isnan isinf logical_not
    flatten squeeze clone tril triu frac"""
_ACTIVATIONS = "elu gelu hardsigmoid hardswish hardtanh leaky_relu relu6 silu softplus mish logsigmoid selu"
_BINARY = """add sub mul div maximum minimum atan2 fmod remainder floor_divide eq ne lt le gt ge logical_and
    logical_or logical_xor"""
_ALONG_A_DIM = "sum mean amax amin prod var std argmax argmin cumsum softmax log_softmax logsumexp any"


def _ramp(*sizes: int) -> Tensor:
    return torch.arange(float(torch.Size(sizes).numel())).reshape(sizes).mul(0.7).sin()


OPERATORS: dict[str, Operator] = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in _UNARY.split()},
    **{name: lambda x, y, name=name: getattr(f, name)(x) for name in _ACTIVATIONS.split()},
    **{name: getattr(torch, name) for name in _BINARY.split()},
    **{
        f"{name}({dim})": lambda x, y, name=name, dim=dim: getattr(torch, name)(x, dim)
        for name in _ALONG_A_DIM.split()
        for dim in (1, -1)
    },
    **{f"{name}()": lambda x, y, name=name: getattr(x, name)() for name in ("sum", "mean", "std", "var")},
    "tanh gelu": lambda x, y: f.gelu(x, approximate="tanh"),
    "pow": lambda x, y: x**3,
    "pow of tensors": lambda x, y: x.abs() ** y.sigmoid(),
    "rsub": lambda x, y: 1.5 - x,
    "add with alpha": lambda x, y: torch.add(x, y, alpha=0.3),
    "addcmul": lambda x, y: torch.addcmul(x, x, y, value=0.5),
    "lerp": lambda x, y: torch.lerp(x, y, 0.25),
    "logit": lambda x, y: torch.logit(x, 1e-3),
    "clamp": lambda x, y: x.clamp(-0.5, 2),
    "where": lambda x, y: torch.where(x > y, x, y * 2),
    "masked_fill": lambda x, y: x.masked_fill(y > 0, -3.0),
    "glu": lambda x, y: f.glu(x),
    "prelu": lambda x, y: f.prelu(x, _ramp(x.shape[1])),
    "normalize": lambda x, y: f.normalize(x, dim=-1),
    "vector_norm": lambda x, y: torch.linalg.vector_norm(x, dim=-1),
    "max": lambda x, y: x.max(-1).values,
    "min positions": lambda x, y: x.min(1).indices,
    "topk": lambda x, y: x.topk(2).values,
    "topk positions": lambda x, y: y.gather(-1, x.topk(2).indices),
    "layer_norm": lambda x, y: f.layer_norm(x, x.shape[-1:]),
    "rms_norm": lambda x, y: f.rms_norm(x, x.shape[-1:], eps=1e-6),
    "group_norm": lambda x, y: f.group_norm(x, 2),
    "instance_norm": lambda x, y: f.instance_norm(x),
    "batch_norm": lambda x, y: f.batch_norm(x, _ramp(x.shape[1]), _ramp(x.shape[1]) + 2),
    "linear": lambda x, y: f.linear(x, _ramp(6, x.shape[-1]), _ramp(6)),
    "matmul": lambda x, y: x @ y.transpose(-1, -2),
    "bmm": lambda x, y: torch.bmm(x[0], y[0].transpose(1, 2)),
    "einsum": lambda x, y: torch.einsum("abcd,abcd->ac", x, y),
    "attention": lambda x, y: f.scaled_dot_product_attention(x, y, y),
    "conv1d": lambda x, y: f.conv1d(x[0], _ramp(4, x.shape[2], 3)),
    "conv2d": lambda x, y: f.conv2d(x, _ramp(4, x.shape[1], 3, 3), padding=1),
    "depthwise": lambda x, y: f.conv2d(x, _ramp(x.shape[1], 1, 3, 3), padding=1, groups=x.shape[1]),
    "conv_transpose2d": lambda x, y: f.conv_transpose2d(x, _ramp(x.shape[1], 2, 2, 2), stride=2),
    "avg_pool2d": lambda x, y: f.avg_pool2d(x, 3, 2, 1),
    "adaptive_avg_pool2d": lambda x, y: f.adaptive_avg_pool2d(x, 1),
    "max_pool2d": lambda x, y: f.max_pool2d(x, 2),
    "nearest": lambda x, y: f.interpolate(x, scale_factor=2.0),
    "bilinear": lambda x, y: f.interpolate(x, (7, 9), mode="bilinear"),
    "affine_grid": lambda x, y: f.affine_grid(x[:1, 0, :2, :3], [1, 1, 28, 28], align_corners=False),
    "pixel_shuffle": lambda x, y: f.pixel_shuffle(x, 2),
    "pixel_unshuffle": lambda x, y: f.pixel_unshuffle(x, 2),
    **{
        f"{mode} pad": lambda x, y, mode=mode: f.pad(x, (1, 2, 1, 0), mode)
        for mode in ("constant", "reflect", "replicate")
    },
    "permute": lambda x, y: x.permute(0, 2, 3, 1),
    "transpose": lambda x, y: x.transpose(1, -1),
    "flip": lambda x, y: x.flip(-1),
    "roll": lambda x, y: x.roll(2, -1),
    "cat": lambda x, y: torch.cat([x, y], 1),
    "stack": lambda x, y: torch.stack([x, y]).sum(0),
    "split": lambda x, y: x.split(2, -1)[1],
    "unbind": lambda x, y: x.unbind(1)[1],
    "slice": lambda x, y: x[..., 1::2],
    "expand": lambda x, y: x[:, :1].expand_as(x),
    "repeat": lambda x, y: x.repeat(*[1] * (x.dim() - 1), 2),
    "diagonal": lambda x, y: x.diagonal(0, -1, -2),
    "index_select": lambda x, y: x.index_select(-1, torch.arange(3) * 2),
    "index": lambda x, y: x[:, torch.arange(2)],
    "scatter_add": lambda x, y: x.scatter_add(-1, (y > 0).long(), y),
    "slice_scatter": lambda x, y: x.slice_scatter(y[..., :2], -1, 1, 3),
}
