"""The architectures of tuning.py. Each function returns a model and a function that makes inputs for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import nn

Subject = tuple[nn.Module, Callable[[], tuple[torch.Tensor, ...]]]

_REVIEWS = (
    "The film is a delight from its first scene to its last.",
    "I waited an hour for a cold meal, and nobody said sorry.",
    "The battery lasts for days, though the screen is a little dim.",
    "A tired plot that even this cast cannot save.",
    "The room was small but clean, and the staff were kind.",
    "It broke after a week, and the shop would not take it back.",
    "Her second novel is sharper and funnier than her first.",
    "The sound is thin, and the songs all run together.",
)


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(*inputs)[0]


def _loaded(name: str, **config: Any) -> Any:
    return transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **config).eval()


def _images() -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 3, 224, 224),)


def _padded_tokens() -> tuple[torch.Tensor, ...]:
    length = int(torch.randint(64, 128, ()))
    return torch.randint(1000, 20000, (1, 128)), (torch.arange(128) < length).long()[None]


def _depth(key: str, layers: int | None) -> dict[str, int]:
    return {key: layers} if layers else {}


def whisper(layers: int | None) -> Subject:
    model = _loaded("openai/whisper-tiny", **_depth("encoder_layers", layers))
    return FirstOutput(model.encoder), lambda: (torch.randn(1, 80, 3000) / 2,)


def distilbert(layers: int | None) -> Subject:
    model = _loaded("distilbert/distilbert-base-uncased", **_depth("n_layers", layers))
    return FirstOutput(model), _padded_tokens


def sentiment(layers: int | None) -> Subject:
    """DistilBERT's classifier on sentences, for the bound on the SQNR, which random tokens would distort."""
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, **_depth("n_layers", layers)
    )
    tokenizer, reviews = transformers.AutoTokenizer.from_pretrained(name), iter(_REVIEWS)

    def next_review() -> tuple[torch.Tensor, ...]:
        tokens = tokenizer(next(reviews), padding="max_length", max_length=32, return_tensors="pt")
        return tokens.input_ids, tokens.attention_mask

    return FirstOutput(model.eval()), next_review


def vit(layers: int | None) -> Subject:
    depth = _depth("num_hidden_layers", layers)
    return FirstOutput(_loaded("google/vit-base-patch16-224", add_pooling_layer=False, **depth)), _images


def dinov2(layers: int | None) -> Subject:
    return FirstOutput(_loaded("facebook/dinov2-small", **_depth("num_hidden_layers", layers))), _images


def mobilenet(layers: int | None) -> Subject:
    """With random weights, scaled so that the activations keep their size."""
    model = transformers.MobileNetV2Model(transformers.MobileNetV2Config(initializer_range=0.2))
    for each in model.modules():
        if isinstance(each, nn.BatchNorm2d):
            each.momentum = 1.0
    model.train()(torch.randn(2, 3, 224, 224))
    return FirstOutput(model.eval()), _images


def smollm(layers: int | None) -> Subject:
    """One step of a decoder with a static cache of 256 positions."""
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    generation = transformers.GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config={"batch_size": 1, "max_cache_len": 256}
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        dtype=torch.float32,
        generation_config=generation,
        **_depth("num_hidden_layers", layers),
    )

    class Step(TorchExportableModuleWithStaticCache):  # type: ignore[misc]
        def forward(self, token: torch.Tensor, position: torch.Tensor) -> Any:
            return super().forward(input_ids=token, cache_position=position)

    return Step(model.eval()), lambda: (torch.randint(1000, 20000, (1, 1)), torch.tensor([0]))


def minilm(layers: int | None) -> Subject:
    depth = _depth("num_hidden_layers", layers)
    return FirstOutput(_loaded("sentence-transformers/all-MiniLM-L6-v2", **depth)), _padded_tokens


def wav2vec2(layers: int | None) -> Subject:
    model = _loaded("facebook/wav2vec2-base-960h", **_depth("num_hidden_layers", layers))
    return FirstOutput(model), lambda: (torch.randn(1, 16000),)


def gpt2(layers: int | None) -> Subject:
    model = _loaded("distilbert/distilgpt2", use_cache=False, **_depth("n_layer", layers))
    return FirstOutput(model), lambda: (torch.randint(1000, 20000, (1, 128)),)


# The rewrites were written from profiles of the first group. The second was only measured.
STUDIED = (whisper, distilbert, vit, dinov2, mobilenet, smollm)
ONLY_REPORTED = (minilm, wav2vec2, gpt2)
FOR_QUANTIZING = (sentiment,)
