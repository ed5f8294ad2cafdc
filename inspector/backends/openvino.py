"""Intel's OpenVINO."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from inspector.backends.record import Backend, Numerics


def _set_up_runtime() -> None:
    """ExecuTorch's runtime opens OpenVINO's C library, which lies in the wheel."""
    if "OPENVINO_LIB_PATH" not in os.environ:
        BACKEND.check_installed()
        wheel = find_spec("openvino")
        for library in Path((wheel and wheel.origin) or "").parent.glob("libs/libopenvino_c.*"):
            os.environ["OPENVINO_LIB_PATH"] = str(library)


def _partitioners(name: str) -> list[Any]:
    from executorch.backends.openvino.partitioner import OpenvinoPartitioner
    from executorch.exir.backend.backend_details import CompileSpec

    return [OpenvinoPartitioner([CompileSpec("device", b"CPU")])]


def _quantizer(name: str) -> Any:
    BACKEND.check_installed("nncf")
    from executorch.backends.openvino.quantizer import OpenVINOQuantizer

    made = OpenVINOQuantizer()
    # It asks for a scale for each channel of a layer norm's bias, which torchao's observer cannot give.
    made.set_ignored_scope(types=["layer_norm"], validate=False)
    return made


def _conversion_for(quantizer: Any) -> dict[str, Any]:
    """OpenVINO quantizes the weights itself, from the quantize nodes that read them."""
    is_ours = any(each.__name__ == "OpenVINOQuantizer" for each in type(quantizer).__mro__)
    return {"fold_quantize": False} if is_ours else {}


BACKEND: Backend = Backend(
    "OpenvinoBackend",
    # It picks its precision when it loads: float16 on a GPU, an NPU or an Arm CPU, bfloat16 on a recent Xeon.
    Numerics(fixed_point=True),
    name="openvino",
    runs_on_desktop=True,
    requires=("openvino",),
    extra="openvino",
    set_up_runtime=_set_up_runtime,
    partitioners=_partitioners,
    quantizers={"int8": _quantizer},
    returns_quantized=False,
    conversion_for=_conversion_for,
)
