"""hfsweep beside two models that others trained on the official dSprites file, and beside their logs.

    python benchmarks/reproduction.py MODELS [--seeds 3] [--out runs/reproduction]

MODELS holds `dsprites-beta-vae.npz` and `dsprites-beta-tcvae.npz`. They are the state dicts of
`betaH_dsprites` and `btcvae_dsprites` from YannDubs/disentangling-vae (MIT, commit f045219), saved
with `numpy.savez`. Each seed trains for about 20 minutes on one thread, and its losses are kept
in OUT, so a rerun does only what is missing.
"""

import argparse
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from hfsweep.datasets import Correlation
from hfsweep.datasets.sources.sprites import DrawnDSprites
from hfsweep.orchestrator import run
from hfsweep.trainer import VAE, Batch, Pack, Recipe, Training, Trial
from hfsweep.trainer.models.conv import Burgess
from hfsweep.trainer.process import tune_process
from hfsweep.trainer.terms.bernoulli import Bernoulli
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.vae import as_input

# Reconstruction and KL from their logs. Their test loop stops after one of 738 batches but divides
# by all of them, so these are their `test_losses.log` times 738.
TESTED = {"beta-vae": (14.3515, 13.2927), "beta-tcvae": (25.1998, 11.3796)}
FIRST_EPOCH, EPOCH_STEPS, LOGGED_EVERY = (87.90, 20.71), 11_520, 50
LAYERS = [
    *(
        f"encoder.{name}"
        for name in ["conv1", "conv2", "conv3", "conv_64", "lin1", "lin2", "mu_logvar_gen"]
    ),
    *(
        f"decoder.{name}"
        for name in ["lin1", "lin2", "lin3", "convT_64", "convT1", "convT2", "convT3"]
    ),
]


def their_model(folder, name):
    vae = VAE(Burgess(), (64, 64, 1))
    with np.load(folder / f"dsprites-{name}.npz") as file:
        arrays = {
            key: file[key] for layer in LAYERS for key in (f"{layer}.weight", f"{layer}.bias")
        }
    for key, array in arrays.items():
        if "mu_logvar" in key:  # their means and log-variances alternate
            arrays[key] = np.concatenate([array[::2], array[1::2]])
    vae.load_state_dict(
        dict(zip(vae.state_dict(), map(torch.tensor, arrays.values()), strict=True))
    )
    return vae.eval()


@torch.no_grad()
def tested_losses(vae):
    """As they test: on the first 1,000 images, decoding the means."""
    pixels = as_input(DrawnDSprites().load().observations(np.arange(1000)))
    mean, logvar = vae.encode(pixels)
    draws = {"noise": torch.zeros_like(mean)}
    tensors = pixels[None], mean[None], logvar[None], torch.zeros(1)
    batch = Batch(*tensors, len(pixels), lambda z: vae.decode(z[0])[None], draws, {})
    return Bernoulli().loss(batch).item(), KL().loss(batch).item()


def disentanglement(folder, store):
    """DCI-D x 100, from a sweep in which each model is an `encoder`."""

    def beta_vae():
        return their_model(folder, "beta-vae")

    def beta_tcvae():
        return their_model(folder, "beta-tcvae")

    spec = {
        "sweep": "their-models",
        "data": ["dsprites-drawn"],
        "methods": {"beta-vae": {"encoder": beta_vae}, "beta-tcvae": {"encoder": beta_tcvae}},
        "metrics": ["dci"],
        "report": {"figures": False},
    }
    trials = run(spec, store=store, in_process=True).trials
    return 100 * trials.set_index("method")["dci_disentanglement"]


class LoggedKL(KL):
    """A pack's curves hold weighted means over windows, and their log holds single, plain values."""

    log: ClassVar[list] = []

    def loss(self, batch):
        self.log.append((Bernoulli().loss(batch).item(), batch.kl.item()))
        return super().loss(batch)


def training_losses(seed, steps=EPOCH_STEPS):
    """Reconstruction and KL at each step of their beta-VAE's settings, as [steps, 2]."""
    terms, train = (LoggedKL(beta=4, warmup_steps=10_000),), Training(steps=EPOCH_STEPS, lr=5e-4)
    LoggedKL.log.clear()
    Pack([Trial(Recipe(DrawnDSprites(), Correlation(), Burgess(), terms, train), seed)]).advance(
        steps
    )
    return np.array(LoggedKL.log)


def compare(what, theirs, ours):
    for name, their, our in zip(("reconstruction", "KL"), theirs, ours, strict=True):
        print(
            f"{what}, {name}: theirs {their}, ours {our:.4f} ({our / their - 1:+.3%})", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/reproduction"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    tune_process(1)
    for name, logged in TESTED.items():
        compare(f"Their {name}", logged, tested_losses(their_model(options.models, name)))
    for name, score in disentanglement(options.models, options.out / "store").items():
        print(f"Their {name}, DCI-D: {score:.1f}", flush=True)
    means = []
    for seed in range(options.seeds):
        if not (file := options.out / f"losses-{seed}.npy").exists():
            np.save(file, training_losses(seed))
        means.append(np.load(file)[::LOGGED_EVERY].mean(0))
        compare(f"First epoch, seed {seed}", FIRST_EPOCH, means[-1])
    if means:
        compare("First epoch, mean of the seeds", FIRST_EPOCH, np.mean(means, 0))


if __name__ == "__main__":
    main()
