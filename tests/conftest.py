import gc
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from inspector.cli.main import etinspect
from tests.support.shortcuts import take_shortcuts

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"


def pytest_collection_finish():
    take_shortcuts()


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
    folder = tmp_path_factory.mktemp("demo")
    return folder, command("demo", "--out", folder)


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
