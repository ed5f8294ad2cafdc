"""The ETRecord: a zip of graphs, weights and maps. A graph is parsed when it is first asked for."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted
from inspector.formats.archive import Archive, is_zip
from inspector.formats.exported_json import (
    KNOWN_SCHEMA_MAJOR,
    MALFORMED,
    merged_tensors,
    read_exported,
    schema_major,
)
from inspector.formats.source import Source, file_note
from inspector.formats.tensors.torch_file import read_torch_file
from inspector.ir.graph import ExportedGraph

ATEN = "exported_program"
EDGE = "edge_dialect_exported_program"
TRANSFORMED = "edge_after_transform"
# `capture` keeps every method's ATen graph under this name; ExecuTorch keeps that of `forward` alone.
CAPTURED_ATEN = "etinspect_aten"
MAX_JSON_BYTES = 2**29
_IDENTIFIER = "ETRECORD_V"


@dataclass(frozen=True)
class Delegate:
    backend: str
    # The backend's own identifiers, always as text, and the handles that each covers.
    identifiers: Mapping[str, tuple[int, ...]]
    output_count: int | None


@dataclass(frozen=True)
class MethodMaps:
    """By instruction. A delegate lists one handle for each of its nodes, in its own order."""

    handles: Mapping[int, tuple[int, ...]]
    delegates: Mapping[int, Delegate]


def is_record(source: Source) -> bool:
    if not is_zip(source):
        return False
    # The identifier comes first, so that a record is still recognized when it is cut off.
    if bytes(source.data[30:40]) == _IDENTIFIER.encode():
        return True
    try:
        return any(name.startswith(_IDENTIFIER) for name in Archive(source).names)
    except InspectorError:
        return False


class Record:
    def __init__(self, source: Source) -> None:
        self.source, self.name = source, source.name
        self.notes: list[Finding] = []
        self._archive = Archive(source)
        self._graphs: dict[str, ExportedGraph] = {}
        if _IDENTIFIER + "0" not in self._archive:
            self._note("newer_record")
        self.graph_names = [name for name in self._archive.names if name + "_state_dict" in self._archive]
        try:
            self.export_graph_id = self._json("export_graph_id", None)
            self.maps = self._read_maps()
        except MALFORMED as error:
            raise self._malformed("its instruction maps", error) from None
        self.methods = [name.partition("/")[2] for name in self.graph_names if name.startswith(EDGE + "/")]
        if EDGE in self.graph_names:
            # Up to ExecuTorch 1.0 a record has one edge graph, which does not name its method.
            self.methods = ["forward" if "forward" in self.maps or not self.maps else next(iter(self.maps))]
        if not self.methods:
            raise InspectorError(
                f"{self.name} holds no edge graph. Write it again with generate_etrecord=True."
            )

    def graph(self, name: str) -> ExportedGraph:
        if name not in self.graph_names:
            raise InspectorError(f"{self.name} has no graph {name!r}. It has: {', '.join(self.graph_names)}.")
        if name not in self._graphs:
            try:
                self._graphs[name] = self._read_graph(name)
            except MALFORMED as error:
                raise self._malformed(f"graph {name!r}", error) from None
        return self._graphs[name]

    def stage_names(self, method: str) -> dict[str, str]:
        """The graphs of a method that exist, of "aten", "edge" and "transformed", in that order."""
        single = method == "forward" or len(self.methods) == 1
        wanted = {
            "aten": [f"{CAPTURED_ATEN}/{method}", *[ATEN] * single],
            "edge": [f"{EDGE}/{method}", EDGE],
            "transformed": [f"{TRANSFORMED}/{method}"],
        }
        found = {
            stage: [name for name in names if name in self.graph_names] for stage, names in wanted.items()
        }
        return {stage: names[0] for stage, names in found.items() if names}

    def aten_graph(self, method: str) -> ExportedGraph | None:
        name = self.stage_names(method).get("aten")
        return self.graph(name) if name else None

    def device_graph(self, method: str) -> ExportedGraph:
        """The last graph recorded, which is what the device is held to."""
        return self.graph(list(self.stage_names(method).values())[-1])

    def representative_inputs(self) -> Any:
        return self._tensors("representative_inputs")

    def reference_outputs(self) -> Any:
        return self._tensors("reference_outputs")

    def _read_graph(self, name: str) -> ExportedGraph:
        document = self._json(name, None)
        if schema_major(document) > KNOWN_SCHEMA_MAJOR:
            self._note("newer_graphs")
        stores = [name + suffix for suffix in ("_state_dict", "_constants") if name + suffix in self._archive]
        maps = self.maps.get(name.partition("/")[2] or self.methods[0])
        return read_exported(
            name,
            document,
            lambda: merged_tensors([self._archive.member(store) for store in stores]),
            lambda: self._tensors(name + "_example_inputs"),
            handles=maps.handles if maps else None,
        )

    def _read_maps(self) -> dict[str, MethodMaps]:
        delegate_maps = self._json("delegate_map", {})
        output_counts = self._json("instruction_id_to_num_outs_map", {})
        maps = {}
        for method, handles in self._json("debug_handle_map", {}).items():
            counts = output_counts.get(method, {})
            delegates = {
                int(key): Delegate(
                    str(entry["name"]),
                    {name: _handles(covered) for name, covered in (entry["delegate_map"] or {}).items()},
                    int(counts[key]) if key in counts else None,
                )
                for key, entry in delegate_maps.get(method, {}).items()
            }
            by_instruction = dict.fromkeys(delegates, ()) | {int(k): _handles(v) for k, v in handles.items()}
            maps[method] = MethodMaps(dict(sorted(by_instruction.items())), delegates)
        return maps

    def _json(self, member: str, absent: Any) -> Any:
        if member not in self._archive:
            return absent
        if self._archive.size(member) > MAX_JSON_BYTES:
            raise ValueError(f"{member} is over the limit of {MAX_JSON_BYTES:,} bytes")
        return json.loads(bytes(self._archive.member(member).data))

    def _tensors(self, member: str) -> Any:
        if member not in self._archive or not self._archive.size(member):
            return None
        try:
            return read_torch_file(self._archive.member(member), verify=False)
        except InspectorError as error:
            self._note("skipped_member", cause=Quoted(str(error)))
            return None

    def _note(self, code: str, **data: Any) -> None:
        if (note := file_note(code, self.name, **data)) not in self.notes:
            self.notes.append(note)

    def _malformed(self, part: str, error: Exception) -> InspectorError:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)
        return InspectorError(
            f"{self.name} is damaged: {part} cannot be read ({cause[:200]}). Write the record again."
        )


def _handles(value: Any) -> tuple[int, ...]:
    return tuple(map(int, value)) if isinstance(value, list) else (int(value),)
