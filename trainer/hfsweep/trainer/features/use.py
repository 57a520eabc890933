"""Using a model that was trained on features: from new images to features, and back to real images."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hfsweep.core.types import Array
from hfsweep.datasets.formats.images import pictures_at
from hfsweep.datasets.prepared.inputs import as_observations
from hfsweep.datasets.source import Dataset, Intake, Shape
from hfsweep.trainer.features.network import Network
from hfsweep.trainer.features.source import Features

AT_ONCE = 8192  # rows that are compared


def network_of(description: Mapping[str, Any]) -> tuple[Network, Shape] | None:
    """From a trial's description: the network that made its features, and its images' shape."""
    if (dataset := description.get("dataset", {})).get("type") != Features.reference():
        return None
    settings = dataset["settings"]
    return Network.model_validate(settings["network"]), tuple(settings["image_shape"])


def features_of(given: Any, network: Network, shape: Shape, intake: Intake) -> Any:
    """Of an array of images, or a list of images or files. Rows of features are left as they are."""
    if getattr(given, "ndim", 0) == 2:
        return given

    def images() -> Iterator[Array]:
        if isinstance(given, str | PathLike | list | tuple):
            for each in given if isinstance(given, list | tuple) else [given]:
                yield from as_observations(_as_batch(each), shape, intake)
        else:
            yield from as_observations(given, shape, intake)

    return np.concatenate([np.empty((0, network.width), "f4"), *network.outputs(images())])


def _as_batch(image: Any) -> Any:
    if isinstance(image, str | PathLike):
        return next(pictures_at([Path(image)]).blocks())
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("RGB" + ("A" if image.has_transparency_data else ""))
    return image[None] if hasattr(image, "ndim") else np.asarray(image)[None]


def nearest_rows(data: Dataset, vectors: Array, spread: Array) -> Array:
    """For each vector, the row whose features are nearest when each is divided by its `spread`."""
    centre = vectors.mean(0)
    wanted, rows = ((vectors - centre) / spread).astype(float), np.arange(data.description.rows)
    best, least = np.zeros(len(wanted), int), np.full(len(wanted), np.inf)
    for start in range(0, len(rows), AT_ONCE):
        block = ((data.observations(rows[start : start + AT_ONCE]) - centre) / spread).astype(float)
        distances = (block**2).sum(1) - 2 * wanted @ block.T
        best = np.where(distances.min(1) < least, start + distances.argmin(1), best)
        least = np.minimum(least, distances.min(1))
    return best
