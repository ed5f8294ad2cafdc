"""ExecuTorch's headers and libraries for a device's architecture, from its wheel."""

from __future__ import annotations

import sys
import tempfile
import zipfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from inspector.device.runner.cache import cached_folder
from inspector.device.runner.steps import run_step

# The wheels for these need nothing newer than this glibc.
ARCHITECTURES, GLIBC = ("aarch64", "x86_64"), "2.28"
_WANTED = ("executorch/include/", "executorch/lib/")


def installed_release() -> str:
    """The release that lowers models here, without a local label such as `+cpu`."""
    return version("executorch").partition("+")[0]


def runtime_folder(architecture: str) -> Path:
    """Has `include/` and `lib/`."""
    name = f"executorch-{installed_release()}-{architecture}"
    return cached_folder(name, partial(_fetch, architecture)) / "executorch"


def _fetch(architecture: str, folder: Path) -> None:
    release, platform = installed_release(), f"manylinux_{GLIBC.replace('.', '_')}_{architecture}"
    with tempfile.TemporaryDirectory() as downloads:
        run_step(
            f"Downloading the wheel of ExecuTorch {release} for {architecture} with pip. This happens once.",
            [
                *(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:"),
                *("--platform", platform, "--dest", downloads, f"executorch=={release}"),
            ],
            f"pip did not get ExecuTorch {release} for {platform}. Check that pip is installed and that its "
            "index has this wheel. If there is none, build the runner yourself: see docs/devices.md.",
        )
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(_WANTED)])
