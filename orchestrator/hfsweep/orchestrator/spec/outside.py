"""Methods that train nothing: `codes` from files, and an `encoder`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError, choose, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.meaning.codes import codes_of_rows
from hfsweep.datasets.source import Shape
from hfsweep.metrics.scoring import checked_codes
from hfsweep.orchestrator.spec.data import Column, find_file, no_such_file
from hfsweep.orchestrator.spec.defaults import check_model_fits
from hfsweep.orchestrator.spec.document import Item
from hfsweep.orchestrator.spec.grids import read_models
from hfsweep.trainer import Model
from hfsweep.trainer.fit import FitRecipe
from hfsweep.trainer.outside import ICA, PCA, Codes, Encoder, Factors, Outside, Raw, Untrained

KINDS, ENCODERS = ("codes", "encoder"), ("pca", "ica", "raw", "untrained", "factors")


def is_outside(item: Item) -> bool:
    return isinstance(item.value, dict) and any(key.lower() in KINDS for key in item.value)


class OutsideReader:
    """It reads each file and calls each function once, however many columns there are."""

    def __init__(self, top: dict[str, Item], columns: list[Column]) -> None:
        self._top, self._labels = top, list(dict.fromkeys(column.dataset for column in columns))
        self._codes: dict[tuple[Path, str | None, str], Array] = {}
        self._encoders: dict[tuple[str, Shape], Encoder] = {}

    def recipes(self, item: Item, column: Column) -> Iterator[FitRecipe]:
        entries = item.entries([*KINDS, "array", "model"])
        if entries.keys() >= {*KINDS}:
            raise item.error("give `codes` or an `encoder`, not both")
        array = entries["array"].label() if "array" in entries else None
        layers = [layer["model"] for layer in (self._top, entries) if "model" in layer]
        types = read_models(layers, item, column.defaults)
        for model in (model for axes in types for model in axes.expand()):
            if "codes" in entries:
                found = self._files(entries["codes"], array, column)
            else:
                found = [self._encoder(each, model, column) for each in entries["encoder"].each()]
            for outside in found:
                own = model if outside.runs_model else None
                yield FitRecipe(column.source, column.distribution, outside, own)

    def _files(self, item: Item, array: str | None, column: Column) -> list[Outside]:
        if isinstance(item.value, dict):
            own = item.entries(self._labels, "dataset").get(column.dataset)
            if own is None:
                return []
            item = own
        elif len(self._labels) > 1:
            raise item.error(
                f"say which dataset these are of, as in {{{self._labels[0]}: codes.npz}}"
            )
        files: dict[Path, Array] = {}
        for named in item.each():
            if not (path := find_file(named)):
                raise no_such_file(named)
            with named.blamed():
                if (key := (path, array, column.dataset)) not in self._codes:
                    self._codes[key] = _codes_for(column, path, array)
                _check_as_seed(path, self._codes[key], files)
            files[path] = self._codes[key]
        return [Codes.of(files)]

    def _encoder(self, item: Item, model: Model, column: Column) -> Outside:
        about, text = column.source.describe(), item.text.strip()
        with item.blamed():
            if ":" in text:
                if (key := (text, about.shape)) not in self._encoders:
                    self._encoders[key] = Encoder.of(text, about.shape)
                return self._encoders[key]
            name = choose("encoder", text, ENCODERS)
            if name == "raw":
                return Raw.of(about.shape, model.log_counts)
            if name == "untrained":
                check_model_fits(model, about.shape, column.dataset)
                return Untrained.of(model)
            if name == "factors" and not about.space.names:
                raise InputError(f"{column.dataset} has no factors")
        return (
            Factors()
            if name == "factors"
            else {"pca": PCA, "ica": ICA}[name](latents=model.latents, log_counts=model.log_counts)
        )


def _codes_for(column: Column, path: Path, array: str | None) -> Array:
    codes = codes_of_rows(column.source, path, array)
    with prefixed(path):
        return np.ascontiguousarray(checked_codes(codes, None, "")[0], np.float32)


def _check_as_seed(path: Path, codes: Array, earlier: dict[Path, Array]) -> None:
    for other, its in earlier.items():
        if its.shape != codes.shape:
            raise InputError(f"{path} has {codes.shape[1]} latents, but {other} has {its.shape[1]}")
        if np.array_equal(its, codes):
            raise InputError(f"{path} and {other} hold the same codes, so they are one seed")
