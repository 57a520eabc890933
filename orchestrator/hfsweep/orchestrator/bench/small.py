"""Small dense models on one thread: a pack beside a plain loop, the HFS search, and scoring."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from hfsweep.core.gaps import widest_gap_triples
from hfsweep.datasets import Correlation, Dataset
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.metrics import MCC, R2
from hfsweep.orchestrator.bench.dci_speed import scoring_seconds
from hfsweep.orchestrator.bench.plain import BATCH
from hfsweep.orchestrator.bench.scalar_search import scalar_search
from hfsweep.orchestrator.bench.timing import in_turns, seconds
from hfsweep.trainer import Pack, Recipe, Term, Training, Trial
from hfsweep.trainer.arithmetic import cpu_pack_size
from hfsweep.trainer.models.dense import Dense
from hfsweep.trainer.process import tune_process
from hfsweep.trainer.terms.hfs import HFS
from hfsweep.trainer.terms.kl import KL

LATENTS, WIDTH, RATE, SIGMA, STEPS = 6, 64, 3e-3, 0.1, 100


def recipe(*terms: Term, steps: int = 100_000) -> Recipe:
    model, train = Dense(latents=LATENTS, width=WIDTH), Training(steps=steps, lr=RATE)
    return Recipe(ToyMixture(), Correlation(), model, terms, train)


class PlainDense(nn.Module):
    """One eager model on data that is already a standardised tensor. It never reads its loss."""

    def __init__(self, data: Dataset) -> None:
        super().__init__()
        rows = torch.tensor(data.observations(np.arange(data.description.rows)))
        self.rows, features = (rows - rows.mean(0)) / rows.std(0), rows.shape[1]
        self.encoder, self.decoder = (
            self._network(features, 2 * LATENTS),
            self._network(LATENTS, features),
        )
        self.adam = torch.optim.Adam(self.parameters(), RATE)

    @staticmethod
    def _network(inputs: int, outputs: int) -> nn.Module:
        hidden = nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(WIDTH, outputs))

    def step(self) -> None:
        x = self.rows[torch.randint(len(self.rows), (BATCH,))]
        mean, logvar = self.encoder(x).chunk(2, dim=1)
        decoded = self.decoder(mean + (logvar / 2).exp() * torch.randn_like(mean))
        error = ((decoded - x) ** 2).sum() / SIGMA**2
        loss = (error + (mean**2 + logvar.exp() - logvar - 1).sum()) / (2 * BATCH)
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()


def bench_small() -> dict[str, Any]:
    tune_process(1)
    data, size = ToyMixture().load(), cpu_pack_size(recipe(KL()))
    plain, packed, with_hfs = (
        Pack([Trial(recipe(*terms), seed) for seed in range(count)], data=data)
        for count, terms in ((1, [KL()]), (size, [KL()]), (size, [KL(), HFS(gamma=0.3)]))
    )

    def model_step(pack: Pack) -> float:
        return seconds(lambda: pack.advance(pack.step + STEPS)) / STEPS / len(pack.trials)

    rivals: dict[str, Callable[[], float]] = {
        "plain": partial(seconds, PlainDense(data).step, 5 * STEPS),
        "alone": partial(model_step, plain),
        "packed": partial(model_step, packed),
        "packed_hfs": partial(model_step, with_hfs),
    }
    times = in_turns(rivals, rounds=7)
    result = {f"{name}_ms": 1e3 * taken for name, taken in times.items()}
    result |= {"pack_size": size, "ratio": times["plain"] / times["packed"]}
    return result | _search(with_hfs) | {"scored_per_minute": _scored_per_minute()}


def _search(pack: Pack) -> dict[str, float]:
    """On the pack's own latents, every pair of every member."""
    with torch.no_grad():
        means = pack.learner.encode(pack.feed.take(pack.clock * 0)[0])[0].mT.numpy()
    x, y = (means[:, latents].reshape(-1, BATCH) for latents in np.triu_indices(LATENTS, 1))
    if not np.array_equal(scalar_search(x, y), widest_gap_triples(x, y)):
        raise ArithmeticError("the two searches find other points")
    searches = {"scalar": scalar_search, "tiled": widest_gap_triples}
    scalar, tiled = in_turns(
        {name: partial(seconds, partial(search, x, y), 5) for name, search in searches.items()}, 7
    ).values()
    return {"search_us": 1e6 * tiled / len(x), "search_ratio": scalar / tiled}


def _scored_per_minute() -> float:
    """From the stored weights to the stored MCC and R2, at their default sample sizes."""
    trials = [Trial(recipe(KL(), steps=10), seed) for seed in range(21)]
    return float(60 / np.mean(scoring_seconds(trials, [MCC(), R2()])[1:]))
