"""The references for language models' operators, against ExecuTorch's kernels."""

import importlib

import pytest
import torch

from inspector.replay import language_ops


@pytest.fixture(scope="module")
def llama():
    importlib.import_module(language_ops.MODULES["llama"])
    return torch.ops.llama


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("start", "length"), [(0, 5), (3, 1), (2, 4)])
@pytest.mark.parametrize("key_heads", [4, 2])
@pytest.mark.parametrize("is_masked", [False, True])
def test_attention(llama, start, length, key_heads, is_masked):
    query, (key, value) = torch.randn(1, length, 4, 8), torch.randn(2, 1, 8, key_heads, 8)
    mask = torch.randn(length, 8) if is_masked else None
    kernel = llama.custom_sdpa(query, key, value, start, mask, 0.0, not is_masked, 0.4)
    ours = language_ops.custom_sdpa(query, key, value, start, mask, not is_masked, 0.4)
    torch.testing.assert_close(ours, kernel)


def test_attention_that_writes_its_cache(llama):
    new, caches = torch.randn(3, 1, 2, 2, 8), torch.randn(2, 1, 8, 2, 8)
    written = caches.clone()
    kernel = llama.sdpa_with_kv_cache(*new, *caches, 3, 2, None, 0.0, True)
    ours = language_ops.sdpa_with_kv_cache(*new, *written, 3, is_causal=True)
    torch.testing.assert_close((ours, written), (kernel, caches))


def test_a_cache_write_to_listed_slots(llama):
    value, cache, slots = torch.randn(1, 2, 2, 4), torch.randn(1, 6, 2, 4), torch.tensor([[5, 1]])
    written = cache.clone()
    llama.update_cache_with_indices(value, cache, 0, slots)
    language_ops.update_cache(value, written, 0, slots)
    assert torch.equal(written, cache)


@pytest.mark.parametrize("is_seq_at_dim_2", [False, True])
def test_quantized_attention(llama, is_seq_at_dim_2):
    sizes = [(1, 2, length, 8) if is_seq_at_dim_2 else (1, length, 2, 8) for length in (3, 6, 6)]
    tensors, ranges = [torch.randint(-128, 128, each, dtype=torch.int8) for each in sizes], {}
    for name, each in zip("qkv", sizes, strict=True):
        ranges[f"{name}_zero_points"] = torch.randint(-9, 9, (*each[:3], 1), dtype=torch.int8)
        ranges[f"{name}_scales"] = torch.rand(*each[:3], 1) / 50
    rest = (None, 0.0, True, None, *ranges.values(), is_seq_at_dim_2)
    kernel = llama.custom_quantized_sdpa(*tensors, 2, *rest)
    ours = language_ops.custom_quantized_sdpa(*tensors, 2, is_seq_at_dim_2, is_causal=True, **ranges)
    torch.testing.assert_close(ours, kernel, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("name", "bits"), [("byte", 8), ("4bit", 4), ("2bit", 2)])
def test_quantized_embeddings(name, bits):
    importlib.import_module("executorch.exir.passes._quant_patterns_and_replacements")
    weight = torch.randint(0, 128, (6, 8), dtype=torch.int8 if bits == 8 else torch.uint8) * 2 + 1
    scales, indices, most = torch.rand(6, 2), torch.tensor([4, 0, 4]), 2 ** (bits - 1)
    operator = getattr(torch.ops.quantized_decomposed, f"embedding_{name}")
    theirs = operator(weight, scales, None, -most, most - 1, indices)
    torch.testing.assert_close(
        language_ops.quantized_embedding(weight, scales, None, indices, bits=bits), theirs
    )
