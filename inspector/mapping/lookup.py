"""Looks up instructions by number, handle, node, module or source line."""

from __future__ import annotations

from dataclasses import dataclass

from inspector.ir.origin import Frame
from inspector.mapping.instructions import InstructionInfo
from inspector.mapping.method import Method


@dataclass(frozen=True)
class Query:
    method: str | None = None
    instruction: int | None = None
    debug_handle: int | None = None
    edge_node: str | None = None
    aten_node: str | None = None
    module: str | None = None
    source: str | None = None

    def fits(self, row: InstructionInfo, method: Method) -> bool:
        # A partition is found by any node in it, and a node by any line of its stack.
        origins = [method.origins[node] for node in row.nodes] if self.module or self.source else []
        return (
            self.method in (None, row.method)
            and self.instruction in (None, row.instruction)
            and self.debug_handle in (None, *row.debug_handles)
            and self.edge_node in (None, *row.edge_nodes)
            and self.aten_node in (None, *row.aten_nodes)
            and (not self.module or any(f"{each.module}.".startswith(f"{self.module}.") for each in origins))
            and (not self.source or any(self._is_at(frame) for each in origins for frame in each.stack))
        )

    def _is_at(self, frame: Frame) -> bool:
        wanted = "/" + (self.source or "").replace("\\", "/").lstrip("/")
        return any(("/" + text.replace("\\", "/")).endswith(wanted) for text in (frame.file, frame.location))
