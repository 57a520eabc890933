"""What was understood of a dataset, and what in it would make a score mislead."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from unicodedata import normalize

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING, NUMERAL, FactorSpace
from hfsweep.datasets.meaning.copies import AT_ONCE, READ_UP_TO, hashes_of
from hfsweep.datasets.meaning.labels import in_brief
from hfsweep.datasets.meaning.one_hot import one_hot_runs
from hfsweep.datasets.source import Dataset, Description

MOST_PAIRED = 64  # factors, whose pairs are looked at
LOOKALIKES = str.maketrans(",\u2018\u2019\u201c\u201d\u2013\u2014", ".''\"\"--")


def inspected(data: Dataset) -> Description:
    """Its description, with what a reader should know of it. Of very much data, only the labels are read."""
    about, notes = data.description, []
    cautions = label_cautions(about.space, data.factor_values(np.arange(about.rows)))
    if about.nbytes <= READ_UP_TO:
        ends = np.array([(block.min(0), block.max(0)) for block in _blocks(data)])
        low, high = ends.min((0, 1)), ends.max((0, 1))
        notes.append(f"its values run from {low.min():,.4g} to {high.max():,.4g}")
        cautions += _range_cautions(about, low, high)
    cautions += conflicts(data, "observation") if about.space.names else []
    return replace(about, notes=(*notes, *about.notes), cautions=tuple(cautions))


def outline(about: Description, values: Array | None = None) -> list[str]:
    """With the factors' `values`, also the range of those that are real numbers."""
    shape = " x ".join(f"{side:,}" for side in about.shape)
    kind = f"images of {shape}" if about.is_image else f"vectors of {shape} features"
    lines = [f"{about.rows:,} {kind}", factors_in_words(about.space, values)]
    if about.family and about.family != "mixture":
        lines.append(
            f"its labels are laid out as those of {about.family}, whose named correlations apply"
        )
    return [*lines, *about.notes]


def factors_in_words(space: FactorSpace, values: Array | None = None) -> str:
    def kind(column: int) -> str:
        name, classes = space.names[column], space.values[column]
        if name in space.real and values is not None:
            return f"real, {np.nanmin(values[:, column]):.4g} to {np.nanmax(values[:, column]):.4g}"
        if name in space.real:
            return "real"
        words = [each if isinstance(each, str) else f"{each:g}" for each in classes]
        shown = words if len(words) <= 4 else [*words[:2], "...", words[-1]]
        order = "unordered " if name in space.unordered else "ordered " if len(words) > 2 else ""
        order = "cyclic " if name in dict(space.periods) else order
        return f"{len(words):,} {order}class{'es' if len(words) > 1 else ''}: {', '.join(shown)}"

    listed = "; ".join(f"{name} ({kind(column)})" for column, name in enumerate(space.names))
    return f"factors: {listed or 'none'}"


def label_cautions(space: FactorSpace, values: Array) -> list[str]:
    cautions = []
    for name, size, column in zip(space.names, space.sizes, values.T, strict=True):
        known = column[~np.isnan(column)]
        counts_rows = name in space.real and not (known % 1).any()
        distinct = len(np.unique(known)) if counts_rows else size * (name not in space.real)
        if len(known) >= 10 and distinct > (0.9 if counts_rows else 0.5) * len(known):
            cautions.append(
                f"{name} has {distinct:,} values in {len(known):,} rows, nearly a class for each; "
                "if it only names the rows, leave it out of the factors"
            )
    for name, classes in zip(space.names, space.values, strict=True):
        spellings: dict[str, str] = {}
        for word in (each for each in classes if isinstance(each, str)):
            if (first := spellings.setdefault(_loosely(word), word)) != word:
                cautions.append(
                    f"{name} has both {first!r} and {word!r}, which count as two classes; "
                    "if they are one, spell them alike"
                )
                break
    are_numbers = [not isinstance(each[0], str) for each in space.values]
    for run in one_hot_runs(
        [c if own else None for c, own in zip(values.T, are_numbers, strict=True)]
    ):
        cautions.append(
            f"{in_brief(space.names[run.start : run.stop])} are one class written one-hot, and no "
            "latent can stand for one of them alone; give them as one factor of class numbers"
        )
    real = [at for at, name in enumerate(space.names) if name in space.real]
    if stretched := [space.names[real[at]] for at in outlying(values[:, real])]:
        cautions.append(
            f"a few outliers fill the range of {in_brief(stretched)}: they dominate mcc and r2, and "
            "leave most rows in one or two of the bins that correlations use"
        )
    return cautions


def _loosely(word: str) -> str:
    """What a slip in typing would leave alike."""
    word = normalize("NFKC", word).casefold().translate(LOOKALIKES)
    return repr(float(word)) if NUMERAL.fullmatch(word) else word.rstrip(".")


def outlying(columns: Array) -> list[int]:
    """Those in which all but a fiftieth of the rows lie within a fifth of the range."""
    if not columns.size:
        return []
    low, most_from, most_to, high = np.nanquantile(columns, [0, 0.02, 0.98, 1], axis=0)
    return np.flatnonzero((most_to > most_from) & (most_to - most_from < (high - low) / 5)).tolist()


def conflicts(data: Dataset, what: str) -> list[str]:
    """Of equal rows whose labels differ."""
    classes, hashes = data.factors, hashes_of(data, np.arange(len(data.factors)))
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    original = classes[first[group]]
    differing = np.flatnonzero(
        ((classes != original) & (classes != MISSING) & (original != MISSING)).any(1)
    )
    if not len(differing):
        return []
    row = differing[0]
    return [
        f"{len(differing):,} rows repeat another's {what} with other labels, such as rows "
        f"{first[group[row]]} and {row} (from 0); no model can tell them apart"
    ]


def _range_cautions(about: Description, low: Array, high: Array) -> list[str]:
    if about.is_image:
        faint = f"no pixel is over {high.max()} of 255, so the images are nearly black; set `pixel_range`"
        return [faint] if high.max() < 32 else []
    size = np.maximum(abs(low), abs(high))
    coarse = np.flatnonzero((high - low < 256 * np.spacing(size)) & ((high > low) | (size > 1e6)))
    names = in_brief([about.features[at] if about.features else f"feature {at}" for at in coarse])
    if not names:
        return []
    return [
        f"float32 keeps little of how {names} varies, as the values are large and their spread is small; "
        "subtract the mean in your file"
    ]


def correlated_pairs(names: Sequence[str], classes: Array, ordered: Sequence[bool]) -> list[str]:
    """By Cramer's V less its bias, or by Pearson's r; each must also be far beyond chance."""
    pairs = []
    for a, b in combinations(range(min(len(names), MOST_PAIRED)), 2):
        both = classes[(classes[:, [a, b]] != MISSING).all(1)][:, [a, b]]
        x, y = (np.unique(column, return_inverse=True)[1] for column in both.T)
        if len(both) < 20 or not (x.any() and y.any()):
            continue
        counts = np.zeros((x.max() + 1, y.max() + 1))
        np.add.at(counts, (x, y), 1)
        expected = np.outer(counts.sum(1), counts.sum(0)) / len(both)
        freedom = x.max() * y.max()
        excess = ((counts - expected) ** 2 / expected).sum() - freedom
        v = np.sqrt(max(excess, 0) / len(both) / min(x.max(), y.max()))
        r = abs(np.corrcoef(x, y)[0, 1]) if ordered[a] and ordered[b] else 0
        if (v > 0.25 and excess > 6 * np.sqrt(2 * freedom) + 6) or r > max(
            0.3, 4 / np.sqrt(len(both))
        ):
            pairs.append(f"{names[a]} with {names[b]}")
    return pairs


def _blocks(data: Dataset) -> Iterable[Array]:
    rows = data.description.rows
    step = max(1, AT_ONCE * rows // data.description.nbytes)
    return (data.observations(np.arange(at, min(at + step, rows))) for at in range(0, rows, step))
