"""Small models, each with the graph form that it exercises."""

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    """Attention with `chunk`, LayerNorm and an MLP."""

    def __init__(self, width=16, heads=2):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = (
            part.view(batch, length, self.heads, width // self.heads).transpose(1, 2)
            for part in self.qkv(self.norm1(x)).chunk(3, dim=-1)
        )
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(attended.transpose(1, 2).reshape(batch, length, width))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.norm = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.conv2, self.head = nn.Conv2d(8, 8, 3, padding=1), nn.Linear(8, 4)

    def forward(self, x):
        x = functional.max_pool2d(self.norm(self.conv1(x)).relu(), 2)
        x = torch.erf(x + self.conv2(x))
        return self.head(x.mean((2, 3)))


class Branches(nn.Module):
    """`cond` and `map`: instructions that never run, repeat or have no handle."""

    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        from torch._higher_order_ops.map import map as map_rows

        y = torch.cond(x.sum() > 0, lambda t: self.left(t).sin(), lambda t: self.right(t).cos(), (x,))
        return map_rows(lambda row, other: (row * other).tanh(), y * 2, x[0]).exp()


class Cache(nn.Module):
    """A decoder step that writes a key-value cache, at a dynamic length."""

    def __init__(self, width=8, capacity=12):
        super().__init__()
        self.query, self.key, self.out = (nn.Linear(width, width) for _ in range(3))
        self.register_buffer("cache", torch.zeros(capacity, width))

    def forward(self, x, positions):
        self.cache.index_copy_(0, positions, self.key(x))
        future = torch.arange(self.cache.shape[0]) > positions[:, None]
        scores = (self.query(x) @ self.cache.T).masked_fill(future, float("-inf"))
        return self.out(scores.softmax(-1) @ self.cache)


class Oddities(nn.Module):
    """Nested, scalar, keyword and unused inputs; ties; empty, 0-d, bool and integer tensors."""

    def __init__(self):
        super().__init__()
        self.table = torch.arange(6.0)

    def forward(self, pair, unused, count, *, scale):
        x = pair["a"] * scale + self.table
        x.add_(pair["b"]).relu_()
        tied = x.floor()
        values, indices = tied.topk(3)
        empty = torch.cat([x[:0], x[:0] * 2])
        return values, x.gather(1, indices), tied.argmax(1) + count, (x > 1).any(), x.sum(), empty


class Twins(nn.Module):
    """A partition with two outputs of one shape."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        shared = x.sigmoid()
        a, b = self.first(shared).relu(), self.second(shared).relu()
        return torch.erf(b) - torch.sin(a)


class Dynamic(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        y = self.linear(x).view(x.shape[0] * 2, 4)
        return torch.erf(y).reshape(-1, 8) + torch.arange(x.shape[0])[:, None]


def _with_distinct_norms(model):
    """Fresh norms all hold ones and zeros, which a program stores once."""
    for module in model.modules():
        if isinstance(module, nn.LayerNorm | nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.1)
    return model


def _length():
    return {0: torch.export.Dim("length", max=10)}


# Each gives the model, its inputs, and further arguments for export.
EXAMPLES = {
    "block": lambda: (_with_distinct_norms(Block()), (torch.randn(1, 5, 16),), {}),
    "convnet": lambda: (_with_distinct_norms(ConvNet()), (torch.randn(1, 3, 8, 8),), {}),
    "branches": lambda: (Branches(), (torch.rand(3, 4),), {}),
    "cache": lambda: (Cache(), (torch.randn(4, 8), torch.arange(4)), {"dynamic_shapes": (_length(),) * 2}),
    "oddities": lambda: (
        Oddities(),
        ({"a": torch.randn(2, 6), "b": torch.randn(2, 6)}, torch.randn(3), 2),
        {"kwargs": {"scale": torch.randn(1)}},
    ),
    "twins": lambda: (Twins(), (torch.randn(2, 8),), {}),
    "dynamic": lambda: (Dynamic(), (torch.randn(3, 8),), {"dynamic_shapes": (_length(),)}),
}
