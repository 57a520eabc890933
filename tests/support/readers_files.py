"""The files that the manual's examples take the reader to have. Each is made if a page names it."""

import numpy as np

FILES = {}


def file(name):
    return lambda make: FILES.setdefault(name, make)


def mixed(rows, columns):
    rng = np.random.default_rng(0)
    factors = rng.integers(3, size=(rows, 2))
    return factors @ rng.normal(size=(2, columns)) + rng.normal(size=(rows, columns)), factors


@file("codes.npz")
def codes_as_arrays(path):
    codes, factors = mixed(90, 3)
    np.savez(path, codes=codes, factors=factors)


@file("codes.csv")
def codes_as_a_table(path):
    np.savetxt(path, np.hstack(mixed(90, 3)), delimiter=",", header="a,b,c,shape,size", comments="")


@file("data.csv")
def measurements(path):
    header = ",".join([*(f"sensor{i}" for i in range(8)), "load", "speed"])
    np.savetxt(path, np.hstack(mixed(300, 8)), fmt="%g", delimiter=",", header=header, comments="")


@file("counts.csv")
def counts(path):
    logs, factors = mixed(300, 8)
    rng = np.random.default_rng(0)
    table = np.c_[rng.poisson(20 * np.exp(logs / 4)), factors, rng.integers(2, size=300)]
    header = ",".join([*(f"gene{i}" for i in range(8)), "dose", "time", "batch"])
    np.savetxt(path, table, fmt="%d", delimiter=",", header=header, comments="")


@file("walks.csv")
def recordings(path):
    table = np.c_[*mixed(300, 8), *np.divmod(np.arange(300), 25)]
    header = ",".join([*(f"sensor{i}" for i in range(8)), "load", "speed", "recording", "t"])
    np.savetxt(path, table, fmt="%g", delimiter=",", header=header, comments="")


@file("clinics.csv")
def sites(path):
    table = np.c_[*mixed(300, 8), np.arange(300) % 3]
    header = ",".join([*(f"sensor{i}" for i in range(8)), "load", "speed", "site"])
    np.savetxt(path, table, fmt="%g", delimiter=",", header=header, comments="")


@file("vectors.csv")
def activations(path):
    header = ",".join([*(f"x{i}" for i in range(24)), "topic", "tense"])
    np.savetxt(path, np.hstack(mixed(300, 24)), fmt="%g", delimiter=",", header=header, comments="")
