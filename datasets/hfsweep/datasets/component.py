"""What datasets, models, terms and metrics share: strict settings, a name and an identity."""

import hashlib
import importlib
import inspect
import json
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

from hfsweep.datasets.errors import InputError, choose
from hfsweep.datasets.plugin_source import files_of


def digest(value: object, digits: int = 16) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:digits]


def _as_names(value: object) -> object:
    """One name stands for a list of one, and YAML reads a column named 7 as a number."""
    names = value if isinstance(value, list | tuple) else [value]
    return [str(name) if isinstance(name, int | float) else name for name in names]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


class Config(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        validate_by_name=True,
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
        """All that results depend on. Defaults stay out, so that a new field changes no id."""
        kind = self.name if self.built_in() else _plugin_identity(type(self))
        settings = self.model_dump(mode="json", exclude_defaults=True)
        return {"kind": kind, "revision": self.revision, "settings": settings}

    def record(self) -> dict[str, Any]:
        """The form kept in the store, which `restore` reads."""
        return {"type": self.reference(), "settings": self.model_dump(mode="json")}


C = TypeVar("C", bound=Component)


@cache
def _plugin_identity(cls: type) -> str:
    """Editing a plug-in's file must not reuse its results; moving or renaming the file may."""
    modules = {
        base.__module__
        for base in cls.__mro__
        if issubclass(base, Component) and not base.built_in()
    }
    files = set().union(*map(files_of, modules))
    return f"{cls.__qualname__}@{digest(sorted(file.read_text('utf-8') for file in files))}"


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


def find(base: type[C], reference: str) -> type[C]:
    kind = base.group.removeprefix("hfsweep.").removesuffix("s")
    if ":" not in reference:
        reference = installed(base.group)[choose(kind, reference, installed(base.group))].value
    module, _, attribute = reference.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except Exception as error:  # a plug-in's own code may raise anything
        raise InputError(f"cannot import {reference}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)) or inspect.isabstract(found):
        raise InputError(f"{reference} is not a complete subclass of {base.__name__}")
    return found


def restore(base: type[C], record: dict[str, Any]) -> C:
    return find(base, record["type"]).model_validate(record["settings"])
