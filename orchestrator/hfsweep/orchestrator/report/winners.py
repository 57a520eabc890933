"""Each cell's best trial, with what its stored weights and codes can show."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from hfsweep.datasets.factors import Array
from hfsweep.metrics.information import mutual_information
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.models import load_model
from hfsweep.orchestrator.store.store import Store, score_file
from hfsweep.trainer import VAE

STOPS = 7  # of a traversal or an interpolation


@dataclass(frozen=True)
class Winner:
    sweep: Sweep
    store: Store
    trial_id: str

    @cached_property
    def model(self) -> VAE:
        return load_model(self.trial_id, store=self.store)

    @cached_property
    def _stored(self) -> tuple[dict[str, Array], Array | None]:
        """The codes of its last step on the first distribution, and DCI's importances if scored."""
        recipe, folder = self.sweep.trials[self.trial_id].recipe, self.store.trial(self.trial_id)
        requests, names = self.sweep.requests[recipe.id], folder.names()
        wanted = [
            score_file(r.step, r.key)
            for r in requests
            if r[:2] == (recipe.train.steps, requests[0].evaluation)
        ]
        files = [folder.read_json(name) for name in wanted if name in names]
        importance = [
            file["details"]["importance"] for file in files if "importance" in file["details"]
        ]
        arrays = dict(np.load(io.BytesIO(folder.read(files[0]["codes"]))))
        return arrays, np.array(importance[0]) if importance else None

    @property
    def codes(self) -> Array:
        return self._stored[0]["codes"]

    @property
    def importance(self) -> Array | None:
        return self._stored[1]

    @cached_property
    def latents(self) -> dict[str, int]:
        """Each factor -> the latent that tells most about it. Without factors, the liveliest latents."""
        arrays = self._stored[0]
        if not arrays["factors"].size:
            return {
                f"latent {rank + 1}": int(z)
                for rank, z in enumerate(np.argsort(-self.codes.std(0))[:6])
            }
        best = mutual_information(self.codes, arrays["factors"]).argmax(0)
        return dict(zip(arrays["factor_names"].tolist(), best.tolist(), strict=True))

    @cached_property
    def factor_names(self) -> list[str]:
        """Those that vary, as the columns of `importance` are."""
        arrays = self._stored[0]
        return list(arrays["factor_names"][np.ptp(arrays["factors"], axis=0) > 0].tolist())

    def decode(self, z: Array) -> Array:
        with torch.inference_mode():
            pixels = self.model.decode(torch.tensor(z, dtype=torch.float32)).sigmoid()
        return (255 * pixels).round().byte().permute(0, 2, 3, 1).numpy()

    def stops(self, latent: int) -> Array:
        low, high = np.quantile(self.codes[:, latent], [0.01, 0.99])
        return np.asarray(np.linspace(low, high, STOPS))

    @cached_property
    def traversals(self) -> list[Array]:
        """From the first scored image, each of `latents` across its range."""
        moved = np.eye(self.codes.shape[1], dtype=bool)
        return [
            self.decode(np.where(moved[z], self.stops(z)[:, None], self.codes[0]))
            for z in self.latents.values()
        ]
