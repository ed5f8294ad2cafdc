"""An Ethos-U partitioner that keeps Vela's reports. Each partition's would overwrite the one before."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.exir.backend.backend_details import CompileSpec


class ReportingPartitioner(EthosUPartitioner):  # type: ignore[misc]
    def __init__(self, target: str) -> None:
        super().__init__(EthosUCompileSpec(target, extra_flags=["--verbose-performance"]))
        self._scratch = tempfile.TemporaryDirectory(prefix="etinspect-")
        self._folders: list[Path] = []

    def partition(self, exported_program: Any) -> Any:
        result = super().partition(exported_program)
        for tag, spec in result.partition_tags.items():
            self._folders.append(Path(tempfile.mkdtemp(dir=self._scratch.name)))
            added = {"debug_artifact_path": bytes(self._folders[-1]), "dump_debug_info": b"JSON"}
            specs = [*spec.compile_specs, *(CompileSpec(key, value) for key, value in added.items())]
            result.partition_tags[tag] = type(spec)(spec.backend_id, specs)
        return result

    def reports(self) -> dict[str, bytes]:
        return {
            f"vela_{number}_{name}": path.read_bytes()
            for number, folder in enumerate(self._folders)
            for name in ("per-layer.csv", "debug.json")
            for path in folder.rglob(f"*{name}")
        }
