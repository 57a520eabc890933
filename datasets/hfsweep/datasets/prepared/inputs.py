"""From raw input to observations. The loader, `encode` and the MLflow model all go through here."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array
from hfsweep.datasets.formats.column import LARGEST
from hfsweep.datasets.formats.table import tidy_names
from hfsweep.datasets.meaning.missing_codes import blanked
from hfsweep.datasets.prepared.exposure import BYTES, UNIT, Range, in_words
from hfsweep.datasets.prepared.pixels import channels_last, to_pixels
from hfsweep.datasets.source import Intake, Shape, is_image

B = TypeVar("B", bound=Any)  # a truth value of NumPy or of torch
WIDE = 16  # on a wider scale, floats that all lie within -1 to 1 have been rescaled


def as_array(given: Any) -> Array:
    """Also of a torch tensor of any type, on any device, with or without gradients."""
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = given.to_dense() if given.is_sparse else given
        given = given.float() if given.is_floating_point() and given.element_size() < 4 else given
    return np.asarray(given.toarray() if hasattr(given, "toarray") else given)


def as_observations(
    given: Any,
    shape: Shape,
    intake: Intake,
    features: Sequence[str] = (),
    place: Callable[[int], str] = "row {} (from 0)".format,
    is_new: bool = True,
) -> Array:
    """Raw rows as a dataset of that shape holds them. A data frame's columns are picked by name.

    Images keep their size if the shape's sides are 0.
    Input that `is_new` may be on another scale than that which `intake` was chosen for.
    """
    if features and hasattr(given, "columns"):
        given = given.iloc[:, _places(features, tidy_names(list(map(str, given.columns))))]
    rows = as_array(given)
    if rows.dtype.kind not in "buif":
        try:
            rows = rows.astype(float, casting="unsafe" if rows.dtype.kind == "O" else "same_kind")
        except (TypeError, ValueError):
            raise InputError(
                f"the observations are of type {rows.dtype}, not numbers; convert them to numbers first"
            ) from None
    if is_image(shape):
        return _images(rows, shape, intake, place, is_new)
    if rows.shape[1:] not in (shape, intake.raw_shape or shape):
        raise _wrong_shape(rows, intake.raw_shape or shape)
    rows = blanked(rows.reshape(len(rows), *shape), intake.missing_codes)
    if intake.fill:
        rows = np.where(np.isnan(rows), np.array(intake.fill, np.float32), rows)
    with np.errstate(over="ignore"):
        vectors = np.ascontiguousarray(rows, np.float32)
    if (bad := ~(abs(vectors) < LARGEST)).any():
        row, column = np.argwhere(bad)[0].tolist()
        raise InputError(
            f"{place(row)}: {features[column] if features else f'column {column}'} is "
            f"{rows[row, column]}; measurements must be finite and below {LARGEST:g}"
        )
    return vectors


def as_raw(observations: Array, intake: Intake) -> Array:
    """The way back: what `as_observations` turns into these. Bytes stay bytes where they can."""
    low, high = intake.pixel_range
    if observations.ndim == 2 or (
        observations.dtype == np.uint8 and (not intake.is_8_bit or (low, high) in (BYTES, UNIT))
    ):
        return observations
    return np.asarray(low + observations.astype(np.float32) * ((high - low) / 255))


def _places(features: Sequence[str], names: list[str]) -> list[int]:
    if names == list(features):
        return list(range(len(names)))
    exact = {name: at for at, name in enumerate(names)}
    try:
        return [exact[name if name in exact else choose("", name, names)] for name in features]
    except InputError:
        folded = {name.casefold() for name in names}
        name = next((each for each in features if each.casefold() not in folded), features[0])
        raise InputError(
            f"the model was trained with a column {name!r}, which is missing here; add it"
        ) from None


def _wrong_shape(rows: Array, shape: Shape) -> InputError:
    return InputError(
        f"the model takes [rows, {', '.join(str(side or 'any') for side in shape)}], not {list(rows.shape)}; "
        "give a batch of rows in the form that the model was trained on"
    )


def _images(
    rows: Array, shape: Shape, intake: Intake, place: Callable[[int], str], is_new: bool
) -> Array:
    if rows.ndim not in (3, 4) or (
        is_new and rows.ndim == 3 and shape[2] > 1 and rows.shape[2] in (3, 4)
    ):
        raise _wrong_shape(rows, shape)  # the latter is one image, without an axis of rows
    block = rows if rows.shape[1:] == shape else channels_last(rows)
    shape = shape if shape[0] else (*block.shape[1:3], shape[2])
    colours = block.shape[3] - (intake.background is not None and block.shape[3] in (2, 4))
    if not ({colours, shape[2]} <= {1, 3} or colours == shape[2] or colours + 1 == shape[2] <= 4):
        raise _wrong_shape(rows, shape)
    if not len(block):
        return np.empty((0, *shape), np.uint8)
    if block.dtype.kind == "f" and not (finite := np.isfinite(block).all((1, 2, 3))).all():
        raise InputError(
            f"{place(int(finite.argmin()))} has pixels that are not finite; replace them"
        )
    return to_pixels(block, _scale_of(block[..., :colours], intake, is_new), shape, intake)


def scale_rule(intake: Intake, is_byte: B, is_float: B, least: Any, most: Any) -> tuple[B, B, B]:
    """Whether pixels run from 0 to 255, whether they run from 0 to 1, and whether they can be used.

    Otherwise they have the training data's scale. Any model takes bytes, and a model of bytes also
    takes floats from 0 to 1. An exported model runs this on tensors, so it never branches on a value.
    """
    low, high = scale = intake.pixel_range
    are_bytes = is_byte & ((most > 1) & (scale == UNIT) | (not intake.is_8_bit))
    are_unit = is_float & (least >= 0) & (most <= 1) & (intake.is_8_bit and scale == BYTES)
    # New measurements may pass the old extremes by a little, but not be on another scale.
    margin = math.inf if intake.clips else (high - low) * (1e-3 if intake.is_8_bit else 0.5)
    fit = (least > low - margin) & (most < high + margin)
    are_rescaled = is_float & (least >= -1) & (least < most) & (most <= 1) & (high - low > WIDE)
    return are_bytes, are_unit, is_byte | are_unit | (fit & ~are_rescaled)


def _scale_of(colours: Array, intake: Intake, is_new: bool) -> Range:
    scale, is_byte = intake.pixel_range, np.bool_(colours.dtype == np.uint8)
    if not is_new and (not is_byte or scale == BYTES):
        return scale
    is_float, ends = (
        np.bool_(colours.dtype.kind in "bf"),
        (float(colours.min()), float(colours.max())),
    )
    are_bytes, are_unit, are_usable = scale_rule(intake, is_byte, is_float, *ends)
    if not are_usable:
        raise InputError(
            f"these pixels run from {in_words(ends)}, but the model was trained on "
            f"{in_words(scale)} for black to white; bring them to that scale"
        )
    return BYTES if are_bytes else UNIT if are_unit else scale
