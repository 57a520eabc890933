"""A first look at data that has no spec yet: which columns are factors, and which groups the rows.

Both change every score, so each choice says whether the file settles it or a person should.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hfsweep.core.errors import prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MAX_CLASSES, NO_LABEL
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.meaning.giveaways import are_timestamps
from hfsweep.datasets.meaning.labels import FEWEST_GROUPS, forms_groups, in_brief
from hfsweep.datasets.meaning.names import (
    GROUP_WORDS,
    QUALITY,
    is_discrete,
    may_be_group,
    names_rows,
)
from hfsweep.datasets.meaning.observations import interpret
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.meaning.tables import holds_sentences

CLASS_WORDS = {"class", "label", "category", "cluster", "digit", "species"}
TARGET_WORDS = CLASS_WORDS | {"target", "outcome"}
FEW_VALUES = 20  # a column of numbers with no more may be a setting rather than a measurement
MOST_ODD = 16  # if more columns than this are unlike the rest, they are just other measurements
MANY_CLASSES, MANY_FACTORS = 50, 8
SAMPLED_VALUES = 10_000_000


@dataclass(frozen=True)
class Choice:
    """The likeliest columns for a role. With a `doubt`, another reading is plausible too."""

    names: tuple[str, ...]
    doubt: str = ""


@dataclass(frozen=True)
class Survey:
    factors: Choice
    group: Choice  # of one column, or none
    unordered: tuple[str, ...]  # factors whose numbers only name classes
    left_in: tuple[str, ...]  # columns that look like labels, but are part of the input
    incomplete: float  # the share of the rows that lack a measurement
    are_counts: bool
    are_images: bool
    texts: tuple[str, ...]  # columns of a table that hold sentences


def survey(path: Path, reading: Reading) -> Survey:
    """What `reading` already says of the factors and the group is kept."""
    with prefixed(path), interpret(path, reading) as meaning:
        observed, columns = meaning.observations, meaning.columns.with_one_hot(reading.keep, [])
        sample, incomplete = (np.zeros((1, 1)), 0) if meaning.are_images else _sampled(observed)
        is_table = observed.name == "table" and reading.rows == "rows"
        odd = _odd_columns(observed, sample) if is_table else {}
    taken = "split", reading.time_column, *reading.ignore, *reading.covariates
    ignored = {name.casefold() for name in taken if name}
    ignored |= {name.casefold() for name in meaning.columns.offered.keys() - columns.offered.keys()}
    labels = {
        name: column
        for name, column in (columns.every | odd).items()
        if name.casefold() not in ignored and _may_label(column, odd)
    }
    offered = [name for name in columns.offered if name in labels]
    named = None if reading.factor_names is None else [*map(columns.name, reading.factor_names)]
    if given := reading.group_column:
        group = Choice(() if given.casefold() == "none" else (columns.name(given),))
    else:
        group = _group(labels, named)
    if named is not None:
        factors = Choice(tuple(named))
    elif declared := [name for name in offered if name not in group.names]:
        many = (
            f"there are {len(declared)} labels ({in_brief(declared)}), and some may be no factors"
        )
        factors = Choice(tuple(declared), many * (len(declared) > MANY_FACTORS))
        # AnnData keeps all that was ever computed of a cell beside its labels.
        computed = [n for n in declared if labels[n].is_numeric and labels[n].distinct > FEW_VALUES]
        if computed and path.suffix.lower() == ".h5ad":
            doubt = f"the numbers in {in_brief(computed)} may be factors or measures of quality"
            factors = Choice(tuple(n for n in declared if n not in computed) or (*computed,), doubt)
    else:
        rest = {name: column for name, column in labels.items() if name not in group.names}
        factors = _factors(rest, observed.columns if is_table else ())
    unordered = [
        name
        for name in factors.names
        if name.casefold() in CLASS_WORDS and name in labels and labels[name].is_numeric
        if is_discrete(labels[name]) and 2 < labels[name].distinct <= MAX_CLASSES
    ]
    measured = [at for at, name in enumerate(observed.columns) if name not in odd]
    are_counts = _are_counts(sample[:, measured] if odd else sample, observed.of_cells)
    left_in = tuple(name for name in odd if name not in (*factors.names, *group.names))
    texts = tuple(
        name
        for name, column in columns.every.items()
        if is_table and name.casefold() not in ignored and holds_sentences(column)
    )
    return Survey(
        factors, group, tuple(unordered), left_in, incomplete, are_counts, meaning.are_images, texts
    )


def _sampled(observed: StoredArray) -> tuple[Array, float]:
    """Rows from all over the data, and the share of all rows that lack a measurement."""
    share, random = SAMPLED_VALUES / np.prod(observed.shape, dtype=float), np.random.default_rng(0)
    parts, incomplete = [], 0
    for block in observed.blocks():
        rows = block.reshape(len(block), -1).astype(np.float32)
        incomplete += int(np.isnan(rows).any(1).sum())
        parts.append(rows[random.random(len(rows)) < share])
    return np.concatenate(parts), incomplete / observed.shape[0]


def _odd_columns(table: StoredArray, sample: Array) -> dict[str, Column]:
    """Columns of numbers that are unlike the others, in their names or in their values."""
    stems = [re.sub(r"\d+", "#", name) for name in table.columns]
    sizes, total = Counter(stems), len(stems)
    distinct = (np.diff(np.sort(sample, 0), axis=0) > 0).sum(0) + 1
    has_fractions = (sample % 1 > 0).any(0)
    in_series = np.array([sizes[stem] >= 5 for stem in stems])  # as x1, x2, ... are
    is_odd = np.array([name.casefold() in TARGET_WORDS or may_be_group(name) for name in stems])
    for unlike, most in (
        (~in_series, total / 2),
        (~in_series & (distinct <= min(FEW_VALUES, len(sample) / 4)), total - 1),
        (~in_series & has_fractions, total / 10),
        (~in_series & ~has_fractions & (distinct <= len(sample) / 2), total / 10),
    ):
        is_odd |= unlike & (unlike.sum() <= min(most, MOST_ODD))
    places = np.flatnonzero(is_odd & (distinct > 1))
    values = np.concatenate([block[:, places] for block in table.blocks()])
    names = [table.columns[at] for at in places]
    return {name: Column.of(name, each) for name, each in zip(names, values.T, strict=True)}


def _may_label(column: Column, odd: Collection[str]) -> bool:
    if len({*column.text()} - {*NO_LABEL}) < 2 or QUALITY.fullmatch(column.name):
        return False
    if column.name in odd or forms_groups(column):
        return True
    return not names_rows(column) and (column.is_numeric or column.distinct <= len(column) / 2)


def _group(labels: dict[str, Column], factors: list[str] | None) -> Choice:
    """A group's rows recur, and its name, or a label that never changes within it, gives it away."""
    recurring = {
        name: column
        for name, column in labels.items()
        if name not in (factors or ()) and column.distinct <= len(column) / 2
        if is_discrete(column)
    }
    # The coarsest comes first, as keeping it whole keeps those within it whole too.
    ranked = sorted(recurring.values(), key=lambda column: column.distinct)
    if named := [column for column in ranked if forms_groups(column)]:
        name, names = named[0].name, " and ".join(column.name for column in named)
        if len(named) > 1:
            return Choice((name,), f"{names} each put the rows into groups")
        # A `class_id` recurs too, and so does the `person` that is a face's only label.
        is_sure = len(labels) > 1 and any(word in name.casefold() for word in GROUP_WORDS)
        return Choice((name,), "" if is_sure else f"{name} may be a group or a factor")
    for column in ranked:
        found = f"{column.name} has {column.distinct:,} values that recur"
        if may_be_group(column.name):
            return Choice((column.name,), f"{found}, so it may be a group or a factor")
        fixed = [
            name for name in factors or labels if name in labels and _fixes(column, labels[name])
        ]
        if fixed and column.distinct >= FEWEST_GROUPS:
            return Choice((column.name,), f"{found}, and each has only one {fixed[0]}")
        if not column.is_numeric and column.distinct > MANY_CLASSES and len(labels) > 1:
            return Choice((column.name,), f"{found}, which is many for a factor")
    return Choice(())


def _fixes(group: Column, label: Column) -> bool:
    """Whether the label is constant within each group, and several groups share each of its values."""
    return _pairs(group, label) == group.distinct >= 2 * label.distinct


def _pairs(first: Column, second: Column) -> int:
    return len({*zip(first.text(), second.text(), strict=True)})


def _factors(labels: dict[str, Column], inputs: Collection[str]) -> Choice:
    """Words can only be labels. Numbers may as well be measurements, unless their name says not."""
    words = [column for column in labels.values() if not column.is_numeric]
    labels = {  # a label's code or dummies are no further factors
        name: column
        for name, column in labels.items()
        if name not in inputs or not any(_pairs(word, column) == word.distinct for word in words)
    }
    unsure = [n for n, c in labels.items() if c.is_numeric and n.casefold() not in TARGET_WORDS]
    if unsure:
        likely = tuple(n for n in labels if n not in unsure or not _is_timestamp(labels[n]))
        return Choice(likely, f"the numbers in {in_brief(unsure)} may be factors or measurements")
    if not labels and inputs:
        return Choice((), f"none of the columns {in_brief(inputs)} looks like a factor")
    return Choice(tuple(labels))


def _is_timestamp(column: Column) -> bool:
    """A few points in time are a likely factor."""
    is_varied = column.distinct > FEW_VALUES
    return is_varied and bool(are_timestamps(column.numbers()[:, None], [column.name])[0])


def _are_counts(sample: Array, of_cells: bool) -> bool:
    """Pixels and answers on a scale are whole numbers too, but they have a fixed top."""
    known = sample[~np.isnan(sample)]
    if not known.size or known.min() < 0 or (known % 1).any() or known.max() <= 1:
        return False
    is_sparse = sample.shape[1] >= 20 and (known == 0).mean() > 0.01
    has_tail = known.max() > 20 and known.max() != 255 and (known == known.max()).mean() < 1e-3
    return of_cells or bool(is_sparse and has_tail)
