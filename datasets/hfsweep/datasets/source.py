"""A `Source` names a dataset and is cheap to pass around; a `Dataset` is the data, opened."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from hfsweep.core.component import Component
from hfsweep.core.errors import choose
from hfsweep.core.hashing import digest, hash_of
from hfsweep.core.plugin_source import SourceFile
from hfsweep.core.types import Array
from hfsweep.datasets.factors import FactorSpace

Shape = tuple[int, ...]  # of one observation: (height, width, channels), or (features,)
MissingCodes = tuple[tuple[float, int], ...]  # each with its feature's place, or -1 for all
TRAIN, TEST, UNUSED = range(3)  # a row's part in a split; validation rows are among the last
TUNING, NO_FOLD = -1, -2  # beside the folds that shown seeds are tested on, which count from 0
BLOCK_BYTES, FEWEST_IN_BLOCK = 16 << 20, 256  # a plug-in's observations are hashed in blocks


@dataclass(frozen=True)
class Intake:
    """How raw input became a dataset's observations, so that later input is treated alike."""

    pixel_range: tuple[float, float] = (0, 255)  # the raw values of black and white
    is_8_bit: bool = True  # or else pixels are kept as float16, which also runs from 0 to 255
    clips: bool = False  # raw values outside of `pixel_range` are expected, and are cut off
    fit: Literal["stretch", "crop", "pad"] = "stretch"
    background: int | None = None  # behind what is transparent; None if no channel is transparency
    raw_shape: Shape = ()  # of a vector that was flattened, such as (time, sensors)
    fill: tuple[float, ...] = ()  # for each feature, what stands in for a missing measurement
    missing_codes: MissingCodes = ()  # numbers that stand for a missing measurement
    common_scale: bool = False  # all features are divided by one number, which keeps their order

    def identity(self) -> dict[str, Any]:
        """The later fields count only where they are used, so that other data keeps its ids."""
        later = "missing_codes", "common_scale"
        return {key: value for key, value in asdict(self).items() if value or key not in later}


@dataclass(frozen=True)
class Answer:
    key: str  # of a dataset in a spec
    value: str | list[Any]  # a list is added to what the key has
    when: str


@dataclass(frozen=True)
class Doubt:
    """Something in a user's data that can be meant in two ways, and that the spec leaves open."""

    finding: str
    likelier: Answer
    other: Answer
    stops: bool = False  # the spec is refused until it answers; or else it gets a warning
    is_sure: bool = False  # `init` takes the likelier answer without asking

    def in_words(self, spelled: Callable[[Answer], str]) -> str:
        first, second = (f"{spelled(each)} {each.when}" for each in (self.likelier, self.other))
        return f"{self.finding}; add {first}, or {second}"


@dataclass(frozen=True)
class Description:
    """The size, shape and factors of a dataset, which are known without opening it.

    >>> Description(1000, (64, 64, 3), FactorSpace.of_sizes(size=10)).is_image
    True
    """

    rows: int
    image_shape: Shape
    space: FactorSpace
    family: str | None = None  # the benchmark whose named correlations apply
    training_rows: int | None = None  # where not all are trained on; with folds, their average
    features: tuple[str, ...] = ()  # a vector's entries by name, where they have names
    intake: Intake = field(default=Intake(), compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)  # on how a file was understood
    near_repeats: bool = field(default=False, compare=False)  # between rows to fit and to test on
    cautions: tuple[str, ...] = field(default=(), compare=False)  # on what may make scores mislead
    covariates: FactorSpace = field(default_factory=FactorSpace)  # known, but not scored
    has_time: bool = False  # whether its `Dataset` has `times`
    doubts: tuple[Doubt, ...] = field(default=(), compare=False)
    group: str = field(default="", compare=False)  # the name of its `Dataset`'s `groups`

    @property
    def shape(self) -> Shape:
        return self.image_shape

    @property
    def is_image(self) -> bool:
        return is_image(self.shape)

    @property
    def dtype(self) -> np.dtype:
        """The type of the observations' values."""
        return np.dtype("f4" if not self.is_image else "u1" if self.intake.is_8_bit else "f2")

    @property
    def nbytes(self) -> int:
        """The size of all observations, in bytes."""
        return self.rows * math.prod(self.shape) * self.dtype.itemsize


def is_image(shape: Shape) -> bool:
    return len(shape) == 3


def in_words(shape: Shape) -> str:
    return f"{shape[0]} x {shape[1]} images" if is_image(shape) else f"{shape[0]:,}-feature vectors"


@dataclass(frozen=True)
class Dataset:
    """An opened dataset: every row's factors, and a function from row numbers to observations.

    >>> ToyMixture().load().observations(np.arange(3)).shape
    (3, 32)
    """

    description: Description
    factors: Array  # [rows, factors] class indices, with -1 where one is missing
    # n row numbers -> pixels [n, height, width, channels] from 0 to 255, or float32 [n, features]
    observations: Callable[[Array], Array]
    values: Array | None = None  # [rows, factors], where some factors are real numbers
    split: Array | None = None  # [rows] of TRAIN, TEST or UNUSED
    groups: Array | None = None  # [rows] numbers; a group is never both fitted and tested on
    covariates: Array | None = None  # [rows, covariates] as numbers, with NaN where one is missing
    folds: Array | None = None  # [rows] of a fold's number, TUNING or NO_FOLD
    gaps: Array | None = None  # [rows, bytes] of packed bits, set where a measurement was filled in
    hashes: Array | None = None  # [rows] numbers, which are equal where the observations are
    times: Array | None = None  # [rows] whole numbers; neighbours in a group differ by 1

    def rows_to_train_on(self) -> Array:
        """Return the numbers of its split's training rows, or of all rows if it has no split."""
        if self.split is None:
            return np.arange(len(self.factors))
        return np.flatnonzero(self.split == TRAIN)

    def has_test_rows(self) -> bool:
        """Return whether its split has test rows, which training never draws."""
        return self.split is not None and TEST in self.split

    def factor_values(self, rows: Array) -> Array:
        """Return these rows' factors as numbers [n, factors], with NaN where one is missing."""
        if self.values is None:
            return self.description.space.numbers(self.factors[rows])
        return np.asarray(self.values[rows], float)

    def known_values(self, rows: Array) -> dict[str, Array]:
        """Each factor and covariate by name, as numbers. A class with a name stands for its index."""
        about = self.description
        known = dict(zip(about.space.names, self.factor_values(rows).T, strict=True))
        if self.covariates is not None:
            known |= zip(about.covariates.names, self.covariates[rows].T, strict=True)
        return known


@dataclass(frozen=True)
class Fingerprint:
    """Hashes of what a dataset holds. They are apart, so that work depends only on what it reads."""

    observations: str
    split: str
    classes: dict[str, str]  # of each factor alone, as a correlation reads it
    labels: str  # of all factors, with their names, exact values and kinds; and of groups and covariates
    times: str = ""  # with the groups, as pairs of neighbours read them

    @classmethod
    def of(cls, data: Dataset, values: str) -> "Fingerprint":
        """`values` is a hash of the observations. A model keeps their names and scale, so those count too."""
        about, space = data.description, data.description.space
        folded = [name.casefold() for name in about.features]  # a model finds them in any case
        features = folded if len({*folded}) == len({*about.features}) else about.features
        periods = dict(space.periods)
        # A correlation scales class numbers by their count, and an angle's values by its period.
        classes = {
            name: digest(
                [hash_of(column), len(each), name in periods and [periods[name], each]], 32
            )
            for name, each, column in zip(space.names, space.values, data.factors.T, strict=True)
        }
        exact = hash_of(data.factor_values(np.arange(about.rows)))
        labels = [classes, exact, space.names, space.real, space.unordered, hash_of(data.groups)]
        if data.covariates is not None:
            labels += [about.covariates.names, hash_of(data.covariates)]
        times = (
            "" if data.times is None else digest([hash_of(data.times), hash_of(data.groups)], 32)
        )
        if times and data.groups is None:  # stretches of time then stand in for the groups
            labels.append(times)
        return cls(
            digest([values, about.rows, about.shape, features, about.intake.identity()], 32),
            hash_of(data.split),
            classes,
            digest(labels, 32),
            times,
        )


@dataclass(frozen=True)
class Testing:
    """What planning needs to know of the rows that a dataset's trials are scored on."""

    folds: int = 0  # that shown seeds are tested on
    tuning: str = ""  # it stands for the tuning rows in an id, and is empty if there are none
    left_out: str = ""  # a hash of those of its own test rows that are not scored
    shortage: str = ""  # why it has no folds, if it was to have some


class Source(Component):
    """The base class of datasets. To add your own, subclass it and write `describe` and `load`.

    Its fields are the settings that a spec can give. It is sent to workers, so it should hold no data.

    >>> ToyMixture(factors=3).describe().space.names
    ('s0', 's1', 's2')
    """

    group: ClassVar[str] = "hfsweep.datasets"
    licence: ClassVar[str] = "not stated"

    _is_kept_apart: bool = False

    @abstractmethod
    def describe(self) -> Description:
        """Return the dataset's size, shape and factors, if possible without downloading or reading it."""

    @abstractmethod
    def load(self) -> Dataset:
        """Open the data. The first call on a machine may download or convert it."""

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        """Hashes of the data, from which trial ids are made.

        A plug-in may read files, so all its labels and rows are hashed. A dataset
        that comes with hfsweep has None, because its name, revision and settings fix its content.
        """
        if self.built_in():
            return None
        data, about = self.load(), self.describe()
        count = max(FEWEST_IN_BLOCK, BLOCK_BYTES * about.rows // about.nbytes)
        if count >= about.rows:
            return Fingerprint.of(data, hash_of(data.observations(np.arange(about.rows))))
        total = hashlib.sha256()  # of the bytes, since `hash_of` would make eight of each pixel
        for start in range(0, about.rows, count):
            block = data.observations(np.arange(start, min(start + count, about.rows)))
            total.update(np.ascontiguousarray(block).data)
        return Fingerprint.of(data, total.hexdigest()[:32])

    @classmethod
    def _counts_by_output(cls) -> bool:
        return True

    def declared(self) -> dict[str, Any]:
        """Return the part of its identity that needs no look at the data."""
        return super().identity()

    def identity(self) -> dict[str, Any]:
        return self.as_read(labels=True, times=True) | self._scored_rows()

    def as_read(
        self, classes: Collection[str] = (), labels: bool = False, times: bool = False
    ) -> dict[str, Any]:
        """Return the identity of the observations and the split, with these factors' classes or all labels.

        With `times`, the order of the rows in time counts too.
        """
        if not (content := self.fingerprint):
            return self.declared()
        of_factors = {
            name: content.classes[choose("factor", name, content.classes)] for name in classes
        }
        read = content.labels if labels or self._is_kept_apart else of_factors
        found = self.declared() | {"content": [content.observations, content.split, read]}
        if content.times and (times or self._is_kept_apart):
            found["times"] = content.times
        return found | self._scored_rows() if self._is_kept_apart else found

    def _scored_rows(self) -> dict[str, list[str]]:
        scored = [self.testing().tuning, self.testing().left_out]
        return {"scored": scored} if any(scored) else {}

    def keep_apart(self) -> None:
        """Make all work on it depend on its labels and scored rows, so that it shares no trial with others."""
        self._is_kept_apart = True

    def testing(self) -> Testing:
        """How its trials are tested. A spec's `split` decides that, so a plug-in leaves it alone."""
        return Testing()

    def fold_count(self) -> int:
        """How many folds the shown seeds are tested on in turn. It is 0 if all share their test rows."""
        return self.testing().folds

    def has_tuning_rows(self) -> bool:
        """Whether tuning seeds are scored on rows on which no shown seed is tested."""
        return bool(self.testing().tuning)

    def is_ready(self) -> bool:
        """Return whether `load` can run without a download or a long computation."""
        return True

    def factors(self) -> Array:
        """Return the combinations of factors that occur, if possible without loading the observations."""
        about = self.describe()
        is_full_grid = about.rows == math.prod(about.space.sizes) and not about.space.real
        return about.space.grid() if is_full_grid else self.load().factors

    def row_names(self) -> Mapping[str, Sequence[str]]:
        """Return the columns that name its rows. A file of codes is matched to the rows by them."""
        return {}

    def label(self) -> str:
        return self.short_name()

    def has_paper_defaults(self) -> bool:
        """Whether the paper's training settings suit it. If not, they are chosen from its size."""
        return self.built_in() or bool(self.describe().family)

    @property
    def origin(self) -> "Source":
        """The dataset that the spec names, before any `subset` or `features`."""
        return self

    @property
    def raw(self) -> "Source":
        """The same rows and labels before any `features`, which are slow to compute."""
        return self

    def functions(self) -> dict[str, tuple[SourceFile, ...]]:
        """The user's functions that it calls, each with the files that a worker must import."""
        return {}

    def original_shape(self) -> Shape:
        """The shape of an image that `originals` gives. Its sides are 0 if they are not fixed."""
        return self.describe().shape

    def originals(self, rows: Array) -> Iterator[Array]:
        """The images of these rows, which must be in rising order, at the best resolution at hand."""
        data = self.load()
        for start in range(0, len(rows), 256):
            yield from data.observations(rows[start : start + 256])

    def originals_id(self) -> str:
        """A hash of all that `originals` can give."""
        return digest([self.declared(), self.fingerprint and self.fingerprint.observations], 32)


def stand_in(source: Source) -> Dataset:
    """Blank observations with the source's factors, for a benchmark that is not downloaded yet."""
    about = source.describe()
    return Dataset(
        about,
        source.factors(),
        lambda rows: np.zeros((len(rows), *about.shape), about.dtype),
        times=np.arange(about.rows) if about.has_time else None,
    )
