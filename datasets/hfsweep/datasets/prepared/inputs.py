"""Observations that a user hands to a trained model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.source import Shape, is_image


def checked_rows(given: Any, shape: Shape, features: Sequence[str] = ()) -> Array:
    """As a dataset of that shape gives them. A data frame's columns are picked by their names."""
    if features and hasattr(given, "columns"):
        by_name = {" ".join(str(name).split()).casefold(): name for name in given.columns}
        if missing := [name for name in features if name not in by_name]:
            raise InputError(
                f"the model was trained with a column {missing[0]!r}, which is missing"
            )
        given = given[[by_name[name] for name in features]]
    rows = np.asarray(given)
    if is_image(shape) and shape[2] == 1 and rows.ndim == 3:
        rows = rows[..., None]
    if rows.shape[1:] != tuple(shape):
        raise InputError(
            f"the model takes {['rows', *shape]}, not {list(rows.shape)}".replace("'", "")
        )
    if not is_image(shape):
        rows = rows.astype(np.float32)
    elif rows.dtype != np.uint8 and 0 < rows.max(initial=0) <= 1:
        return np.asarray(rows.astype(np.float32) * 255)  # as in a file, these run from 0 to 1
    if not np.isfinite(rows).all():
        raise InputError(f"row {np.argwhere(~np.isfinite(rows))[0, 0]} (from 0) is not finite")
    return rows
