"""Small language models with a cache, whose tables a fault can be planted in."""

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, CACHE = 50, 32, 2, 16
HEAD = WIDTH // HEADS


class TabledAttention(nn.Module):
    """Angles, mask and cache slots are looked up by position. Each layer's tables differ."""

    def __init__(self, depth):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.register_buffer("angles", torch.arange(CACHE)[:, None] * torch.rand(HEAD // 2))
        self.register_buffer("mask", torch.full((CACHE, CACHE), -1e4 - depth).triu(1))
        self.register_buffer("slots", torch.cat([torch.arange(CACHE), torch.tensor([-7 - depth])]))
        self.register_buffer("keys", torch.zeros(HEADS, CACHE, HEAD))
        self.register_buffer("values", torch.zeros(HEADS, CACHE, HEAD))

    def forward(self, x, positions):
        query, key, value = self.qkv(x).unflatten(1, (3, HEADS, HEAD)).permute(1, 2, 0, 3)
        angles, slots = self.angles[positions], self.slots[positions]
        self.keys.index_copy_(1, slots, rotated(key, angles))
        self.values.index_copy_(1, slots, value)
        scores = rotated(query, angles) @ self.keys.transpose(1, 2) + self.mask[positions]
        return self.out((scores.softmax(-1) @ self.values).transpose(0, 1).flatten(1))


def rotated(x, angles):
    first, second, cos, sin = x[..., : HEAD // 2], x[..., HEAD // 2 :], angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class FusedAttention(nn.Module):
    """With the operators of ExecuTorch's own exporter, which take the first token's position alone."""

    def __init__(self, depth):
        import executorch.extension.llm.custom_ops.custom_ops  # noqa: F401

        super().__init__()
        self.qkv, self.is_one_call = nn.Linear(WIDTH, 3 * WIDTH), bool(depth)
        self.register_buffer("keys", torch.zeros(1, CACHE, HEADS, HEAD))
        self.register_buffer("values", torch.zeros(1, CACHE, HEADS, HEAD))

    def forward(self, x, positions):
        parts = self.qkv(x).unflatten(1, (3, HEADS, HEAD)).unbind(1)
        query, key, value = (each[None].contiguous() for each in parts)
        start, llama = positions[0].item(), torch.ops.llama
        torch._check(start >= 0)
        torch._check(start < CACHE)
        if self.is_one_call:
            caches = self.keys, self.values
            mixed = llama.sdpa_with_kv_cache(query, key, value, *caches, start, len(x), None, 0.0, True)
        else:
            llama.update_cache(key, self.keys, start)
            llama.update_cache(value, self.values, start)
            mixed = llama.custom_sdpa(query, self.keys, self.values, start, None, 0.0, True)
        return mixed[0].flatten(1)


class Layer(nn.Module):
    def __init__(self, attention):
        super().__init__()
        self.attention, self.feed = attention, nn.Linear(WIDTH, WIDTH)

    def forward(self, x, positions):
        x = x + self.attention(x, positions)
        return x + functional.gelu(self.feed(x))


class Language(nn.Module):
    def __init__(self, attention=TabledAttention):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer(attention(depth)) for depth in range(2))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens, positions):
        x = self.embedding(tokens)[0]
        for layer in self.layers:
            x = layer(x, positions)
        return self.head(x)[None]


def steps(*positions):
    """One token at each position."""
    return [(torch.tensor([[(7 * each + 3) % VOCABULARY]]), torch.tensor([each])) for each in positions]
