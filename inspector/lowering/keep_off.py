"""Keeps chosen nodes off a backend, whichever partitioner it has."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import fx
from torch.export import ExportedProgram

from inspector.errors import InspectorError
from inspector.lowering.lower import Lowering
from inspector.lowering.places import operators_in
from inspector.lowering.quiet import quietly
from inspector.lowering.rebuild import root_name


def keep_off(partitioner: Any, nodes: Iterable[str]) -> Any:
    """The partitioner, made to leave these ATen nodes to the portable kernels.

    `partitioner` is one, "xnnpack", a list, or either by method. The result has the same form.
    """
    names = frozenset([nodes] if isinstance(nodes, str) else nodes)
    if isinstance(partitioner, Mapping):
        return {method: keep_off(each, names) for method, each in partitioner.items()}
    with quietly():
        wrapped = [_Excluding(each, names) for each in Lowering(partitioner).partitioners(partitioner)]
    return wrapped if isinstance(partitioner, list | tuple) else next(iter(wrapped), None)


def check_kept_off(partitioner: Any, programs: Collection[ExportedProgram]) -> None:
    """Refuses a name that no method has. A partitioner sees one method at a time, so it can only warn."""
    if isinstance(partitioner, Mapping | list | tuple):
        for each in partitioner.values() if isinstance(partitioner, Mapping) else partitioner:
            check_kept_off(each, programs)
    elif isinstance(partitioner, _Excluding):
        known = {name for program in programs for name in _names_in(program)}
        if unknown := partitioner.names - known:
            raise InspectorError(_no_such_nodes(unknown, known, "the model"))
        partitioner.unseen.clear()


def _names_in(program: ExportedProgram) -> set[str]:
    return set(map(root_name, operators_in(program)))


def _no_such_nodes(unknown: Collection[str], known: Collection[str], where: str) -> str:
    close = difflib.get_close_matches(min(unknown), sorted(known))
    return (
        f"keep_off names {', '.join(map(repr, sorted(unknown)))}, and {where} has no such ATen node. Use "
        f"names from the column aten_nodes{', such as ' + ', '.join(close) if close else ''}."
    )


class _Unknown:
    """Stands in for an operator, as one that no backend supports."""

    __name__ = "kept_off"

    def __init__(self, target: Any) -> None:
        self._target = target

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._target(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_target":
            raise AttributeError(name)
        return getattr(self._target, name)


class _Excluding:
    def __init__(self, partitioner: Any, names: frozenset[str]) -> None:
        self._partitioner, self.names = partitioner, names
        self.unseen = set(names)

    def __getattr__(self, name: str) -> Any:
        if name == "_partitioner":
            raise AttributeError(name)
        return getattr(self._partitioner, name)

    def __repr__(self) -> str:
        return f"keep_off({type(self._partitioner).__name__}, {sorted(self.names)})"

    def __call__(self, program: ExportedProgram) -> Any:
        return self.partition(program)

    def partition(self, program: ExportedProgram) -> Any:
        known = _names_in(program)
        if unknown := self.unseen - known:
            warnings.warn(_no_such_nodes(unknown, known, "this method"), stacklevel=1)
        self.unseen.clear()
        # Removing tags afterwards could leave a partition that feeds itself through the node.
        with self._hidden(program):
            return self._partitioner.partition(program)

    def ops_to_not_decompose(self, program: ExportedProgram) -> tuple[list[Any], Callable[[fx.Node], bool]]:
        """A node that is not decomposed must be delegated, so the nodes that we keep off are decomposed."""
        self.unseen -= _names_in(program)
        ops, accepts = self._partitioner.ops_to_not_decompose(program)
        return ops, lambda node: not self._is_kept(node) and (accepts is None or accepts(node))

    def _is_kept(self, node: fx.Node) -> bool:
        return (
            node.op == "call_function" and hasattr(node.target, "_schema") and root_name(node) in self.names
        )

    @contextmanager
    def _hidden(self, program: ExportedProgram) -> Iterator[None]:
        targets = {node: node.target for node in operators_in(program) if self._is_kept(node)}
        for node, target in targets.items():
            node.target = _Unknown(target)
        try:
            yield
        finally:
            for node, target in targets.items():
                node.target = target
