"""A dataset of images, seen through a frozen network."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from tqdm import tqdm

from hfsweep.core.component import Config
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.plugin_source import SourceFile
from hfsweep.core.types import Array
from hfsweep.datasets.meaning.reading import Side
from hfsweep.datasets.prepared.cache import prepared_folder, require_space
from hfsweep.datasets.prepared.checksums import open_verified
from hfsweep.datasets.source import Dataset, Description, Shape, Source
from hfsweep.datasets.sources.derived import Derived
from hfsweep.trainer.features.network import Network

log = logging.getLogger(__name__)
FILE = "vectors.f32"


class Featuring(Config):
    features: str | None = Field(
        None,
        description="Train on a frozen network's output in place of the pixels. Give a model's name "
        "on the Hugging Face hub, its folder, or a module:function that returns a torch module.",
    )
    input_size: Side = Field(
        224, description="The side of the square images that your own `features` module gets."
    )


class Features(Derived):
    """Its id hashes the images and the weights, so a sweep can be planned before any is computed."""

    name = "features"
    network: Network
    image_shape: Shape  # what the network is given; the sides are 0 if images keep their own

    @classmethod
    def of(cls, images: Source, network: str | Path, input_size: int = 224) -> "Features":
        about = images.describe()
        if not about.is_image:
            raise InputError(f"`features` needs images, but {images.label()} holds vectors")
        if about.shape[2] not in (1, 3):
            raise InputError(
                f"`features` needs grey or RGB images, but those of {images.label()} have "
                f"{about.shape[2]} channels; if the last is transparency, give a `background`"
            )
        found = Network.named(network, input_size)
        return cls(base=images, network=found, image_shape=images.original_shape())

    def declared(self) -> dict[str, Any]:
        return super().declared() | {"settings": self._key}

    def describe(self) -> Description:
        about, name = self.base.describe(), self.network.name
        note = f"the features are the output of {name} for its images"
        if not self.image_shape[0]:
            note += " at their full size"
        # What the base says of resizing is true only of the pictures in the report.
        notes = (
            each
            for each in about.notes
            if not each.startswith(("the images are resized", "its values"))
        )
        return replace(about, image_shape=(self.network.width,), notes=(note, *notes))

    def load(self) -> Dataset:
        about = self.describe()

        def open_folder(folder: Path) -> Array:
            return np.asarray(np.memmap(folder / FILE, "f4", "r", shape=(about.rows, *about.shape)))

        data, vectors = self.base.load(), open_verified(self._key, self._compute, open_folder)
        return replace(data, description=about, observations=vectors.__getitem__)

    def is_ready(self) -> bool:
        return self.base.is_ready() and prepared_folder(self._key).exists()

    def has_paper_defaults(self) -> bool:
        return False

    @property
    def raw(self) -> Source:
        return self.base

    def functions(self) -> dict[str, tuple[SourceFile, ...]]:
        return self.network.function.functions() if self.network.function else {}

    @cached_property
    def _key(self) -> str:
        return f"features-{digest([self.revision, self.base.originals_id(), self.network], 32)}"

    def _compute(self, folder: Path) -> None:
        about = self.describe()
        require_space(about.nbytes, f"the features of {self.label()}")
        log.info(
            "Computing the features of %s images with %s, once on this machine.",
            f"{about.rows:,}",
            self.network.name,
        )
        bar = tqdm(desc="features", total=about.rows, unit=" images", disable=None, leave=False)
        with bar, (folder / FILE).open("wb") as file:
            for block in self.network.outputs(self.base.originals(np.arange(about.rows))):
                file.write(block.tobytes())
                bar.update(len(block))
        torch.cuda.empty_cache()  # training will need the memory
