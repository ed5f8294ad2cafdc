"""Pretrained models, downloaded from Hugging Face, with inputs and a weight to plant a fault in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

SENTENCE = "The quick brown fox jumps over the lazy dog, and the device gets it wrong."


@dataclass(frozen=True)
class Pretrained:
    model: nn.Module
    inputs: tuple[Any, ...]
    faulty_weight: str


class _Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(hidden)) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With timm's parameter names. timm itself needs torchvision, which the CPU build of torch lacks."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], start=1):
            self.add_module(
                f"layer{number}", nn.Sequential(_Residual(before, after), _Residual(after, after))
            )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


def image(seed: int) -> Tensor:
    """Noise with a photograph's spectrum: most of its energy is in the coarse scales."""
    generator = torch.Generator().manual_seed(seed)
    scales = (torch.randn(1, 3, size, size, generator=generator) * size**-0.3 for size in (4, 14, 56, 224))
    picture = sum(functional.interpolate(each, 224, mode="bilinear") for each in scales)
    return picture / picture.std()


def resnet18() -> Pretrained:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return Pretrained(model.eval(), (image(0),), "layer2.1.conv1.weight")


class _Encoder(nn.Module):
    def __init__(self, bert: nn.Module) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.bert(input_ids=tokens, attention_mask=mask).last_hidden_state


def minilm() -> Pretrained:
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    encoded = AutoTokenizer.from_pretrained(name)(
        SENTENCE, return_tensors="pt", padding="max_length", max_length=32
    )
    inputs = (encoded["input_ids"], encoded["attention_mask"])
    model = _Encoder(AutoModel.from_pretrained(name, add_pooling_layer=False))
    return Pretrained(model.eval(), inputs, "bert.encoder.layer.3.intermediate.dense.weight")


class CachedDecoder(nn.Module):
    """GPT-2's layers around a key-value cache in mutable buffers, for any number of new tokens."""

    def __init__(self, pretrained: nn.Module, capacity: int = 32) -> None:
        super().__init__()
        self.transformer, self.heads = pretrained.transformer, pretrained.config.n_head
        shape = (self.heads, capacity, pretrained.config.n_embd // self.heads)
        for layer in range(len(self.transformer.h)):
            self.register_buffer(f"keys_{layer}", torch.zeros(shape))
            self.register_buffer(f"values_{layer}", torch.zeros(shape))

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = self.transformer.wte(tokens) + self.transformer.wpe(positions)
        visible = torch.arange(self.keys_0.shape[1]) <= positions[:, None]
        for layer, block in enumerate(self.transformer.h):
            # ExecuTorch's verifier fixes the first size of what `chunk` returns, and that is dynamic here.
            parts = block.attn.c_attn(block.ln_1(x)).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
            query, key, value = parts[0], parts[1], parts[2]
            keys = getattr(self, f"keys_{layer}").index_copy_(1, positions, key)
            values = getattr(self, f"values_{layer}").index_copy_(1, positions, value)
            scores = (query @ keys.transpose(1, 2) / query.shape[-1] ** 0.5).masked_fill(
                ~visible, float("-inf")
            )
            x = x + block.attn.c_proj((scores.softmax(-1) @ values).transpose(0, 1).flatten(1))
            x = x + block.mlp(block.ln_2(x))
        return functional.linear(self.transformer.ln_f(x), self.transformer.wte.weight)


def distilgpt2() -> Pretrained:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokens = AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt")["input_ids"][0]
    model = CachedDecoder(AutoModelForCausalLM.from_pretrained(name))
    return Pretrained(model.eval(), (tokens, torch.arange(len(tokens))), "transformer.h.3.mlp.c_fc.weight")


MODELS: dict[str, Callable[[], Pretrained]] = {
    "resnet18": resnet18,
    "minilm": minilm,
    "distilgpt2": distilgpt2,
}
