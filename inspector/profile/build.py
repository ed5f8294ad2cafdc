"""From the files at hand to an analysis. Each of them may be absent."""

from __future__ import annotations

from collections.abc import Mapping

from inspector.backends.portable import PORTABLE
from inspector.errors import InspectorError
from inspector.findings import FilePath, Finding, remark
from inspector.formats.etdump import INSTRUCTION_EVENTS, Block, Dump, kernel_base
from inspector.formats.files import Files
from inspector.formats.program import Plan, Program
from inspector.mapping.method import Method
from inspector.mapping.pairing.methods import check_program_ran, possible_methods
from inspector.mapping.program_flow import event_name
from inspector.mapping.steps import PRIMITIVE
from inspector.profile.analysis import Analysis, MetadataParser
from inspector.profile.clock import Clock
from inspector.profile.generation import feeds_of
from inspector.profile.places import MethodMap, map_method
from inspector.profile.selection import select_blocks
from inspector.profile.timeline import build_timeline
from inspector.profile.timings import TimeConverter, measure


def analyze(
    files: Files,
    methods: Mapping[str, Method],
    clock: Clock,
    *,
    method: str | None = None,
    warmup: int = 0,
    phase: str | None = None,
    metadata_parser: MetadataParser | None = None,
    converter: TimeConverter | None = None,
) -> Analysis:
    dumps, program = files.dumps, files.program
    plans = program.methods if program else {}
    known = list(methods or (name for name, plan in plans.items() if plan.instructions))
    if method is not None and known and method not in known:
        raise InspectorError(f"There is no method {method!r}. The methods are: {', '.join(known)}.")
    notes = [*files.notes, *(files.captured.notes if files.captured and dumps else ())]
    kernels: dict[str, dict[int, str]] = {}

    captured = {
        block: run.method
        for dump in dumps
        if files.captured and files.was_captured(dump)
        for block, run in zip(dump.runs, files.captured.runs, strict=True)
    }

    def method_of(dump: Dump, block: Block) -> str | None:
        names = _fitting_methods(dump, block, methods, program)
        names = [captured[block]] if captured.get(block) in names else names
        if len(names) > 1 and method not in names:
            notes.append(remark("methods_run_same_kernels", names=tuple(names)))
            return " or ".join(names)
        name = method if method in names else next(iter(names), None)
        if name is not None:
            kernels.setdefault(name, {}).update(block.kernel_names())
        return name

    selection = select_blocks(dumps, method_of, method, warmup, feeds_of(files, methods), phase)
    ran = [chosen.method for chosen in selection.blocks if chosen.run is not None]
    if not ran:
        notes.append(
            remark("dump_has_no_run", dump=FilePath(dumps[0].name)) if dumps else remark("no_dump_to_profile")
        )
    maps = {
        name: map_method(methods.get(name), plans.get(name), kernels.get(name, {}))
        for name in known
        if name in (set(ran) or [method or name])
    }
    for name, ran_kernels in kernels.items():
        notes += _check_kernels(maps[name], ran_kernels, dumps[0].name) if name in maps else []
    backends = {(name, key): place.backend for name in maps for key, place in maps[name].places.items()}
    timeline = build_timeline(selection.blocks)
    timings = measure(
        timeline, clock, lambda name, key: backends.get((name or "", key or 0)) or "", converter
    )
    if ran and not any(event.instruction is not None for event in timings.events):
        notes.append(remark("no_instruction_events"))
    return Analysis(
        files, method, maps, selection, timings, metadata_parser, list(dict.fromkeys(notes)), methods
    )


def _fitting_methods(
    dump: Dump, block: Block, methods: Mapping[str, Method], program: Program | None
) -> list[str]:
    if methods:
        fitting = possible_methods(block, methods, dump.name)
        if len(fitting) == 1:
            check_program_ran(block, fitting[0], dump.name)
        return [each.name for each in fitting]
    if program is None:
        return []
    names = [name for name, plan in program.methods.items() if _could_have_run(plan, block)]
    if not names:
        raise InspectorError(
            f"{dump.name} does not belong to {program.name}: none of its methods has the instructions that "
            "ran. Pass the .pte that ran, or none."
        )
    return names


def _check_kernels(known: MethodMap, kernels: Mapping[int, str], dump_name: str) -> list[Finding]:
    """Timings have no shapes to check, so a record of another model shows only in the kernels' names."""
    agree = [
        any(kernel_base(kernels[index]) == node.base_op.rstrip("_") for node in info.nodes)
        for index, info in known.instructions.items()
        if info.backend == PORTABLE
        and info.nodes
        and not info.is_renamed
        and kernels.get(index, PRIMITIVE) not in INSTRUCTION_EVENTS
        # Emitting a program adds a copy where a kernel needs another memory layout.
        and "dim_order" not in kernels[index]
    ]
    if known.method is None or all(agree):
        return []
    strays = agree.count(False)
    cause = f"{strays} of its {len(agree)} kernels are not the operators of method {known.method.name!r}"
    if strays > max(len(agree) // 2, 1):
        raise InspectorError(
            f"{dump_name} does not belong to {known.method.record.name}: {cause}. "
            "Pass the record that was written with the .pte that ran."
        )
    return [
        remark(
            "stray_kernels",
            dump=FilePath(dump_name),
            strays=strays,
            count=len(agree),
            method=known.method.name,
        )
    ]


def _could_have_run(plan: Plan, block: Block) -> bool:
    ran, calls = block.kernel_names(), plan.instructions
    if ran and block.completed and len(ran) < len(calls) and all(call.kind != "jump" for call in calls):
        return False
    return bool(calls) and all(
        0 <= index < len(calls)
        and (
            calls[index].kind == "kernel"
            if name == PRIMITIVE
            else kernel_base(name) == kernel_base(event_name(calls[index]))
        )
        for index, name in ran.items()
    )
