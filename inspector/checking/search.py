"""For a failure that names no node, the minimizer finds one."""

from __future__ import annotations

from inspector.checking.attempt import Attempt
from inspector.device.interface import Device
from inspector.errors import InspectorError
from inspector.findings import Cause, Finding, Phase, Quoted, fault
from inspector.minimizer.minimize import minimized
from inspector.minimizer.search import Settings
from inspector.minimizer.trials import PASS, WRONG

_OPTIONS = ("partitioner", "transform_passes", "compile_specs", "compile_config", "backend_config")


def located(failure: Finding, attempt: Attempt, device: Device) -> Finding:
    """The failure at the smallest subgraph that has it, or as it is if the search finds none."""
    lowering = attempt.lowering
    options = {name: getattr(lowering, name) for name in _OPTIONS} | {"lower": lowering.function}
    settings = Settings("bisect", False, False, None, False, (), None, None, None, None)
    try:
        result = minimized(attempt.programs, None, options, settings, device, unreproduced=tuple)
    except InspectorError:
        return failure
    culprit = next((each for each in result.culprits if each["kind"] != WRONG and each["minimal"]), None)
    if culprit is None:
        return failure
    if failure.code in ("step_failed", "runtime_said"):
        code = "node_stops_lowering" if failure.phase is Phase.LOWER else "node_fails"
        last_cause = failure["text"].text.rpartition("\nCaused by ")[2]
        text = Quoted(" ".join(last_cause.split("\n\n")[0].split())[:300])
        failure = fault(code, Cause.UNSUPPORTED, text=text).with_remedy("replace_operator").at(failure.phase)
    # Of several nodes that only fail together, no single line is to blame.
    source = culprit["source"] if len(culprit["aten_nodes"]) == 1 else None
    found = failure.saying(op=culprit["op"], module=culprit["module"] or "").at(source=source)
    found = attempt.with_oldest_names(found.about(aten_nodes=culprit["aten_nodes"]))
    if result.search.workaround and result.search.workaround.kind == PASS:
        line = f"partitioner = inspector.keep_off(partitioner, {result.nodes_to_keep_off!r})"
        return found.with_remedy("keep_node_off", lines=(line,), tried=1)
    return found.with_remedy("replace_operator")
