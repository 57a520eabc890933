"""The choice of a way and a pack size, on a CPU: without streams or a graph."""

from functools import partial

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


def pack_of(size, **train):
    return Pack([trial(KL(), HFS(gamma=1000), seed=seed, **train) for seed in range(size)])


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


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("fault", ["values", "gradients", "members"])
def test_a_way_that_is_fast_and_wrong_is_left_out(monkeypatch, caplog, fault, precision):
    def wrong(self, x, run):
        y = self.forward(x)
        faults = {"values": 0.9 * y, "gradients": (y + y.detach()) / 2, "members": y.flip(0)}
        return faults[fault]

    monkeypatch.setattr(Stack, "apart", wrong)
    assert ways.adopt_fastest(pack := pack_of(2, precision=precision))
    assert str(pack.learner.way) == "grouped"
    assert "streams is left out. ArithmeticError" in caplog.text


def test_rounding_that_gives_hfs_other_rows_fails_no_check():
    moments = []
    for way in (Way(), Way(apart=True)):
        pack = pack_of(2, precision="bf16", batch_size=32)
        assert ways.seconds(pack, way, steps=1) > 0  # raises if a check fails
        pack.learner.use(way)
        pack.advance(2)
        moments.append(pack.learner.state()["adam.exp_avg.encoder.0.weight"])
    assert (moments[0] - moments[1]).norm() > 0.02 * moments[0].norm()


def test_if_the_fastest_way_fails_the_next_is_taken(monkeypatch, caplog):
    def check(pack, way):
        if way in failing:
            raise RuntimeError("the capture failed")
        pack.learner.use(way)
        return pack.device_step

    speeds = {"streams-compiled": 1, "streams": 2, "grouped": 3, "grouped-compiled": 4}
    monkeypatch.setattr(ways, "seconds", lambda pack, way: speeds[str(way)])
    monkeypatch.setattr(ways, "_checked_step", check)
    pack, failing = pack_of(2, steps=ways.COMPILE_FROM), []
    for expected in speeds:
        assert ways.adopt_fastest(pack)
        assert str(pack.learner.way) == expected
        failing.append(pack.learner.way)
    assert ways.adopt_fastest(pack) is None
    assert pack.learner.way == ways.PLAIN
    assert "the capture failed" in caplog.text
    assert "without a CUDA graph" in caplog.text


@pytest.mark.parametrize("way", [way for way in ways.WAYS if way.compiled], ids=str)
def test_a_compiled_way_gives_the_compiler_each_network_whole_and_once(monkeypatch, way):
    graphs = []

    def counting(graph, inputs):
        graphs.append(sum("conv" in str(node.target) for node in graph.graph.nodes))
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counting))
    assert ways.seconds(pack_of(3), way, steps=2) > 0
    assert graphs == [3, 3]  # the convolutions of the encoder, and of the decoder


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
