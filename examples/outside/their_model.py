"""A model that was trained elsewhere. `python their_model.py` trains it and saves it beside this file."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4))


def load() -> nn.Module:
    """What the spec calls. The module gets raw vectors, or images [rows, channels, height, width] from 0 to 1."""
    encoder = network()
    encoder.load_state_dict(torch.load(HERE / "their_weights.pt"))
    return encoder


def train(rows: torch.Tensor, seed: int) -> nn.Module:
    """A plain autoencoder."""
    torch.manual_seed(seed)
    encoder, decoder = network(), nn.Linear(4, 32)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-2)
    for batch in rows[:20_000].split(64):
        optimizer.zero_grad()
        (decoder(encoder(batch)) - batch).pow(2).mean().backward()
        optimizer.step()
    return encoder


if __name__ == "__main__":
    from hfsweep.datasets.toy_mixture import ToyMixture

    rows = torch.tensor(ToyMixture().load().observations(np.arange(100_000)))
    torch.save(train(rows, 0).state_dict(), HERE / "their_weights.pt")
    for seed in (1, 2):  # of two more, only the codes are kept
        np.savez(HERE / f"codes-{seed}.npz", codes=train(rows, seed)(rows).detach().numpy())
