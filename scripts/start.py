"""Sets this checkout up, then runs the demo or the tests. Needs nothing but Python.

    python scripts/start.py demo [--out DIR]
    python scripts/start.py test [PYTEST ARGUMENTS]

The environment is `.venv`. With `--newest` first, it is `.venv-newest`, on the newest ExecuTorch.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def run(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(f"Setup failed with status {status}: {' '.join(map(str, command))}")


def set_up(folder: Path, requirements: Path, extras: str) -> Path:
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = hashlib.sha256(requirements.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = folder / f"installed{extras}"
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing into {folder.name}. The first time takes a few minutes.", file=sys.stderr)
        if not python.exists():
            venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        run(
            python,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--requirement",
            requirements,
            "--editable",
            f".{extras}",
        )
        stamp.write_text(wanted)
    return python


def set_up_browser(python: Path) -> None:
    if os.environ.get("ETINSPECT_CHROMIUM") or any(map(shutil.which, BROWSERS)):
        return
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    if is_root and shutil.which("apt-get") and Path("/etc/debian_version").exists():
        installed = subprocess.call("apt-get update -qq && apt-get install -y -qq chromium", shell=True) == 0
        if installed and shutil.which("chromium"):
            return
    run(python, "-m", "playwright", "install", "chromium")


def main(arguments: list[str]) -> int:
    newest = arguments[:1] == ["--newest"]
    task, *rest = arguments[newest:] or [""]
    if task not in ("demo", "test"):
        sys.exit(__doc__)
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("etinspect needs Python 3.10 or newer.")
    folder = ROOT / (".venv-newest" if newest else ".venv")
    requirements = ROOT / ("requirements-newest.txt" if newest else "requirements.txt")
    python = set_up(folder, requirements, "[test]" if task == "test" else "")
    path = {"PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    if task == "test":
        set_up_browser(python)
        return subprocess.call([python, "-m", "pytest", *rest], cwd=ROOT, env=os.environ | path)
    status = subprocess.call([python, "-m", "inspector", "demo", *rest], env=os.environ | path)
    print(f"The command is {python.parent / 'etinspect'}; activate {folder.name} to have it on your PATH.")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
