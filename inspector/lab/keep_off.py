"""Keeps chosen nodes off a backend, whichever partitioner it has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import fx
from torch.export import ExportedProgram

from inspector.lab.lower import Lowering
from inspector.lab.minimizer.rebuild import root_name
from inspector.lab.quiet import quietly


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
        self._partitioner, self._names = partitioner, names

    def __getattr__(self, name: str) -> Any:
        if name == "_partitioner":
            raise AttributeError(name)
        return getattr(self._partitioner, name)

    def __repr__(self) -> str:
        return f"keep_off({type(self._partitioner).__name__}, {sorted(self._names)})"

    def __call__(self, program: ExportedProgram) -> Any:
        return self.partition(program)

    def partition(self, program: ExportedProgram) -> Any:
        # Taking tags away afterwards could leave a partition that feeds itself through the node.
        with self._hidden(program):
            return self._partitioner.partition(program)

    def ops_to_not_decompose(self, program: ExportedProgram) -> tuple[list[Any], Callable[[fx.Node], bool]]:
        """A node that stays whole must be delegated, so ours may not stay whole."""
        ops, accepts = self._partitioner.ops_to_not_decompose(program)
        return ops, lambda node: not self._is_kept(node) and (accepts is None or accepts(node))

    def _is_kept(self, node: fx.Node) -> bool:
        return (
            node.op == "call_function" and hasattr(node.target, "_schema") and root_name(node) in self._names
        )

    @contextmanager
    def _hidden(self, program: ExportedProgram) -> Iterator[None]:
        targets = {node: node.target for node in program.graph.nodes if self._is_kept(node)}
        for node, target in targets.items():
            node.target = _Unknown(target)
        try:
            yield
        finally:
            for node, target in targets.items():
                node.target = target
