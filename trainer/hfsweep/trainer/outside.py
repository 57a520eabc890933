"""Representations that are not trained here, but stand in a table beside those that are."""

import hashlib
import math
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from hfsweep.core.component import Component, imported, require_trust, restore
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.interactive import fingerprint, is_interactive
from hfsweep.core.plugin_source import SourceFile, sources_of
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets import Correlation, Dataset, Sampler
from hfsweep.datasets.source import Shape, is_image
from hfsweep.trainer.models.base import Model, input_shape
from hfsweep.trainer.scaling import Scaling, log_normalized, moments, units
from hfsweep.trainer.vae import VAE, as_input, seeded

Weights = dict[str, Array]
MOST_ROWS, MOST_VALUES = 20_000, 50_000_000  # that `pca` and `ica` are fitted on
MOST_RAW = 4096  # values of an observation, for `raw`: each is a latent to score and to store
SKETCH = 6  # the inputs on which an encoder is tried
NO_VARIANCE = 1e-8  # of the first component's


class Outside(Component):
    """In a recipe's place for a model. It is fitted once, or not at all, and has no decoder."""

    group: ClassVar[str] = "hfsweep.encoders"
    random: ClassVar[bool] = False  # or else one trial stands for all seeds
    reads_labels: ClassVar[bool] = False
    runs_model: ClassVar[bool] = False  # the sweep's own

    @classmethod
    def reference(cls) -> str:
        return f"{cls.__module__}:{cls.__qualname__}"

    def own_seeds(self) -> int | None:
        """How many different results it can give on the same rows. None if there is no end to them."""
        return None if self.random else 1

    def fit(self, data: Dataset, training: Correlation, seed: int) -> Weights:
        """`data` holds the trial's training rows alone."""
        return {}

    def module(self, weights: Weights, shape: Shape) -> nn.Module:
        """From inputs, as a `VAE` takes them, to codes."""
        raise InputError(f"`{self.name}` has codes for its dataset's rows alone, and no model")

    def lookup(self, data: Dataset, seed: int) -> Callable[[Array], Array] | None:
        """From row numbers to codes, where there is no module."""
        return None

    def settings(self) -> dict[str, Any]:
        """For tables and MLflow."""
        return {"encoder": self.name}

    def functions(self) -> dict[str, tuple[SourceFile, ...]]:
        """The user's functions that it calls, each with the files that a worker must import."""
        return {}


class Factors(Outside):
    """The true factors, standardised: what a perfect model would score."""

    name = "factors"
    reads_labels = True

    def lookup(self, data: Dataset, seed: int) -> Callable[[Array], Array]:
        values, space = data.factor_values(np.arange(data.description.rows)), data.description.space
        for name, period in space.periods:  # an angle is a point on a circle
            angle = 2 * np.pi / period * values[:, space.column(name)]
            values = np.column_stack([values, np.sin(angle)])
            values[:, space.column(name)] = np.cos(angle)
        spread = np.nanstd(values, 0)
        scaled = (values - np.nanmean(values, 0)) / np.where(spread > 0, spread, 1)
        codes: Array = np.nan_to_num(scaled).astype(np.float32)  # a missing one is at the mean
        return codes.__getitem__


class Raw(Outside):
    """The input itself, as a model sees it: standardised features, or pixels from 0 to 1."""

    name = "raw"
    log_counts: bool = Field(False, description="Whether the rows are log-normalised first.")

    @classmethod
    def of(cls, shape: Shape, log_counts: bool) -> "Raw":
        if (values := math.prod(shape)) > MOST_RAW:
            raise InputError(
                f"`encoder: raw` scores each value of an observation as a latent, and can take "
                f"{MOST_RAW:,} of them, but this dataset has {values:,}. "
                "Use {encoder: pca, model: {latents: 100}} instead"
            )
        return cls(log_counts=log_counts)

    def fit(self, data: Dataset, training: Correlation, seed: int) -> Weights:
        if data.description.is_image:
            return {}
        mean, std = moments(data, Sampler(data, training).chances, self.log_counts)
        return {"mean": mean.numpy(), "std": std.numpy()}

    def module(self, weights: Weights, shape: Shape) -> nn.Module:
        if is_image(shape):
            return nn.Flatten()
        scaling = Scaling(shape[0], self.log_counts)
        scaling.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return scaling


class Codes(Outside):
    """Codes from elsewhere, row for row with the dataset. Each file is a seed."""

    name = "codes"
    files: tuple[Path, ...] = Field(description="Where they were read from.")
    content: tuple[str, ...] = Field(description="A hash of each one's numbers.")
    latents: int

    @classmethod
    def of(cls, files: dict[Path, Array]) -> "Codes":
        hashes = [hashlib.sha256(np.ascontiguousarray(codes).data) for codes in files.values()]
        latents = next(iter(files.values())).shape[1]
        found = cls(
            files=tuple(files), content=tuple(h.hexdigest() for h in hashes), latents=latents
        )
        found.arrays.extend(files.values())
        return found

    @cached_property
    def arrays(self) -> list[Array]:
        """They travel with the object, so what is scored is what was hashed."""
        return []

    def identity(self) -> dict[str, Any]:
        return {"kind": self.name, "revision": self.revision, "content": self.content}

    def settings(self) -> dict[str, Any]:
        return {"codes": ", ".join(file.name for file in self.files), "model.latents": self.latents}

    def own_seeds(self) -> int:
        return len(self.files)

    def lookup(self, data: Dataset, seed: int) -> Callable[[Array], Array]:
        return self.arrays[seed % len(self.arrays)].__getitem__  # each fold has seeds of its own


class Encoder(Outside):
    """A torch module that the user's function gives."""

    name = "encoder"
    function: str = Field(description="As module:name.")
    content: str = Field(description="A hash of its source and weights.")
    outputs: tuple[float, ...] = Field((), description="A sketch of its codes of fixed inputs.")

    @classmethod
    def of(cls, function: str, shape: Shape) -> "Encoder":
        module = _called(function)
        content = _content(function, module)
        found = cls(function=function, content=content, outputs=_outputs(function, module, shape))
        found.loaded.append(module)
        return found

    @cached_property
    def loaded(self) -> list[nn.Module]:
        """It travels with the object, so a worker needs no file of weights."""
        return []

    def identity(self) -> dict[str, Any]:
        outputs = [f"{value:.4e}" for value in self.outputs]  # processors round otherwise
        return {"kind": self.name, "revision": self.revision, "content": [self.content, outputs]}

    def settings(self) -> dict[str, Any]:
        return {"encoder": self.function}

    def functions(self) -> dict[str, tuple[SourceFile, ...]]:
        return {self.function: _sources(self.function)}

    def module(self, weights: Weights, shape: Shape) -> nn.Module:
        if not self.loaded:
            again = Encoder.of(self.function, shape)
            pairs = zip(again.outputs, self.outputs, strict=False)
            if again.content != self.content or not all(
                math.isclose(*p, rel_tol=1e-3) for p in pairs
            ):
                raise InputError(f"{self.function} has changed since it was scored")
            self.loaded.extend(again.loaded)
        return _Flattened(self.loaded[0])


def _called(function: str) -> nn.Module:
    require_trust(function)
    try:
        with seeded(0, "weights"):  # so that any that it leaves random give one id
            module = imported(*function.split(":", 1))()  # type: ignore[operator]
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{function} failed: {type(error).__name__}: {error}") from error
    if not isinstance(module, nn.Module):
        raise InputError(f"{function} gave a {type(module).__name__}, not a torch module")
    return module.cpu().eval()


def _sources(function: str) -> tuple[SourceFile, ...]:
    name = function.partition(":")[0]
    return () if is_interactive(imported(*function.split(":", 1))) else tuple(sources_of(name))


def _content(function: str, module: nn.Module) -> str:
    weights = hashlib.sha256()
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        weights.update(name.encode() + tensor.detach().double().numpy().tobytes())
    # A notebook's function and class have no file, so their own code stands in.
    own = [imported(*function.split(":", 1)), *{type(each): None for each in module.modules()}]
    code = [fingerprint(each) for each in own if is_interactive(each)]
    code += sorted(file.meaning for file in _sources(function))
    return digest([function.partition(":")[2], code, repr(module), weights.hexdigest()], 64)


def _outputs(function: str, module: nn.Module, shape: Shape) -> tuple[float, ...]:
    """Its weights may lie where no hash finds them, such as in a plain attribute or a closure."""
    rng = stream(0, "inputs for an encoder")
    inputs = torch.from_numpy(rng.random((SKETCH, *input_shape(shape)), np.float32))
    if not is_image(shape):  # raw measurements come in any size
        inputs *= torch.logspace(-2, 3, SKETCH)[:, None]
    try:
        with torch.inference_mode(), torch.random.fork_rng(devices=[]):
            first, second = (_Flattened(module)(inputs.clone()) for _ in range(2))
    except InputError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"{function} cannot take inputs of {list(inputs.shape)}: {error}"
        ) from error
    if not torch.allclose(first, second, equal_nan=True):
        raise InputError(f"{function} gives other codes each time; make it give its means")
    codes = first.nan_to_num(0, 0, 0).double().numpy()
    shifted = codes + abs(codes).mean(1, keepdims=True) * rng.standard_normal(codes.shape)
    return tuple((abs(shifted) @ rng.random(codes.shape[1])).tolist())


class _Flattened(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor) -> Tensor:
        codes = self.module(inputs)
        if not isinstance(codes, Tensor) or codes.ndim < 2 or codes.shape[0] != inputs.shape[0]:
            found = list(codes.shape) if isinstance(codes, Tensor) else f"a {type(codes).__name__}"
            raise InputError(f"the encoder must give one tensor [rows, latents], not {found}")
        return codes.flatten(1).float()


class Untrained(Outside):
    """The sweep's model, with the weights that its training would start from."""

    name = "untrained"
    runs_model = True
    random = True
    model: dict[str, Any] = Field(description="Its record.")
    content: str = Field(description="A hash of its identity.")

    @classmethod
    def of(cls, model: Model) -> "Untrained":
        return cls(model=model.record(), content=digest(model))

    def identity(self) -> dict[str, Any]:
        return {"kind": self.name, "revision": self.revision, "content": self.content}

    def settings(self) -> dict[str, Any]:
        settings = self.model["settings"].items()
        own = {f"model.{key}": value for key, value in settings if key != "additions"}
        return super().settings() | {"model.type": self.model["type"]} | own

    def fit(self, data: Dataset, training: Correlation, seed: int) -> Weights:
        vae = VAE(restore(Model, self.model), data.description.shape, seed)
        if vae.scaling is not None:
            chances, log_counts = Sampler(data, training).chances, vae.scaling.log_counts
            vae.scaling.mean, vae.scaling.std = moments(data, chances, log_counts)
        return {name: tensor.numpy() for name, tensor in vae.state_dict().items()}

    def module(self, weights: Weights, shape: Shape) -> nn.Module:
        vae = VAE(restore(Model, self.model), shape)
        vae.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return vae.eval()


class PCA(Outside):
    """Whitened principal components of the training distribution; vectors are standardised first."""

    name = "pca"
    latents: int = Field(gt=0, description="Components; fewer if the data has fewer.")
    log_counts: bool = Field(False, description="Whether the rows are log-normalised first.")

    def settings(self) -> dict[str, Any]:
        shown = {"model.latents": self.latents, "model.log_counts": self.log_counts}
        return super().settings() | shown

    def _sample(self, data: Dataset, training: Correlation) -> tuple[Array, Array]:
        """The rows to fit on, and the unit of each of their values."""
        about = data.description
        count = max(1000, min(MOST_ROWS, MOST_VALUES // math.prod(about.shape)))
        rows = Sampler(data, training).draw(stream(0, "rows for components"), count)
        inputs = _flat(as_input(data.observations(rows)), self.log_counts).double().numpy()
        spread = np.ones(inputs.shape[1]) if about.is_image else units(inputs.std(0), data)
        return inputs, np.where(np.ptp(inputs, axis=0) > 0, spread, 1)

    def reconstruction(
        self, weights: Weights, data: Dataset, training: Correlation
    ) -> Callable[[Tensor], tuple[Array, Array]]:
        """From inputs to their standardised values, and to what the components keep of those."""
        spread = self._sample(data, training)[1]
        basis = np.linalg.qr((weights["matrix"] * spread).T)[0]

        def both(inputs: Tensor) -> tuple[Array, Array]:
            values = (_flat(inputs, self.log_counts).double().numpy() - weights["mean"]) / spread
            return values, values @ basis @ basis.T

        return both

    def fit(self, data: Dataset, training: Correlation, seed: int) -> Weights:
        from sklearn import decomposition  # slow to import

        inputs, spread = self._sample(data, training)
        mean = inputs.mean(0)
        inputs = (inputs - mean) / spread
        found = decomposition.PCA(min(self.latents, *inputs.shape), random_state=0).fit(inputs)
        variance = found.explained_variance_
        kept = variance > NO_VARIANCE * variance[0]  # whitening would blow up rounding errors
        matrix = found.components_[kept] / np.sqrt(variance[kept, None])
        matrix = self._rotation(inputs @ matrix.T, seed) @ matrix / spread
        return {"mean": mean.astype(np.float32), "matrix": np.ascontiguousarray(matrix, np.float32)}

    def _rotation(self, whitened: Array, seed: int) -> Array:
        return np.eye(whitened.shape[1])

    def module(self, weights: Weights, shape: Shape) -> nn.Module:
        mean, matrix = (torch.from_numpy(weights[name]) for name in ("mean", "matrix"))
        return _Projection(mean, matrix, self.log_counts)


class ICA(PCA):
    """Those components, rotated by FastICA."""

    name = "ica"
    random = True

    def _rotation(self, whitened: Array, seed: int) -> Array:
        from sklearn import decomposition  # slow to import

        start = int(stream(seed, "ica").integers(2**31))
        with warnings.catch_warnings(action="ignore"):  # on dependent sources it may never settle
            found = decomposition.FastICA(whiten=False, max_iter=400, random_state=start).fit(
                whitened
            )
        return np.asarray(found.components_)


class _Projection(nn.Module):
    mean: Tensor
    matrix: Tensor

    def __init__(self, mean: Tensor, matrix: Tensor, log_counts: bool) -> None:
        super().__init__()
        self.log_counts = log_counts
        self.register_buffer("mean", mean)
        self.register_buffer("matrix", matrix)

    def forward(self, inputs: Tensor) -> Tensor:
        return (_flat(inputs, self.log_counts) - self.mean) @ self.matrix.T


def _flat(inputs: Tensor, log_counts: bool) -> Tensor:
    return log_normalized(inputs) if log_counts else inputs.flatten(1)
