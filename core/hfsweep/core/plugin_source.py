"""The source files that a plug-in's results depend on. What is hashed is what runs."""

import ast
import importlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import psutil

from hfsweep.core.hashing import digest


class SourceFile(NamedTuple):
    module: str
    path: Path
    content: bytes

    @property
    def root(self) -> Path:
        """The folder from which it is imported."""
        return self.path.parents[self.module.count(".") + (self.path.name == "__init__.py")]

    @property
    def installed(self) -> bool:
        return self.root.name in ("site-packages", "dist-packages")

    @property
    def meaning(self) -> str:
        """A hash that comments, docstrings and formatting do not change."""
        return digest(canonical(ast.parse(self.content)))


_imported: dict[str, list[SourceFile]] = {}  # by plug-in module, as they were when it was imported
_executed: dict[Path, bytes] = {}


def import_as_on_disk(name: str) -> ModuleType:
    """Import a module, again if it has been edited since, and remember the source that ran."""
    while True:
        files = _read(name)
        if not files or files[0].installed:
            return importlib.import_module(name)
        if _imported.get(name, files) != files or any(map(_is_stale, files)):
            for file in files:
                sys.modules.pop(file.module, None)
        for file in files:
            if file.module not in sys.modules:
                _forget_bytecode(file)
        module = importlib.import_module(name)
        _imported[name] = files
        _executed.update({file.path: file.content for file in files})
        if _read(name) == files:
            return module


def sources_of(module: str) -> list[SourceFile]:
    """Its own, and all that it imports, even inside a function, from its package or from beside it."""
    own = getattr(sys.modules.get(module), "__file__", None)
    remembered = _imported.get(module)
    return remembered if remembered and str(remembered[0].path) == own else _read(module)


def refreshed(module: ModuleType) -> list[SourceFile]:
    """Load a module's edits into the object that a notebook holds already. Gives its source."""
    files = _read(module.__name__)
    if any(map(_is_stale, files)):
        for file in reversed(files):  # what it imports comes first
            if loaded := module if file is files[0] else sys.modules.get(file.module):
                sys.modules[file.module] = loaded
                _forget_bytecode(file)
                importlib.reload(loaded)
    _executed.update({file.path: file.content for file in files})
    return files


def _forget_bytecode(file: SourceFile) -> None:
    """Python's cache misses an edit within a second."""
    with suppress(OSError):
        Path(cache_from_source(str(file.path))).unlink()


def _is_stale(file: SourceFile) -> bool:
    loaded = sys.modules.get(file.module)
    if loaded is None:
        return False
    if getattr(loaded, "__file__", None) != str(file.path):  # one of that name from another folder
        return True
    if file.path in _executed:
        return _executed[file.path] != file.content
    return bool(file.path.stat().st_mtime > psutil.Process().create_time())  # the user imported it


def _read(module: str) -> list[SourceFile]:
    path = _locate(module)
    if not path:
        return []
    own = SourceFile(module, path, path.read_bytes())
    found, package = {module: own}, module.partition(".")[0]
    waiting = list(_imports(own))
    while waiting:
        name = waiting.pop()
        top, stem = name.partition(".")[0], own.root.joinpath(*name.split("."))
        is_ours = top == package or not (own.installed or top == "hfsweep")
        path = next(filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py"))), None)
        if is_ours and path and name not in found:
            found[name] = SourceFile(name, path, path.read_bytes())
            waiting += _imports(found[name])
    return list(found.values())


def _locate(module: str) -> Path | None:
    """Where an import would find it now, which need not be where an earlier one did."""
    importlib.invalidate_caches()
    for entry in sys.path:
        stem = Path(entry).absolute().joinpath(*module.split("."))
        for path in (stem / "__init__.py", Path(f"{stem}.py")):
            if path.is_file():
                return path
    origin = getattr(sys.modules.get(module), "__file__", None)
    origin = origin or getattr(find_spec(module), "origin", None)
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


def _imports(file: SourceFile) -> Iterator[str]:
    package = file.module if file.path.name == "__init__.py" else file.module.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.content, file.path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def canonical(node: object) -> object:
    """A syntax tree as JSON. Empty fields are left out, as Python's versions add such."""
    if isinstance(node, list):
        return [canonical(each) for each in node if not _does_nothing(each)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: canonical(value) for name, value in ast.iter_fields(node)}
    return [type(node).__name__, {k: v for k, v in fields.items() if v not in (None, [])}]


def _does_nothing(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)
