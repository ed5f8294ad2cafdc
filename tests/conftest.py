import gc
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import settings

from inspector.cli.main import etinspect
from tests.support.devices import adb_device, ssh_device  # noqa: F401
from tests.support.sharing import FOLDER_VARIABLE, made_once

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"


# Each worker imports ExecuTorch, which takes ten seconds and a gigabyte.
MAX_WORKERS = 4
SLOW_FILES = ("test_jupyter_lab.py", "test_accuracy.py")
LONGEST_FOLDERS = ("minimizer", "capturing", "widgets")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def names_only_files(config):
    return all(".py" in argument for argument in config.args)


def pytest_xdist_auto_num_workers(config):
    """Files that are named run in this process. Folders, and the whole suite, get a worker for each core."""
    if names_only_files(config):
        return 0
    return min(os.cpu_count() or 1, MAX_WORKERS)


def pytest_configure(config):
    # Importing torch makes a million objects that never die, and each collection would walk them all.
    gc.set_threshold(200_000)
    if hasattr(config, "workerinput"):
        return
    shared = tempfile.TemporaryDirectory(prefix="etinspect-tests-")
    config.add_cleanup(shared.cleanup)
    os.environ[FOLDER_VARIABLE] = shared.name
    if config.option.numprocesses:
        # The workers fill the cores, so torch's own threads would only wait for each other.
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(config, items):
    if not (config.getoption("slow") or names_only_files(config)):
        slow = {item for item in items if item.get_closest_marker("slow") or item.path.name in SLOW_FILES}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]
    # Workers take whole files in this order. With the long ones first, they all finish together.
    items.sort(key=lambda item: item.path.parent.name not in LONGEST_FOLDERS)


def pytest_collection_finish():
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()


@pytest.fixture(scope="session")
def samples():
    """Files from other ExecuTorch releases, which are kept outside the project."""
    if not SAMPLES.is_dir():
        pytest.skip("the shared samples are absent")
    return SAMPLES


@pytest.fixture(scope="session")
def command():
    """Runs `etinspect` in this process. An exception that would be a traceback fails the test."""
    return lambda *arguments: CliRunner().invoke(etinspect, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def demo(command, tmp_path_factory):
    """The folder that `etinspect demo` wrote, and what the command printed. Do not change the files."""

    def run_demo():
        folder = tmp_path_factory.mktemp("demo")
        done = command("demo", "--out", folder)
        printed = {name: getattr(done, name) for name in ("exit_code", "output", "stdout", "stderr")}
        return folder, SimpleNamespace(**printed)

    return made_once("demo", run_demo)


@pytest.fixture(scope="session")
def demo_folder(demo):
    return demo[0]


@pytest.fixture(scope="session")
def traced(tmp_path_factory):
    """`traced("block", "xnnpack")` is a folder with a healthy run of a shared model. Do not change it."""
    folders = {}

    def folder_of(name, backend="portable"):
        from tests.support.lowering import subject

        if (name, backend) not in folders:
            folders[name, backend] = subject(name, backend).write(
                tmp_path_factory.mktemp(f"{name}_{backend}")
            )
        return folders[name, backend]

    return folder_of
