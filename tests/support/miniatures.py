"""Small files in the official layouts. Each writer gives the pixels and classes to expect."""

from itertools import product

import h5py
import numpy as np

MPI3D_SIZES = [2, 2, 2, 2, 2, 2, 2]


def grid(*sizes):
    return np.array(list(product(*map(range, sizes))))


def noise(factors, *shape, top=256):
    return np.random.default_rng(0).integers(top, size=(len(factors), *shape), dtype=np.uint8)


def dsprites(path):
    classes = grid(1, 3, 2, 2, 3, 3)
    images, values = noise(classes, 64, 64, top=2), classes / 7
    if path.suffix == ".npz":
        pickled = np.array({"title": "never to be read"}, object)
        np.savez_compressed(
            path, imgs=images, latents_classes=classes, latents_values=values, metadata=pickled
        )
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("imgs", data=images, chunks=(27, 2, 4), compression="gzip")
            file["latents/classes"], file["latents/values"] = classes, values
    return images[..., None] * 255, classes[:, 1:]


def shapes3d(path):
    classes = grid(2, 2, 2, 2, 2, 3)
    images = noise(classes, 64, 64, 3)
    with h5py.File(path, "w") as file:
        file.create_dataset("images", data=images, chunks=(40, 4, 4, 1), compression="gzip")
        file["labels"] = classes * [0.1, 0.1, 0.1, 0.07, 1, 30] + [0, 0, 0, 0.75, 0, -30]
    return images, classes


def mpi3d(path):
    classes = grid(*MPI3D_SIZES)
    images = noise(classes, 64, 64, 3)
    np.savez(path, images=images)
    return images, classes
