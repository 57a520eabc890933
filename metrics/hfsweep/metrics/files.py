"""Codes and factors from a file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hfsweep.core.errors import prefixed
from hfsweep.datasets.meaning.codes import matching, read_code_file, refuse_likely_codes
from hfsweep.datasets.meaning.labels import factor_values, read_groups, read_split, roles_of
from hfsweep.datasets.meaning.layouts import PART
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.source import TEST, TRAIN

log = logging.getLogger(__name__)


def read_codes(
    path: str | Path,
    codes: Sequence[str] = (),
    factors: Sequence[str] = (),
    *,
    unordered: Sequence[str] = (),
    group: str | None = None,
    missing_values: Sequence[float | str | dict[str, float | str]] = (),
    real_values: Sequence[float] = (),
) -> dict[str, Any]:
    """Read the keyword arguments for `score` from a file. What is passed over is logged.

    `codes` and `factors` name columns or arrays, and `mu*` stands for all that start so.
    `unordered` names the factors whose values are classes, and `group` the column whose rows belong together.
    `missing_values` stand for a factor that is missing, and `real_values` only look as if they did.
    """
    file = read_code_file(Path(path), codes, factors)
    columns, chosen = file.columns, list[str]()
    with prefixed(path):
        for name in factors:
            if "*" in name:
                chosen += matching("column", [name], columns.every)
            elif name in columns.every or PART.sub("", name) != "factors":
                chosen.append(name if name in columns.every else PART.sub("", name))
        reading = Reading(
            factor_names=tuple(chosen) or None,
            group_column=group,
            missing_values=tuple(missing_values),
        )
        roles = roles_of(columns, reading)
        stored = [name for name in file.unordered if name in roles.factors]
        periods = dict(zip(columns.offered, file.periods, strict=False))
        cyclic = {name: periods[name] for name in roles.factors if periods.get(name, 0) > 0}
        said = reading.model_copy(update={"unordered": (*unordered, *stored), "cyclic": cyclic})
        cells, order, cyclic, nominal = factor_values(roles.factors, said)
        refuse_likely_codes(cells, real_values)
        split = None if roles.split is None else read_split(roles.split)
        if file.training is not None:
            split = np.where(np.arange(columns.rows) < file.training, TRAIN, TEST)
        groups = None if roles.group is None else read_groups(roles.group, split)
    for note in (*file.notes, *roles.notes):
        log.warning("%s: %s.", path, note.replace("`factors`", "--factors"))
    are_numbers = all(each.dtype != object for each in cells.values())
    labels = np.empty((columns.rows, len(cells)), float if are_numbers else object)
    for at, each in enumerate(cells.values()):
        labels[:, at] = each
    found: dict[str, Any] = {
        "factor_names": list(cells),
        "unordered": nominal,
        "order": order,
        "cyclic": cyclic,
    }
    arrays = {"codes": file.codes, "factors": labels}
    if split is None or TEST not in split:
        return found | arrays | {"groups": groups, **_no_test_rows(arrays, split)}
    parts = {"": split == TRAIN, "_test": split == TEST}
    found["held_out"] = file.training is None  # a split column says what the model was trained on
    return found | {
        name + end: arrays[name][rows] for name in arrays for end, rows in parts.items()
    }


def _no_test_rows(arrays: dict[str, Any], split: object) -> dict[str, Any]:
    """A trial's stored codes may be all to fit on, which is not the same as having no split."""
    return {} if split is None else {f"{name}_test": each[:0] for name, each in arrays.items()}
