"""What a plug-in loads beyond the imports that its text shows, found by watching it work.

It is watched in a copy of this process, which imports it anew. So no cache hides a file, and
nothing that it does there, not even a crash, touches the caller.
"""

import hashlib
import importlib
import json
import os
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import FrameType
from typing import IO, Any, NamedTuple

import psutil

from hfsweep.core.interactive import is_interactive
from hfsweep.core.plugin_source import SourceFile, sources_of

MOST_KEPT = 16 << 20  # bytes of a file that is copied for the workers
FAULT = -1  # in place of a subject's index
SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "~/.cache")
NOT_USERS = tuple(
    os.path.expanduser(folder) + os.sep
    for folder in (*SYSTEM, sysconfig.get_path("stdlib"), *sys.modules["hfsweep"].__path__)
)


class LoadedFile(NamedTuple):
    path: Path
    module: str  # empty for data
    name: str  # its path from the plug-in's folder, if it lies below that
    content: bytes | None  # None if it is large, or installed
    meaning: str  # empty for a module without code


class Subject(NamedTuple):
    plugin: Any  # a class or a function
    use: Callable[[Any], object]  # it is given the plug-in as that was imported anew


_loaded: dict[str, tuple[LoadedFile, ...]] = {}
_sources: dict[str, list[SourceFile]] = {}
_stamps: dict[Path, object] = {}  # of the files, as this process's modules have seen them


def loaded_by(plugin: Any) -> tuple[LoadedFile, ...]:
    """When it was last watched."""
    return _loaded.get(_key(plugin), ())


def watch(subjects: Sequence[Subject], seconds: float) -> bool:
    """True if what was made from these plug-ins so far is out of date."""
    if not subjects:
        return False
    before = dict(_loaded)
    found = _watched_apart(subjects, seconds)
    for index, (plugin, _) in enumerate(subjects):
        own = [] if is_interactive(plugin) else sources_of(plugin.__module__)
        paths = {Path(path): module for path, module in found.get(index, {}).items()}
        further = sorted(paths.keys() - {file.path for file in own})
        _sources[key := _key(plugin)] = own
        _loaded[key] = tuple(_read(path, paths[path], own) for path in further if path.is_file())
    is_stale = forget_changed([_key(plugin) for plugin, _ in subjects])
    return is_stale or any(before.get(key, ()) != files for key, files in _loaded.items())


def forget_changed(keys: Sequence[str] | None = None) -> bool:
    """Have a plug-in imported again if a file that it loads has changed. True if one has."""
    chosen = {key: _loaded[key] for key in (_loaded if keys is None else keys)}
    changed = {file.path for files in chosen.values() for file in files if _is_stale(file)}
    _stamps.update({file.path: _stamp(file.path) for files in chosen.values() for file in files})
    for key, files in chosen.items():
        if changed.isdisjoint(file.path for file in files):
            continue
        modules = {file.module: file.path for file in files if file.module}
        for module, path in (modules | {file.module: file.path for file in _sources[key]}).items():
            if keys or getattr(sys.modules.get(module), "__file__", None) == str(path):
                with suppress(OSError):  # Python's cache misses an edit within a second
                    os.unlink(cache_from_source(str(path)))
                for name in [n for n in list(sys.modules) if f"{n}.".startswith(f"{module}.")]:
                    del sys.modules[name]
    return bool(changed)


def _key(plugin: Any) -> str:
    file = getattr(sys.modules.get(plugin.__module__), "__file__", "")
    return f"{file}:{plugin.__qualname__}"


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        return (stat := path.stat()).st_ctime_ns, stat.st_size, stat.st_ino
    return None


def _is_stale(file: LoadedFile) -> bool:
    if getattr(sys.modules.get(file.module), "__file__", str(file.path)) != str(file.path):
        return True  # one of that name from another folder
    if file.path in _stamps:
        return _stamps[file.path] != _stamp(file.path)
    return bool(file.path.stat().st_ctime > psutil.Process().create_time())


def _read(path: Path, module: str, own: list[SourceFile]) -> LoadedFile:
    is_below = own and not own[0].installed and path.is_relative_to(own[0].root)
    name = path.relative_to(own[0].root).as_posix() if is_below else ""
    content = path.read_bytes() if path.stat().st_size <= MOST_KEPT else None
    if path.suffix == ".py" and content is not None:
        with suppress(SyntaxError):
            meaning = SourceFile(module, path, content).meaning
            is_empty = meaning == SourceFile(module, path, b"").meaning
            return LoadedFile(path, module, name, content, "" if is_empty else meaning)
    with path.open("rb") as file:
        meaning = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return LoadedFile(path, module, name, content, meaning)


def _watched_apart(subjects: Sequence[Subject], seconds: float) -> dict[int, dict[str, str]]:
    """By a subject's index: the paths that it read, each with its module's name if it is one."""
    with tempfile.TemporaryFile("w+") as notes:
        if not (pid := os.fork()):
            try:
                _watch_here(subjects, notes)
            except Exception:  # ours, as a plug-in's are passed over; silence would mean stale ids
                print(json.dumps([FAULT, traceback.format_exc()]), file=notes, flush=True)
            finally:
                os._exit(0)
        child = psutil.Process(pid)
        try:
            with suppress(psutil.TimeoutExpired):  # the sweep will find out why it hangs
                child.wait(seconds)
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()
                child.wait()
        notes.seek(0)
        found = dict(json.loads(line) for line in notes if line.endswith("\n"))
    if FAULT in found:
        raise RuntimeError(f"could not watch which files the plug-ins load:\n{found[FAULT]}")
    return found


def _watch_here(subjects: Sequence[Subject], notes: IO[str]) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    sys.stdin = sys.stdout = sys.stderr = open(nowhere, "r+")  # noqa: SIM115  # a notebook's own
    sys.dont_write_bytecode = True
    made = [_Watcher(plugin) for plugin, _ in subjects]  # while their modules are still there
    watchers = made[:1]
    sys.addaudithook(lambda event, args: watchers[-1].opened(*args) if event == "open" else None)
    for index, (watcher, (plugin, use)) in enumerate(zip(made, subjects, strict=True)):
        watchers.append(watcher)
        for name in watcher.users_modules():
            del sys.modules[name]
        with suppress(Exception):  # its first try will show the error
            plugin = watcher.imported_anew()
        print(json.dumps([index, watcher.found()]), file=notes, flush=True)
        with suppress(Exception):
            use(plugin)
        print(json.dumps([index, watcher.found()]), file=notes, flush=True)


class _Watcher:
    """Notes the user's files that are opened on one plug-in's behalf."""

    def __init__(self, plugin: Any) -> None:
        self._plugin, self._is_interactive = plugin, is_interactive(plugin)
        self._package = plugin.__module__.partition(".")[0]
        folders = getattr(sys.modules.get(self._package), "__path__", ())
        self._folders = tuple(f"{folder}{os.sep}" for folder in folders)  # even if it is installed
        self._read, self._written = set[str](), set[str]()
        own = [] if self._is_interactive else sources_of(plugin.__module__)[:1]
        self._code = {str(file.path) for file in own}
        members = [each for base in getattr(plugin, "__mro__", ()) for each in vars(base).values()]
        names = (f.__code__.co_filename for f in (plugin, *members) if hasattr(f, "__code__"))
        self._code |= {name for name in names if self._is_users(name)}

    def users_modules(self) -> list[str]:
        """Those that can be imported again, which compiled ones cannot."""
        found = []
        for name, module in list(sys.modules.items()):
            about = getattr(module, "__dict__", {})
            file, folders = about.get("__file__"), about.get("__path__")
            if not file and name.partition(".")[0] != "hfsweep":  # a folder without __init__.py
                with suppress(TypeError, KeyError):
                    file = next((f"{folder}/__init__.py" for folder in folders), None)  # type: ignore[union-attr]
            is_source = isinstance(file, str) and os.path.isabs(file) and file.endswith(".py")
            if is_source and name != "__main__" and self._is_users(str(file)):
                found.append(name)
        return found

    def imported_anew(self) -> Any:
        if self._is_interactive:
            return self._plugin
        return getattr(importlib.import_module(self._plugin.__module__), self._plugin.__qualname__)

    def opened(self, file: object, mode: object, flags: int) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(file))
        if not self._is_users(path) or not self._is_for_plugin(sys._getframe(2)):
            return
        if path.endswith(".pyc"):
            raise FileNotFoundError(path)  # so that Python opens the source
        (self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._read).add(path)

    def found(self) -> dict[str, str]:
        """What it writes to is its output, and not its input."""
        modules = list(sys.modules.items())
        names = {getattr(each, "__dict__", {}).get("__file__"): name for name, each in modules}
        by_path = {
            os.path.abspath(file): name for file, name in names.items() if isinstance(file, str)
        }
        return {path: by_path.get(path, "") for path in self._read - self._written}

    def _is_users(self, path: str) -> bool:
        is_library = path.startswith(NOT_USERS) or "-packages/" in path
        is_ours = self._package != "hfsweep" and path.startswith(self._folders)
        return is_ours or not is_library

    def _is_for_plugin(self, frame: FrameType | None) -> bool:
        """Not what hfsweep opens, nor what a library does as it is imported or shows a traceback."""
        while frame:
            code, module = frame.f_code, str(frame.f_globals.get("__name__"))
            is_plugins = code.co_filename in self._code or code.co_filename in self._read
            if is_plugins or code is _Watcher.imported_anew.__code__:
                return True
            is_library = code.co_name == "<module>" and not self._is_users(code.co_filename)
            if is_library or module.startswith(("hfsweep.", "linecache")):
                return False
            frame = frame.f_back
        return False
