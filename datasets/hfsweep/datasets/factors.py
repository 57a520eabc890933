"""Ground-truth factors: classes or real numbers, which a row may lack."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array

Value = int | float | str
MAX_CLASSES, BINS = 256, 20
MISSING = -1  # in place of a class index
MISSING_TEXT = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}


@dataclass(frozen=True)
class FactorSpace:
    """Each factor's name, and the value that each of its classes stands for.

    >>> FactorSpace.of_sizes(shape=("round", "flat"), size=3).sizes
    (2, 3)
    """

    names: tuple[str, ...] = ()
    values: tuple[tuple[Value, ...], ...] = ()
    real: tuple[str, ...] = ()  # real numbers; their classes are bins of equal width
    partial: tuple[str, ...] = ()  # missing in some rows
    nominal: tuple[str, ...] = field(default=(), compare=False)  # numbered, but in no order

    @classmethod
    def of_sizes(cls, **sizes: int | tuple[str, ...]) -> "FactorSpace":
        """Each factor has a number of classes, or their names."""
        values = (tuple(range(size)) if isinstance(size, int) else size for size in sizes.values())
        return cls(tuple(sizes), tuple(values))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    @property
    def unordered(self) -> tuple[str, ...]:
        """The factors whose values are no quantities."""
        return tuple(
            name
            for name, values in zip(self.names, self.values, strict=True)
            if name in self.nominal or isinstance(values[0], str)
        )

    def numbers(self, factors: Array) -> Array:
        """The value of each class index, or NaN; a class with a name stands for its index."""
        numbers = np.empty(factors.shape)
        for column, values in enumerate(self.values):
            known = range(len(values)) if isinstance(values[0], str) else values
            numbers[:, column] = np.array([*known, np.nan])[factors[:, column]]
        return numbers

    def column(self, name: str) -> int:
        return self.names.index(choose("factor", name, self.names))

    def grid(self) -> Array:
        """Every combination as [rows, factors], the last factor running fastest."""
        return np.indices(self.sizes, dtype=np.int16).reshape(len(self.sizes), -1).T


def classify(names: Sequence[str], columns: Sequence[Array]) -> tuple[FactorSpace, Array]:
    """Number each column's distinct values in rising order. Gives [rows, factors] indices."""
    return read_factors(names, columns)[:2]


def read_factors(
    names: Sequence[str], columns: Sequence[Array]
) -> tuple[FactorSpace, Array, Array]:
    """The space, then [rows, factors] of class indices and of exact values."""
    shape = len(columns[0]), len(names)
    classes, numbers = np.full(shape, MISSING, np.int32), np.empty(shape)
    values, real, partial = [], [], []
    for index, (name, given) in enumerate(zip(names, columns, strict=True)):
        column, words = _as_numbers(name, given)
        known = ~np.isnan(column)
        distinct = np.unique(column[known])
        if _is_real(distinct, int(known.sum())):
            edges = np.linspace(distinct[0], distinct[-1], BINS + 1)
            classes[known, index] = np.digitize(column[known], edges[1:-1])
            distinct = (edges[1:] + edges[:-1]) / 2
            real.append(name)
        else:
            classes[known, index] = np.searchsorted(distinct, column[known])
        if not known.all():
            partial.append(name)
        values.append(words or tuple(distinct.tolist()))
        numbers[:, index] = column
    return FactorSpace(tuple(names), tuple(values), tuple(real), tuple(partial)), classes, numbers


def _is_real(distinct: Array, rows: int) -> bool:
    fractional = distinct.dtype.kind == "f" and (distinct % 1).any()
    return len(distinct) > (min(MAX_CLASSES, max(BINS, rows // 5)) if fractional else MAX_CLASSES)


def _as_numbers(name: str, column: Array) -> tuple[Array, tuple[str, ...]]:
    """With NaN for what is missing. Text is numbered, and its words are given too."""
    words: tuple[str, ...] = ()
    if column.dtype.kind in "SUO":
        cells = (np.char.decode(column) if column.dtype.kind == "S" else column).tolist()
        known = [
            cell
            for cell in set(cells)
            if cell is not None and str(cell).strip().casefold() not in MISSING_TEXT
        ]
        try:  # an array of mixed factors holds numbers as text, where "10" sorts before "2"
            numbers = {cell: float(cell) for cell in known}
        except (ValueError, TypeError):
            words = tuple(sorted(set(map(str, known))))
            if len(words) > MAX_CLASSES:
                raise InputError(
                    f"the factor {name} has {len(words):,} values; the limit is {MAX_CLASSES}"
                ) from None
            numbers = {cell: words.index(str(cell)) for cell in known}
        column = np.fromiter((numbers.get(cell, np.nan) for cell in cells), float, len(cells))
    if column.dtype.kind not in "buif":
        raise InputError(f"the factor {name} is of type {column.dtype}, not numbers or text")
    if (infinite := np.isinf(column)).any():
        row = infinite.argmax()
        raise InputError(f"the factor {name} is {column[row]} in row {row} (from 0)")
    if np.isnan(column).all():
        raise InputError(f"the factor {name} has no value in any row")
    return column, words


def by_index(official: FactorSpace, columns: Sequence[Array]) -> tuple[FactorSpace, Array]:
    """A benchmark's labels. A file with other sizes keeps the names, and numbers its classes."""
    space, factors = classify(official.names, columns)
    numbered = FactorSpace.of_sizes(**dict(zip(space.names, space.sizes, strict=True)))
    numbered = replace(numbered, partial=space.partial, nominal=official.unordered)
    return official if (space.sizes, space.partial) == (official.sizes, ()) else numbered, factors


DSPRITES = FactorSpace.of_sizes(
    shape=("square", "ellipse", "heart"), scale=6, orientation=40, posX=32, posY=32
)
SHAPES3D = FactorSpace.of_sizes(
    floorCol=10,
    wallCol=10,
    objCol=10,
    objSize=8,
    objType=("cube", "cylinder", "sphere", "capsule"),
    objAzimuth=15,
)
CARS3D = replace(FactorSpace.of_sizes(object=183, elevation=4, azimuth=24), nominal=("object",))
SMALLNORB = replace(
    FactorSpace.of_sizes(category=5, instance=10, elevation=9, azimuth=18, lighting=6),
    nominal=("category", "instance", "lighting"),
)
MPI3D = replace(
    FactorSpace.of_sizes(
        objCol=6, objShape=6, objSize=2, cameraHeight=3, backgroundCol=3, posX=40, posY=40
    ),
    nominal=("objCol", "objShape", "backgroundCol"),
)
