"""Shares slow results, such as lowerings, among the workers of one test run. Nothing outlives the run."""

import os
import pickle
from pathlib import Path

from filelock import FileLock

FOLDER_VARIABLE = "ETINSPECT_TESTS_SHARED"


def made_once(name, make):
    """The result of `make()`, from whichever worker asks first."""
    if FOLDER_VARIABLE not in os.environ:
        return make()
    path = Path(os.environ[FOLDER_VARIABLE], f"{name}.pickle")
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())
