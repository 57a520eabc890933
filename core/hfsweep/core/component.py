"""What datasets, models, terms and metrics share: strict settings, a name and an identity."""

import importlib
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from types import FunctionType
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

from hfsweep.core.errors import InputError, choose
from hfsweep.core.hashing import digest
from hfsweep.core.interactive import fingerprint, is_interactive
from hfsweep.core.loads import loaded_by
from hfsweep.core.plugin_source import SourceFile, import_as_on_disk, sources_of


def one_or_many(value: object) -> list[object]:
    """One value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def as_list(value: object) -> object:
    """Of names. YAML reads a column named 7 as a number."""
    return [str(name) if isinstance(name, int | float) else name for name in one_or_many(value)]


Names = Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]


class Config(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        validate_by_name=True,
    )

    # An id leaves out each setting that has its default, so a new field changes no id. A default
    # must therefore never change; a spec can fill in another value instead.
    changes_no_result: ClassVar[frozenset[str]] = frozenset()

    def identity(self) -> dict[str, Any]:
        """The settings that results depend on, with every default resolved."""
        return self.model_dump(
            mode="json", exclude_defaults=True, exclude={*self.changes_no_result}
        )

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation in (int, float):
            raise ValueError("expected a number")
        return value


class Component(Config):
    """A part that a spec names, by its entry point or as `package.module:Class`."""

    group: ClassVar[str]  # of entry points
    name: ClassVar[str] = ""
    revision: ClassVar[int] = 1  # raise it when results change

    @classmethod
    def built_in(cls) -> bool:
        return cls.__module__.startswith("hfsweep.")

    @classmethod
    def short_name(cls) -> str:
        own_name = cls.built_in() or "name" in vars(cls)
        return cls.name if own_name else cls.__name__.lower()

    @classmethod
    def reference(cls) -> str:
        """The name under which `find` gives this class in any process."""
        return cls.name if cls.built_in() else f"{cls.__module__}:{cls.__qualname__}"

    def identity(self) -> dict[str, Any]:
        """Its code and its settings."""
        code = {"kind": self.name} if self.built_in() else self._code
        return code | {"revision": self.revision, "settings": super().identity()}

    @classmethod
    def _counts_by_output(cls) -> bool:
        """Whether all that it gives is hashed, so that the files which it loads need not be."""
        return False

    @cached_property
    def _code(self) -> dict[str, str]:
        """It travels with the object, as a worker does not watch what a plug-in loads."""
        files = () if self._counts_by_output() else loaded_by(type(self))
        loads = sorted((file.path.name, file.meaning) for file in files if file.meaning)
        return {"kind": plugin_of(type(self)).kind} | ({"loads": digest(loads)} if loads else {})

    def record(self) -> dict[str, Any]:
        """The form kept in the store, which `restore` reads."""
        return {"type": self.reference(), "settings": self.model_dump(mode="json")}


C = TypeVar("C", bound=Component)


class Plugin(NamedTuple):
    """A user's class. Editing its code must not reuse its results; moving or renaming its file may."""

    kind: str  # its name, and a hash of its source that comments and formatting do not change
    files: tuple[SourceFile, ...]


_plugins: dict[type, Plugin] = {}
_interactive: dict[str, object] = {}
_is_trusted = ContextVar("is_trusted", default=True)


def plugin_of(cls: type) -> Plugin:
    if cls not in _plugins:
        own = [base for base in cls.__mro__ if issubclass(base, Component) and not base.built_in()]
        modules = {base.__module__ for base in own if not is_interactive(base)}
        files = tuple({file.path: file for name in modules for file in sources_of(name)}.values())
        meaning = digest(sorted(file.meaning for file in files))
        if is_interactive(cls):
            meaning = digest([meaning, fingerprint(cls)])
        _plugins[cls] = Plugin(f"{cls.__qualname__}@{meaning}", files)
    return _plugins[cls]


def register(thing: type[Component] | FunctionType) -> str:
    """The name under which this class or function is found, even if it cannot be imported."""
    reference = (
        thing.reference() if isinstance(thing, type) else f"{thing.__module__}:{thing.__qualname__}"
    )
    if not thing.__module__.startswith("hfsweep.") and is_interactive(thing):
        _interactive[reference] = thing
    return reference


def forget_redefinable() -> None:
    """A name at the top of a notebook means what it is bound to now, not at an earlier run."""
    for reference in [name for name in _interactive if "<locals>" not in name]:
        del _interactive[reference]


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


def find(base: type[C], reference: str) -> type[C]:
    kind = base.group.removeprefix("hfsweep.").removesuffix("s")
    if ":" in reference:
        require_trust(reference)
    else:
        reference = installed(base.group)[choose(kind, reference, installed(base.group))].value
    try:
        found = imported(*reference.split(":", 1))
    except Exception as error:  # a plug-in's own code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        inner = [frame for frame in frames if frame.name == "<module>"]
        place = f" ({inner[-1].filename}:{inner[-1].lineno})" if inner else ""
        raise InputError(
            f"cannot import {reference}: {type(error).__name__}: {error}{place}"
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)) or inspect.isabstract(found):
        raise InputError(
            f"{reference} is not a complete subclass of {base.__name__}. Derive it from that "
            "class, and define its abstract methods."
        )
    if not found.built_in():
        if is_interactive(found):  # the values that it names may have changed
            _plugins.pop(found, None)
        plugin_of(found)  # now, before another edit
    return found


@contextmanager
def trusting(is_trusted: bool) -> Iterator[None]:
    """While someone else's spec is read, it may name only what is installed under a short name."""
    token = _is_trusted.set(is_trusted)
    try:
        yield
    finally:
        _is_trusted.reset(token)


def require_trust(reference: str) -> None:
    if not _is_trusted.get():
        raise untrusted(reference)


def untrusted(reference: str) -> InputError:
    return InputError(
        f"this needs the imported plug-in {reference}, which is someone else's code. "
        "Read it, and if you trust it, import or pull it again with --trust-plugins."
    )


def imported(module: str, attribute: str) -> object:
    if found := _interactive.get(f"{module}:{attribute}"):
        return found
    is_fixed = module == "__main__" or module.startswith("hfsweep.")
    return getattr((importlib.import_module if is_fixed else import_as_on_disk)(module), attribute)


def restore(base: type[C], record: dict[str, Any]) -> C:
    return find(base, record["type"]).model_validate(record["settings"])
