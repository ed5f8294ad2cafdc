"""Some tests need a fault of ExecuTorch that a later release has fixed."""

from importlib import metadata

import pytest

IS_1_5 = metadata.version("executorch").startswith("1.5")
fixed_in_1_6 = pytest.mark.skipif(not IS_1_5, reason="ExecuTorch 1.6.0 no longer has this fault")
