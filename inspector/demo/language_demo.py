"""The language demo: a small Llama-like model that has learned one text by heart, and a faulty copy."""

from __future__ import annotations

import copy
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from inspector.capturing.capture import generated, run_and_write
from inspector.device.interface import Device
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.source import Source
from inspector.lowering.lower import export_methods, lower
from inspector.lowering.quiet import quietly
from inspector.storage.output import write_whole

TEXT = (
    "the model was right in PyTorch , and on the phone it spoke nonsense . so we traced each step , "
    "found the first token that was wrong , and read off its layer and its line ."
)
WORDS = list(dict.fromkeys(TEXT.split()))
WIDTH, HEADS, CACHE, PROMPT, STEPS, FIRST_WRONG_POSITION = 32, 2, 40, 4, 20, 12
FAULT = (
    f"Planted fault: from position {FIRST_WRONG_POSITION} on, the program that ran has a wrong table of "
    "rotary angles in layers.0."
)
_TRAINING_STEPS = 150


class CachedAttention(nn.Module):
    angles: Tensor
    keys: Tensor
    values: Tensor

    def __init__(self, speed: float) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        frequencies = speed * 30 ** -torch.linspace(0, 1, WIDTH // HEADS // 2)
        self.register_buffer("angles", torch.arange(CACHE)[:, None] * frequencies)
        self.register_buffer("keys", torch.zeros(HEADS, CACHE, WIDTH // HEADS))
        self.register_buffer("values", torch.zeros(HEADS, CACHE, WIDTH // HEADS))

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        parts = self.qkv(x).unflatten(1, (3, HEADS, -1)).permute(1, 2, 0, 3)
        angles = functional.embedding(positions, self.angles)
        query, key = (_rotated(each, angles.cos(), angles.sin()) for each in (parts[0], parts[1]))
        write = Tensor.index_copy if self.training else Tensor.index_copy_
        keys, values = write(self.keys, 1, positions, key), write(self.values, 1, positions, parts[2])
        is_future = torch.arange(CACHE) > positions[:, None]
        scores = (query @ keys.transpose(1, 2) / (WIDTH // HEADS) ** 0.5).masked_fill(is_future, -1e9)
        mixed: Tensor = self.out((scores.softmax(-1) @ values).transpose(0, 1).flatten(1))
        return mixed


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class DecoderLayer(nn.Module):
    def __init__(self, speed: float) -> None:
        super().__init__()
        self.attention = CachedAttention(speed)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        x = x + self.attention(x, positions)
        result: Tensor = x + self.down(self.up(x).relu())
        return result


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(WORDS), WIDTH)
        self.layers = nn.ModuleList([DecoderLayer(1.0), DecoderLayer(0.9)])
        self.head = nn.Linear(WIDTH, len(WORDS))

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = self.embedding(tokens[0])
        for layer in self.layers:
            x = layer(x, positions)
        logits: Tensor = self.head(x)[None]
        return logits


def trained() -> tuple[Decoder, tuple[Tensor, Tensor]]:
    """The model and its prompt."""
    tokens = torch.tensor([[WORDS.index(word) for word in TEXT.split()]])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Decoder()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(_TRAINING_STEPS):
        optimizer.zero_grad()
        logits = model(tokens[:, :-1], torch.arange(tokens.shape[1] - 1))
        functional.cross_entropy(logits[0], tokens[0, 1:]).backward()
        optimizer.step()
    return model.eval().requires_grad_(False), (tokens[:, :PROMPT].clone(), torch.arange(PROMPT))


def write_language_demo(out: Path, device: Device) -> list[Source]:
    with quietly():
        model, prompt = trained()
        length = torch.export.Dim("tokens", max=PROMPT)
        shapes = {"forward": ({1: length}, {0: length})}
        lowered = lower(export_methods({"forward": copy.deepcopy(model)}, {"forward": (prompt, {})}, shapes))
    right = model.get_buffer("layers.0.attention.angles")
    wrong = torch.cat([right[:FIRST_WRONG_POSITION], -3 * right[FIRST_WRONG_POSITION:]])
    program = bytes(lowered.program).replace(right.numpy().tobytes(), wrong.numpy().tobytes())
    faulty, runs = replace(lowered, program=program), [CapturedRun("forward", prompt)]
    return run_and_write(out, faulty, [*runs, *generated(faulty, runs, STEPS, device)], device)


def write_tokenizer(path: Path) -> Path:
    from tokenizers import Tokenizer, models

    vocabulary = {word: index for index, word in enumerate(WORDS)}
    return write_whole(path, Tokenizer(models.WordLevel(vocabulary, WORDS[0])).to_str())
