"""Whether another file's rows are a dataset's, in its order, as far as that file shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING, classify
from hfsweep.datasets.meaning.labels import FILE_COLUMNS
from hfsweep.datasets.source import Source
from hfsweep.datasets.sources.files import DataFile


def row_order(source: Source, columns: Mapping[str, Array]) -> Array | slice:
    """For each of the dataset's rows, the file's: by the images' names, or else as they stand.
    Factors that both have must agree."""
    order: Array | slice = slice(None)
    named = next((columns[name] for name in FILE_COLUMNS if name in columns), None)
    if (
        named is not None
        and named.dtype == object
        and isinstance(source, DataFile)
        and (images := source.image_names())
    ):
        order = _by_name(images, named.tolist())
    space, load = source.describe().space, cache(source.load)
    given = {name.casefold(): column for name, column in columns.items()}
    for at, name in enumerate(space.names):
        column = given.get(
            name.casefold(), given.get(f"factor{at}") if len(given) == len(space.names) else None
        )
        if column is not None and source.is_ready():
            ours, theirs = load().factors[:, at], classify([name], [column[order]])[1][:, 0]
            if _agreement(ours, theirs) < 0.5:
                raise InputError(
                    f"its factor {name} is not the dataset's, row for row; are its rows in another order?"
                )
    return order


def _by_name(ours: Sequence[str], theirs: Sequence[str]) -> Array:
    """Either may be the longer path."""
    by_file = defaultdict(list)
    for row, name in enumerate(theirs):
        path = PurePosixPath(name.replace("\\", "/"))
        by_file[path.stem if path.suffix else path.name].append((row, path.parent.parts))
    order = []
    for name in ours:
        path = PurePosixPath(name.casefold())
        rows = [
            row
            for row, folders in by_file[path.stem]
            if all(a == b for a, b in zip(folders[::-1], path.parent.parts[::-1], strict=False))
        ]
        if len(rows) != 1:
            raise InputError(f"it has {len(rows)} rows for the image {name}")
        order.append(rows[0])
    return np.array(order)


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
