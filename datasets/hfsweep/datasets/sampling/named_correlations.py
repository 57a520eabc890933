"""The settings of the paper's Table 5 (Appendix H.1), as its released code has them."""

from hfsweep.datasets.factors import FactorSpace
from hfsweep.datasets.sampling.correlation import Correlation, Pair
from hfsweep.datasets.source import Description

PAIRS = {
    "shapes3d": {
        "pair1-v1": "floorCol-wallCol",
        "pair1-v2": "objType-objSize",
        "pair1-v3": "objType-wallCol",
        "pair1-v4": "objType-objCol",
        "pairs2-v1": "objSize-floorCol objType-wallCol",
        "pairs2-v2": "objSize-objType floorCol-wallCol",
        "pairs2-v3": "objType-objCol objType-objSize",
        "pairs3-v1": "objSize-objAzimuth objType-wallCol objCol-floorCol",
        "pairs3-v2": "objCol-objAzimuth objType-objSize wallCol-floorCol",
    },
    "mpi3d": {
        "pair1-v1": "cameraHeight-backgroundCol",
        "pair1-v2": "objCol-objSize",
        "pair1-v3": "posX-posY",
        "pairs2-v1": "objCol-objShape posX-posY",
        "pairs2-v2": "objCol-posX objShape-posY",
        "pairs3-v1": "objCol-backgroundCol cameraHeight-posX objShape-posY",
        "pairs3-v2": "objCol-objShape posX-posY backgroundCol-cameraHeight",
    },
    "dsprites": {
        "pair1-v1": "shape-scale",
        "pair1-v2": "posX-posY",
        "pair1-v3": "shape-posY",
        "pairs2-v1": "shape-posX scale-posY",
        "pairs2-v2": "shape-scale posX-posY",
    },
}
INVERTED = {"shapes3d": ("pair1-v4", "pairs2-v3")}
WEAK = ("pairs2-v1", "pairs2-v2")
CONFOUNDERS = {
    "shapes3d": {"conf-v1": "objType", "conf-v2": "wallCol"},
    "mpi3d": {"conf-v1": "objShape", "conf-v2": "posX"},
    "dsprites": {"conf-v1": "shape", "conf-v2": "posX"},
}


def confounded(space: FactorSpace, confounder: str) -> tuple[Pair, ...]:
    return tuple(Pair(confounder, other) for other in space.names if other != confounder)


def named_correlations(description: Description) -> dict[str, Correlation]:
    """Return the correlations that a spec can name for this dataset, such as `pair1-v1`."""
    family = description.family or ""
    named = {"none": Correlation()}
    for name, text in PAIRS.get(family, {}).items():
        pairs = tuple(Pair(a, b) for a, b in (pair.split("-") for pair in text.split()))
        named[name] = Correlation(pairs=pairs)
        if name in WEAK:
            named[f"{name}-weak"] = Correlation(pairs=pairs, sigma=0.4)
        if name in INVERTED.get(family, ()):
            named[f"{name}-inv"] = Correlation(pairs=tuple(Pair(a, b, True) for a, b, _ in pairs))
    if family == "mixture":  # not the paper's: neighbours are tied, but every combination occurs
        names = description.space.names
        pairs = tuple(map(Pair, names[::2], names[1::2]))
        named["tied"] = Correlation(pairs=pairs, sigma=0.1, floor=0.1)
    for name, confounder in CONFOUNDERS.get(family, {}).items():
        named[name] = Correlation(pairs=confounded(description.space, confounder), sigma=0.2)
    return named
