"""The models and conditions of the verdict benchmark."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from benchmarks.architectures import ARCHITECTURES, Architecture, Residual

RUNS, FIRST_WRONG_RUN = 24, 20


class Dense(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(3 + 6 * depth, 6, 3, padding=1) for depth in range(4))
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(27, 8, 1))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, layer(x).relu()], 1)
        return self.head(x)


class Mixer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Sequential(nn.Linear(6, 24), nn.SiLU(), nn.Linear(24, 6))
        self.channels = Residual(nn.LayerNorm(20), nn.Linear(20, 40), nn.Hardswish(), nn.Linear(40, 20))

    def forward(self, x: Tensor) -> Tensor:
        return self.channels(x + self.tokens(x.transpose(1, 2)).transpose(1, 2))


def _tower(width: int, depth: int, layer: Callable[[int], nn.Module]) -> list[nn.Module]:
    return [Residual(layer(width), nn.ReLU(), layer(width)) for _ in range(depth)]


def _deep_cnn() -> nn.Module:
    blocks = _tower(12, 8, lambda width: nn.Conv2d(width, width, 3, padding=1))
    return nn.Sequential(
        nn.Conv2d(3, 12, 3), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(12, 20)
    )


def _deep_mlp() -> nn.Module:
    return nn.Sequential(*_tower(32, 6, lambda width: nn.Linear(width, width)), nn.Linear(32, 12))


TUNED: dict[str, Architecture] = {
    **{name: ARCHITECTURES[name] for name in ("mlp", "mobile", "audio", "llama")},
    "deep_cnn": (_deep_cnn, lambda: torch.randn(1, 3, 10, 10)),
}
# These are only reported. Once the product is changed for the sake of one, it moves to the others.
REPORTED: dict[str, Architecture] = {
    **{name: ARCHITECTURES[name] for name in ("convnext", "recommender")},
    "dense": (Dense, lambda: torch.randn(1, 3, 8, 8)),
    "mixer": (Mixer, lambda: torch.randn(2, 6, 20)),
    "deep_mlp": (_deep_mlp, lambda: torch.randn(4, 32)),
}
MODELS = TUNED | REPORTED


class Plain(nn.Module):
    def __init__(self, model: nn.Module, count: int) -> None:
        super().__init__()
        self.model, self.count = model, count

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(self.model(x).flatten())

    def finish(self, y: Tensor) -> Tensor:
        return y

    def own(self, output: Tensor) -> Tensor:
        """The elements of the output that come from the model."""
        return output


class Masked(Plain):
    def __init__(self, model: nn.Module, count: int) -> None:
        super().__init__(model, count)
        fill = torch.tensor([-1e4, -1e9])[torch.randint(2, (count,))]
        self.register_buffer(
            "mask", torch.where(torch.rand(count) < 0.6, fill, 0.0).index_fill(0, torch.arange(4), 0)
        )

    def finish(self, y: Tensor) -> Tensor:
        return y + self.mask

    def own(self, output: Tensor) -> Tensor:
        return output[self.mask == 0]


class MixedScales(Plain):
    """Coordinates in pixels, beside ten times fewer small scores."""

    def __init__(self, model: nn.Module, count: int) -> None:
        super().__init__(model, count)
        self.register_buffer("anchors", torch.randn(10 * count))

    def finish(self, y: Tensor) -> Tensor:
        return torch.cat([(self.anchors + y[:1] * 1e-3) * 640, y * 0.01])

    def own(self, output: Tensor) -> Tensor:
        return output[-self.count :]


class Integers(Plain):
    def finish(self, y: Tensor) -> Tensor:
        return (y * 1000).floor().long() + 10**9

    def own(self, output: Tensor) -> Tensor:
        return output - 10**9


class Late(Plain):
    """Each run looks its gain up by a counter, so a fault in the table can begin late."""

    def __init__(self, model: nn.Module, count: int) -> None:
        super().__init__(model, count)
        self.register_buffer("gains", 1 + torch.rand(RUNS))
        self.register_buffer("step", torch.zeros(1, dtype=torch.int64))

    def finish(self, y: Tensor) -> Tensor:
        gain = self.gains[self.step]
        self.step.add_(1)
        return y * gain


@dataclass(frozen=True)
class Condition:
    wrapper: type[Plain]
    backend: str = "xnnpack"
    # One of `tests.support.quantizing.PT2E`.
    scheme: str | None = None


CONDITIONS = {
    "portable": Condition(Masked, "portable"),
    "masks": Condition(Masked),
    "mixed scales": Condition(MixedScales),
    "integers": Condition(Integers),
    "static int8": Condition(Plain, scheme="per channel"),
    "dynamic int8": Condition(Plain, scheme="dynamic"),
    "late runs": Condition(Late),
}
