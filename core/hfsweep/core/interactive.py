"""The id of a class that has no file of its own: one from a notebook, a script or a function."""

import ast
import hashlib
import inspect
import pickle
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.plugin_source import canonical, refreshed

COLLECTING = {"append", "add", "extend", "update", "write"}


def is_interactive(thing: Any) -> bool:
    module = sys.modules.get(thing.__module__)
    has_file = thing.__module__ != "__main__" and getattr(module, "__file__", None)
    return not has_file or "<locals>" in thing.__qualname__


def fingerprint(cls: object) -> str:
    """Of its code and defaults, and of the functions, classes and values that these name."""
    return digest(_describe(cls, set()))


def _describe(value: Any, seen: set[int]) -> object:
    describe = partial(_describe, seen=seen)
    if isinstance(value, str | bytes | int | float | complex | None):
        return repr(value)
    if isinstance(value, ModuleType):
        if not _is_users(value.__name__) or value.__name__ == "__main__":
            return value.__name__
        if not getattr(value, "__file__", None):  # a folder of modules, which are its attributes
            return describe({k: v for k, v in vars(value).items() if isinstance(v, ModuleType)})
        return sorted(file.meaning for file in refreshed(value))
    if isinstance(value, staticmethod | classmethod):
        return describe(value.__func__)
    if isinstance(value, property | cached_property):
        return describe(value.fget if isinstance(value, property) else value.func)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        return [array.shape, hashlib.sha256(content).hexdigest()]
    if id(value) in seen:
        return "again"
    seen = seen | {id(value)}
    describe = partial(_describe, seen=seen)
    if isinstance(value, type | FunctionType) and not _is_users(value.__module__):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, type):
        return [value.__name__, describe(value.__bases__), describe(_members(value))]
    if isinstance(value, FunctionType):
        code, named = _code_and_names(value)
        return [code, describe([value.__defaults__, value.__kwdefaults__, named])]
    if isinstance(value, Mapping):
        return [[describe(key), describe(each)] for key, each in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        items = [describe(each) for each in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=digest)
    if isinstance(value, partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return describe([value.__func__, value.__self__])
    if getattr(value, "__dict__", None) or _is_users(type(value).__module__):
        slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
        return describe([type(value), getattr(value, "__dict__", slots)])
    try:
        return hashlib.sha256(pickle.dumps(value, protocol=5)).hexdigest()
    except Exception:  # a lock or an open file, which decides no result
        return type(value).__name__


def _is_users(module: str) -> bool:
    """A library's code counts by its name."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    package = str(module).partition(".")[0]
    library = package in (*sys.stdlib_module_names, "hfsweep") or "-packages" in file
    return module == "__main__" or not library


def _members(cls: type) -> dict[str, object]:
    machinery = ("_abc_", "model_config", "model_post_init")
    members = {
        name: value
        for name, value in vars(cls).items()
        if not name.startswith(machinery)
        and (not name.startswith("__") or isinstance(value, FunctionType))
    }
    if issubclass(cls, BaseModel):
        members |= {
            name: field.default_factory or field.get_default()
            for name, field in cls.model_fields.items()
        }
        members |= {
            name: each.default_factory or each.get_default()
            for name, each in cls.__private_attributes__.items()
        }
    return members


def _code_and_names(function: FunctionType) -> tuple[object, dict[str, object]]:
    compiled = list(_nested(function.__code__))
    named = {
        name: function.__globals__[name]
        for code in compiled
        for name in code.co_names
        if name in function.__globals__
    }
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    try:
        named |= {name: cell.cell_contents for name, cell in cells}
    except ValueError:
        raise InputError(
            f"{function.__qualname__} uses a variable that has no value yet. Define that "
            "variable before you run the sweep."
        ) from None
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
    except (OSError, SyntaxError):
        tree = None
    # A prompt keeps no source, and a module's file may have been edited since it was imported.
    if tree is None or not is_interactive(function):
        constants = [
            [repr(c) for c in code.co_consts if type(c) is not CodeType] for code in compiled
        ]
        code = [(code.co_code.hex(), code.co_names) for code in compiled]
        return [code, constants], named | (_imported_inside(tree) if tree else {})
    named |= _imported_inside(tree)
    # What it only writes to is its output, not its input.
    uses = Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    logs = {name for name, count in Counter(_collected(tree)).items() if count == uses[name]}
    return canonical(tree), {name: value for name, value in named.items() if name not in logs}


def _imported_inside(tree: ast.AST) -> dict[str, object]:
    """The user's own modules that a function imports when it is called."""
    names = [a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names]
    names += [n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and n.module]
    found: dict[str, object] = {}
    for name in names:
        with suppress(ImportError):
            if _is_users((module := import_module(name)).__name__):
                found[f"import {name}"] = module
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _collected(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in COLLECTING:
                yield name
