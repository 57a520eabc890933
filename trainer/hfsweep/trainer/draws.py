"""numpy's own random numbers, bit for bit, but sooner. They were half of a small model's compiled step."""

import math

import numpy as np
from numba import njit
from numba.np.random._constants import fi_float, ki_float, wi_float

from hfsweep.core.types import Array

TAIL = np.float32(3.6541528853610088)  # where the ziggurat's lowest layer ends
LARGEST_FLOYD = 10_000  # numpy chooses from more in another way


def normals(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """`rng.standard_normal(shape, np.float32)` of a new generator, which is then used up."""
    out = np.empty(math.prod(shape), np.float32)
    words = rng.bit_generator.random_raw(math.ceil(0.52 * len(out)))
    while not _ziggurat(words.view(np.uint32), out):
        words = np.append(words, rng.bit_generator.random_raw(len(words)))
    return out.reshape(shape)


@njit(cache=True, nogil=True)
def _ziggurat(words: Array, out: Array) -> bool:
    """Marsaglia and Tsang (2000). False if the words run out."""
    at, unit = 0, np.float32(2.0**-24)
    for index in range(len(out)):
        while True:
            if at + 2 > len(words):
                return False
            word = words[at]
            at += 1
            layer, height = word & 0xFF, word >> 9
            # The sign is a factor. As a branch it would be mispredicted half of the time.
            x = np.float32(height) * wi_float[layer] * np.float32(1 - 2 * np.int32(word >> 8 & 1))
            if height < ki_float[layer]:
                break
            if layer:
                share = np.float32(words[at] >> 8) * unit
                at += 1
                density = (fi_float[layer - 1] - fi_float[layer]) * share + fi_float[layer]
                if density < math.exp(-0.5 * x * x):
                    break
                continue
            while True:
                if at + 2 > len(words):
                    return False
                beyond = -np.float32(1 / 3.6541528853610088) * np.log1p(
                    -np.float32(words[at] >> 8) * unit
                )
                depth = -np.log1p(-np.float32(words[at + 1] >> 8) * unit)
                at += 2
                if depth + depth > beyond * beyond:
                    break
            x = -(TAIL + beyond) if height >> 8 & 1 else TAIL + beyond
            break
        out[index] = x
    return True


def choices(rng: np.random.Generator, among: int, count: int, times: int) -> Array:
    """`rng.choice(among, count, replace=False)`, so many times: [times, count]."""
    if among > LARGEST_FLOYD or not count:
        return np.array([rng.choice(among, count, replace=False) for _ in range(times)], int)
    highest = np.concatenate([np.arange(among - count, among), np.arange(count - 1, 0, -1)])
    return _floyd(rng.integers(highest + 1, size=(times, len(highest))), among, count)


@njit(cache=True, nogil=True)
def _floyd(numbers: Array, among: int, count: int) -> Array:
    """Floyd's sample from each row's first numbers, shuffled by the rest."""
    chosen, taken_in = np.empty((len(numbers), count), np.int64), np.full(among, -1)
    for row in range(len(numbers)):
        for place in range(count):
            value = numbers[row, place]
            value = among - count + place if taken_in[value] == row else value
            chosen[row, place], taken_in[value] = value, row
        for place in range(count - 1, 0, -1):
            other = numbers[row, 2 * count - 1 - place]
            chosen[row, place], chosen[row, other] = chosen[row, other], chosen[row, place]
    return chosen
