"""`verify`: the test cases of a bundle."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from inspector.api.load import files_of, load
from inspector.api.tables import data_frame
from inspector.device.choose import chosen_device
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.device.user_runner import Runner
from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL, Options
from inspector.verification.verify import COLUMNS, verified
from inspector.views.render.audience import Audience
from inspector.views.verification import case_rows

if TYPE_CHECKING:
    import pandas as pd


def verify(
    *files: Any,
    rtol: float = DEFAULT_RTOL,
    atol: float = DEFAULT_ATOL,
    runner: Runner | None = None,
    device: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> pd.DataFrame:
    """Runs every test case of a `.bpte`, or of a folder that `bundle` wrote, and compares its outputs.

    A row's `status` is "pass", "fail", or "unchecked" where the case expects nothing or is too close to call.
    """
    result = verified(
        files_of(load(*files)), Options(rtol=rtol, atol=atol), chosen_device(runner, timeout, device)
    )
    return data_frame(COLUMNS, case_rows(result, Audience("python")), integers=["mismatched"])
