"""A spec given as a dict, which may hold classes, paths and NumPy's values."""

from collections.abc import Mapping
from os import PathLike, fspath
from types import FunctionType
from typing import Any

import numpy as np

from hfsweep.core.component import Component, register
from hfsweep.core.errors import InputError
from hfsweep.orchestrator.spec.document import parse, to_yaml
from hfsweep.orchestrator.spec.item import Item


def from_python(spec: Mapping[Any, Any]) -> Item:
    classes: dict[str, type] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Component):
            if classes.setdefault(name := register(value), value) is not value:
                raise InputError(
                    f"spec: two different classes are named {name}. Rename one of them."
                )
            return name
        if isinstance(value, Component):  # as a metric, or as a method's only term
            return {plain(type(value)): value.model_dump(mode="json", exclude_defaults=True)}
        if isinstance(value, FunctionType):  # that gives an encoder
            return register(value)
        if isinstance(value, Mapping):
            return {plain(key): plain(each) for key, each in value.items()}
        if isinstance(value, np.generic | np.ndarray) and value.ndim < 2:
            return value.tolist()
        if isinstance(value, list | tuple | range):
            return [plain(each) for each in value]
        if isinstance(value, PathLike):
            return fspath(value)
        if not isinstance(value, str | int | float | None):
            raise InputError(
                f"spec: a spec cannot hold a {type(value).__name__}. Save data as an .npz, "
                "CSV or Parquet file, and give its path."
            )
        return value

    return parse(to_yaml(plain(spec)), "spec")
