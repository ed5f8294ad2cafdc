import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from inspector.numerics.fault_forms import describe_fault
from inspector.numerics.metrics import compare
from inspector.views.wording import Wording

NAN, INF = math.nan, math.inf


@given(
    seed=st.integers(0, 2**16),
    size=st.sampled_from([1, 7, 300_000]),
    noise=st.sampled_from([1e-6, 1e-2, 3.0]),
)
def test_each_metric_has_its_textbook_value(seed, size, noise):
    reference, error = torch.randn(
        2, size, generator=torch.Generator().manual_seed(seed), dtype=torch.float64
    )
    device = reference + noise * error
    difference = device - reference
    assert compare(device, reference).by_name() == pytest.approx(
        {
            "max_abs": difference.abs().max().item(),
            "mean_abs": difference.abs().mean().item(),
            "mse": difference.square().mean().item(),
            "rel_l2": (difference.norm() / reference.norm()).item(),
            "cosine": torch.cosine_similarity(device, reference, dim=0).item(),
            "sqnr_db": 10 * math.log10(reference.square().sum() / difference.square().sum()),
        }
    )


@pytest.mark.parametrize(
    ("device", "reference", "dtype", "max_abs", "rel_l2", "nonfinite"),
    [
        ([0], [255], torch.uint8, 255, 1, 0),
        ([2**60 + 1], [2**60], torch.int64, 1, 2**-60, 0),
        ([2**63 - 1], [-(2**63)], torch.int64, 2**64, 2, 0),
        ([True, False], [True, True], torch.bool, 1, 0.5**0.5, 0),
        ([], [], torch.float32, 0, 0, 0),
        (3.0, 4.0, torch.float32, 1, 0.25, 0),
        ([1.0], [0.0], torch.float32, 1, INF, 0),
        ([3e38], [-3e38], torch.float32, 6e38, 2, 0),
        ([NAN, 1.0], [NAN, 2.0], torch.float32, 1, 0.5, 1),
        ([NAN, 1.0], [0.0, 1.0], torch.float32, INF, INF, 1),
        ([0.0], [NAN], torch.float32, INF, INF, 0),
        ([-INF, 1.0], [-INF, 1.0], torch.float32, 0, 0, 1),
        ([INF], [-INF], torch.float16, INF, INF, 1),
        ([-3e38, 1.0], [-3e38, 2.0], torch.float32, 1, 0.5, 0),
    ],
)
def test_awkward_numbers(device, reference, dtype, max_abs, rel_l2, nonfinite):
    metrics = compare(torch.tensor(device, dtype=dtype), torch.tensor(reference, dtype=dtype))
    assert (metrics.max_abs, metrics.rel_l2, metrics.nonfinite) == pytest.approx(
        (max_abs, rel_l2, nonfinite), abs=0, rel=1e-6
    )


REFERENCE = torch.randn(2, 6, 4, 5, generator=torch.Generator().manual_seed(0))
NOISE = torch.randn(2, 6, 4, 5, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        (REFERENCE * 1.01, "are 1.01 times the reference"),
        (REFERENCE * 1.0002, "are 1.0002 times the reference"),
        (-REFERENCE, "are -1 times the reference"),
        (REFERENCE - 0.25, "the reference minus 0.25"),
        (REFERENCE + NOISE * (torch.arange(6) == 4)[:, None, None], "index 4 of dimension 1"),
        (REFERENCE + (NOISE.max() == NOISE), "Only the element at"),
        (REFERENCE.permute(0, 2, 3, 1).reshape(REFERENCE.shape), "dim order [0, 2, 3, 1]"),
        (REFERENCE.flip(1), "permuted order"),
        (REFERENCE.clamp(max=1), "saturate at 1."),
        (REFERENCE.clamp(-0.5, 0.5), "saturate at -0.5 and 0.5"),
        (REFERENCE * 0, "all zero"),
    ],
)
def test_the_form_of_a_fault_is_named(device, expected):
    assert expected in Wording().sentence(describe_fault(device, REFERENCE))


def test_noise_has_no_form():
    assert describe_fault(REFERENCE + 0.01 * NOISE, REFERENCE) is None
