"""Each cell's best trial, with what its stored weights and codes can show."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.snapshot import Snapshot, is_users
from hfsweep.core.types import Array
from hfsweep.datasets import Dataset
from hfsweep.metrics import Representation
from hfsweep.metrics.scoring import as_representation
from hfsweep.orchestrator.models.trained import TrainedModel
from hfsweep.orchestrator.report.figures import matching
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.spec.plan import Cell
from hfsweep.trainer.features.use import network_of
from hfsweep.trainer.vae import as_input

log = logging.getLogger(__name__)
STOPS = 7  # of a traversal or an interpolation
USED = 0.1  # of the largest influence among the latents; a traversal with less looks blank
MOST_TRIED, MOST_TRAVERSED = 32, 10  # latents


def best_trials(summary: Summary) -> dict[Cell, "BestTrial"]:
    """By the table's first score that each cell has. Nothing of them is read yet."""
    found = summary.table.dropna(subset="best_trial").drop_duplicates(CELL)
    return {
        Cell(row.dataset, row.correlation, row.method): BestTrial(
            summary.sweep, summary.store, row.best_trial
        )
        for row in found.itertuples()
    }


@contextmanager
def one_thread() -> Iterator[None]:
    """On a busy machine, torch's threads wait for each other far longer than a few pictures take."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def readable(winners: Mapping[Cell, "BestTrial"]) -> dict[Cell, "BestTrial"]:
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
            "The figures leave out %d models, whose files were removed or are damaged: %s",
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
        if any(map(is_users, names)) and self._sweep.plan.plugins:
            with suppress(FileNotFoundError):  # a spec that has not run has none stored
                snapshot = self._store.snapshot(self._sweep.plan.plugins)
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
                self._sweep.plan.trusted,
            )
            return digest([self.trial_id, scores, facts])
        return ""

    @cached_property
    def scored(self) -> Representation:
        """The rows that its first metric was fitted on, each once."""
        arrays = self.record.codes(self._scores[0])
        names, codes = arrays["factor_names"].tolist(), arrays["codes"]
        unordered = arrays.get("unordered", np.array([])).tolist()
        rows, _ = as_representation(codes, arrays["factors"], None, None, names, ())
        rows = replace(rows, unordered=tuple(unordered), rows=arrays.get("rows"))
        return rows.distinct().head(len(codes), 0)

    @property
    def codes(self) -> Array:
        return self.scored.codes

    @cached_property
    def importance(self) -> tuple[Array, list[str]] | None:
        """DCI's matrix [latents, factors] and its factors, if it was scored."""
        details = [file["details"] for file in self._scores if "importance" in file["details"]]
        return (np.array(details[0]["importance"]), details[0]["factors"]) if details else None

    @cached_property
    def data(self) -> Dataset | None:
        """Its dataset, if that is at hand. A report must not need it."""
        with suppress(InputError, OSError):
            return self.dataset(download=False)
        return None

    def value_name(self, column: int, value: float) -> str:
        """Of a factor of `scored`. A class with a name is stored as its index."""
        name = self.scored.factor_names[column]
        space = self.data.description.space if self.data else None
        own = space.values[space.names.index(name)] if space and name in space.names else (0,)
        return str(own[int(value)]) if isinstance(own[0], str) else f"{value:.3g}"

    @cached_property
    def collapsed(self) -> bool:
        return any(file["details"].get("collapsed") for file in self._scores)

    @cached_property
    def strengths(self) -> Array:
        """They ignore a latent's scale, so they would find factors in a collapsed model's residue."""
        scored = self.scored
        ordered = [name not in scored.unordered for name in scored.factor_names]
        return matching.strengths(self.codes, scored.factors, ordered) * (not self.collapsed)

    @cached_property
    def influence(self) -> Array:
        """How far each latent moves the decoder's output. Without a decoder, how far it varies."""
        spread = self.codes.std(0)
        if not self.has_decoder:
            return np.asarray(spread)
        influence = np.zeros(len(spread))
        for latent, strip in self.traversals.items():
            influence[latent] = np.sqrt(self._scaled(strip).var(0).mean())
        return influence

    @property
    def used(self) -> Array:
        """For each latent, whether it counts. One that the decoder ignores can still follow a factor."""
        return np.asarray(self.influence >= USED * self.has_decoder * self.influence.max())

    @cached_property
    def matches(self) -> list[matching.Match]:
        return matching.match(self.scored.factor_names, self.strengths, self.used)

    @property
    def ranked_latents(self) -> list[int]:
        """Those that hold a factor and are used, and then all others by their influence."""
        held = [each.latent for each in self.matches if each.holds and self.used[each.latent]]
        return list(dict.fromkeys([*held, *np.argsort(-self.influence).tolist()]))

    @cached_property
    def traversed(self) -> list[int]:
        used = {*self.traversals} - {*self.ignored}
        return [latent for latent in self.ranked_latents if latent in used][:MOST_TRAVERSED]

    @property
    def ignored(self) -> list[int]:
        """The latents that were tried, and that barely move the decoder's output."""
        return [z for z in self.traversals if not self.used[z]] if self.has_decoder else []

    def stops(self, latent: int) -> Array:
        """Across its range without the outliers, which are all that a sparse latent may have."""
        values = self.codes[:, latent]
        low, high = np.quantile(values, [0.01, 0.99])
        return np.linspace(*((low, high) if low < high else (values.min(), values.max())), STOPS)

    @cached_property
    def traversals(self) -> dict[int, Array]:
        """Of very many latents, only those that vary most or follow a factor best are tried."""
        widest = np.argsort(-self.codes.std(0))[:MOST_TRIED]
        tried = {*widest, *np.argsort(-self.strengths, 0, kind="stable")[:3].ravel()}
        return {int(latent): self._traversal(latent) for latent in sorted(tried)}

    def _traversal(self, latent: int) -> Array:
        """It starts from the first scored row."""
        codes = np.tile(self.codes[0], (STOPS, 1))
        codes[:, latent] = self.stops(latent)
        return self.vae.generate(codes)

    @cached_property
    def traversal_pictures(self) -> list[Array]:
        """A strip for each of `traversed`. For vectors, it is the change from the middle stop."""
        strips = [self.drawable(self.traversals[latent]) for latent in self.traversed]
        return [strip - strip[STOPS // 2] if strip.ndim == 2 else strip for strip in strips]

    def drawable(self, observations: Array) -> Array:
        """A network's features are shown as the nearest real images. Other vectors are
        standardised, so that all features share one scale of colours."""
        if self.has_features:
            return self.nearest_images(observations)
        return self._scaled(observations)

    def _scaled(self, observations: Array) -> Array:
        if observations.ndim > 2:
            return observations
        return self.vae.standardize(as_input(observations)).numpy()
