"""What a CPU can tell about the GPU path, and then the tests that need a GPU."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.bench import contenders, plain
from hfsweep.orchestrator.bench.traffic import Traffic, megabytes
from hfsweep.trainer import Pack, Trial, capture, hausdorff, pack_size, supplies
from hfsweep.trainer.compiler.tracing import Untraceable
from hfsweep.trainer.terms.capacity import Capacity
from hfsweep.trainer.terms.hfs import HFS
from hfsweep.trainer.terms.kl import KL
from support.batches import EVERY_TERM, on_vectors, trial

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
INTERPRETED = """
import torch
from hfsweep.trainer.hausdorff import search
from hfsweep.trainer.hausdorff_kernel import search_fused
for batch in (2, 17, 64):
    x, y = torch.randn(2, 3, batch, generator=torch.manual_seed(batch))
    for x, y in ((x, y), (x.round(), y.round()), (x * 0, y)):
        assert torch.equal(search_fused(x, y), search(x, y)), batch
    assert search_fused(x * torch.nan, y).max() < batch
"""
COMPILED = """
import triton
from triton.backends.compiler import GPUTarget
from hfsweep.trainer.hausdorff_kernel import search_kernel
signature = {"xs": "*fp32", "ys": "*fp32", "triples": "*i64", "SIZE": "constexpr", "TILE": "constexpr"}
source = triton.compiler.ASTSource(search_kernel, signature, {"SIZE": 64, "TILE": 64})
compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"enable_fp_fusion": False})
assert ".target sm_90" in compiled.asm["ptx"] and compiled.asm["cubin"]
"""


@pytest.mark.parametrize(
    ("script", "interpret"), [(INTERPRETED, "1"), (COMPILED, "0")], ids=["interpreter", "sm_90"]
)
def test_the_fused_search(script, interpret, tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


class OnDeviceOnly(TorchDispatchMode):
    """Meta tensors have no values, so reading one fails by itself; this also catches uploads."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += 1
        tensors = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), operation
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(
    "terms", [*contenders.TERMS.values(), (Capacity(),)], ids=[*plain.METHODS, "annealed"]
)
def test_a_step_never_syncs_and_never_loops_over_members(terms):
    data, counts = contenders.sample_of_rooms(100), []
    for size in (2, 5):
        recipe = contenders.replace(contenders.recipe("beta-vae"), terms=terms)
        pack = Pack([Trial(recipe, seed) for seed in range(size)], "meta", data)
        pack.feed.stage(0)
        with OnDeviceOnly() as mode:
            pack.feed.stage(1)
            pack.device_step()
        counts.append(mode.count)
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])]
)
@pytest.mark.parametrize("supply", [supplies.Resident, supplies.Prefetched])
def test_every_supply_gives_the_same_images(supply, device):
    data = contenders.sample_of_rooms(50)
    rows = np.random.default_rng(0).integers(50, size=(4, 2, 3))
    source = supply(data, torch.device(device))
    for step in (0, 1, 3, 0):
        source.stage(rows[step:])
        assert np.array_equal(
            source.take(torch.tensor(rows[step], device=device)).cpu(),
            data.observations(rows[step]),
        )


@pytest.mark.parametrize("fault", [None, "idle", "twice", "frozen weights", "frozen clock"])
def test_a_recorded_step_is_adopted_only_if_it_agrees(fault):
    pack, untouched = (Pack([trial(KL(), HFS())]) for _ in range(2))

    def overwriting(tensors):
        """As a graph that holds on to stale values would."""
        stale = [tensor.clone() for tensor in tensors]
        return lambda: ([*map(torch.Tensor.copy_, tensors, stale)], pack.device_step())

    pack.advance(2)
    pack.feed.stage(2)
    recorded = {
        None: pack.device_step,
        "idle": list,
        "twice": lambda: (pack.device_step(), pack.device_step()),
        "frozen weights": overwriting([*pack.learner.weights().values()]),
        "frozen clock": overwriting([pack.clock]),
    }[fault]
    if fault:
        with pytest.raises(Untraceable):
            capture.verified(pack.update, pack.update, lambda step: recorded)
    else:
        assert capture.verified(pack.update, pack.update, lambda step: recorded) == recorded
    pack.advance(5)
    untouched.advance(5)
    torch.testing.assert_close(pack.state(0), untouched.state(0), rtol=0, atol=0)


def test_a_failed_capture_ends_the_run_and_puts_the_stream_back(monkeypatch):
    """torch's own context managers, over stand-ins for the driver's streams and graph."""

    def new_stream():
        return SimpleNamespace(device="card", wait_stream=lambda other: None)

    def fail():
        raise RuntimeError("operation failed during capture")

    current = [first := new_stream()]
    graph = SimpleNamespace(capture_begin=lambda **options: None, capture_end=fail)
    stand_ins = {
        "Stream": new_stream,
        "CUDAGraph": lambda: graph,
        "current_stream": lambda device=None: current[-1],
        "set_stream": current.append,
        "synchronize": list,
        "_get_device_index": lambda *_: 0,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch._C, "_host_emptyCache", list, raising=False)
    with pytest.raises(InputError, match=r"during capture.*resources\.compile=false"):
        capture.capture(list)
    assert len(current) > 1
    assert current[-1] is first


@pytest.mark.parametrize(("precision", "inside"), [("float32", "ieee"), ("tf32", "tf32")])
def test_a_device_multiplies_in_the_named_precision_both_ways(precision, inside):
    def switches():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen[operation.__name__] = switches(), torch.backends.cudnn.allow_tf32
            return operation(*args, **kwargs or {})

    recipe, seen, before = contenders.recipe("beta-vae", precision), {}, switches()
    pack = Pack([Trial(recipe, 0)], "meta", contenders.sample_of_rooms(100))
    pack.feed.stage(0)
    with Watch():
        pack.device_step()
    for name in ("convolution", "convolution_backward", "baddbmm", "bmm"):
        assert seen[f"{name}.default"] == ((inside, inside), inside == "tf32")
    assert switches() == before


def test_bf16_keeps_weights_and_losses_in_float32():
    low, full = (
        Pack([trial(KL(), HFS(), precision=precision)]) for precision in ("bf16", "float32")
    )
    low.advance(3)
    full.advance(3)
    assert {tensor.dtype for tensor in low.learner.state().values()} == {torch.float32}
    assert not torch.equal(low.losses, full.losses)
    torch.testing.assert_close(low.losses[..., 0], full.losses[..., 0], rtol=0.03, atol=0)


@pytest.mark.slow
def test_inductor_takes_the_whole_update_as_one_graph(data_home):
    """As on a GPU, but with its kernels for a CPU."""
    trials = [trial(KL(), HFS(gamma=1), seed=s, steps=9, schedule="cosine") for s in range(2)]
    fused, eager = Pack(trials), Pack(trials)
    fused.feed.stage(0)
    step = capture.verified(fused.update, capture.fused(fused.update), lambda step: step)
    for number in range(4):
        fused.feed.stage(number)
        step()
    eager.advance(4)
    torch.testing.assert_close(fused.losses, eager.losses, rtol=1e-3, atol=1e-3)
    assert any(data_home.glob("compiled-*/inductor/*"))


def sizes_timed(monkeypatch, found, share=1, terms=(HFS(),)):
    """`found` has the seconds and the share of memory at each size. Others run out of memory."""

    def measure(size):
        if size not in found:
            raise torch.OutOfMemoryError
        return found[size]

    monkeypatch.setattr(pack_size, "measure", measure)
    return pack_size.fastest_size(int, trial(*terms).recipe, torch.device("cpu"), share)


def test_packs_double_while_they_gain_and_fit_their_share(monkeypatch, data_home):
    found = {8: (9, 0.2), 16: (5, 0.4), 32: (3, 0.8), 64: (2.9, 0.9)}
    assert sizes_timed(monkeypatch, found) == sizes_timed(monkeypatch, {}) == 32  # remembered
    assert sizes_timed(monkeypatch, found, share=0.5) == 16
    assert sizes_timed(monkeypatch, {}, terms=[HFS(pairs=3)]) == 1


def test_a_size_that_met_a_full_card_is_not_remembered(monkeypatch, data_home):
    assert sizes_timed(monkeypatch, {}) == 1
    assert sizes_timed(monkeypatch, {8: (9, 0.1)}) == 8
    assert sizes_timed(monkeypatch, {8: (9, 0.1), 16: (5, 0.2), 32: (5, 0.4)}) == 16


def test_the_plain_search_keeps_to_its_budget_whatever_the_batch():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            self.size = max(self.size, *(each.numel() for each in tree_leaves(result)))
            return result

    x, y = torch.randn(2, 2, 50, generator=torch.manual_seed(0)).mul(3).round()
    for budget in (500, 5000, 130_000):
        with Largest() as largest:
            found = hausdorff.search_plainly(x, y, budget)
        assert largest.size <= budget
        assert torch.equal(found, hausdorff.search(x, y))


def test_traffic_is_counted_as_by_hand_and_stays_under_its_limit():
    x, row = torch.ones(10, 20), torch.ones(20)
    with Traffic() as traffic:
        (x + row.expand(10, 20)).T.sum()
    assert traffic.by_operation == {"add": 4 * (200 + 20 + 200), "sum": 4 * (200 + 1)}
    assert sum(megabytes("bf16").values()) <= 250


@pytest.mark.gpu
@needs_gpu
@pytest.mark.usefixtures("data_home")
class TestOnGpu:
    @pytest.mark.parametrize("name", EVERY_TERM)
    def test_every_term_is_captured_and_gives_the_cpus_losses(self, name, caplog):
        cpu, gpu = (Pack(on_vectors(name), device) for device in ("cpu", "cuda"))
        for pack in (cpu, gpu):
            pack.advance(2)
        assert (gpu.way, caplog.text) == ("captured", "")
        torch.testing.assert_close(gpu.losses.cpu(), cpu.losses, rtol=1e-2, atol=1e-2)

    @pytest.mark.parametrize("batch", [2, 17, 64, 128])
    def test_the_kernel_is_used_and_exact(self, batch, caplog):
        x, y = torch.randn(2, 50, batch, generator=torch.manual_seed(0)).mul(4).round()
        assert torch.equal(hausdorff.search(x.cuda(), y.cuda()).cpu(), hausdorff.search(x, y))
        assert not caplog.text

    @pytest.mark.parametrize("method", plain.METHODS)
    def test_the_graph_is_used_and_agrees_with_the_plain_trainer(self, method, caplog):
        data = contenders.sample_of_rooms(500)
        pack = Pack([Trial(contenders.recipe(method), seed) for seed in range(3)], "cuda", data)
        contenders.check_agreement(pack, method, data)
        assert not caplog.text

    def test_inductors_kernels_are_captured(self, caplog):
        pack = Pack([trial(KL(), HFS(), seed=seed) for seed in range(3)], "cuda", compile=True)
        pack.advance(3)
        assert (pack.way, caplog.text) == ("compiled and captured", "")

    def test_the_draws_are_the_cpus_and_a_resumed_pack_goes_on(self):
        trials = [trial(KL(), HFS(), seed=seed, steps=120, lr=1e-5) for seed in range(2)]
        cpu, first, resumed = Pack(trials), Pack(trials, "cuda"), Pack(trials, "cuda")
        cpu.advance(120)
        first.advance(50)
        resumed.restore([first.state(member) for member in range(2)])
        resumed.advance(120)
        assert resumed.curves.of(1, 120)["total"] == pytest.approx(
            cpu.curves.of(1, 120)["total"], rel=0.02
        )

    def test_bf16_tracks_float32(self):
        data, curves = contenders.sample_of_rooms(), []
        for precision in ("float32", "bf16"):
            pack = Pack(
                [Trial(contenders.recipe("beta-vae+hfs", precision), s) for s in range(4)],
                "cuda",
                data,
            )
            pack.advance(9000)
            curves.append(
                np.mean([pack.curves.of(member, 9000)["total"] for member in range(4)], axis=0)
            )
        assert curves[1] == pytest.approx(curves[0], rel=0.02)
