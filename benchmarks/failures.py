"""How often `check` names the right line and cause, and how often ExecuTorch's own message has the line.

python -m benchmarks.failures [development | held-out]
"""

import contextlib
import gc
import inspect
import io
import re
import sys
from collections import Counter

import torch

import inspector
from benchmarks.failing_models import DEVELOPMENT, HELD_OUT
from inspector.device.errors import RunError
from inspector.device.host import Host
from inspector.device.session import DeviceSession
from inspector.errors import summary
from inspector.formats.captured_runs import CapturedRun
from inspector.lowering.lower import Lowering
from inspector.lowering.quiet import quietly


def truth(case):
    lines, first = inspect.getsourcelines(case.forward)
    marks = ((number, re.search(r"  # (\w+)$", text)) for number, text in enumerate(lines, first))
    return next((number, found[1]) for number, found in marks if found)


def plain_message(case):
    """What ExecuTorch says without us, with the runtime's log. `None` if the model does not fail."""
    try:
        with quietly():
            shapes = case.options.get("dynamic_shapes")
            exported = torch.export.export(case.model(), case.runs[0], dynamic_shapes=shapes)
            manager = Lowering(case.options.get("partitioner"))({"forward": exported}, record=False)
        with DeviceSession(Host(), manager.buffer) as session:
            session.run([CapturedRun("forward", each) for each in case.runs])
    except RunError as error:
        return error.log
    except Exception as error:
        return f"{error}{summary(error)}"
    return None


def outcome(case, line, cause):
    try:
        document = inspector.check(case.model(), case.runs, **case.options).to_dict()
    except Exception as error:
        return "raised", summary(error)[:200]
    blockers = [document["findings"][each["finding"]] for each in document["blockers"]]
    said = [(each["code"], each["cause"], each["source"]) for each in blockers]
    wanted = f"{inspect.getsourcefile(case.forward)}:{line}"
    if any(source not in (None, wanted) for _, _, source in said):
        return "wrong line", said
    if any(each[1:] == (cause, wanted) for each in said):
        return "right", [code for code, _, _ in said]
    return "wrong cause" if any(source for _, _, source in said) else "no line", said


def main(halves):
    gc.set_threshold(200_000)
    for half in halves:
        counts = Counter()
        for case in {"development": DEVELOPMENT, "held-out": HELD_OUT}[half]:
            line, cause = truth(case)
            # Export prints the partial graph of a model that fails.
            with contextlib.redirect_stderr(io.StringIO()):
                message = plain_message(case)
                result, detail = ("does not fail", "") if message is None else outcome(case, line, cause)
            has_line = bool(message and re.search(rf'failing_models\.py(", line |:){line}\b', message))
            counts.update([result, *["plain ExecuTorch has the line"] * has_line])
            print(
                f"{case.forward.__name__:<22} {result:<14} plain has the line: {has_line!s:<6} {detail}",
                flush=True,
            )
        print(half, dict(counts), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["development", "held-out"])
