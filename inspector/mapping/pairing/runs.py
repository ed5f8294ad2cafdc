"""Gives each run of a dump its method, and refuses files that do not belong together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from inspector.errors import InspectorError
from inspector.formats.etdump import Dump
from inspector.formats.files import Files
from inspector.mapping.method import Method
from inspector.mapping.pairing.methods import check_program_ran, possible_methods


def methods_of_runs(
    files: Files, dump: Dump, methods: Mapping[str, Method], named: str | Sequence[str] | None = None
) -> list[Method]:
    """`named` lists each run's method, or is one method, which is chosen for every run that it fits."""
    names = [named] if isinstance(named, str) else list(named or ())
    for name in names:
        if name not in methods:
            raise InspectorError(f"The record has no method {name!r}. It has: {', '.join(methods)}.")
    if len(names) not in (0, 1, len(dump.runs)):
        raise InspectorError(
            f"{dump.name} has {len(dump.runs)} runs, and {len(names)} methods were named. Name one "
            "for each run."
        )
    if len(names) <= 1 and files.captured and files.was_captured(dump):
        captured = [run.method for run in files.captured.runs]
        each_run = captured if set(captured) <= set(methods) else []
    else:
        each_run = names if len(names) > 1 else []
    found = []
    for number, block in enumerate(dump.runs):
        fitting = possible_methods(
            block, {each_run[number]: methods[each_run[number]]} if each_run else methods, dump.name
        )
        fitting = [method for method in fitting if method.name in names] or fitting
        if len(fitting) > 1 and not names:
            raise InspectorError(
                f"Run {number} of {dump.name} fits the methods "
                f"{' and '.join(sorted(repr(m.name) for m in fitting))} alike, and a dump does not name its "
                "methods. Say which ran with --method, or method= in Python: once, or once for each run."
            )
        check_program_ran(block, fitting[0], dump.name)
        found.append(fitting[0])
    return found
