"""Lowers to Qualcomm's HTP, with the libraries of its SDK or of its `onnxruntime-qnn` wheel."""

from __future__ import annotations

import atexit
import copy
import ctypes
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from inspector.backends.record import EdgeOptions
from inspector.errors import InspectorError

_HOST_LIBRARIES = Path("lib", "x86_64-linux-clang")
_CHIPSET = "SM8650"


@cache
def load_libraries() -> None:
    """ExecuTorch opens them by name, which finds a library that is loaded already."""
    if not os.environ.get("QNN_SDK_ROOT"):
        os.environ["QNN_SDK_ROOT"] = str(_sdk_from_wheel())
    for name in ("libQnnSystem.so", "libHtpPrepare.so", "libQnnHtp.so"):
        try:
            ctypes.CDLL(str(Path(os.environ["QNN_SDK_ROOT"], _HOST_LIBRARIES, name)))
        except OSError as error:
            raise InspectorError(f"QNN's {name} does not load: {error}. Check QNN_SDK_ROOT.") from None


def _sdk_from_wheel() -> Path:
    """Without `QNN_SDK_ROOT`, ExecuTorch would start to download the SDK."""
    wheel = find_spec("onnxruntime_qnn")
    if wheel is None or wheel.origin is None:
        raise InspectorError(
            "QNN needs Qualcomm's libraries, on Linux x86-64. Set QNN_SDK_ROOT, or run: "
            "pip install --no-deps onnxruntime-qnn==2.7.0"
        )
    root = Path(tempfile.mkdtemp(prefix="etinspect-qnn-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    (root / _HOST_LIBRARIES).parent.mkdir()
    (root / _HOST_LIBRARIES).symlink_to(Path(wheel.origin).parent)
    return root


def set_up() -> None:
    if find_spec("executorch.backends.qualcomm.utils.qnn_sdk_setup") is None:
        raise InspectorError("QNN needs ExecuTorch 1.6.0 or newer. Run: pip install 'executorch>=1.6.0'")
    load_libraries()


def partitioners(name: str) -> list[Any]:
    from executorch.backends.qualcomm.partition.qnn_partitioner import QnnPartitioner
    from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
    from executorch.backends.qualcomm.utils import utils

    # Quantized operators stay in integers: float16 is for all others.
    options = utils.generate_htp_compiler_spec(use_fp16=True)
    return [QnnPartitioner(utils.generate_qnn_executorch_compiler_spec(QcomChipset[_CHIPSET], options))]


def quantizer(name: str) -> Any:
    from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
    from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset

    made = QnnQuantizer(soc_model=QcomChipset[_CHIPSET])
    made.set_default_quant_config(QuantDtype.use_8a8w, is_conv_per_channel=True)
    return made


@contextmanager
def edge_options(programs: Mapping[str, Any], partitioner: Any) -> Iterator[EdgeOptions]:
    """The partitioner takes only graphs that the backend's passes have rewritten."""
    set_up()
    from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
    from executorch.backends.qualcomm.utils import utils

    specs = partitioner.delegation_spec.compile_specs
    ready, passes = {}, {}
    for name, program in programs.items():
        manager = get_qnn_pass_manager_cls(partitioner.backend)()
        # The passes change the program that they are given.
        ready[name] = manager.transform_for_export_pipeline(copy.deepcopy(program))
        passes[name] = manager.get_to_edge_transform_passes(ready[name], compiler_specs=specs)
    with utils.QnnManagerContext(dict.fromkeys(programs, specs)):
        yield EdgeOptions(ready, passes, utils.qnn_edge_config())
