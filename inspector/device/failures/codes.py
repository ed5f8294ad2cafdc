"""The runtime's error codes, for a log that has nothing else. The list is `runtime/core/error.h`."""

from __future__ import annotations

import re

from inspector.findings import Cause, Finding, Phase, fault

# By code: its name, what is usually behind it, and the cause and phase where the code alone settles them.
CODES: dict[int, tuple[str, str, Cause | None, Phase | None]] = {
    0x01: ("Internal", "a backend or a kernel failed for a reason of its own", None, None),
    0x02: ("InvalidState", "a .ptd is missing, an input was not set, or an earlier step failed", None, None),
    0x03: ("EndOfMethod", "the method has no more instructions to step through", None, Phase.RUN),
    0x04: ("AlreadyLoaded", "something was loaded twice", None, Phase.LOAD),
    0x10: ("NotSupported", "an input has another size than was exported, or is past its bound", None, None),
    0x11: ("NotImplemented", "the runtime does not implement something that the program uses", None, None),
    0x12: ("InvalidArgument", "a dtype, rank or layout is refused, or an index is out of range", None, None),
    0x13: ("InvalidType", "a value has another type than the program expects", None, None),
    0x14: ("OperatorMissing", "the build has no kernel for an operator of the program", None, Phase.LOAD),
    0x15: (
        "RegistrationExceedingMaxKernels",
        "more kernels are linked than MAX_KERNEL_NUM",
        Cause.BUILD,
        None,
    ),
    0x16: ("RegistrationAlreadyRegistered", "two linked libraries have the same kernel", Cause.BUILD, None),
    0x20: ("NotFound", "a backend is not linked, or a weight is not in the .ptd", None, Phase.LOAD),
    0x21: ("MemoryAllocationFailed", "an allocator that the app gave the runtime is too small", None, None),
    0x22: ("AccessFailed", "a file cannot be opened or read", Cause.FILES, Phase.LOAD),
    0x23: ("InvalidProgram", "the .pte is damaged, or is no program", Cause.FILES, Phase.LOAD),
    0x24: (
        "InvalidExternalData",
        "the .ptd is missing, damaged or another program's",
        Cause.FILES,
        Phase.LOAD,
    ),
    0x25: ("OutOfResources", "the runtime ran out of a resource", None, None),
    0x30: ("DelegateInvalidCompatibility", "a backend cannot run what was compiled for it", None, Phase.LOAD),
    0x31: ("DelegateMemoryAllocationFailed", "a backend ran out of memory", None, None),
    0x32: ("DelegateInvalidHandle", "a backend was called without being initialized", None, None),
}
# The bindings print a hexadecimal code as `0x:14`.
_NUMBER = r"(?:0x:?([0-9a-f]{1,8})|(\d{1,2}))(?![\w.]\w|\w)"
_ALONE = re.compile(rf"(?:(?:error|status|code)[ :=]*)*{_NUMBER}\.?", re.IGNORECASE)
_IN_A_LINE = re.compile(rf"\b(?:error|status|code)[ :=(]{{1,3}}{_NUMBER}", re.IGNORECASE)
# Other programs print codes too, so the line must show that this one is ExecuTorch's.
_FROM_EXECUTORCH = re.compile(
    r"executorch|method->|\.pte\b|(?:load(?:ing)?|execut\w+) (?:of )?(?:method|program|forward)|"
    r"method '?forward|forward\(\)",
    re.IGNORECASE,
)


def code_finding(text: str) -> Finding | None:
    """For the last code in the text that is surely the runtime's."""
    lines = (line for line in reversed(text.splitlines()) if _FROM_EXECUTORCH.search(line))
    for found in filter(None, (_ALONE.fullmatch(text.strip()), *map(_IN_A_LINE.search, lines))):
        code = int(found[1], 16) if found[1] else int(found[2])
        if code in CODES:
            name, meaning, cause, phase = CODES[code]
            bare = fault("error_code", cause, number=code, name=name, meaning=meaning)
            return bare.with_remedy("get_the_log").at(phase)
    return None
