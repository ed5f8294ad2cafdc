"""The failures that we know. Each entry of `KNOWN` says what to recognize, and makes the findings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.backends import backend_of
from inspector.device.failures.codes import CODES
from inspector.device.failures.locate import CallSite, Locator, described
from inspector.device.failures.needs import library_of, missing_weights
from inspector.findings import Cause, Finding, Phase, Quoted, Value, doubt, fault, remark
from inspector.formats.program import PlannedTensor


@dataclass(frozen=True)
class Sighting:
    """A known message in a log."""

    match: re.Match[str]
    # The runtime's lines just before it, which usually give the reason.
    before: str
    # The method that the log names nearby, if any.
    method: str | None
    locator: Locator


@dataclass(frozen=True)
class KnownFailure:
    """`anchor` is a literal part of the message, by which a large log is searched quickly."""

    anchor: str
    pattern: str
    findings: Callable[[Sighting], Iterator[Finding]]


_INDEX = re.compile(
    r"indices_ptr\[\d+\] (?P<a>-?\d+) (?:>= weight\.size\(0\) (?P<size_a>\d+)|< 0)"
    r"|Index (?P<b>-?\d+) out of (?:range|bounds) for tensor with size (?P<size_b>\d+)"
    r"|[Ii]ndex\S* (?:= )?(?P<c>-?\d+ )?is out of (?:range|bounds)|index values are not within bounds"
)
_REASON = re.compile(r"\w\.(?:cpp|h|mm):\d+(?: \w+\(\))?\] (.+)|(Check failed .+)")
_DTYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
}


def _dtype(name: str) -> str:
    return _DTYPES.get(name, name.lower())


def _reason(seen: Sighting) -> Finding:
    """The innermost check is logged first."""
    found = _REASON.search(seen.before)
    if found is None:
        return remark("no_reason_logged")
    text = (found[1] or found[2]).strip()
    return remark(
        "runtime_reason", text=Quoted(re.sub(r"^Check failed \(.*\): (?=\S)", "", text).rstrip(":. "))
    )


def _one_site(
    seen: Sighting, sites: Sequence[CallSite], instruction: int
) -> tuple[CallSite | None, list[Finding]]:
    """The one instruction that the log means, or else what keeps us from knowing it."""
    locator = seen.locator
    sites = [each for each in sites if seen.method not in locator.names or each.name == seen.method]
    if len(sites) > 1:
        return None, [
            remark("several_methods_fit", instruction=instruction, methods=tuple(each.name for each in sites))
        ]
    if not sites and locator.names:
        return None, [doubt("log_of_other_program", Cause.FILES, instruction=instruction)]
    return next(iter(sites), None), [] if locator.methods else [remark("record_would_tell")]


def _kernel_failed(seen: Sighting) -> Iterator[Finding]:
    instruction, kernel = int(seen.match[1]), seen.match[2] and seen.match[2].rstrip(".")
    site, notes = _one_site(seen, seen.locator.sites(kernel, instruction), instruction)
    if site and not kernel:
        kernel = site.plan.instructions[instruction].name if site.plan else site.nodes[0].op
    given = remark("given_operands", operands=site.operands) if site and site.operands else ""
    found = _why_refused(
        seen, site, kernel=kernel or "of this instruction", instruction=instruction, given=given
    )
    yield site.place(found, Phase.RUN) if site else found.at(Phase.RUN)
    yield from notes


def _why_refused(seen: Sighting, site: CallSite | None, **call: Any) -> Finding:
    """`call` is the data that say which kernel call it was."""
    if index := _INDEX.search(seen.before):
        value, size = index["a"] or index["b"] or index["c"], index["size_a"] or index["size_b"]
        inputs = site.inputs_behind(only_integers=True) if site else ()
        return (
            fault(
                "index_out_of_range",
                Cause.INPUT,
                index=remark("that_index", value=Value(int(value))) if value else "an index",
                size=remark("of_size", size=int(size)) if size else "",
                origin=remark("comes_from", inputs=inputs) if inputs else "",
                **call,
            )
            .with_remedy("keep_index_in_range")
            .about(names=inputs)
        )
    if "dim order" in seen.before or "dim_order" in seen.before:
        reordered = seen.locator.reordered_inputs(site.name) if site else ()
        behind = site.inputs_behind() if site and site.method else reordered
        if inputs := tuple(name for name in reordered if name in behind):
            return (
                fault("strides_baked_in", Cause.EXPORT, inputs=inputs, **call)
                .with_remedy("export_contiguous")
                .about(names=inputs)
            )
        return fault("layout_refused", Cause.UNSUPPORTED, **call).with_remedy("contiguous_before")
    if dtype := re.search(r"Unhandled dtype (\w+)", seen.before):
        return fault("dtype_refused", Cause.UNSUPPORTED, dtype=_dtype(dtype[1]), **call).with_remedy(
            "cast_before"
        )
    if "Attempted to resize" in seen.before:
        return fault("result_does_not_fit", Cause.EXPORT, reason=_reason(seen), **call).with_remedy(
            "bound_every_size"
        )
    if "division by zero" in seen.before.lower():
        return fault("kernel_refused", Cause.INPUT, reason=_reason(seen), **call)
    if _REASON.search(seen.before):
        return fault("kernel_refused", Cause.UNSUPPORTED, reason=_reason(seen), **call).with_remedy(
            "rewrite_within_limit"
        )
    code = int(seen.match[3], 16)
    name, meaning = CODES.get(code, ("unknown", "its meaning is not known"))[:2]
    bare = remark("error_code", number=code, name=name, meaning=meaning)
    return fault("kernel_refused", None, reason=bare, **call).with_remedy("get_earlier_lines")


def _delegate_failed(seen: Sighting) -> Iterator[Finding]:
    instruction = int(seen.match[1])
    site, notes = _one_site(seen, seen.locator.sites(None, instruction, is_delegate=True), instruction)
    found = fault("delegate_failed", Cause.UNSUPPORTED, instruction=instruction, reason=_reason(seen))
    found = found.with_remedy("find_and_keep_off")
    yield site.place(found, Phase.RUN) if site else found.at(Phase.RUN)
    yield from notes


def _delegate_not_initialized(seen: Sighting) -> Iterator[Finding]:
    if absent := missing_weights(seen.locator.files):
        yield absent
        return
    if re.search(r"named.data|constant data", seen.before, re.IGNORECASE):
        yield from _no_weights(seen)
        return
    found = fault("delegate_not_initialized", Cause.UNSUPPORTED, backend=seen.match[1], reason=_reason(seen))
    found = found.with_remedy("find_and_keep_off")
    # The log does not say which of several partitions it was.
    sites = seen.locator.sites(seen.match[1], is_delegate=True)
    yield sites[0].place(found, Phase.LOAD) if len(sites) == 1 else found.at(Phase.LOAD)


def missing_kernel(kernel: str, locator: Locator) -> Iterator[Finding]:
    """One finding for each call of the kernel."""
    if library := library_of(kernel):
        found = fault("kernel_not_linked", Cause.BUILD, kernel=kernel, library=library).with_remedy(
            "link_kernels"
        )
    elif kernel.startswith("aten::"):
        found = fault("no_kernel", Cause.UNSUPPORTED, kernel=kernel).with_remedy("replace_operator")
    else:
        found = fault("no_kernel", Cause.BUILD, kernel=kernel).with_remedy("link_own_kernel")
    yield from [site.place(found, Phase.LOAD) for site in locator.sites(kernel)] or [found.at(Phase.LOAD)]


def _missing_operator(seen: Sighting) -> Iterator[Finding]:
    yield from missing_kernel(seen.match[1].rstrip("."), seen.locator)
    if not seen.locator.methods:
        yield remark("record_would_tell")


def _backend_missing(seen: Sighting) -> Iterator[Finding]:
    backend, library = seen.match[1], backend_of(seen.match[1]).library or "the backend's library"
    if seen.match[2] == "available":
        yield fault("backend_unavailable", Cause.BUILD, backend=backend).at(Phase.LOAD)
    else:
        found = fault("backend_not_linked", Cause.BUILD, backend=backend, library=library)
        yield found.with_remedy("link_backend").at(Phase.LOAD)


def _no_weights(seen: Sighting) -> Iterator[Finding]:
    unloaded = fault("weights_not_loaded", Cause.FILES).with_remedy("add_data_file").at(Phase.LOAD)
    yield missing_weights(seen.locator.files) or unloaded


def input_misfit(name: str, given: str, exported: str, remedy: str) -> Finding:
    found = fault("input_misfit", Cause.INPUT, input=name, given=given, exported=exported)
    return found.with_remedy(remedy).at(Phase.RUN).about(names=[name])


def _input_of(seen: Sighting, position: int) -> tuple[str, str | None]:
    """The input's name, and its exported dtype and shape where the program is at hand."""
    locator = seen.locator
    method = locator.names[0] if len(locator.names) == 1 else seen.method or ""
    plan = locator.plans.get(method)
    value = plan.values[plan.inputs[position]] if plan and position < len(plan.inputs) else None
    return locator.input_name(method, position), described(value) if isinstance(
        value, PlannedTensor
    ) else None


def _input_not_resized(seen: Sighting) -> Iterator[Finding]:
    name, planned = _input_of(seen, int(seen.match[1]))
    text = seen.before + seen.match.string[: seen.match.start()].rpartition("\n")[2]
    given, exported, remedy = "another size", "a fixed size or a lower bound", "make_size_dynamic"
    if found := re.search(r"Expected shape \(([\d, ]*)\), but received \(([\d, ]*)\)", text):
        given, exported = f"the shape [{found[2]}]", f"the shape [{found[1]}]"
    elif found := re.search(r"old=(\d+), new=(\d+)", text):
        given, exported, remedy = f"rank {found[2]}", f"rank {found[1]}", "match_the_export"
    elif found := re.search(r"capacity of (\d+) elements to (\d+)", text):
        given, exported, remedy = f"{found[2]} elements", f"at most {found[1]} elements", "widen_bound"
    yield input_misfit(name, given, f"{exported} ({planned})" if planned else exported, remedy)


def _input_dtype(seen: Sighting) -> Iterator[Finding]:
    name, planned = _input_of(seen, int(seen.match["position"]))
    yield input_misfit(
        name, _dtype(seen.match["given"]), planned or _dtype(seen.match["expected"]), "match_the_export"
    )


def _input_rank(seen: Sighting) -> Iterator[Finding]:
    name, planned = _input_of(seen, int(seen.match["position"]))
    exported = f"rank {seen.match['expected']}" + (f" ({planned})" if planned else "")
    yield input_misfit(name, f"rank {seen.match['given']}", exported, "match_the_export")


def _not_core(seen: Sighting) -> Iterator[Finding]:
    op = ".".join(seen.match[1].split(".")[:2])
    if op == "aten._native_batch_norm_legit_functional":
        found = fault("exported_in_training", Cause.EXPORT, op=op).with_remedy(
            "call_eval", lines=("model.eval()",)
        )
        yield found.at(Phase.LOWER)
    else:
        yield fault("not_core", Cause.UNSUPPORTED, op=op).with_remedy("check_finds_line").at(Phase.LOWER)


def _no_out_variants(seen: Sighting) -> Iterator[Finding]:
    for op in sorted(re.findall(r"\w+::\w+", seen.match[1])):
        if op.startswith("quantized_decomposed::"):
            found = fault("quantized_not_imported", Cause.BUILD)
            yield found.with_remedy("import_kernels", lines=("import executorch.kernels.quantized",)).at(
                Phase.LOWER
            )
        else:
            found = fault("no_out_variant", Cause.UNSUPPORTED, op=op.replace("::", "."))
            yield found.with_remedy("check_finds_line").at(Phase.LOWER)


def _value_dependent(seen: Sighting) -> Iterator[Finding]:
    after = seen.match.string[seen.match.end() :]
    line = re.search(
        r'raised this error:\s.*?File "(.+)", line (\d+)', after, re.DOTALL if "raised this" in after else 0
    )
    found = fault("depends_on_values", Cause.EXPORT).with_remedy("use_where_or_cond")
    yield found.at(Phase.EXPORT, f"{line[1]}:{line[2]}" if line and "\n" not in line[1] else None)


def _plain(
    code: str, cause: Cause | None, phase: Phase, remedy: str
) -> Callable[[Sighting], Iterator[Finding]]:
    """A finding whose data are the pattern's named groups."""
    return lambda seen: iter([fault(code, cause, **seen.match.groupdict()).with_remedy(remedy).at(phase)])


_AT = "failed at instruction"
KNOWN = (
    KnownFailure(
        _AT, rf"KernelCall {_AT} \d+:(\d{{1,9}})(?: in operator (\S+))?: 0x([0-9a-fA-F]+)", _kernel_failed
    ),
    KnownFailure(_AT, rf"CALL_DELEGATE execute {_AT} (\d{{1,9}})", _delegate_failed),
    KnownFailure("Init failed for backend", r"Init failed for backend (\w+)", _delegate_not_initialized),
    KnownFailure("Missing operator: [", r"Missing operator: \[\d+\] (\w+::[\w.]+)", _missing_operator),
    KnownFailure("' not found.", r"kernel '(\w+::[\w.]+)' not found", _missing_operator),
    KnownFailure(" is not registered", r"Backend (\w+) is not (registered)", _backend_missing),
    KnownFailure(" is not available.", r"Backend (\w+) is not (available)", _backend_missing),
    KnownFailure("_data_map is null", r"(?:external|named)_data_map is null", _no_weights),
    KnownFailure("Error resizing tensor at", r"Error resizing tensor at input (\d{1,9})", _input_not_resized),
    KnownFailure(
        "has unexpected scalar type",
        r"Input (?P<position>\d{1,9}) has unexpected scalar type: "
        r"expected (?P<expected>\w+) but was (?P<given>\w+)",
        _input_dtype,
    ),
    KnownFailure(
        "but the method expects",
        r"Input (?P<position>\d{1,9}) of method '\w+' has dtype (?P<given>\w+) "
        r"but the method expects (?P<expected>\w+)",
        _input_dtype,
    ),
    KnownFailure(
        "but the method expects",
        r"Input (?P<position>\d{1,9}) of method '\w+' has rank (?P<given>\d+), "
        r"but the method expects rank (?P<expected>\d+)",
        _input_rank,
    ),
    KnownFailure(
        "Invalid number of inputs provided",
        r"inputs provided\. Expected (?P<expected>\d+), but got (?P<given>\d+)",
        _plain("input_count", Cause.INPUT, Phase.RUN, "see_signature"),
    ),
    KnownFailure(
        "No method named '",
        r"No method named '(?P<method>\w+)' in program",
        _plain("no_such_method", Cause.INPUT, Phase.LOAD, "see_signature"),
    ),
    KnownFailure(
        "Program identifier '",
        r"Program identifier '.{0,8}' != expected",
        _plain("not_a_program", Cause.FILES, Phase.LOAD, "copy_program_again"),
    ),
    KnownFailure(
        "Expected file size from extended header",
        r"extended header is (?P<needed>\d+), actual file size from data loader is (?P<size>\d+)",
        _plain("program_cut_off", Cause.FILES, Phase.LOAD, "copy_program_again"),
    ),
    KnownFailure(
        "Re-registering ",
        r"Re-registering (?P<kernel>\w+::[\w.]*\w)",
        _plain("kernel_linked_twice", Cause.BUILD, Phase.LOAD, "link_one_library"),
    ),
    KnownFailure(
        "Operator torch._ops.",
        r"Operator torch\._ops\.(\S+) is not (?:in Core ATen|Aten Canonical)",
        _not_core,
    ),
    KnownFailure("Missing out variants", r"Missing out variants: \{(.*?)\}", _no_out_variants),
    KnownFailure(
        "on data-dependent expression", r"Could not guard on data-dependent expression", _value_dependent
    ),
    KnownFailure(
        "Constraints violated (",
        r"Constraints violated \((?P<sizes>[\w, \[\]'.()]{1,80})\)!",
        _plain("size_not_dynamic", Cause.EXPORT, Phase.EXPORT, "check_finds_line"),
    ),
)
