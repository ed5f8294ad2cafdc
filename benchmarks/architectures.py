"""Small models of many kinds, for the accuracy benchmark."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tests.support.models import Block


class Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce, self.expand = nn.Conv2d(channels, 4, 1), nn.Conv2d(4, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.expand(functional.silu(self.reduce(x.mean((2, 3), keepdim=True)))).sigmoid()


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.LeakyReLU(0.125))
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.ELU())
        self.up = nn.ConvTranspose2d(8, 8, 2, stride=2)
        self.out = nn.Sequential(nn.Conv2d(16, 4, 1), nn.Softmax(1))

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        return self.out(torch.cat([skip, self.up(self.middle(skip))], 1))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm, self.head = nn.Linear(6, 12), nn.LSTM(12, 12), nn.Linear(12, 5)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(x))[0]).log_softmax(-1)


class Llama(nn.Module):
    """RMS norm, rotary positions and a gated MLP."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.embed, self.norm1, self.norm2 = (
            nn.Embedding(20, width),
            nn.RMSNorm(width, 1e-5),
            nn.RMSNorm(width, 1e-5),
        )
        self.q, self.k, self.v, self.gate, self.up, self.down = (
            nn.Linear(width, width, bias=False) for _ in range(6)
        )
        self.scale, self.softmax = Scale(width**-0.5), nn.Softmax(-1)
        self.register_buffer("angles", torch.arange(8.0)[:, None] * 100.0 ** -torch.linspace(0, 1, width))

    def rotated(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * self.angles.cos() + torch.cat([-second, first], -1) * self.angles.sin()

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        normed = self.norm1(x)
        scores = self.scale(self.rotated(self.q(normed)) @ self.rotated(self.k(normed)).T)
        x = x + self.softmax(scores + torch.full((8, 8), float("-inf")).triu(1)) @ self.v(normed)
        normed = self.norm2(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.router = nn.Linear(16, 16), nn.Linear(16, 4)
        self.experts = nn.ModuleList(nn.Sequential(nn.Linear(16, 16), nn.GELU()) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        weights, chosen = self.router(x).softmax(-1).topk(2)
        results = torch.stack([expert(x) for expert in self.experts], 1)
        return (results.gather(1, chosen[..., None].expand(-1, -1, 16)) * weights[..., None]).sum(1)


def _mlp() -> nn.Module:
    layers = (
        nn.Linear(64, 256),
        nn.ReLU(),
        nn.Linear(256, 64),
        nn.LayerNorm(64),
        nn.GELU(),
        nn.Linear(64, 10),
    )
    return nn.Sequential(*layers, nn.Softmax(-1))


def _resnet() -> nn.Module:
    def unit() -> nn.Module:
        return Residual(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1))

    stem = (nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
    return nn.Sequential(*stem, unit(), nn.AvgPool2d(3, 2, 1), unit(), *head)


def _mobile() -> nn.Module:
    inverted = (nn.Conv2d(8, 24, 1), nn.Hardswish(), nn.Conv2d(24, 24, 3, padding=1, groups=24), nn.ReLU6())
    return nn.Sequential(nn.Conv2d(3, 8, 3, 2), Residual(*inverted, SqueezeExcite(24), nn.Conv2d(24, 8, 1)))


def _audio() -> nn.Module:
    gated = Residual(nn.Conv1d(12, 24, 3, padding=2, dilation=2), nn.GLU(1))
    return nn.Sequential(
        nn.Conv1d(2, 12, 5, 2), nn.Tanh(), gated, Scale(0.7), nn.Conv1d(12, 4, 1), nn.Softplus()
    )


# Each gives a model, and draws one set of inputs for it.
class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.places = nn.Conv2d(3, 24, 4, stride=4), nn.Parameter(torch.randn(1, 9, 24))
        self.encoder = nn.TransformerEncoderLayer(24, 3, 48, activation="gelu", batch_first=True)
        self.head = nn.Linear(24, 5)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(self.patches(x).flatten(2).transpose(1, 2) + self.places).mean(1))


class ConvNeXt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.depthwise = nn.Conv2d(3, 12, 2, stride=2), nn.Conv2d(12, 12, 7, padding=3, groups=12)
        self.mix = nn.Sequential(nn.LayerNorm(12), nn.Linear(12, 48), nn.GELU(), nn.Linear(48, 12))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        return (x + self.mix(self.depthwise(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)).mean((2, 3))


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fields = nn.Embedding(12, 8)
        self.top = nn.Sequential(nn.Linear(25, 16), nn.LeakyReLU(), nn.Linear(16, 3), nn.Sigmoid())

    def forward(self, ids: Tensor) -> Tensor:
        vectors = self.fields(ids)
        return self.top((vectors @ vectors.transpose(1, 2)).flatten(1))


Architecture = tuple[Callable[[], nn.Module], Callable[[], Any]]
# The allowance's constants were chosen on these.
TUNED: dict[str, Architecture] = {
    "mlp": (_mlp, lambda: torch.randn(4, 64)),
    "resnet": (_resnet, lambda: torch.randn(1, 3, 16, 16)),
    "mobile": (_mobile, lambda: torch.randn(1, 3, 17, 17)),
    "unet": (UNet, lambda: torch.randn(1, 3, 8, 8)),
    "audio": (_audio, lambda: torch.randn(1, 2, 64)),
    "transformer": (lambda: nn.Sequential(Block(32, 4), Block(32, 4)), lambda: torch.randn(1, 8, 32)),
    "llama": (Llama, lambda: torch.randint(20, (8,))),
    "lstm": (Recurrent, lambda: torch.randn(3, 1, 6)),
    "experts": (Experts, lambda: torch.randn(6, 16)),
}
# These are only reported. Once a constant is changed for the sake of one, it moves to the others.
REPORTED: dict[str, Architecture] = {
    "vit": (VisionTransformer, lambda: torch.randn(1, 3, 12, 12)),
    "convnext": (ConvNeXt, lambda: torch.randn(1, 3, 14, 14)),
    "recommender": (Recommender, lambda: torch.randint(12, (6, 5))),
}
ARCHITECTURES = TUNED | REPORTED
