"""The choice of a way and a pack size, on a CPU: without streams or a graph."""

import pytest
import torch

from hfsweep.orchestrator.bench.traffic import Traffic, megabytes
from hfsweep.trainer import Pack, ways
from hfsweep.trainer.learner import Way
from hfsweep.trainer.stack import Stack
from hfsweep.trainer.terms.hfs import HFS
from hfsweep.trainer.terms.kl import KL
from support.batches import trial

pytestmark = pytest.mark.usefixtures("data_home")


def pack_of(size):
    return Pack([trial(KL(), HFS(), seed=seed) for seed in range(size)])


def test_members_apart_train_as_grouped_ones_and_timing_leaves_no_trace():
    apart, timed, plain = (pack_of(3) for _ in range(3))
    apart.learner.use(Way(apart=True))
    assert ways.seconds(timed, Way(apart=True), steps=1) > 0
    for pack in (apart, timed, plain):
        pack.advance(3)
    torch.testing.assert_close(apart.losses, plain.losses, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(timed.state(2), plain.state(2), rtol=0, atol=0)


def test_the_fastest_way_is_adopted_and_remembered(monkeypatch):
    for seconds in (lambda pack, way: 1 if way.apart else 2, None):
        monkeypatch.setattr(ways, "seconds", seconds)
        assert ways.adopt_fastest(pack := pack_of(2))
        assert str(pack.learner.way) == "streams"


def test_a_way_that_is_fast_and_wrong_is_left_out(monkeypatch):
    monkeypatch.setattr(Stack, "apart", lambda self, x, run: self.forward(x) / 2)
    with pytest.raises(ArithmeticError):
        ways.seconds(pack := pack_of(2), Way(apart=True))
    assert ways.adopt_fastest(pack)
    assert str(pack.learner.way) == "grouped"


@pytest.mark.parametrize(
    ("times", "best"), [({8: 9, 16: 5, 32: 4.9}, 16), ({8: 9, 16: 5, 32: 3}, 32), ({}, 1)]
)
def test_packs_double_while_they_gain_and_fit(monkeypatch, times, best):
    def seconds(size, way):
        if size not in times:
            raise torch.OutOfMemoryError
        return times[size]

    for timer in (seconds, None):
        monkeypatch.setattr(ways, "seconds", timer)
        assert ways.fastest_size(int, trial(KL()).recipe, torch.device("cpu")) == best


def test_traffic_is_counted_as_by_hand_and_stays_under_its_limit():
    x, row = torch.ones(10, 20), torch.ones(20)
    with Traffic() as traffic:
        (x + row.expand(10, 20)).T.sum()
    assert traffic.by_operation == {"add": 4 * (200 + 20 + 200), "sum": 4 * (200 + 1)}
    assert sum(megabytes("bf16").values()) <= 250
