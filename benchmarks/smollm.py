"""SmolLM2-135M-Instruct with transformers' static cache, in float or 8da4w, lowered to XNNPACK once.

    python -m benchmarks.smollm LAYERS {float,8da4w}

All 30 layers take 20 minutes to lower, so the record and the program are kept in benchmarks/out/smollm/.
"""

from __future__ import annotations

from pathlib import Path

import click
import torch
from torch import nn

from inspector.lowering.lower import Lowering, recorded

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUT = Path(__file__).parent / "out" / "smollm"
CACHE = 128


def model(layers: int, scheme: str) -> nn.Module:
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
    from transformers import AutoModelForCausalLM, GenerationConfig
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    llm = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32, num_hidden_layers=layers).eval()
    llm.generation_config = GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config={"batch_size": 1, "max_cache_len": CACHE}
    )
    llm.requires_grad_(False)
    if scheme == "8da4w":
        llm.lm_head.weight = nn.Parameter(llm.lm_head.weight.clone(), requires_grad=False)
        quantize_(llm, Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)))
    return TorchExportableModuleWithStaticCache(llm)


def prompt() -> dict[str, torch.Tensor]:
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(NAME)(
        "The capital of France is Paris, and", return_tensors="pt"
    ).input_ids
    return {"input_ids": ids, "cache_position": torch.arange(ids.shape[1])}


def lowered(layers: int, scheme: str) -> Path:
    folder = OUT / f"{scheme}-{layers}"
    if not (folder / "model.pte").exists():
        from torchao.utils import unwrap_tensor_subclass

        length = torch.export.Dim("length", max=CACHE - 1)
        shapes = {"input_ids": {1: length}, "cache_position": {0: length}}
        with torch.no_grad():
            wrapped = unwrap_tensor_subclass(model(layers, scheme))
            programs = {
                "forward": torch.export.export(wrapped, (), prompt(), dynamic_shapes=shapes, strict=True)
            }
        files = recorded(Lowering("xnnpack")(programs), programs)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.etrecord").write_bytes(files.record)
        (folder / "model.pte").write_bytes(files.program)
    return folder


@click.command(help=__doc__)
@click.argument("layers", type=click.IntRange(1, 30))
@click.argument("scheme", type=click.Choice(["float", "8da4w"]))
def main(layers: int, scheme: str) -> None:
    click.echo(lowered(layers, scheme))


if __name__ == "__main__":
    main()
