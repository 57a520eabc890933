"""A file of a model's codes: which columns or arrays are codes, and what else it says of the rows."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError, choose, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING, read_factors
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.files import open_file
from hfsweep.datasets.formats.table import Hints, Table
from hfsweep.datasets.meaning import layouts
from hfsweep.datasets.meaning.labels import Columns, in_brief
from hfsweep.datasets.meaning.missing_codes import blanked_column, codes_among
from hfsweep.datasets.meaning.names import match_rows, row_names
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.meaning.tables import without_totals
from hfsweep.datasets.source import Answer, Source

NUMBERED = re.compile(
    r"((?:z|mu|codes?|latents?|z[ _]?(?:mu|mean)|means?|embeddings?))[ _.\[-]?\d+\]?", re.IGNORECASE
)
WORDED = re.compile(r"(code|latent)[ _.:-]\w+", re.IGNORECASE)
SPREAD = re.compile(
    r".*log[ _.-]?(var|sigma|std).*|(z[ _]?)?(std|sigma|variance)[ _.\[-]?\d+\]?|z[ _]?var.?\d+",
    re.IGNORECASE,
)
OURS = ("logvar", "rows", "factor_names", "unordered", "periods")  # beside a trial's own codes


@dataclass(frozen=True)
class CodeFile:
    codes: Array
    columns: Columns
    notes: list[str]
    training: int | None = None  # the first so many rows, where its arrays come in two parts
    unordered: tuple[str, ...] = ()
    periods: tuple[float, ...] = ()  # of each factor, with NaN for one that is no angle


def read_code_file(path: Path, codes: Sequence[str] = (), factors: Sequence[str] = ()) -> CodeFile:
    """`codes` and `factors` name columns or arrays; `mu*` is all that start so."""
    patterns = [name.strip().casefold() for name in codes]

    def is_code(name: str) -> bool:
        if patterns:
            return any(name.casefold() == p or fnmatchcase(name.casefold(), p) for p in patterns)
        return bool(NUMBERED.fullmatch(name))

    def is_header(names: list[str]) -> bool:
        return any(is_code(name) or WORDED.fullmatch(name) for name in names)

    labels = {name.strip().casefold() for name in factors}
    hints = Hints(is_header, lambda name: name.casefold() in labels or not is_code(name))
    with open_file(path, hints) as contents:
        if contents.arrays or not contents.table:
            file = _of_arrays(contents, codes, labels)
        else:
            file = _of_table(contents.table, codes, factors)
    return replace(file, notes=[*contents.notes, *file.notes])


def codes_of_rows(source: Source, path: Path, array: str | None = None) -> Array:
    """The file's codes for each of the dataset's rows. Factors that both have must agree."""
    file, about = read_code_file(path, [array] if array else ()), source.describe()
    with prefixed(path):
        ours = source.row_names()
        if match := match_rows(ours, row_names(file.columns.every.values())):
            if len(lacking := np.flatnonzero(match.rows < 0)):
                raise InputError(
                    f"it has no codes for {len(lacking):,} of the data's rows, "
                    f"such as the {match.theirs} {ours[match.ours][lacking[0]]}; encode every row"
                )
        elif len(file.codes) != about.rows:
            raise InputError(
                f"it has {len(file.codes):,} rows of codes, but {source.label()} has {about.rows:,} rows; "
                "give one row of codes for each"
            )
        order = match.rows if match else np.arange(about.rows)
        given = {name.casefold(): each for name, each in file.columns.take(order).every.items()}
        by_place = len(file.columns.offered) == len(about.space.names)
        theirs = {
            at: given[key]
            for at, name in enumerate(about.space.names)
            for key in (name.casefold(), f"factor{at}" if by_place else "")
            if key in given and not given[key].is_empty
        }
        factors = source.raw.load().factors if theirs and source.raw.is_ready() else None
        for at, column in theirs.items() if factors is not None else ():
            if isinstance(reading := source.origin, Reading):
                column = blanked_column(column, reading)
            classes = read_factors(
                [column.name], [replace(column, may_mix=column.decimal != ",").labels()]
            )[1]
            if _agreement(factors[:, at], classes[:, 0]) < 0.5:  # type: ignore[index]
                raise InputError(
                    f"its factor {about.space.names[at]} is not the dataset's, row for row; "
                    "are its rows in another order?"
                )
    return file.codes[order]


def _agreement(ours: Array, theirs: Array) -> float:
    """1 if one's classes tell the other's, however they are numbered or binned, and 0 by chance."""
    known = (ours != MISSING) & (theirs != MISSING)
    counts = np.zeros((ours.max() + 1, theirs.max() + 1))
    np.add.at(counts, (ours[known], theirs[known]), 1)
    shares = []
    for table in (counts, counts.T):
        guessed, blind = table.max(1).sum(), table.sum(0).max()
        shares.append((guessed - blind) / (known.sum() - blind) if known.sum() > blind else 1)
    return float(max(shares))


def refuse_likely_codes(factors: Mapping[str, Array], real: Sequence[float]) -> None:
    """Of factors' cells, which are numbers or text."""

    def as_option(answer: Answer) -> str:
        entries = (each if isinstance(each, dict) else {"": each} for each in answer.value)
        words = (f"{name}={code}".removeprefix("=") for e in entries for name, code in e.items())
        return shlex.quote(f"--{answer.key.replace('_', '-')}={','.join(words)}")

    if doubts := codes_among(factors, real):
        raise InputError(doubts[0].in_words(as_option))


def matching(kind: str, patterns: Sequence[str], names: Collection[str]) -> list[str]:
    found = []
    for pattern in patterns:
        folded = pattern.strip().casefold()
        matches = [name for name in names if "*" in folded and fnmatchcase(name.casefold(), folded)]
        found += matches or [choose(kind, pattern, names)]
    return list(dict.fromkeys(found))


def _of_arrays(contents: Contents, codes: Sequence[str], labels: Collection[str]) -> CodeFile:
    arrays, training = layouts.with_parts_joined(contents.arrays)
    embeddings = [name for name in arrays if name.startswith("obsm/")]
    usual = layouts.first_of(["codes"], arrays)
    only = list(arrays) if len(arrays) == 1 and not contents.table else embeddings
    if not (codes or usual or len(only) == 1):
        raise InputError(
            f"it has no array named 'codes'; it has {sorted(arrays)}, so name one with --codes, "
            "or with `array` in a spec"
        )
    given = [name if name in arrays else layouts.PART.sub("", name) for name in codes]
    names = matching("array", given or [usual or only[0]], arrays)
    parts = [arrays[name].whole() for name in names]
    if len({len(part) for part in parts}) > 1:
        raise InputError(
            f"{', '.join(names)} have unequal numbers of rows; each needs one row for each sample"
        )
    values = parts[0] if len(parts) == 1 else np.column_stack(parts)
    rest = {name: array for name, array in arrays.items() if name not in names}
    if contents.table:
        return CodeFile(values, Columns(len(values), dict(contents.table.kept)), [])
    wanted = {layouts.PART.sub("", name) for name in labels} - {"factors"}
    columns, used = layouts.array_columns(rest, len(values), wanted)
    columns = replace(columns, others={n: c for n, c in columns.others.items() if n not in OURS})
    unread = [name for name in rest if name not in used and name.casefold() not in OURS]
    unordered, periods = (
        tuple(rest[name].whole().ravel().tolist()) if name in rest else ()
        for name in ("unordered", "periods")
    )
    notes = [f"these arrays are not read: {in_brief(unread)}"] if unread else []
    return CodeFile(values, columns, notes, training, tuple(map(str, unordered)), periods)


def _of_table(table: Table, codes: Sequence[str], factors: Sequence[str]) -> CodeFile:
    notes: list[str] = []
    table = without_totals(table, notes)
    if codes:
        exact = {name.strip().casefold() for name in codes}
        chosen = matching("column", codes, table.names)
        names = [name for name in chosen if name.casefold() in exact or not SPREAD.fullmatch(name)]
        if any("*" in p for p in codes):
            notes.append(f"the codes are the columns {in_brief(names)}")
    else:
        names = _code_columns(table, matching("column", factors, table.names))
    values = table.matrix(names).whole()
    if (lacking := np.isnan(values)).any():
        row, column = np.argwhere(lacking)[0]
        raise InputError(
            f"{table.place(row)}: {names[column]} has no value; fill it in or remove the row"
        )
    rest = {name: table.column(name) for name in table.names if name not in {*names}}
    spreads = {name: rest.pop(name) for name in list(rest) if SPREAD.fullmatch(name)}
    return CodeFile(values, Columns(table.rows, rest, spreads), notes)


def _code_columns(table: Table, factors: Collection[str]) -> list[str]:
    names = [name for name in table.names if name not in factors and not SPREAD.fullmatch(name)]
    families: dict[str, list[str]] = {}
    for name in names:
        if match := NUMBERED.fullmatch(name):
            families.setdefault(match[1].casefold(), []).append(name)
    if len(families) > 1:
        first, second = list(families.values())[:2]
        raise InputError(
            f"both {first[0]} and {second[0]} look like codes; "
            f"say which, as with --codes '{next(iter(families))}*'"
        )
    # Beside numbered codes, latent_shape is a factor if it holds classes. Alone, it is a code if it does not.
    worded = [name for name in names if WORDED.fullmatch(name) and not NUMBERED.fullmatch(name)]
    for name in worded:
        column = table.column(name)
        continuous = column.is_numeric and (np.nan_to_num(column.numbers()) % 1).any()
        if continuous == bool(families):
            raise InputError(
                f"{name} may be a code or a factor; say which with --codes or --factors"
            )
    if not (families or worded):
        raise InputError("it has no columns of codes, such as z0 and z1; name them with --codes")
    return next(iter(families.values()), worded)
