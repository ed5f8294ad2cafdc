"""`check`: from a model to all that keeps it from working."""

from __future__ import annotations

import os
from typing import Any

from inspector.api.capture import model_or_files
from inspector.api.check import Check
from inspector.api.load import load
from inspector.api.result import view_of
from inspector.checking.check import checked
from inspector.device.choose import chosen_device
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.lowering.model_files import is_offered_as_exported, load_exported
from inspector.views.check import check_view


def check(
    model: Any,
    inputs: Any = None,
    *,
    device: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    **options: Any,
) -> Check:
    """Takes the model, as it is, through export, quantization, lowering, a run and the diff.

    model, inputs: as for `capture`; or the path of a `.pte`, or of a `.pt2`, which is trusted.
    device: where the program runs, as for `capture`.
    options: `partitioner`, `quantizer`, `dynamic_shapes` and the others of `capture` for export and lowering.

    The result lists every blocker that was found, with its line and a remedy. The model is not changed.
    """
    chosen = chosen_device(None, timeout, device)
    result = checked(
        _opened(model), inputs, options, chosen, lambda files: view_of(load(*files)).subject.diagnose()
    )
    return Check(check_view(result))


def _opened(model: Any) -> Any:
    is_exported = isinstance(model, str | os.PathLike) and is_offered_as_exported(model)
    return load_exported(model) if is_exported else model_or_files(model)
