"""Opens a set of files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from inspector.api.result import view_of
from inspector.api.run import Run
from inspector.api.session import Session
from inspector.device.failures.explain import has_failure
from inspector.formats.discover import discover
from inspector.formats.files import Files
from inspector.formats.program import Plan


def load(
    *files: Any,
    record: Any = None,
    dump: Any = None,
    debug_buffer: Any = None,
    program: Any = None,
    inputs: Any = None,
) -> Run:
    """Opens ExecuTorch's files. Any subset will do, and no code in them is run.

    Each of `files` is a path to a file, a folder or an archive; bytes; an open file; or an `ETRecord`, a
    program manager or a `BundledProgram`. Files are recognized by content, and the keywords name
    one outright. `program` is a `.pte` or a `.bpte`. `inputs` are what the device ran: those of one
    run, a list with those of each run, or either by method name, as tensors or as files.
    """
    named = {"record": record, "dump": dump, "debug_buffer": debug_buffer, "program": program}
    return Run(Session(discover(files, named, inputs, _replayed_sizes, has_failure)))


def _replayed_sizes(files: Files, plan: Plan) -> Iterable[dict[int, tuple[int, ...]]]:
    # This imports torch, which only a corrupt dump with dynamic sizes makes `load` pay for.
    from inspector.inputs.dynamic_sizes import replayed_sizes

    return replayed_sizes(files, plan)


def files_of(given: Any) -> Files:
    """The files of a `Run`, or of a path that `load` takes."""
    files: Files = view_of(given if isinstance(given, Run) else load(given)).subject.files
    return files
