"""Intel's OpenVINO."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from inspector.backends.record import Backend, Numerics

_PRECISION_SPEC = "inference_precision"
_PRECISIONS = {b"f32": "float32", b"f16": "float16", b"bf16": "bfloat16"}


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

    specs = {"device": b"CPU", _PRECISION_SPEC: _precision_here()}
    return [OpenvinoPartitioner([CompileSpec(*each) for each in specs.items()])]


def _precision_here() -> bytes:
    """ExecuTorch 1.5 ignores the spec. Naming what OpenVINO picks on this CPU lets the diff know it."""
    if not version("executorch").startswith("1.5."):
        return b"f32"
    from openvino import Core

    return str(Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()).encode()


def _precision_in(specs: Mapping[str, bytes]) -> str | None:
    return _PRECISIONS.get(specs.get(_PRECISION_SPEC, b""))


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
    # Left alone, it picks float16 on a GPU, an NPU or an Arm CPU, and bfloat16 on an x86 CPU that has it.
    Numerics(may_pick="bfloat16", fixed_point=True),
    _precision_in,
    name="openvino",
    runs_on_desktop=True,
    requires=("openvino",),
    extra="openvino",
    set_up_runtime=_set_up_runtime,
    partitioners=_partitioners,
    quantizers={"int8": _quantizer},
    conversion_for=_conversion_for,
    library="openvino_backend",
)
