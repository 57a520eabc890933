"""Each cell's best trial, with what its stored weights and codes can show."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from hfsweep.datasets.factors import Array
from hfsweep.metrics import Representation
from hfsweep.metrics.information import mutual_information
from hfsweep.metrics.scoring import as_representation
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.models import load_model
from hfsweep.orchestrator.store.store import Store, score_file
from hfsweep.trainer import VAE
from hfsweep.trainer.vae import as_input

STOPS = 7  # of a traversal or an interpolation
ACTIVE = 0.05  # of the largest deviation among the latents


@dataclass(frozen=True)
class Winner:
    sweep: Sweep
    store: Store
    trial_id: str

    @cached_property
    def model(self) -> VAE:
        return load_model(self.trial_id, store=self.store)

    @cached_property
    def _scores(self) -> list[dict[str, Any]]:
        """The score files of its last step on the first distribution."""
        recipe, folder = self.sweep.trials[self.trial_id].recipe, self.store.trial(self.trial_id)
        requests, names = self.sweep.requests[recipe.id], folder.names()
        wanted = [
            score_file(r.step, r.key)
            for r in requests
            if r[:2] == (recipe.train.steps, requests[0].evaluation)
        ]
        return [folder.read_json(name) for name in wanted if name in names]

    @cached_property
    def scored(self) -> Representation:
        """The rows that its first metric was fitted on."""
        content = self.store.trial(self.trial_id).read(self._scores[0]["codes"])
        arrays = np.load(io.BytesIO(content))
        names, codes = arrays["factor_names"].tolist(), arrays["codes"]
        rows, _ = as_representation(codes, arrays["factors"], None, None, names, ())
        return rows.head(len(codes), 0)

    @property
    def codes(self) -> Array:
        return self.scored.codes

    @cached_property
    def importance(self) -> tuple[Array, list[str]] | None:
        """DCI's matrix [latents, factors] and its factors, if it was scored."""
        details = [file["details"] for file in self._scores if "importance" in file["details"]]
        return (np.array(details[0]["importance"]), details[0]["factors"]) if details else None

    @cached_property
    def latents(self) -> dict[str, int]:
        """Each factor -> the latent that tells most about it, one each while there are enough.
        Without factors, the liveliest latents."""
        spread = self.codes.std(0)
        if not self.scored.factor_names:
            return {f"latent {rank + 1}": int(z) for rank, z in enumerate(np.argsort(-spread)[:6])}
        # A latent that the decoder ignores can still follow a factor faintly.
        active = spread >= ACTIVE * spread.max()
        information = mutual_information(self.codes, self.scored.factors) * active[:, None]
        best = information.argmax(0)
        for latent, factor in zip(*linear_sum_assignment(information, maximize=True), strict=True):
            best[factor] = latent if active[latent] else best[factor]
        return dict(zip(self.scored.factor_names, best.tolist(), strict=True))

    def stops(self, latent: int) -> Array:
        low, high = np.quantile(self.codes[:, latent], [0.01, 0.99])
        return np.asarray(np.linspace(low, high, STOPS))

    @cached_property
    def traversals(self) -> list[Array]:
        """From the first scored row, each of `latents` across its range."""
        moved = np.eye(self.codes.shape[1], dtype=bool)
        return [
            self.model.generate(np.where(moved[z], self.stops(z)[:, None], self.codes[0]))
            for z in self.latents.values()
        ]

    @property
    def traversal_pictures(self) -> list[Array]:
        """For vectors, the change from the middle stop, which is what the latent does."""
        strips = [self.drawable(strip) for strip in self.traversals]
        return [strip - strip[STOPS // 2] if strip.ndim == 2 else strip for strip in strips]

    def drawable(self, observations: Array) -> Array:
        """Vectors are standardised, so that all features share one scale of colours."""
        if observations.ndim > 2:
            return observations
        return self.model.standardize(as_input(observations)).numpy()
