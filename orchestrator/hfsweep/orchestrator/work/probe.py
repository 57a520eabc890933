"""A checkpoint as the metrics see it."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from hfsweep.core.errors import InputError
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets import Correlation
from hfsweep.metrics.representation import ModelProbe, Representation
from hfsweep.orchestrator.work.open_data import ScoredRows
from hfsweep.trainer import VAE, Batch, Recipe
from hfsweep.trainer.batch import relative_to
from hfsweep.trainer.covariates import decoder_input, prior_of
from hfsweep.trainer.fit import AnyRecipe, AnyTrial
from hfsweep.trainer.outside import PCA
from hfsweep.trainer.scaling import TOTAL
from hfsweep.trainer.terms.bernoulli import cross_entropy
from hfsweep.trainer.terms.counts import Poisson
from hfsweep.trainer.terms.gaussian import log_likelihood
from hfsweep.trainer.terms.renyi import log_weights
from hfsweep.trainer.vae import as_input

# Rows are always encoded in so many, so that a code does not depend on how many are asked for.
IMAGE_CHUNK, VECTOR_CHUNK = 50, 1000


class Sampling(NamedTuple):
    """The distributions and the most rows to fit and to test on. `test` is 0 if nothing is fitted."""

    fitted: Correlation
    scored: Correlation
    train: int
    test: int


def probe_of(
    trial: AnyTrial, weights: dict[str, Array], rows: ScoredRows, sampling: Sampling
) -> "Probe":
    recipe, shape = trial.recipe, trial.recipe.dataset.describe().shape
    if isinstance(recipe, Recipe):
        vae = VAE(recipe.model, shape).eval()
        vae.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return VAEProbe(recipe, vae, rows, sampling)
    encoder = recipe.outside.lookup(rows.data, trial.seed) or recipe.outside.module(weights, shape)
    if isinstance(pca := recipe.outside, PCA):
        decode = partial(pca.reconstruction, weights, rows.data, recipe.correlation)
        return Probe(recipe, encoder, rows, sampling, decode)
    return Probe(recipe, encoder, rows, sampling)


class Probe:
    """`encoder` is a module, or gives the codes of row numbers."""

    has_prior = False

    def __init__(
        self,
        recipe: AnyRecipe,
        encoder: nn.Module | Callable[[Array], Array],
        rows: ScoredRows,
        sampling: Sampling,
        reconstruction: Callable[[], Callable[[Tensor], tuple[Array, Array]]] | None = None,
    ) -> None:
        self._recipe, self._encoder, self._reconstruction = recipe, encoder, reconstruction
        self._scored, self._data, self._sampling = rows, rows.data, sampling

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        fitted, scored, train, test = self._sampling
        if not test:
            return self._scored.unfitted(scored, train), np.empty(0, int)
        fit_pool, test_pool = self._scored.pooled(scored, fitted)
        return fit_pool[:train], test_pool[:test]

    def _encode(self, rows: Array) -> Array:
        if isinstance(self._encoder, nn.Module):
            return self._map(self._encoder, rows)
        return self._encoder(rows)

    @cached_property
    def _codes(self) -> Array:
        return self._encode(self._rows[0])

    @cached_property
    def representation(self) -> Representation:
        data, (fit, test), codes = self._data, self._rows, self._codes
        codes_test = self._encode(test) if len(test) else codes[:0]
        for rows, found in ((fit, codes), (test, codes_test)):
            if (bad := ~np.isfinite(found).all(1)).any():
                raise ArithmeticError(
                    f"the model gives codes that are not finite, as for row {rows[bad].min()} (from 0)"
                )
        space = data.description.space
        return Representation(
            codes,
            data.factors[fit],
            codes_test,
            data.factors[test],
            space.names,
            model=cast(ModelProbe, self),  # metrics that ask for more are not given an outside one
            values=data.factor_values(fit),
            values_test=data.factor_values(test),
            real=space.real,
            unordered=space.unordered,
            periods=dict(space.periods),
            rows=fit,
            rows_test=test,
            held_out=data.has_test_rows(),
            shifted=self._sampling.fitted != self._sampling.scored,
        )

    def arrays(self) -> dict[str, Array]:
        """In the form that `hfsweep score` reads."""
        data = self.representation
        values, values_test = map(_narrowed, data.numbers())
        return {
            "codes": data.codes,
            "factors": values,
            "codes_test": data.codes_test,
            "factors_test": values_test,
            "factor_names": np.array(data.factor_names, str),
            "unordered": np.array(data.unordered, str),
            "periods": np.array([data.periods.get(name, np.nan) for name in data.factor_names]),
            "rows": _narrowed(self._rows[0]),
            "rows_test": _narrowed(self._rows[1]),
        }

    def training_codes(self, rows: int) -> Array:
        training = self._recipe.correlation
        if training == self._sampling.fitted:
            return self._codes[:rows]
        return self._encode(self._scored.unfitted(training, rows))

    def squared_errors(self, rows: int) -> tuple[float, float]:
        error = distance = 0.0
        for values, decoded in self._reconstructed(rows):
            error += np.square(values - decoded).sum(dtype=float)
            distance += np.square(values).sum(dtype=float)
        return error, distance

    def _reconstructed(self, rows: int) -> Iterator[tuple[Array, Array]]:
        """Standardised rows or pixels with their reconstructions, both less the training mean."""
        if self._reconstruction is None:
            raise InputError("the method has no decoder")
        return map(self._reconstruction(), (inputs for _, inputs in self._inputs(rows)))

    def _inputs(self, rows: int) -> Iterator[tuple[slice, Tensor]]:
        scored = self._rows[0][:rows]
        for start in range(0, len(scored), IMAGE_CHUNK):
            part = slice(start, min(start + IMAGE_CHUNK, len(scored)))
            yield part, as_input(self._data.observations(scored[part]))

    def _map(self, function: Callable[[Tensor], Tensor], rows: Array) -> Array:
        """A row that recurs is computed once."""
        distinct, first, places = np.unique(rows, return_index=True, return_inverse=True)
        order = first.argsort()
        chunk = IMAGE_CHUNK if self._data.description.is_image else VECTOR_CHUNK
        padded = np.pad(distinct[order], (0, -len(distinct) % chunk), "edge")
        with torch.inference_mode():
            parts = [
                function(as_input(self._data.observations(p))) for p in padded.reshape(-1, chunk)
            ]
        return np.asarray(torch.cat(parts).numpy()[order.argsort()[places]])


class VAEProbe(Probe):
    has_prior = True

    def __init__(self, recipe: Recipe, model: VAE, rows: ScoredRows, sampling: Sampling) -> None:
        super().__init__(recipe, model, rows, sampling)
        self._recipe: Recipe = recipe
        self._model = model

    @cached_property
    def _posterior(self) -> tuple[Array, Array]:
        both = self._map(lambda inputs: torch.cat(self._model.encode(inputs), 1), self._rows[0])
        codes, logvar = np.split(both, 2, axis=1)
        return codes, logvar

    @cached_property
    def _codes(self) -> Array:
        return self._posterior[0]

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"logvar": self._posterior[1]}

    def kl_per_latent(self, rows: int) -> Array:
        self._require_posterior()
        with torch.inference_mode():
            batch = self._batch(slice(rows), torch.empty(0))
            mean, logvar = (t.double() for t in relative_to(batch.prior, batch.mean, batch.logvar))
            return (0.5 * (mean**2 + logvar.exp() - logvar - 1)).mean((0, 1)).numpy()

    def log_weights(self, rows: int, samples: int) -> Array:
        self._require_posterior()
        rng, weights = stream(0, "importance samples"), []
        inputs = as_input(self._data.observations(self._rows[0][:rows]))
        with torch.inference_mode():
            for at, row in enumerate(inputs.split(1)):
                batch = self._batch(slice(at, at + 1), row)
                noise = rng.standard_normal((1, 1, samples, batch.mean.shape[-1]), np.float32)
                likelihood = partial(self._log_likelihood, batch=batch)
                parts = torch.from_numpy(noise).split(100, 2)
                weights.append(torch.cat([log_weights(batch, p, likelihood)[0] for p in parts], 1))
        return torch.cat(weights).numpy()

    def reconstruction_errors(self, rows: int) -> Array:
        errors = []
        for batch, decoded in self._decoded(rows):
            if batch.is_image:
                errors.append(cross_entropy(decoded, batch.pixels))
            elif self._model.additions.count_likelihood:
                errors.append(-self._log_likelihood(decoded, batch))
            else:
                errors.append(torch.sum((decoded - batch.pixels) ** 2, dim=-1))
        return torch.cat(errors, 1)[0].detach().numpy()

    def _reconstructed(self, rows: int) -> Iterator[tuple[Array, Array]]:
        for batch, decoded in self._decoded(rows):
            if batch.is_image:
                mean = self._scored.mean_image(self._recipe.correlation)
                yield batch.pixels.numpy() - mean, decoded.sigmoid().numpy() - mean
            elif self._model.additions.count_likelihood:
                expected = TOTAL * decoded.softmax(-1)
                yield batch.pixels.numpy(), self._model.standardize(expected).numpy()
            else:
                yield batch.pixels.numpy(), decoded.numpy()

    @torch.no_grad()
    def _decoded(self, rows: int) -> Iterator[tuple[Batch, Tensor]]:
        for part, inputs in self._inputs(rows):
            batch = self._batch(part, inputs)
            yield batch, batch.decode(batch.mean)

    def _require_posterior(self) -> None:
        if not self._recipe.has_posterior:
            raise InputError("the model's latents are not Gaussian")

    def _log_likelihood(self, decoded: Tensor, batch: Batch) -> Tensor:
        if isinstance(term := self._recipe.terms[0], Poisson):
            return term.log_likelihood(decoded, batch)
        return log_likelihood(decoded, batch.pixels, getattr(term, "sigma", None), batch.is_image)

    def _batch(self, part: slice, inputs: Tensor) -> Batch:
        """These of the scored rows, as the terms of a pack of one would see them."""
        model, covariates = self._model, self._model.additions.given
        known = self._data.known_values(self._rows[0][part])
        given = {c.name: torch.from_numpy(c.encoded(known[c.name]))[None] for c in covariates}
        mean, logvar = (torch.from_numpy(each[part])[None] for each in self._posterior)
        return Batch(
            model.standardize(inputs)[None] if len(inputs) else inputs,
            mean,
            logvar,
            torch.zeros(1),
            self._data.description.rows,
            lambda z: model.decoder(decoder_input(z, covariates, given)[0])[None],
            {"counts": inputs[None]},
            {},
            given=given,
            prior=prior_of(model.prior, covariates, given),
            log_theta=None if model.dispersion is None else model.dispersion.log_theta[None],
        )


def _narrowed(numbers: Array) -> Array:
    """In the smallest usual type that holds them exactly."""
    with np.errstate(all="ignore"):
        forms = (numbers.astype(dtype) for dtype in (np.int8, np.int16, np.int32, np.float32))
        return next((each for each in forms if np.array_equal(each, numbers, True)), numbers)
