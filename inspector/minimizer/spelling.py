"""Spells partitioners, passes and functions as Python source, so that a script can make them again.

What an installed library defines is imported. What the user defines is copied, with all that it refers to.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import inspect
import io
import math
import pickle
import symtable
import sys
import sysconfig
import textwrap
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_LIBRARIES = ("torch", "torchao", "executorch", "numpy")


class UnspellableError(Exception):
    pass


class Speller:
    def __init__(self) -> None:
        self.imports = dict.fromkeys(["import torch"])
        self.definitions: list[str] = []
        self._bound: dict[str, Any] = {}

    def spell(self, value: Any) -> str:
        if type(value) in (list, tuple, set, frozenset):
            items = "".join(f"{self.spell(item)}, " for item in value)
            forms: dict[type, str] = {
                list: f"[{items[:-2]}]",
                tuple: f"({items[:-2]}{',' * (len(value) == 1)})",
            }
            return forms.get(type(value), f"{type(value).__name__}([{items[:-2]}])")
        if type(value) is dict:
            return "{" + ", ".join(f"{self.spell(k)}: {self.spell(v)}" for k, v in value.items()) + "}"
        if isinstance(value, enum.Enum):
            return f"{self.spell(type(value))}.{value.name}"
        if isinstance(value, functools.partial):
            return self._call(functools.partial, (value.func, *value.args), value.keywords)
        if isinstance(value, types.MethodType):
            return f"{self.spell(value.__self__)}.{value.__name__}"
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return self._named(value)
        return self._atom(value) or self._instance(value)

    def _atom(self, value: Any) -> str | None:
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, bool | int | float | str | bytes | None | torch.dtype | torch.memory_format):
            return repr(value)
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return f"torch.ops.{value}"
        if isinstance(value, torch.Tensor):
            return f"torch.tensor({self.spell(value.tolist())}, dtype={value.dtype})"
        if type(value).__module__.startswith("executorch.exir.dialects"):
            self.imports["from executorch.exir.dialects._ops import ops as exir_ops"] = None
            if isinstance(value, types.ModuleType):
                return value.__name__.replace("exir.ops", "exir_ops")
            return f"exir_ops.edge.{value.__name__}"
        if isinstance(value, types.ModuleType):
            if not _is_library(value.__name__):
                raise UnspellableError(f"it uses the module {value.__name__}")
            self.imports["import importlib"] = None
            return f"importlib.import_module({value.__name__!r})"
        return None

    def _call(self, function: Any, args: Any, keywords: Mapping[str, Any]) -> str:
        spelled = [*map(self.spell, args), *(f"{name}={self.spell(each)}" for name, each in keywords.items())]
        return f"{self.spell(function)}({', '.join(spelled)})"

    def _instance(self, value: Any) -> str:
        """Writes a constructor call, if the object's attributes as arguments give an equal object."""
        kind = type(value)
        with contextlib.suppress(TypeError, ValueError, AttributeError):
            keywords = dict(_constructor_arguments(value))
            is_pass = any(each.__name__ == "PassBase" for each in kind.__mro__)
            if _state(kind(**keywords), is_pass) == _state(value, is_pass):
                return self._call(kind, (), keywords)
        try:
            if not _is_library(kind.__module__):
                raise UnspellableError(f"the arguments of {kind.__name__} cannot be told from its attributes")
            content = _pickled(value)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise UnspellableError(f"a {kind.__name__} cannot be copied: {error}") from None
        self.imports["import pickle"] = None
        return f"pickle.loads({content!r})"

    def _named(self, value: Any) -> str:
        name: str = value.__name__
        if value.__module__ == "builtins":
            return name
        if _is_library(value.__module__) and getattr(sys.modules[value.__module__], name, None) is value:
            self.imports[f"from {value.__module__} import {name}"] = None
            return name
        if value.__module__.partition(".")[0] == "inspector":
            raise UnspellableError(f"{name} is part of etinspect")
        if name == "<lambda>" or self._claim(name, value):
            source = _source(value)
            for used, each in _references(value, source).items():
                self._bind(used, each)
            if name == "<lambda>":
                return source
            self.definitions.append(source)
        return name

    def _claim(self, name: str, value: Any) -> bool:
        is_new = name not in self._bound
        if self._bound.setdefault(name, value) is not value:
            raise UnspellableError(f"the name {name} stands for two things")
        return is_new

    def _bind(self, name: str, value: Any) -> None:
        if isinstance(value, types.ModuleType) and _is_library(value.__name__):
            self.imports[f"import {value.__name__}" + f" as {name}" * (name != value.__name__)] = None
        elif (spelled := self.spell(value)) != name and self._claim(name, value):
            self.definitions.append(f"{name} = {spelled}")


def _pickled(value: Any) -> bytes:
    content = io.BytesIO()
    pickler = pickle.Pickler(content)
    # Every partitioner holds a read-only mapping, which pickle refuses.
    pickler.dispatch_table = {types.MappingProxyType: lambda view: (dict, (dict(view),))}
    pickler.dump(value)
    return content.getvalue()


def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    installed = file.startswith(sysconfig.get_path("purelib")) and top != "inspector"
    return top in _LIBRARIES or top in sys.stdlib_module_names or installed


def _constructor_arguments(value: Any) -> Iterator[tuple[str, Any]]:
    for name, parameter in inspect.signature(type(value)).parameters.items():
        for attribute in (name, f"_{name}"):
            held = vars(value).get(attribute, parameter.default)
            if held is not parameter.default and _state(held) != _state(parameter.default):
                yield name, held
                break


def _state(value: Any, is_pass: bool = False, depth: int = 5) -> Any:
    """What is compared of two objects. A pass keeps its last tracer, and a partitioner its last program."""
    if isinstance(value, bool | int | float | str | bytes | enum.Enum | type | torch.dtype):
        return value
    if isinstance(value, Mapping) and depth:
        return {str(key): _state(item, depth=depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_state(item, depth=max(depth - 1, 0)) for item in value]
    if not depth or not hasattr(value, "__dict__") or hasattr(value, "_schema"):
        return getattr(value, "__name__", None)
    scratch = ("interpreter", "tracer", "fake_tensor_mode", "node_debug_str", "_initialized") * is_pass
    return _state({key: item for key, item in vars(value).items() if key not in scratch}, depth=depth - 1)


def _functions(value: Any) -> list[types.FunctionType]:
    members = vars(value).values() if isinstance(value, type) else [value]
    unwrapped = [inspect.unwrap(getattr(each, "fget", each)) for each in members]
    return [each for each in unwrapped if isinstance(each, types.FunctionType)]


def _source(value: Any) -> str:
    """Found through a function's code, since a notebook's classes have no file of their own."""
    try:
        code = next((f.__code__ for f in _functions(value) if f.__code__.co_filename != "<string>"), None)
        if code is None:
            return textwrap.dedent(inspect.getsource(value))
        lines = inspect.findsource(code)[0]
        tree = ast.parse("".join(lines))
    except (OSError, TypeError, SyntaxError):
        raise UnspellableError(f"the source of {value.__name__} is not available") from None
    found = [
        (first, node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda | ast.FunctionDef | ast.ClassDef)
        and getattr(node, "name", "<lambda>") == value.__name__
        and (first := min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))))
        <= code.co_firstlineno
        and code.co_firstlineno <= (node.end_lineno or 0)
    ]
    if len(found) != 1:
        raise UnspellableError(f"the source of {value.__name__} cannot be singled out")
    return ast.unparse(found[0][1])


def _references(value: Any, source: str) -> dict[str, Any]:
    """The globals, and the variables of enclosing functions, that the source reads."""
    scope = dict(vars(sys.modules[value.__module__])) if value.__module__ in sys.modules else {}
    scope |= {base.__name__: base for base in getattr(value, "__bases__", ())}
    for function in _functions(value):
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = function.__globals__ | scope | {name: cell.cell_contents for name, cell in cells}
    tables, names = [symtable.symtable(source, "<source>", "exec")], dict[str, None]()
    while tables:
        table = tables.pop()
        tables += table.get_children()
        names |= dict.fromkeys(
            s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()
        )
    return {name: scope[name] for name in names if name in scope and name != "__class__"}
