"""Each cell's best trial, with what its stored weights and codes can show."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.snapshot import Snapshot, is_users
from hfsweep.core.types import Array
from hfsweep.metrics import Representation
from hfsweep.metrics.information import mutual_information
from hfsweep.metrics.scoring import as_representation
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.report.results import CELL
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.trained import TrainedModel
from hfsweep.trainer.features.use import network_of
from hfsweep.trainer.vae import as_input

log = logging.getLogger(__name__)
STOPS = 7  # of a traversal or an interpolation
ACTIVE = 0.05  # of the largest deviation among the latents


def best_trials(summary: Summary) -> dict[Key, "BestTrial"]:
    """By the table's first score that each cell has. Nothing of them is read yet."""
    found = summary.table.dropna(subset="best_trial").drop_duplicates(CELL)
    return {
        (row.dataset, row.correlation, row.method): BestTrial(
            summary.manifest, summary.store, row.best_trial
        )
        for row in found.itertuples()
    }


def readable(winners: Mapping[Key, "BestTrial"]) -> dict[Key, "BestTrial"]:
    """Those whose model and codes can be read: the tables matter more."""
    found, problems = {}, []
    for key, best in winners.items():
        try:
            if best.scored and (not best.has_decoder or best.model):
                found[key] = best
        except (InputError, FileNotFoundError) as error:
            problems.append(error)
    if problems:
        log.warning(
            "The best models of %d cells are left out, as after `rm --weights` or damage: %s",
            len(problems),
            problems[0],
        )
    return found


class BestTrial(TrainedModel):
    @property
    def tied_factors(self) -> tuple[str, ...]:
        """The first pair that its training correlated."""
        pairs = self._column.training.pairs
        return pairs[0][:2] if pairs else ()

    @property
    def plugins(self) -> Snapshot:
        """The source that its model or its `features` need. A package that holds other files
        than source is left out, as they may be private."""
        described = self.record.description()
        seen_through = network_of(described)
        names = [described["model"]["type"], *([seen_through[0].name] if seen_through else [])]
        if any(map(is_users, names)) and self._manifest.plugins:
            with suppress(FileNotFoundError):  # a spec that has not run has none stored
                snapshot = self._store.snapshot(self._manifest.plugins)
                if all(name.endswith(".py") for name in snapshot.files):
                    return snapshot
        return Snapshot({})

    @cached_property
    def _scores(self) -> list[dict[str, Any]]:
        """Of its last step, on the first distribution."""
        target = self._recipe.target
        shown = target.steps, target.requests[0].evaluation
        scored = self.record.state(target).scored
        return [self.record.score(r) for r in scored if (r.step, r.evaluation) == shown]

    @cached_property
    def version(self) -> str:
        """It changes with anything that a picture of it shows."""
        with suppress(InputError, FileNotFoundError):
            scores = [(file["scores"], file["codes"]) for file in self._scores]
            facts = (
                self.record.outcome().get("finished"),
                self.record.kept_steps(),
                self._manifest.trusted,
            )
            return digest([self.trial_id, scores, facts])
        return ""

    @cached_property
    def scored(self) -> Representation:
        """The rows that its first metric was fitted on."""
        arrays = self.record.codes(self._scores[0])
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
        from scipy.optimize import linear_sum_assignment  # slow to import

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
            self.vae.generate(np.where(moved[z], self.stops(z)[:, None], self.codes[0]))
            for z in self.latents.values()
        ]

    @property
    def traversal_pictures(self) -> list[Array]:
        """For vectors, the change from the middle stop, which is what the latent does."""
        strips = [self.drawable(strip) for strip in self.traversals]
        return [strip - strip[STOPS // 2] if strip.ndim == 2 else strip for strip in strips]

    def drawable(self, observations: Array) -> Array:
        """A network's features are shown as the nearest real images. Other vectors are
        standardised, so that all features share one scale of colours."""
        if self.has_features:
            return self.nearest_images(observations)
        if observations.ndim > 2:
            return observations
        return self.vae.standardize(as_input(observations)).numpy()
