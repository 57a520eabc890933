"""What the columns beside an observation say: its factors, its group, and its part in a split."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING, NO_LABEL, FactorSpace, read_factors
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.meaning.missing_codes import blanked_column, codes_among
from hfsweep.datasets.meaning.names import QUALITY, is_discrete, may_be_group, names_rows, row_names
from hfsweep.datasets.meaning.one_hot import one_hot_joined
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.meaning.times import read_times
from hfsweep.datasets.source import TEST, TRAIN, UNUSED, Doubt

PARTS = dict.fromkeys(("train", "training"), TRAIN) | dict.fromkeys(("test", "testing"), TEST)
PARTS |= dict.fromkeys(("val", "valid", "validation", "dev"), UNUSED)
PARTS |= {"0": TRAIN, "1": UNUSED, "2": TEST}  # as CelebA numbers them
FEWEST_GROUPS = 10  # fewer are more likely a condition, so they count only if the spec names them


@dataclass(frozen=True)
class Labels:
    space: FactorSpace
    factors: Array  # [rows, factors] class indices
    values: Array | None = None  # exact, where some factors are real numbers
    split: Array | None = None
    groups: Array | None = None
    family: str | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of the rows
    notes: tuple[str, ...] = ()
    covariate_space: FactorSpace = field(default_factory=FactorSpace)
    covariates: Array | None = None  # [rows, covariates] values
    gaps: Array | None = None  # as `Dataset` has them
    times: Array | None = None
    doubts: tuple[Doubt, ...] = ()
    group: str = ""  # the column that `groups` came from


@dataclass(frozen=True)
class Columns:
    """All that files say about a dataset's rows, beside the observations."""

    rows: int
    offered: dict[str, Column] = field(default_factory=dict)  # factors, unless the spec picks
    others: dict[str, Column] = field(default_factory=dict)  # factors only if the spec names them

    @property
    def every(self) -> dict[str, Column]:
        return self.others | self.offered

    def take(self, rows: Array) -> "Columns":
        offered, others = (
            {name: column.take(rows) for name, column in each.items()}
            for each in (self.offered, self.others)
        )
        return Columns(len(rows), offered, others)

    def with_one_hot(self, keep: Collection[str], notes: list[str]) -> "Columns":
        """It offers a class that is written one-hot as one column. The parts can still be named."""
        return Columns(self.rows, one_hot_joined(self.offered, keep, notes), self.every)

    def name(self, given: str, kind: str = "column") -> str:
        """AnnData's users also know a column by its path, `obs/kind` or `obs/kind/codes`."""
        bare = given.removeprefix("obs/").removesuffix("/codes")
        return choose(kind, bare if bare in self.every else given, self.every)


@dataclass(frozen=True)
class Roles:
    factors: dict[str, Column]
    covariates: dict[str, Column]
    split: Column | None
    group: Column | None
    time: Column | None
    notes: list[str]


def roles_of(columns: Columns, reading: Reading) -> Roles:
    ignored, notes = {columns.name(name) for name in reading.ignore}, list[str]()
    rest = {name: column for name, column in columns.every.items() if name not in ignored}
    group = None
    if reading.group_column and reading.group_column.casefold() != "none":
        group = columns.every[columns.name(reading.group_column)]
    time = columns.every[columns.name(reading.time_column)] if reading.time_column else None
    if time is not None:
        rest.pop(time.name, None)
    elif reading.time and "row" in map(str.casefold, rest):
        raise InputError(
            "`time: row` may mean the order of the file or the column of that name; "
            "rename the column, or list it under `ignore`"
        )
    covariates = {name: columns.every[name] for name in map(columns.name, reading.covariates)}
    if reading.factor_names is None:
        chosen = [
            name
            for name, column in columns.offered.items()
            if name in rest and name.casefold() != "split" and column is not group
            if not (names_rows(column) or column.is_empty or name in covariates)
            if not QUALITY.fullmatch(name)
        ]
    else:
        parts, columns = columns.offered, columns.with_one_hot(reading.keep, said := list[str]())
        chosen = list(dict.fromkeys(columns.name(name) for name in reading.factor_names))
        if (columns.offered.keys() - parts.keys()) & {*chosen}:
            rest = {n: c for n, c in rest.items() if n in columns.offered or n not in parts}
            notes += said
        if group is not None and group.name in chosen:
            raise InputError(
                f"{group.name} is the `group`, so it cannot be a factor as well; remove it from `factors`"
            )
        covariates = {name: column for name, column in covariates.items() if name not in chosen}
    rest = {name: column for name, column in rest.items() if name not in chosen}
    split = next((column for name, column in rest.items() if name.casefold() == "split"), None)
    if not reading.group_column:
        found = [c for name, c in rest.items() if forms_groups(c)]
        if len(found) > 1:
            listed = " and ".join(column.name for column in found)
            raise InputError(f"{listed} each put rows into groups; name one as `group`, or `none`")
        if found:
            group = found[0]
            notes.append(f"{group.name} is taken for its `group`; `group: none` splits by row")
    if left_out := [
        name
        for name, column in rest.items()
        if column is not split and column is not group and name not in covariates
    ]:
        notes.append(f"these columns are no factors: {in_brief(left_out)}; `factors` can name them")
    factors = {name: blanked_column(columns.every[name], reading) for name in chosen}
    covariates = {name: blanked_column(column, reading) for name, column in covariates.items()}
    factors = one_hot_joined(factors, reading.keep, notes)
    return Roles(factors, covariates, split, group, time, notes)


def forms_groups(column: Column) -> bool:
    recur = may_be_group(column.name) and FEWEST_GROUPS <= column.distinct <= len(column) / 2
    return recur and is_discrete(column)


def labels_of(columns: Columns, reading: Reading) -> Labels:
    roles, doubts = roles_of(columns, reading), []
    space, classes, values = FactorSpace(), np.empty((columns.rows, 0), np.int32), None
    if roles.factors or reading.given("unordered", "order", "cyclic"):
        cells, orders, periods, nominal = factor_values(roles.factors, reading)
        space, classes, values = read_factors(
            list(cells), list(cells.values()), orders, periods, nominal
        )
        if real := [name for name in nominal if name in space.real]:
            raise InputError(
                f"{real[0]} has too many values to be unordered classes; remove it from `unordered`"
            )
        space = replace(space, nominal=nominal)
        # Once an angle is taken modulo its period, -999 no longer shows.
        doubts = codes_among({n: cells[n] for n in periods}, reading.real_values, by_column=True)
    split, groups, notes = None, None, list(roles.notes)
    for name in space.partial:
        lacking = (classes[:, space.column(name)] == MISSING).sum()
        notes.append(f"{name} is missing in {lacking:,} rows, and is scored on the others")
    if roles.split is not None:
        split = read_split(roles.split)
        notes.append(_settle_split(split, classes))
    if roles.group is not None:
        groups = read_groups(roles.group, split)
        notes.append(
            f"the {groups.max() + 1:,} groups of {roles.group.name} are each kept whole, "
            "so a metric never tests on a group that it was fitted on"
        )
    times = None
    if reading.time:
        sequences = np.zeros(columns.rows, int) if groups is None else groups
        times, note = read_times(roles.time, sequences)
        notes.append(note)
    names = row_names(c for name, c in columns.every.items() if name not in roles.factors)
    labels = Labels(
        space,
        classes,
        values if space.real else None,
        split,
        groups,
        None,
        names,
        tuple(notes),
        times=times,
        doubts=tuple(doubts),
        group="" if roles.group is None else roles.group.name,
    )
    return _with_covariates(labels, roles.covariates) if roles.covariates else labels


def _with_covariates(labels: Labels, columns: Mapping[str, Column]) -> Labels:
    cells = [column.labels(column.is_categorical) for column in columns.values()]
    space, _, values = read_factors(list(columns), cells)
    note = f"these columns are covariates, which are not scored: {in_brief(columns)}"
    return replace(labels, covariate_space=space, covariates=values, notes=(*labels.notes, note))


def factor_values(
    factors: Mapping[str, Column], reading: Reading
) -> tuple[dict[str, Array], dict[str, Sequence[str]], dict[str, float], tuple[str, ...]]:
    """Each factor's cells; then the orders, the periods and the unordered ones, by its own name."""
    unordered = [choose("factor", name, factors) for name in reading.unordered]
    orders: dict[str, Sequence[str]] = {n: c.order for n, c in factors.items() if c.order}
    orders |= {choose("factor", name, factors): order for name, order in reading.order.items()}
    periods = {choose("factor", name, factors): each for name, each in reading.cyclic.items()}
    unordered += [
        n for n, c in factors.items() if c.is_categorical and n not in {*orders, *periods}
    ]
    cells = {n: c.labels(n in unordered or n in orders) for n, c in factors.items()}
    return cells, orders, periods, tuple(name for name in factors if name in unordered)


def _settle_split(split: Array, classes: Array) -> str:
    """Test rows without any label, as competitions give them, cannot be tested on."""
    if classes.size and (classes[split == TEST] == MISSING).all():
        unlabelled, split[split == TEST] = (split == TEST).sum(), UNUSED
        return (
            f"its {unlabelled:,} test rows have no labels, so they are never trained or tested on; "
            f"metrics divide its {(split == TRAIN).sum():,} training rows"
        )
    train, test, unused = np.bincount(split, minlength=3)
    return f"its split has {train:,} rows to train and fit on and {test:,} to test on" + (
        f"; {unused:,} are validation rows" if unused else ""
    )


def read_split(column: Column) -> Array:
    """TRAIN, TEST or UNUSED for each row. Without test rows, the validation rows are tested on."""
    words, rows = np.unique(column.text().astype(str), return_inverse=True)
    split = np.array([PARTS.get(word.casefold().removesuffix(".0"), -1) for word in words])[rows]
    if (split < 0).any():
        row = int((split < 0).argmax())
        raise column.error(row, f"is {str(words[rows[row]])!r}; it must be train, val or test")
    if TEST not in split:
        split[split == UNUSED] = TEST
    for part, word in ((TRAIN, "train"), (TEST, "test")):
        if part not in split:
            raise InputError(f"split has no {word} rows; give it some, or remove it")
    return np.asarray(split, np.int8)


def read_groups(column: Column, split: Array | None) -> Array:
    """Groups are numbered by their first rows, so that their spelling makes no difference."""
    cells, numbers = column.text().tolist(), dict[str, int]()
    groups = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells], np.int32)
    if lacking := [numbers[word] for word in NO_LABEL if word in numbers]:
        raise column.error(
            int(np.isin(groups, lacking).argmax()),
            "has no value, but is the `group`; give every row a group",
        )
    if len(numbers) < 2:
        raise InputError(
            f"the `group` {column.name} has one value, so nothing is left to test on; "
            "name another column, or write `group: none`"
        )
    if split is not None:
        crossing = (split == TEST) & np.isin(groups, groups[split == TRAIN])
        if crossing.any():
            row = int(crossing.argmax())
            raise column.error(
                row,
                f"{cells[row]} is in both the training and the test rows of the split; "
                "write `ignore: [split]` to split by group, or `group: none` to keep this split",
            )
    return groups


def in_brief(names: Iterable[str]) -> str:
    names = list(names)
    if len(names) <= 8:
        return ", ".join(names)
    return f"{', '.join(names[:4])}, ..., {', '.join(names[-3:])} ({len(names):,} in all)"
