"""Traces a program in the test's own process, which is quicker than starting the worker."""

import atexit
import dataclasses
import os
import tempfile
from pathlib import Path

from inspector.device.host import Host
from inspector.device.session import DeviceSession

_FOLDER = tempfile.TemporaryDirectory(prefix="etinspect-traces-")
atexit.register(_FOLDER.cleanup)


class InProcess(Host):
    def call(self, function, *arguments):
        return function(*arguments)


def _new_file():
    handle, path = tempfile.mkstemp(dir=_FOLDER.name)
    os.close(handle)
    return Path(path)


def trace(program, runs):
    with DeviceSession(InProcess(), program) as session:
        traced = session.trace(runs)
        return dataclasses.replace(traced, debug_buffer=traced.debug_buffer.replace(_new_file()))


def unrepaired_trace(program, runs, size):
    """The dump and the whole debug buffer, as the runtime writes them."""
    with DeviceSession(InProcess(), program) as session:
        traced = session.device.record(session.files, runs, _new_file(), size)
    return dataclasses.replace(traced, debug_buffer=traced.debug_buffer.read_bytes())
