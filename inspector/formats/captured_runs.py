"""The file in which `capture` keeps each run's method, inputs and eager outputs. It is a `torch.save`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted, remark
from inspector.formats.source import Source
from inspector.formats.stored_findings import read_findings, stored_findings
from inspector.formats.tensors.torch_file import is_torch_file, read_torch_file

FORMAT = "etinspect.runs"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class CapturedRun:
    method: str
    inputs: tuple[Any, ...]
    # What the module returned in eager PyTorch. Version 1 of the file has none.
    outputs: tuple[Any, ...] | None = None
    # What the program returned without its exposed values, where it has some.
    plain_outputs: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class RanOn:
    """Where a program ran. What is not known is `None` or empty."""

    # As `device=` names it.
    device: str
    architecture: str
    features: tuple[str, ...] = ()
    threads: int | None = None
    # Of ExecuTorch.
    release: str | None = None
    is_emulated: bool = False
    # The most memory that the runner's process held.
    peak_bytes: int | None = None
    # How many rounds of the runs came before the timed ones. `None` where nothing was timed.
    warmup: int | None = None

    @property
    def notes(self) -> list[Finding]:
        """Why its times must not be taken at face value."""
        if self.is_emulated:
            return [remark("ran_on_emulator", device=Quoted(self.device))]
        return [remark("timings_are_cold")] if self.warmup == 0 else []


@dataclass(frozen=True)
class CapturedRuns:
    name: str
    runs: tuple[CapturedRun, ...]
    # The inputs are certain only for the dump that was written with them.
    dump_digest: str
    # Of the other files that `capture` wrote, by name.
    digests: Mapping[str, str]
    ran_on: RanOn | None = None
    # What `capture` changed so that the model would lower and run, which the user's own script lacks.
    repairs: tuple[Finding, ...] = ()

    @property
    def awaits_dump(self) -> bool:
        """Whether it was written without a dump. One that is added later may or may not be of these runs."""
        return self.dump_digest == digest(b"")

    @property
    def notes(self) -> list[Finding]:
        return self.ran_on.notes if self.ran_on else []


def digest(dump: bytes | memoryview) -> str:
    return hashlib.sha256(dump).hexdigest()


def to_document(
    runs: Sequence[CapturedRun], dump: bytes, ran_on: RanOn | None = None, repairs: Sequence[Finding] = ()
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "dump_sha256": digest(dump),
        "runs": [
            {"method": run.method, "inputs": list(run.inputs), "outputs": run.outputs and list(run.outputs)}
            | ({"plain_outputs": list(run.plain_outputs)} if run.plain_outputs else {})
            for run in runs
        ],
        "ran_on": ran_on and asdict(ran_on),
        "repairs": stored_findings(repairs),
    }


def is_captured_runs(source: Source) -> bool:
    return is_torch_file(source) and FORMAT.encode() in bytes(source.data[:512])


def read_captured_runs(source: Source) -> CapturedRuns:
    document = read_torch_file(source)
    try:
        if document["format_version"] > FORMAT_VERSION:
            raise InspectorError(
                f"{source.name} was written by a newer etinspect. Upgrade, or remove the file."
            )
        runs = tuple(
            CapturedRun(
                str(run["method"]),
                tuple(run["inputs"]),
                *(tuple(run.get(key) or ()) or None for key in ("outputs", "plain_outputs")),
            )
            for run in document["runs"]
        )
        return CapturedRuns(
            source.name,
            runs,
            str(document["dump_sha256"]),
            dict(document.get("files", {})),
            _ran_on(document.get("ran_on")),
            read_findings(document.get("repairs")),
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InspectorError(
            f"{source.name} is damaged: it lists no runs. Capture the model again."
        ) from None


def _ran_on(stored: Any) -> RanOn | None:
    """The runs are of use without it, so an entry that is damaged counts as absent."""

    def optional(key: str, kind: type) -> Any:
        return None if stored.get(key) is None else kind(stored[key])

    try:
        return RanOn(
            str(stored["device"]),
            str(stored["architecture"]),
            tuple(map(str, stored["features"])),
            optional("threads", int),
            optional("release", str),
            bool(stored["is_emulated"]),
            optional("peak_bytes", int),
            optional("warmup", int),
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
