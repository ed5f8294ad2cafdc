"""What a set of files holds, and what one more file would add."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from inspector.device.failures.explain import findings_in_program
from inspector.device.failures.locate import described
from inspector.device.failures.needs import kernel_rows
from inspector.findings import FilePath, Finding
from inspector.formats.etdump import Dump
from inspector.formats.files import Files
from inspector.formats.program import PlannedTensor
from inspector.mapping.method import Method
from inspector.profile.memory import dynamic_bound
from inspector.profile.sizes.table import sizes_of
from inspector.views.profile.sizes import size_figure
from inspector.views.render.audience import Audience
from inspector.views.render.findings import finding_rows
from inspector.views.render.terminal import byte_size
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.sections import Notes, Text

_LARGEST = 3


def info_outline(
    files: Files, methods: Mapping[str, Method], warnings: Sequence[Finding], audience: Audience
) -> Page:
    details = _details(files)
    lines = []
    for role, name in files.names():
        lines.append(f"{role:<16} {audience.format_field(FilePath(name), '')}")
        lines += [f"{'':<17}{line}" for line in details.get((role.removeprefix("timing "), name), [])]
    for each in _signatures(files, methods):
        inputs = ", ".join(f"{one['name']}: {one['type']}" for one in each["inputs"])
        lines.append(f"{'signature':<16} {each['method']}({inputs}) -> {', '.join(each['outputs'])}")
    lines += _needs(files)
    noted = [*findings_in_program(files), *warnings, *files.notes]
    if files.program:
        sizes = sizes_of(files, methods)
        figure = size_figure(sizes)
        lines.append(f"{'size':<16} {figure.value}: {figure.detail}")
        lines += [f"{'':<17}{byte_size(row['bytes']):>8}  {row['name']}" for row in sizes.rows[:_LARGEST]]
        noted += sizes.findings
        bounds = (dynamic_bound(plan, files) for plan in files.program.methods.values())
        noted += [each for each in bounds if each and each.remedy]
    sentences = map(replace(audience, place="file").sentence, noted)
    return Page("Files", sections=[Text(lines), Notes([*sentences, *_missing(files)])])


def info_document(files: Files, methods: Mapping[str, Method], audience: Audience) -> dict[str, Any]:
    sizes = sizes_of(files, methods) if files.program else None
    return {
        "files": [
            {"role": role, "name": audience.format_field(FilePath(name), "")} for role, name in files.names()
        ],
        "signatures": _signatures(files, methods),
        "kernels": kernel_rows(files.program) if files.program else [],
        "sizes": list(map(audience.row, sizes.rows if sizes else ())),
        "findings": finding_rows(
            [*findings_in_program(files), *files.notes, *(sizes.findings if sizes else ())], audience
        ),
    }


def _signatures(files: Files, methods: Mapping[str, Method]) -> list[dict[str, Any]]:
    def type_of(value: Any) -> str:
        return described(value) if isinstance(value, PlannedTensor) else type(value).__name__

    signatures = []
    for name, plan in (files.program.methods if files.program else {}).items():
        names = (
            dict(enumerate(each.name for each in methods[name].program.user_inputs))
            if name in methods
            else {}
        )
        inputs = [
            {"name": names.get(at, f"input_{at}"), "type": type_of(plan.values[index])}
            for at, index in enumerate(plan.inputs)
        ]
        outputs = [type_of(plan.values[index]) for index in plan.outputs[plan.mutated_input_count :]]
        signatures.append({"method": name, "inputs": inputs, "outputs": outputs})
    return signatures


def _needs(files: Files) -> list[str]:
    """A line for each library. Its operators are joined as a selective build takes them."""
    by_library: dict[str, list[str]] = {}
    for row in kernel_rows(files.program) if files.program else ():
        by_library.setdefault(row["library"] or "no known library", []).append(row["name"])
    return [f"{'needs':<16} {library}: {','.join(names)}" for library, names in by_library.items()]


def _details(files: Files) -> dict[tuple[str, str], list[str]]:
    details = {("dump", dump.name): [_dump_line(dump)] for dump in files.dumps}
    if record := files.record:
        lines = []
        for name in record.methods:
            maps = record.maps.get(name)
            backends = sorted({delegate.backend for delegate in maps.delegates.values()}) if maps else []
            mapped = f"{counted(len(maps.handles), 'mapped instruction')}" if maps else "no instruction map"
            delegated = (
                f", {len(maps.delegates)} of them on {', '.join(backends)}" if maps and backends else ""
            )
            lines.append(f"{name}: {mapped}{delegated}")
        details["record", record.name] = [*lines, f"graphs: {', '.join(record.graph_names)}"]
        stored = {
            "representative inputs": record.representative_inputs(),
            "reference outputs": record.reference_outputs(),
        }
        if present := [name for name, content in stored.items() if content is not None]:
            details["record", record.name].append(f"with {' and '.join(present)}")
    if program := files.program:
        details["program", program.name] = [
            f"{name}: {counted(len(plan.instructions), 'instruction')}, {sum(plan.arena_sizes[1:]):,} bytes "
            "of planned memory"
            for name, plan in program.methods.items()
        ]
    if bundle := files.bundle:
        cases = [f"{name}: {counted(len(each), 'test case')}" for name, each in bundle.cases.items()]
        own_program = details[("program", bundle.program.name)] if files.program is bundle.program else []
        details["bundled program", bundle.name] = [*own_program, *cases]
    if captured := files.captured:
        details["inputs", captured.name] = [f"of {counted(len(captured.runs), 'run')}"]
    return details


def _dump_line(dump: Dump) -> str:
    timed = sum(len(block.profile_events) for block in dump.blocks)
    logged = sum(block.debug_event_count for block in dump.blocks)
    failed = sum(not block.completed for block in dump.runs)
    runs = counted(len(dump.runs), "run") + (f" ({failed} unfinished)" if failed else "")
    return (
        f"{runs} in {counted(len(dump.blocks), 'block')}, {counted(timed, 'timed event')}, "
        f"{counted(logged, 'logged value')}"
    )


def _missing(files: Files) -> list[str]:
    hints = {
        "The ETRecord would add the graph, modules and source lines.": not files.record,
        "A dump from the device would add timings, and with its debug buffer the "
        "comparison of tensors.": not files.dumps,
        "A dump with tensors, and its debug buffer, would add their comparison.": files.dumps
        and not files.traced_dumps,
        "The debug buffer is missing, so the dump's tensors cannot be compared.": len(files.traced_dumps) == 1
        and files.debug_buffer is None,
        "Several dumps have tensors. Name one with --dump to compare it.": len(files.traced_dumps) > 1,
        "A dump without tensors would add timings that logging does not distort.": files.dumps
        and not files.timing_dumps,
        "The .pte would add planned memory, and checks of mutable buffers.": not files.program,
    }
    return [hint for hint, applies in hints.items() if applies]
