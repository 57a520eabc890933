"""A frozen network that turns images into vectors. It counts by its weights, wherever they lie."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from hfsweep.core.component import Config
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.streams import stream
from hfsweep.core.threads import in_threads
from hfsweep.core.types import Array
from hfsweep.datasets.prepared.cache import prepare_once
from hfsweep.datasets.prepared.checksums import checksum
from hfsweep.trainer.devices import spare_device
from hfsweep.trainer.features.framing import Framed, Framing
from hfsweep.trainer.features.libraries import Opened, files_of, from_hub, open_folder
from hfsweep.trainer.outside import Encoder
from hfsweep.trainer.vae import as_input

log = logging.getLogger(__name__)
AT_ONCE = {"cpu": 8, "cuda": 64}  # images


class Network(Config):
    name: str  # on the hub, or a folder, or module:function
    content: str  # a hash of its weights and preprocessing
    width: int = 0  # of its output
    is_folder: bool = False
    function: Encoder | None = None
    input_size: int = 0  # of a function's images

    @classmethod
    def named(cls, name: str | Path, input_size: int) -> "Network":
        """Only the first look at a pretrained model on a machine needs its library."""
        with _blamed(name):
            if isinstance(name, str) and ":" in name:
                tried = Encoder.of(name, (input_size, input_size, 3))
                function = Encoder(
                    **tried.model_dump()
                )  # without the weights, which tasks would carry
                content = digest([function, input_size], 32)
                found = cls(name=name, content=content, function=function, input_size=input_size)
            else:
                is_folder = isinstance(name, Path)
                content = _content(_folder(str(name), is_folder))
                found = cls(name=str(name), content=content, is_folder=is_folder)

        def write(folder: Path) -> None:
            first, again = (next(found.outputs(probes(), "cpu")) for _ in range(2))
            if not np.allclose(first, again, atol=1e-5):
                raise InputError(f"{name} gives other features each time, so it cannot be used")
            (folder / "width").write_text(str(first.shape[1]))

        width = int((prepare_once(f"networks/{found.content}", write) / "width").read_text())
        return found.model_copy(update={"width": width})

    def identity(self) -> dict[str, str]:
        return {"content": self.content}

    def open(self) -> Opened:
        return _opened(self.model_copy(update={"width": 0}))

    def framed(self) -> Framed:
        """Its preprocessing as a torch module, once that has been seen to agree with the library's."""
        opened = self.open()
        with suppress(KeyError, TypeError, ValueError, RuntimeError):  # another kind of settings
            framed, std = Framed(opened.framing()), min(opened.framing().std)
            errors = (
                framed(as_input(image[None]))[0] - opened.preprocess(as_picture(image))
                for image in probes()
            )
            if all(error.abs().mean() * std < 0.5 / 255 for error in errors):
                return framed
        raise InputError(
            f"the preprocessing of {self.name} is more than a resize and a crop, so it cannot be "
            "exported; use `encode`, or the MLflow model"
        )

    def outputs(self, images: Iterable[Array], device: str | None = None) -> Iterator[Array]:
        """Blocks [rows, width], for images [height, width, 1 or 3] from 0 to 255."""
        opened = self.open()
        inputs = in_threads(lambda image: opened.preprocess(as_picture(image)), images)
        runner = _Runner(opened.module, device or spare_device())
        while batch := list(islice(inputs, runner.at_once)):
            # Without TF32, a GPU gives a CPU's features but for the last digits.
            exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
            with _blamed(self.name), torch.inference_mode(), exact:
                block = runner.run(torch.stack(batch))
            if not np.isfinite(block).all():
                raise InputError(f"{self.name} gives features that are not finite")
            yield block


class _Runner:
    """Where a GPU's memory runs out, it goes on with fewer images at a time, and at last on the CPU."""

    def __init__(self, module: nn.Module, device: str) -> None:
        self._original, self._device, self.at_once = module, device, AT_ONCE[device]
        self._module = module if device == "cpu" else None

    def run(self, images: torch.Tensor) -> Array:
        while True:
            try:
                if self._module is None:
                    self._module = deepcopy(self._original).to(self._device)
                parts = (self._module(part.to(self._device)) for part in images.split(self.at_once))
                return np.concatenate([part.float().cpu().numpy() for part in parts])
            except torch.OutOfMemoryError:
                if self._device == "cpu":
                    raise
                self.at_once //= 2
            if not self.at_once:
                log.warning("The GPU's memory is full, so the features are computed on the CPU.")
                self._module, self._device, self.at_once = self._original, "cpu", AT_ONCE["cpu"]


def as_picture(image: Array) -> Image.Image:
    image = image if image.dtype == np.uint8 else np.rint(image).astype(np.uint8)
    return Image.fromarray(image if image.shape[2] == 3 else image.repeat(3, 2))


def probes() -> list[Array]:
    """Images with fine detail, one wide and one tall, on which a network is tried."""
    rng = stream(0, "images for a network")
    return [rng.integers(256, size=(*sides, 3), dtype="u1") for sides in ((301, 433), (97, 64))]


@lru_cache(maxsize=1)
def _opened(network: Network) -> Opened:
    with _blamed(network.name):
        if network.function:
            side = network.input_size
            framing = Framing(side, (side, side))
            function = Encoder(**network.function.model_dump())
            function.module({}, (side, side, 3))  # loads it, and refuses it if it has changed
            return Opened(framing, nn.Sequential(*function.loaded, nn.Flatten()), lambda: framing)
        folder = _folder(network.name, network.is_folder)
        if _content(folder) != network.content:
            raise InputError(
                f"the files in {folder} are not those that the sweep was started with; "
                "put those back, or run the sweep again"
            )
        opened = open_folder(folder)
    opened.module.eval().requires_grad_(False)
    return opened


def _folder(name: str, is_folder: bool) -> Path:
    if not (is_folder or re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)):
        raise InputError(
            f"there is no folder {name}. Give a model's folder, its name on the Hugging Face hub "
            "such as timm/resnet18.a1_in1k, or your own module:function"
        )
    return Path(name) if is_folder else from_hub(name)


def _content(folder: Path) -> str:
    return digest({file.name: checksum(file) for file in files_of(folder)}, 32)


@contextmanager
def _blamed(name: object) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"the network {name} needs the package {error.name}; "
            "install it with `pip install 'hfsweep[features]'`"
        ) from error
    except InputError:
        raise
    except Exception as error:  # a user's code and the libraries may raise anything
        raise InputError(f"the network {name} failed: {type(error).__name__}: {error}") from error
