"""The two trainers that the benchmark times. Each runs in a process of its own, so that neither
has the other's allocator settings or memory."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader, WeightedRandomSampler

from hfsweep.datasets import Dataset, named_correlations
from hfsweep.datasets.sources.rooms import ToyRooms
from hfsweep.orchestrator.bench.plain import BATCH, BETA, GAMMA, Images, Plain
from hfsweep.trainer import Pack, Recipe, Term, Training, Trial
from hfsweep.trainer.feed import BLOCK
from hfsweep.trainer.models.conv import Conv64
from hfsweep.trainer.process import tune_process
from hfsweep.trainer.terms.adversarial_tc import AdversarialTC
from hfsweep.trainer.terms.hfs import HFS
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.terms.tc import TC

ROWS = 10_000
TERMS: dict[str, tuple[Term, ...]] = {
    "beta-vae": (KL(beta=BETA),),
    "beta-vae+hfs": (KL(beta=BETA), HFS(gamma=GAMMA)),
    "beta-tcvae": (TC(beta=BETA),),
    "factor-vae": (KL(beta=1), AdversarialTC(gamma=BETA)),
}


def recipe(method: str, precision: str = "float32") -> Recipe:
    correlation = named_correlations(ToyRooms().describe())["pair1-v1"]
    train = Training.model_validate({"precision": precision})
    return Recipe(ToyRooms(), correlation, Conv64(), TERMS[method], train)


def sample_of_rooms(rows: int = ROWS) -> Dataset:
    """Stored images, as a benchmark's are, so that neither side pays for rendering."""
    rooms = ToyRooms().load()
    chosen = np.random.default_rng(0).choice(rooms.description.rows, rows, replace=False)
    images = rooms.observations(chosen)
    return Dataset(replace(rooms.description, rows=rows), rooms.factors[chosen], images.__getitem__)


def check_agreement(pack: Pack, method: str, data: Dataset, steps: int = 3) -> None:
    """The pack's last member and the plain trainer, from the same weights on the same batches."""
    plain, member = Plain(method, data.description.rows, pack.device.type), len(pack.trials) - 1
    state = {k.replace("terms.adversarial_tc", "critic"): v for k, v in pack.state(member).items()}
    plain.load_state_dict({key: state[key] for key in plain.state_dict()})
    tolerance = 1e-4 if pack.device.type == "cpu" and pack.train.precision == "float32" else 2e-2
    for _ in range(steps):
        pack.feed.stage(pack.step)
        pixels, draws = pack.feed.take(pack.clock % BLOCK)
        expected = plain.step(pixels[member].contiguous(), {k: v[member] for k, v in draws.items()})
        pack.advance(pack.step + 1)
        found = float(pack.losses[(pack.step - 1) % BLOCK, member, 0])
        if not abs(found - expected) <= tolerance * abs(expected):
            raise ArithmeticError(f"{method}: our loss is {found}, the plain trainer's {expected}")


class Contender:
    """`size` 0 is the plain trainer."""

    def __init__(self, method: str, size: int, precision: str, device: str) -> None:
        torch.set_num_threads(1)
        data = sample_of_rooms()
        self._size, self._device = size, device
        self._floor = psutil.Process().memory_info().rss
        self._train = self._ours(method, precision, data) if size else self._plain(method, data)
        self._steps = 4 if device == "cpu" else BLOCK

    def _ours(self, method: str, precision: str, data: Dataset) -> Callable[[int], object]:
        tune_process(1)
        trials = [Trial(recipe(method, precision), seed) for seed in range(self._size)]
        pack = Pack(trials, self._device, data)
        return lambda steps: pack.advance(pack.step + steps)

    def _plain(self, method: str, data: Dataset) -> Callable[[int], object]:
        weights = recipe(method).correlation.probabilities(data.description.space, data.factors)
        on_gpu = self._device == "cuda"
        loader = DataLoader(
            Images(data.observations(slice(None))),  # type: ignore[arg-type]
            BATCH,
            sampler=WeightedRandomSampler(weights.tolist(), BATCH * 20_000),
            num_workers=4 * on_gpu,
            pin_memory=on_gpu,
        )
        plain, batches = Plain(method, ROWS, self._device), iter(loader)
        return lambda steps: [plain.step(next(batches).to(self._device)) for _ in range(steps)]

    def time(self, steps: int | None = None) -> float:
        """Seconds for one model-step. Both trainers end by reading a loss, which awaits the device."""
        steps, began = steps or self._steps, time.perf_counter()
        self._train(steps)
        return (time.perf_counter() - began) / (steps * max(self._size, 1))

    def memory(self) -> int:
        """Peak bytes on the GPU, or of the process beyond its imports and data."""
        if self._device == "cuda":
            return torch.cuda.max_memory_allocated()
        peak = psutil.Process().memory_info().rss
        if psutil.LINUX:
            status = Path("/proc/self/status").read_text()
            peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
        return int(peak - self._floor)


def hfs_overhead(size: int, precision: str, device: str) -> float:
    """The share that HFS adds to our step. Two processes differ by more than that, so both packs
    run in this one, in short turns."""
    plain, with_hfs = (Contender(m, size, precision, device) for m in ("beta-vae", "beta-vae+hfs"))
    steps, turns = (1, 100) if device == "cpu" else (BLOCK, 10)
    return statistics.median(with_hfs.time(steps) / plain.time(steps) for _ in range(turns)) - 1
