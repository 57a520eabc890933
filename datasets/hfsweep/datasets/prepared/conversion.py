"""Converting observations, once, to the raw form that every process maps."""

import logging
from dataclasses import replace
from pathlib import Path

from hfsweep.core.errors import InputError
from hfsweep.datasets.factors import FactorSpace
from hfsweep.datasets.meaning.labels import Labels
from hfsweep.datasets.meaning.observations import Meaning
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared.cache import require_space
from hfsweep.datasets.prepared.image_conversion import ImageConversion
from hfsweep.datasets.prepared.vector_conversion import VectorConversion
from hfsweep.datasets.source import TRAIN, Description, Shape

log = logging.getLogger(__name__)
FILES = {"uint8": "images.u8", "float16": "images.f16", "float32": "vectors.f32"}


def file_name(about: Description) -> str:
    return FILES[about.dtype.name]


def shape_of(meaning: Meaning, reading: Reading) -> Shape:
    """Of one observation, from the file's header alone."""
    return _conversion(meaning, reading).shape


def described(labels: Labels, shape: Shape) -> Description:
    training = None if labels.split is None else int((labels.split == TRAIN).sum())
    about = Description(len(labels.factors), shape, labels.space, labels.family, training)
    about = replace(about, doubts=labels.doubts, group=labels.group)
    return replace(about, covariates=labels.covariate_space, has_time=labels.times is not None)


def convert(meaning: Meaning, reading: Reading, folder: Path) -> tuple[Description, Labels]:
    """Writes the observations into the folder."""
    array, conversion = meaning.observations, _conversion(meaning, reading)
    if array.dtype.kind not in "buifO":  # reading the last refuses it as a pickle
        raise InputError(
            f"{array.name!r} is of type {array.dtype}, not numbers; name another array as `observations`"
        )
    about = Description(array.shape[0], conversion.shape, FactorSpace())
    require_space(about.nbytes, "the converted data")
    labels = meaning.labels(None)  # before the long work, as they may be refused
    if about.nbytes > 1e8:
        log.info("Converting %.1f GB of data, once on this machine.", about.nbytes / 1e9)
    if isinstance(conversion, ImageConversion):
        about = replace(about, intake=conversion.intake())
        require_space(about.nbytes, "the converted data")
        conversion.write(about.intake, folder / file_name(about))
    else:
        conversion.write(folder / file_name(about), labels.split)
        about = replace(about, intake=conversion.intake, features=array.columns)
        if (kept := conversion.kept) is not None:
            # Rows keep their places in time, so that no pair spans a row that was dropped.
            times = None if labels.times is None else labels.times[kept]
            labels = replace(meaning.labels(kept), times=times)
        labels = replace(labels, gaps=conversion.gaps)
    notes = *meaning.notes, *conversion.notes, *labels.notes
    whole = described(labels, about.shape)
    return replace(whole, features=about.features, intake=about.intake, notes=notes), labels


def _conversion(meaning: Meaning, reading: Reading) -> ImageConversion | VectorConversion:
    kind = ImageConversion if meaning.are_images else VectorConversion
    return kind(meaning.observations, reading)
