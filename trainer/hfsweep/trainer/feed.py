"""Batches and noise for all members of a pack.

Random numbers are drawn on the host for a block of steps, as a function of (seed, purpose, block),
and uploaded at once. A step then picks its part by an index that lives on the device.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hfsweep.core.errors import InputError
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets import Correlation, Dataset, Sampler
from hfsweep.datasets.sampling.labelled import LabelledRows
from hfsweep.datasets.sampling.view import fold_of, view_of, with_gaps
from hfsweep.datasets.source import TRAIN
from hfsweep.trainer.covariates import ByColumn
from hfsweep.trainer.draws import normals
from hfsweep.trainer.scaling import log_normalized, moments
from hfsweep.trainer.supplies import Mapped, Resident, choose_supply
from hfsweep.trainer.trial import Recipe, Trial

BLOCK = 100  # steps; part of every trial's result
HELD_BYTES = 64 << 20  # of a dataset that a compiled pack copies into its own memory


class _Rows:
    """A trial's training rows, and all that is fitted to them before its first step."""

    def __init__(self, trial: Trial, dataset: Dataset) -> None:
        recipe, data = trial.recipe, view_of(dataset, trial.seed, trial.tuning).training
        self.data, self.sampler = data, Sampler(data, recipe.correlation)
        count = recipe.train.labels
        self.labelled = LabelledRows(data, self.sampler, count) if count else None
        self.fitted: dict[str, Tensor] = {}
        if not data.description.is_image:
            mean, std = moments(data, self.sampler.chances, recipe.model.log_counts)
            self.fitted = {"mean": mean, "std": std}
        if data.gaps is not None:
            self.fitted["fill"] = torch.tensor(data.description.intake.fill, dtype=torch.float32)

    def draw(self, rng: np.random.Generator, recipe: Recipe) -> Array:
        """The rows of a block, as [steps, batch]."""
        size = recipe.train.batch_size
        if recipe.reads_time:
            return np.hstack([*self.sampler.draw_pairs(rng, (BLOCK, size // 2))])
        rows, split = self.sampler.draw(rng, (BLOCK, size)), self.data.split
        for term in recipe.arranging_terms:
            rows = term.arrange(rows, self.sampler, rng)
            if split is not None and len(others := rows[split[rows] != TRAIN]):
                raise InputError(
                    f"`arrange` of {term.short_name()} gave row {others[0]}, which is not among this "
                    "trial's training rows. Choose among those where `sampler.chances` is above 0."
                )
        return rows


class Feed:
    def __init__(self, trials: Sequence[Trial], dataset: Dataset, device: torch.device) -> None:
        recipe = trials[0].recipe
        self.sizes = recipe.sizes
        self._trials, self.device, self.data, self._model = trials, device, dataset, recipe.model
        found: dict[tuple[int | None, Correlation], _Rows] = {}
        self._members: list[_Rows] = []
        for trial in trials:
            key = fold_of(dataset, trial.seed, trial.tuning), trial.recipe.correlation
            found[key] = found.get(key) or _Rows(trial, dataset)
            self._members.append(found[key])
        # Members share the stored rows, and each fills the gaps with means of its own.
        self._supply = choose_supply(with_gaps(dataset), device)
        self._fitted = {  # of vectors, each [members, features]
            name: torch.stack([member.fitted[name] for member in self._members]).to(device)
            for name in self._members[0].fitted
        }
        self._ahead: dict[int, dict[str, Array]] = {}
        self._block = -1
        # Each is [members, BLOCK, ...], and is filled in place because a traced step holds on to it.
        self._buffers: dict[str, Tensor] = {}

    @property
    def scaling(self) -> dict[str, Tensor]:
        """What each member's model keeps of its vectors' mean and deviation."""
        return {name: tensor for name, tensor in self._fitted.items() if name != "fill"}

    def hold_if_small(self) -> None:
        """Then the host has nothing to do between the steps of a block."""
        if self.data.description.nbytes <= HELD_BYTES:
            self._supply = Resident(with_gaps(self.data), self.device)

    def tensors(self) -> dict[str, Tensor]:
        """What `take` reads of each member, once a step is staged."""
        staged = {"staged": self._supply.staged} if isinstance(self._supply, Mapped) else {}
        return staged | self._fitted | {f"draws.{n}": t for n, t in self._buffers.items()}

    def shared(self) -> dict[str, Tensor]:
        """What `take` reads for all members."""
        return {"data": self._supply.all} if isinstance(self._supply, Resident) else {}

    def of_first_member(self) -> "Feed":
        """It takes from what this one has staged."""
        first = copy(self)
        first._fitted = {name: tensor[:1] for name, tensor in self._fitted.items()}
        first._buffers = {name: tensor[:1] for name, tensor in self._buffers.items()}
        if isinstance(self._supply, Mapped):
            first._supply = copy(self._supply)
            first._supply.staged = self._supply.staged[:1]
        return first

    def draw_ahead(self, step: int) -> None:
        """Draw that step's block now, while the device is busy."""
        block = step // BLOCK
        if block != self._block and block not in self._ahead:
            self._ahead = {block: self._draw(block)}

    def stage(self, step: int) -> int:
        """The host's part of a step, which never waits for the device. Gives the steps that it serves."""
        if step // BLOCK != self._block:
            self.draw_ahead(step)
            self._block, drawn = self._ahead.popitem()
            self._rows = drawn["rows"].swapaxes(0, 1)
            for name, values in drawn.items():
                source = torch.from_numpy(values)
                if name not in self._buffers:
                    self._buffers[name] = torch.empty_like(source, device=self.device)
                pinned = source.pin_memory() if self.device.type == "cuda" else source
                self._buffers[name].copy_(pinned, non_blocking=True)
        return self._supply.stage(self._rows[step % BLOCK :])

    def take(self, slot: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The device's part: the inputs and the draws of the step at `slot` [1] in the block.

        With `train.labels`, a batch of labelled rows follows the usual one.
        """
        draws = {name: each.index_select(1, slot)[:, 0] for name, each in self._buffers.items()}
        stored = self._supply.take(draws["rows"])
        fitted = {name: tensor[:, None] for name, tensor in self._fitted.items()}
        if "fill" in fitted:
            stored = torch.where(stored.isnan(), fitted["fill"], stored)
        if self._model.log_counts:
            draws["counts"], stored = stored[:, : self.sizes.batch], log_normalized(stored)
        if fitted:
            return (stored - fitted["mean"]) / fitted["std"], draws
        # Stored as the grouped convolution wants it: channels-last, with members beside channels.
        stored = stored.permute(1, 2, 3, 0, 4)
        stored = stored if stored.dtype == torch.uint8 else stored.float()
        pixels = torch.div(stored, 255, out=torch.empty(stored.shape, device=stored.device))
        return pixels.permute(3, 0, 4, 1, 2), draws

    def given(self, draws: dict[str, Tensor]) -> dict[str, Tensor]:
        return ByColumn({name: draws[f"given.{name}"] for name in self.sizes.given})

    def _draw(self, block: int) -> dict[str, Array]:
        shape = (BLOCK, self.sizes.batch)
        by_stream: dict[object, Array] = {}
        rows = []
        members = list(zip(self._trials, self._members, strict=True))
        for trial, own in members:
            # Members that differ only in weights draw the same rows, unless a term arranges them.
            key = trial.seed, own, repr(trial.recipe.arranging_terms)
            if key not in by_stream:
                by_stream[key] = own.draw(stream(trial.seed, "rows", block), trial.recipe)
            rows.append(by_stream[key])
        drawn = {"rows": np.stack(rows)}
        if covariates := self._model.additions.given:
            known = self.data.known_values(drawn["rows"].ravel())
            for each in covariates:
                values_of_rows = known[each.name].reshape(drawn["rows"].shape)
                drawn[f"given.{each.name}"] = each.encoded(values_of_rows)
        if pairs := [own.labelled.draw(t.seed, block, shape) for t, own in members if own.labelled]:
            labelled, drawn["factors"] = (np.stack(each) for each in zip(*pairs, strict=True))
            drawn["rows"] = np.concatenate([drawn["rows"], labelled], axis=2)
        purposes: dict[str, Callable[[np.random.Generator], Array | None]] = {
            "noise": lambda rng: normals(rng, (*shape, self.sizes.latents))
        }
        for term in self._trials[0].recipe.terms:
            purposes[f"terms.{term.short_name()}"] = partial(
                term.draw, steps=BLOCK, sizes=self.sizes
            )
        seeds = [trial.seed for trial in self._trials]
        for purpose, draw in purposes.items():
            by_seed = {seed: draw(stream(seed, purpose, block)) for seed in set(seeds)}
            if values := [one for seed in seeds if (one := by_seed[seed]) is not None]:
                narrow = np.float32 if values[0].dtype.kind == "f" else None
                drawn[purpose] = np.stack(values, dtype=narrow)
        return drawn
