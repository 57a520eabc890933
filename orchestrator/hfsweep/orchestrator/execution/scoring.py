"""Scoring a trained trial, on a CPU. It needs no Ray."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from hfsweep.datasets import Correlation, InputError, Sampler
from hfsweep.datasets.component import digest
from hfsweep.datasets.factors import Array
from hfsweep.datasets.streams import stream
from hfsweep.metrics.representation import Representation
from hfsweep.orchestrator.execution.data import opened
from hfsweep.orchestrator.spec.sweep import Request
from hfsweep.orchestrator.store import store as layout
from hfsweep.orchestrator.store.models import load_model
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import VAE, Trial
from hfsweep.trainer.terms.bernoulli import cross_entropy
from hfsweep.trainer.terms.renyi import log_weights
from hfsweep.trainer.vae import as_input

CHUNK = 50  # rows are always encoded in these, so a code does not depend on how many are asked for


def score_trial(store: Store, trial: Trial, requests: Sequence[Request], threads: int = 1) -> None:
    """Write a score file for each request, or the reason why there is none."""
    folder = store.trial(trial.id)
    groups: dict[tuple[int, Correlation], list[Request]] = defaultdict(list)
    for request in requests:
        groups[request.step, request.distribution].append(request)
    for (step, distribution), group in groups.items():
        try:
            model = load_model(trial.id, step, store)
        except SafetensorError:  # cut short; without its marker the trial is trained again
            folder.remove(layout.DONE, layout.weights_file(step))
            return
        probe = Probe(store, trial, step, model, distribution, group, threads)
        for request in group:
            about = {
                "step": step,
                "metric": request.metric.record() | {"revision": request.metric.revision},
                "distribution": distribution.model_dump(mode="json"),
            }
            try:
                result = request.metric.evaluate(probe.representation)
            except (OSError, MemoryError):
                raise
            except Exception as error:  # one metric's failure loses no other
                reason = f"{request.metric.short_name()}: {type(error).__name__}: {error}"
                folder.write_json(
                    layout.unscored_file(step, request.key), about | {"reason": reason}
                )
            else:
                found = {"scores": result.scores, "details": result.details, "codes": probe.file}
                folder.write_json(layout.score_file(step, request.key), about | found)


class Probe:
    """One checkpoint on one distribution. Every trial on a dataset is shown the same rows."""

    def __init__(
        self,
        store: Store,
        trial: Trial,
        step: int,
        model: VAE,
        distribution: Correlation,
        requests: Sequence[Request],
        threads: int,
    ) -> None:
        self._trial, self._model, self._distribution = trial, model, distribution
        self._folder = store.trial(trial.id)
        self._data = opened(trial.recipe.dataset)
        self._threads = threads
        self._train = max(r.metric.train_samples for r in requests)
        self._test = max(r.metric.test_samples * r.metric.needs_test for r in requests)
        self.file = f"codes-{step}-{digest([distribution.identity(), self._train, self._test])}.npz"

    @cached_property
    def representation(self) -> Representation:
        names = self._data.description.space.names
        arrays = {key: value for key, value in self._arrays.items() if key != "logvar"}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ArithmeticError("the model gives codes that are not finite")
        return Representation(**arrays, factor_names=names, model=self, threads=self._threads)

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        """Encoded once for all metrics, and stored in the form that `hfsweep score` reads."""
        train, test = self._rows("fit", self._train), self._rows("test", self._test)
        codes, logvar = np.split(self._map(self._model.encoder, train)[: self._train], 2, axis=1)
        arrays = {
            "codes": codes,
            "logvar": logvar,
            "factors": self._data.factors[train[: self._train]],
            "codes_test": self._map(self._model, test)[: self._test] if self._test else codes[:0],
            "factors_test": self._data.factors[test[: self._test]],
        }
        content, names = io.BytesIO(), np.array(self._data.description.space.names, str)
        np.savez_compressed(content, allow_pickle=False, factor_names=names, **arrays)
        self._folder.write(self.file, content.getvalue())
        return arrays

    def training_codes(self, rows: int) -> Array:
        training = self._trial.recipe.correlation
        if training == self._distribution:
            return self._arrays["codes"][:rows]
        return self._map(self._model, self._rows("fit", rows, training))[:rows]

    def log_variances(self, rows: int) -> Array:
        if self._trial.recipe.model.discrete:
            raise InputError("the model's latents are not Gaussian")
        return self._arrays["logvar"][:rows]

    def log_weights(self, rows: int, samples: int) -> Array:
        rng = stream(0, "importance samples")
        sigma = getattr(self._trial.recipe.terms[0], "sigma", None)
        images = self._data.images(self._rows("fit", rows)[:rows])
        means = torch.from_numpy(self._arrays["codes"][:rows])
        logvars = torch.from_numpy(self.log_variances(rows))
        alone = [tensor.split(1) for tensor in (as_input(images), means, logvars)]
        decode, weights = self._model.decode, []
        with torch.inference_mode():
            for pixels, mean, logvar in zip(*alone, strict=True):
                noise = rng.standard_normal((1, samples, means.shape[1]), np.float32)
                parts = torch.from_numpy(noise).split(100, 1)
                found = [log_weights(decode, pixels, mean, logvar, part, sigma) for part in parts]
                weights.append(torch.cat(found, dim=1))
        return torch.cat(weights).numpy()

    def reconstruction_errors(self, rows: int) -> Array:
        def error(pixels: Tensor) -> Tensor:
            return cross_entropy(self._model.decode(self._model(pixels)), pixels)

        return self._map(error, self._rows("fit", rows))[:rows]

    def _rows(self, purpose: str, count: int, distribution: Correlation | None = None) -> Array:
        sampler = Sampler(self._data, distribution or self._distribution)
        return sampler.draw(stream(0, f"rows to {purpose}"), -(-count // CHUNK) * CHUNK)

    def _map(self, function: Callable[[Tensor], Tensor], rows: Array) -> Array:
        with torch.inference_mode():
            parts = [
                function(as_input(self._data.images(part))) for part in rows.reshape(-1, CHUNK)
            ]
        return torch.cat(parts).numpy()
