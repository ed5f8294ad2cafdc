import base64
import math

import numpy as np
import pytest

from inspector.views.explorer.tensor_detail import TensorDetail
from inspector_widgets.payload import pack


def decoded(text, dtype):
    return np.frombuffer(base64.b64decode(text), dtype)


@pytest.mark.parametrize(
    "shape", [(), (1,), (7,), (1, 1000), (50_001,), (3, 1, 301, 97), (2, 5, 9, 1), (2, 30_000)]
)
def test_one_wrong_element_survives_every_reduction(shape):
    reference = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    device = reference.copy()
    wrong = device.size * 5 // 7
    device.flat[wrong] = 100
    view = TensorDetail(device, reference, reference).overview()["views"]["own"]

    (plane,) = view["planes"]
    cell = decoded(plane["device"], "<f4").argmax()
    assert plane["start"] + (decoded(plane["offsets"], "<u4")[cell] if plane["offsets"] else cell) == wrong
    assert max(plane["grid"]) <= 96
    assert view["differing"] == 1
    assert [element["at"] for element in view["worst"]] == [wrong]
    assert sum(view["values"]["counts"]["device"]) == device.size
    for channels in view["channels"]:
        assert (
            np.argmax(channels["max"]) == np.unravel_index(wrong, shape)[channels["axis"]] // channels["step"]
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("device", "reference", "differing"),
    [
        ([math.nan, math.inf, 1.0], [math.nan, math.inf, 1.0], 0),
        ([math.nan, math.inf, -math.inf], [1.0, -math.inf, math.nan], 3),
        ([1.7e308, -1.7e308], [-1.7e308, 1.7e308], 2),
        ([1e-320, 0.0], [0.0, 0.0], 1),
        (np.uint8([0, 255]), np.uint8([255, 255]), 1),
        (np.int64([2**40 + 1]), np.int64([2**40]), 1),
        ([True, False], [True, True], 1),
        ([1 + 2j], [1 + 3j], 1),
    ],
)
def test_awkward_numbers_give_strict_json(device, reference, differing):
    overview = TensorDetail(np.array(device), np.array(reference), None).overview()
    assert overview["views"]["accumulated"]["differing"] == differing
    assert pack(overview)


def test_a_tensor_without_a_usable_reference_is_still_shown():
    overview = TensorDetail(np.ones((2, 3)), np.ones((3, 2)), None).overview()
    assert not overview["views"]["device"]["compared"]
    assert "another shape: [3, 2]" in overview["note"]


def test_an_empty_tensor_says_so():
    assert TensorDetail(np.ones((0, 3)), None, None).overview()["note"] == "The tensor is empty."
