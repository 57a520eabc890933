"""Datasets that are made from another one, such as a random subset of its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PlainSerializer

from hfsweep.core.component import Config, restore
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest, hash_of
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.sampling.pools import pools_of
from hfsweep.datasets.sampling.sequences import order_in_time
from hfsweep.datasets.sampling.view import with_split
from hfsweep.datasets.source import (
    TEST,
    TRAIN,
    Dataset,
    Description,
    Fingerprint,
    Shape,
    Source,
    Testing,
)

STRETCH = 20  # neighbours in time that a subset takes together
Recorded = Annotated[
    Source,
    BeforeValidator(lambda given: restore(Source, given) if isinstance(given, dict) else given),
    PlainSerializer(lambda source: source.record()),
]


class Derived(Source):
    """Its content follows from that of its `base` and from what `declared` says."""

    base: Recorded

    def __eq__(self, other: object) -> bool:
        """By its settings alone: pydantic would also compare the arrays that it has cached."""
        return isinstance(other, Derived) and self.record() == other.record()

    def __hash__(self) -> int:
        return hash(digest(self.record()))

    @classmethod
    def reference(cls) -> str:
        return f"{cls.__module__}:{cls.__qualname__}"

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        return self.base.fingerprint

    def declared(self) -> dict[str, Any]:
        return {"kind": self.name, "revision": self.revision, "of": self.base.declared()}

    @property
    def origin(self) -> Source:
        return self.base.origin

    def label(self) -> str:
        return self.base.label()

    def testing(self) -> Testing:
        return self.base.testing()

    def is_ready(self) -> bool:
        return self.base.is_ready()

    def has_paper_defaults(self) -> bool:
        return self.base.has_paper_defaults()

    def factors(self) -> Array:
        return self.base.factors()

    def row_names(self) -> Mapping[str, Sequence[str]]:
        return self.base.row_names()

    def original_shape(self) -> Shape:
        return self.base.original_shape()

    def originals(self, rows: Array) -> Iterator[Array]:
        return self.base.originals(rows)

    def originals_id(self) -> str:
        return self.base.originals_id()


class Subsetting(Config):
    subset: int | None = Field(
        None, ge=2, description="Use only this many rows, chosen at random. Default: all rows."
    )
    subset_seed: NonNegativeInt = Field(0, description="The seed that chooses the `subset`.")


class Subset(Derived):
    """Some of a dataset's rows, chosen uniformly. A larger subset holds every smaller one."""

    name = "subset"
    count: int
    seed: int = 0

    def declared(self) -> dict[str, Any]:
        return super().declared() | {"settings": self._choice}

    @cached_property
    def _choice(self) -> list[object]:
        """What decides the rows. Where the data has a time, that has a say."""
        by_time = [hash_of(self._rows)] if self.base.describe().has_time else []
        return [self.count, self.seed, *by_time]

    def describe(self) -> Description:
        return self._description

    def load(self) -> Dataset:
        data, rows = self.base.load(), self._rows
        arrays = {
            name: each[rows] for name, each in vars(data).items() if isinstance(each, np.ndarray)
        }
        return replace(
            data,
            **arrays,
            description=self._description,
            observations=lambda own: data.observations(rows[own]),
        )

    def factors(self) -> Array:
        return self.load().factors

    def row_names(self) -> Mapping[str, Sequence[str]]:
        every = self.base.row_names()
        return {key: [names[row] for row in self._rows] for key, names in every.items()}

    def originals(self, rows: Array) -> Iterator[Array]:
        return self.base.originals(self._rows[rows])

    def originals_id(self) -> str:
        return digest([self.base.originals_id(), *self._choice], 32)

    @cached_property
    def _rows(self) -> Array:
        if self.count > (rows := self.base.describe().rows):
            raise InputError(
                f"{self.label()} has only {rows:,} rows; make the `subset` smaller, or remove it"
            )
        rng = stream(self.seed, "subset")
        if not self.base.describe().has_time:
            return np.sort(rng.permutation(rows)[: self.count])
        in_time = order_in_time(self.base.load(), np.arange(rows))
        turns = rng.permutation(rows // STRETCH + 1)[np.arange(rows) // STRETCH]
        return np.sort(in_time[turns.argsort(kind="stable")][: self.count])

    @cached_property
    def _description(self) -> Description:
        about, rows, training = self.base.describe(), self._rows, None
        if about.training_rows and (whole := self.base.load().split) is not None:
            training = int((whole[rows] == TRAIN).sum())
            if not training or (TEST in whole and TEST not in whole[rows]):
                raise InputError(
                    f"a `subset` of {self.count:,} rows leaves a part of the split empty; make it larger"
                )
        note = f"these are a random subset of its {about.rows:,} rows"
        if about.notes:
            note += ", and the following notes count all of those"
        return replace(about, rows=self.count, training_rows=training, notes=(note, *about.notes))


class Split(Derived):
    """One third of the rows is kept out of training. Stores name this class by its module."""

    name = "split"

    def declared(self) -> dict[str, Any]:
        """The groups of a user's file decide the split, so training reads them through it."""
        declared = super().declared() | {"settings": self.fingerprint and hash_of(self._parts)}
        # Earlier trials had their gaps filled from the test rows too.
        return declared | {"fill": "training"} if self.base.describe().intake.fill else declared

    def describe(self) -> Description:
        """Before a download the groups are not known, so the number of training rows is an estimate."""
        about = self.base.describe()
        training = int((self._parts == TRAIN).sum()) if self.is_ready() else about.rows * 2 // 3
        note = f"models are trained on {training:,} rows, and tested on the others"
        return replace(about, training_rows=training, notes=(note, *about.notes))

    def load(self) -> Dataset:
        return with_split(replace(self.base.load(), description=self.describe()), self._parts)

    @cached_property
    def _parts(self) -> Array:
        data = self.base.load()
        parts = np.full(data.description.rows, TRAIN, np.int8)
        parts[pools_of(data)[1]] = TEST
        return parts
