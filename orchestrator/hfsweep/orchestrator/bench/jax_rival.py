"""A dense beta-VAE as a JAX user would write it, with `jit`, `vmap` and `scan`. It shares no code
with the trainer. It needs the extra `bench`."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from hfsweep.core.types import Array
from hfsweep.trainer import Training

Layers = list[tuple[Any, Any]]


class JaxRival:
    def __init__(
        self, weights: Mapping[str, Array], rows: Array, train: Training, beta: float, sigma: float
    ) -> None:
        """`weights` are a pack's, and `rows` are standardised."""
        self._rows, self._train, self._beta, self._sigma = jnp.asarray(rows), train, beta, sigma
        networks = [_layers(weights, part) for part in ("encoder", "decoder")]
        members, self._latents = networks[1][0][0].shape[:2]
        zeros = jax.tree.map(jnp.zeros_like, networks)
        self._state = networks, zeros, zeros, jnp.zeros(members)
        self._keys = jax.random.split(jax.random.key(0), members)
        self._on_given = jax.jit(
            jax.vmap(lambda state, draws: jax.lax.scan(self._step, state, draws))
        )
        self._on_own = jax.jit(jax.vmap(self._draw_and_train, (0, 0, None)), static_argnums=2)

    def follow(self, rows: Array, noise: Array) -> Array:
        """The losses [members, steps] on these draws."""
        self._state, losses = self._on_given(self._state, (rows, noise))
        return jax.device_get(losses)  # type: ignore[no-any-return]

    def advance(self, steps: int) -> Array:
        """On draws of its own."""
        self._keys, (self._state, losses) = self._on_own(self._state, self._keys, steps)
        return jax.device_get(losses)  # type: ignore[no-any-return]

    def _draw_and_train(self, state: Any, key: Any, steps: int) -> Any:
        """All of a block's numbers are drawn at once, which is quicker than step by step."""
        key, for_rows, for_noise = jax.random.split(key, 3)
        rows = jax.random.randint(for_rows, (steps, self._train.batch_size), 0, len(self._rows))
        noise = jax.random.normal(for_noise, (*rows.shape, self._latents))
        return key, jax.lax.scan(self._step, state, (rows, noise))

    def _loss(self, networks: list[Layers], x: Any, noise: Any) -> Any:
        mean, logvar = jnp.split(_forward(networks[0], x), 2, axis=-1)
        error = _forward(networks[1], mean + jnp.exp(logvar / 2) * noise) - x
        normalizer = x.shape[1] * math.log(2 * math.pi * self._sigma**2)
        kl = (mean**2 + jnp.exp(logvar) - logvar - 1).sum() / (2 * len(x))
        return ((error**2).sum() / len(x) / self._sigma**2 + normalizer) / 2 + self._beta * kl

    def _step(self, state: Any, draws: Any) -> Any:
        (networks, first, second, done), train = state, self._train
        loss, gradients = jax.value_and_grad(self._loss)(networks, self._rows[draws[0]], draws[1])
        length = jnp.sqrt(sum((each**2).sum() for each in jax.tree.leaves(gradients)))
        gradients = jax.tree.map(lambda g: g * jnp.minimum(1, train.clip_norm / length), gradients)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradients)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g**2, second, gradients)
        fallen = jnp.clip((done - train.warmup_steps) / (train.steps - train.warmup_steps), 0, 1)
        done += 1
        rate = (
            train.lr
            * jnp.minimum(1, done / train.warmup_steps)
            * (1 + jnp.cos(math.pi * fallen))
            / 2
        )

        def moved(weight: Any, m: Any, v: Any) -> Any:
            return weight - rate / (1 - 0.9**done) * m / (jnp.sqrt(v / (1 - 0.999**done)) + 1e-8)

        return (jax.tree.map(moved, networks, first, second), first, second, done), loss


def _layers(weights: Mapping[str, Array], part: str) -> Layers:
    names = [name for name in weights if name.startswith(part) and name.endswith("weight")]
    return [
        (
            jnp.array(weights[name].swapaxes(1, 2)),
            jnp.array(weights[name.replace("weight", "bias")]),
        )
        for name in names
    ]


def _forward(layers: Layers, x: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]
