"""The usual mistakes of an app that prepares an input, as guesses for a replay to confirm.

A first layer with wrong weights can look like any linear change of its input. So only these are tried,
and none is fitted.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from inspector.diff.causes.confirm import Hypothesis
from inspector.findings import Cause, fault, remark

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def preprocessing_guesses(name: str, expected: Any) -> Iterator[Hypothesis]:
    if isinstance(expected, torch.Tensor) and expected.is_floating_point():
        for code, values in _mistakes(expected):
            found = fault("other_preprocessing", Cause.INPUT, name=name, how=remark(code))
            yield Hypothesis(found.about(names=[name]), {name: values}, is_rounded=True)


def _mistakes(x: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    yield "times_255", x * 255
    yield "over_255", x / 255
    yield "centered", 2 * x - 1
    yield "not_centered", (x + 1) / 2
    if x.dim() == 4 and x.shape[1] == 3:
        mean, deviation = (x.new_tensor(each).view(3, 1, 1) for each in (_IMAGENET_MEAN, _IMAGENET_DEVIATION))
        yield "channels_reversed", x.flip(1)
        yield "normalized", (x - mean) / deviation
        yield "not_normalized", x * deviation + mean
        yield "raw_pixels", (x * deviation + mean) * 255
