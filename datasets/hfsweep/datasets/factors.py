"""Ground-truth factors: classes or real numbers, which a row may lack."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array

Value = int | float | str
MAX_CLASSES, BINS = 256, 20
MISSING = -1  # in place of a class index
# Among names, only these spellings mean "no value": `null` may be an allele, and `Na` an element.
NO_LABEL = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan")
NO_NUMBER = {*map(str.casefold, NO_LABEL), "null"}  # among numbers, in any letter case
NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf", re.IGNORECASE)


@dataclass(frozen=True)
class FactorSpace:
    """The factors of a dataset: each one's name, and the value that each of its classes stands for.

    A dataset stores each factor as a class index, which counts from 0 into that factor's `values`.

    >>> FactorSpace.of_sizes(shape=("round", "flat"), size=3).sizes
    (2, 3)
    """

    names: tuple[str, ...] = ()
    values: tuple[tuple[Value, ...], ...] = ()
    real: tuple[str, ...] = ()  # real numbers; their classes are bins of equal width
    partial: tuple[str, ...] = ()  # missing in some rows
    nominal: tuple[str, ...] = field(default=(), compare=False)  # numbered, but in no order
    ranked: tuple[str, ...] = ()  # their classes stand in an order that the user gave
    periods: tuple[tuple[str, float], ...] = ()  # of the factors that are angles

    @classmethod
    def of_sizes(cls, **sizes: int | tuple[str, ...]) -> "FactorSpace":
        """Build a space from each factor's number of classes, or from a tuple of their names."""
        values = (tuple(range(size)) if isinstance(size, int) else size for size in sizes.values())
        return cls(tuple(sizes), tuple(values))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    @property
    def unordered(self) -> tuple[str, ...]:
        """The names of the factors whose classes have no order. A factor of two classes is never among them."""
        return tuple(
            name
            for name, values in zip(self.names, self.values, strict=True)
            if len(values) > 2
            and (name in self.nominal or (isinstance(values[0], str) and name not in self.ranked))
        )

    def numbers(self, factors: Array) -> Array:
        """Turn class indices into values. A missing one becomes NaN, and a named class keeps its index."""
        numbers = np.empty(factors.shape)
        for column, values in enumerate(self.values):
            known = range(len(values)) if isinstance(values[0], str) else values
            numbers[:, column] = np.array([*known, np.nan])[factors[:, column]]
        return numbers

    def column(self, name: str) -> int:
        return self.names.index(choose("factor", name, self.names))

    def grid(self) -> Array:
        """Return every combination of classes as [rows, factors], with the last factor changing fastest."""
        return np.indices(self.sizes, dtype=np.int16).reshape(len(self.sizes), -1).T


def read_factors(
    names: Sequence[str],
    columns: Sequence[Array],
    orders: Mapping[str, Sequence[str]] = {},
    periods: Mapping[str, float] = {},
    unordered: Collection[str] = (),
) -> tuple[FactorSpace, Array, Array]:
    """The space, then [rows, factors] of class indices and of exact values.

    Classes are numbered in rising order, unless `orders` lists them. An angle is taken modulo its period.
    """
    shape = len(columns[0]), len(names)
    classes, numbers = np.full(shape, MISSING, np.int32), np.empty(shape)
    values, real, partial = [], [], []
    for index, (name, given) in enumerate(zip(names, columns, strict=True)):
        column, words = _as_numbers(name, given, name in unordered or name in orders)
        if name in orders:
            column, words = _in_order(name, column, words, orders[name])
        if name in periods:
            if words:
                raise InputError(
                    f"{name} is `cyclic`, so its values must be numbers, such as degrees"
                )
            column = np.round(column % periods[name], 12) % periods[name]
        known = ~np.isnan(column)
        distinct = np.unique(column[known])
        if _is_real(distinct, int(known.sum())):
            ends = (0, periods[name]) if name in periods else (distinct[0], distinct[-1])
            edges = np.linspace(ends[0], ends[1], BINS + 1)
            classes[known, index] = np.digitize(column[known], edges[1:-1])
            distinct = (edges[1:] + edges[:-1]) / 2
            real.append(name)
        else:
            classes[known, index] = np.searchsorted(distinct, column[known])
        if not known.all():
            partial.append(name)
        are_whole = name not in real and not (distinct % 1).any()
        levels = tuple(int(each) if are_whole else float(each) for each in distinct)
        values.append(words or levels)
        numbers[:, index] = column
    space = FactorSpace(tuple(names), tuple(values), tuple(real), tuple(partial))
    return replace(space, ranked=tuple(orders), periods=tuple(periods.items())), classes, numbers


def _is_real(distinct: Array, rows: int) -> bool:
    fractional = distinct.dtype.kind == "f" and (distinct % 1).any()
    return len(distinct) > (min(MAX_CLASSES, max(BINS, rows // 5)) if fractional else MAX_CLASSES)


def tells_apart(numbers: Mapping[str, float], rows: int) -> bool:
    """Whether these labels' numbers keep their classes apart, as those of 2.1 and 2.10 do not."""
    known = {word: value for word, value in numbers.items() if value == value}
    distinct = np.unique(list(known.values()))
    # A sign or a fraction of zero makes no other class: +10.0 is 10.
    spellings = {
        re.sub(r"^\+|[.,]0*$", "", word) if value else "0" for word, value in known.items()
    }
    return len(distinct) >= len(spellings) or _is_real(distinct, rows)


def _in_order(
    name: str, column: Array, words: tuple[str, ...], order: Sequence[str]
) -> tuple[Array, tuple[str, ...]]:
    known = ~np.isnan(column)
    distinct, classes = np.unique(column[known], return_inverse=True)
    if not words:
        words = tuple(f"{value:.15g}" for value in distinct)
        order = [f"{float(each):.15g}" if NUMERAL.fullmatch(each) else each for each in order]
    try:
        ranks = [order.index(choose("class", word, order)) for word in words]
    except InputError as error:
        raise InputError(f"the `order` of {name} must list all of its classes: {error}") from None
    if len(set(ranks)) < len(ranks):
        raise InputError(f"the `order` of {name} must list each of {', '.join(words)}")
    numbers = np.full(len(column), np.nan)
    numbers[known] = np.argsort(np.argsort(ranks))[classes]
    return numbers, tuple(words[at] for at in np.argsort(ranks))


def _as_numbers(name: str, column: Array, are_names: bool) -> tuple[Array, tuple[str, ...]]:
    """With NaN for what is missing. Text is numbered, and its words are given too."""
    words: tuple[str, ...] = ()
    if column.dtype.kind in "SUO":
        cells = (np.char.decode(column) if column.dtype.kind == "S" else column).tolist()
        texts = {cell: "" if cell is None else str(cell).strip() for cell in set(cells)}
        filled = {text for text in texts.values() if text.casefold() not in NO_NUMBER}
        # An array of mixed factors holds numbers as text, where "10" sorts before "2".
        numbers = {text: float(text) for text in filled if NUMERAL.fullmatch(text)}
        # A class that is called 3.10 or 007 keeps that name.
        respelled = are_names and any(t not in (f"{v:.15g}", repr(v)) for t, v in numbers.items())
        if len(numbers) < len(filled) or respelled or not tells_apart(numbers, len(cells)):
            names = set(texts.values()) - set(NO_LABEL)
            words = tuple(sorted(names, key=lambda word: (word.casefold(), word)))
            if len(words) > MAX_CLASSES:
                raise InputError(
                    f"the factor {name} has {len(words):,} values; the limit is {MAX_CLASSES}. "
                    "If it names rows or groups, leave it out of `factors`."
                )
            numbers = {word: at for at, word in enumerate(words)}
        column = np.array([numbers.get(texts[cell], np.nan) for cell in cells], float)
    if column.dtype.kind not in "buif":
        raise InputError(
            f"the factor {name} is of type {column.dtype}, not numbers or text; "
            "convert it, or leave it out of `factors`"
        )
    if (infinite := np.isinf(column)).any():
        row = infinite.argmax()
        raise InputError(
            f"the factor {name} is {column[row]} in row {row} (from 0); leave that cell empty instead"
        )
    if np.isnan(column).all():
        raise InputError(f"the factor {name} has no value in any row; leave it out of `factors`")
    return column, words


def by_index(official: FactorSpace, columns: Sequence[Array]) -> tuple[FactorSpace, Array]:
    """A benchmark's labels. A file with other sizes keeps the names, and numbers its classes."""
    space, factors, _ = read_factors(official.names, columns)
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
