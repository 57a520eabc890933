import math

import numpy as np
import pytest
from scipy.stats import chisquare

from hfsweep.core.streams import stream
from hfsweep.datasets import (
    Correlation,
    Dataset,
    Description,
    FactorSpace,
    Sampler,
    named_correlations,
)
from hfsweep.datasets.sources.benchmarks import MPI3D, DSprites, Shapes3D
from hfsweep.datasets.sources.rooms import ToyRooms
from hfsweep.datasets.sources.sprites import ToySprites

SPACE = FactorSpace.of_sizes(a=3, b=5, c=4)


def test_frequencies_follow_the_formula():
    def weight(a, b, c):
        return math.exp(-((a / 2 - b / 4) ** 2) / 0.5) * math.exp(
            -((b / 4 - (1 - c / 3)) ** 2) / 0.5
        )

    correlation = Correlation(pairs=[("a", "b"), ("c", "b", True)], sigma=0.5)
    dataset = Dataset(Description(60, (1, 1, 1), SPACE), SPACE.grid(), None)
    counts = np.bincount(
        Sampler(dataset, correlation).draw(stream(0, "test"), 400_000), minlength=60
    )
    expected = np.array([weight(*row) for row in SPACE.grid()])
    assert chisquare(counts, expected / expected.sum() * 400_000).pvalue > 0.01


@pytest.mark.parametrize("sigma", [1e-3, 1e-200, 5e-324])
def test_a_tiny_sigma_leaves_the_diagonal(sigma):
    chances = Correlation(pairs=[("a", "b")], sigma=sigma).probabilities(SPACE, SPACE.grid())
    assert np.array_equal(chances, (SPACE.grid()[:, 0] * 2 == SPACE.grid()[:, 1]) / 12)


def test_the_order_of_pairs_is_no_part_of_the_identity():
    one = Correlation(pairs=[("a", "b"), ("c", "a")])
    other = Correlation(pairs=[("a", "c"), ("b", "a")])
    assert one.identity() == other.identity()


@pytest.mark.parametrize(("benchmark", "count"), [(Shapes3D, 16), (MPI3D, 12), (DSprites, 10)])
def test_table_5_settings(benchmark, count):
    description = benchmark().describe()
    named = named_correlations(description)
    assert len(set(named.values())) == count
    assert {name for each in named.values() for pair in each.pairs for name in pair[:2]} <= {
        *description.space.names
    }
    assert (named["pairs2-v1"].sigma, named["pairs2-v1-weak"].sigma, named["conf-v2"].sigma) == (
        0.1,
        0.4,
        0.2,
    )
    assert len(named["conf-v1"].pairs) == len(description.space.names) - 1


def test_the_released_code_wins_over_the_appendix():
    sprites = named_correlations(DSprites().describe())
    arms = named_correlations(MPI3D().describe())
    assert sprites["pairs2-v1"] == Correlation(pairs=[("shape", "posX"), ("scale", "posY")])
    pairs = [("objCol", "objShape"), ("posX", "posY"), ("backgroundCol", "cameraHeight")]
    assert arms["pairs3-v2"] == Correlation(pairs=pairs)


@pytest.mark.parametrize(("toy", "original"), [(ToyRooms, Shapes3D), (ToySprites, DSprites)])
def test_stand_ins_take_their_originals_settings(toy, original):
    assert named_correlations(toy().describe()) == named_correlations(original().describe())
