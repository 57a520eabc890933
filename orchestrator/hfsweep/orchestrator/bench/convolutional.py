"""Training `conv64` on 3 channels: our packs beside the plain trainer, data loading included."""

import logging
import platform
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from typing import Any

import torch

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.bench.contenders import (
    Contender,
    check_agreement,
    hfs_overhead,
    recipe,
    sample_of_rooms,
)
from hfsweep.orchestrator.bench.timing import in_turns, seconds
from hfsweep.trainer import Pack, Trial
from hfsweep.trainer.arithmetic import flops_per_step
from hfsweep.trainer.process import tensor_cores

log = logging.getLogger(__name__)
PACK_SIZES = {"cpu": (1, 2), "cuda": (1, 8, 32, 64)}
ROUNDS = {"cpu": 9, "cuda": 3}
_contender: Contender  # of a child process


def bench_training(
    device: str, methods: Sequence[str], sizes: Sequence[int], precision: str
) -> dict[str, Any]:
    torch.set_num_threads(1)
    sizes, data = sizes or PACK_SIZES[device], sample_of_rooms(1000)
    for method in methods:
        trials = [Trial(recipe(method, precision), seed) for seed in range(min(2, max(sizes)))]
        check_agreement(Pack(trials, device, data), method, data)
    rate = _matrix_rate(device, precision)
    entries = [(m, size) for m in methods for size in (0, *sizes)]
    # A GPU holds one method's packs at a time; on a CPU all take turns.
    heats = [entries] if device == "cpu" else [[e for e in entries if e[0] == m] for m in methods]
    times: dict[tuple[str, int], float] = {}
    memory: dict[tuple[str, int], float] = {}
    for heat in heats:
        with ExitStack() as stack:
            pools = {}
            for method, size in heat:
                pool = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
                try:
                    pool.submit(_enter, method, size, precision, device).result()
                    pools[method, size] = pool
                except torch.OutOfMemoryError:
                    log.warning("A pack of %d does not fit for %s.", size, method)
            times |= in_turns(
                {key: partial(_ask, pool, "time") for key, pool in pools.items()}, ROUNDS[device]
            )
            memory |= {key: _ask(pool, "memory") for key, pool in pools.items()}
    flops = {method: flops_per_step(recipe(method)) for method in methods}
    rows = [
        {
            "method": method,
            "pack_size": size or "plain",
            "model_steps_per_second": 1 / taken,
            "ratio": times[method, 0] / taken,
            "peak_megabytes": memory[method, size] / 1e6,
            "share_of_matrix_rate": flops[method] / taken / rate,
        }
        for (method, size), taken in times.items()
    ]
    fitting = [size for size in sorted(sizes) if all((method, size) in times for method in methods)]
    if not fitting:
        raise InputError("none of these pack sizes fits the device")
    total = {size: sum(times[method, size] for method in methods) for size in fitting}
    best = min(size for size in total if total[size] <= 1.05 * min(total.values()))
    name = torch.cuda.get_device_name() if device == "cuda" else f"{platform.machine()} CPU core"
    result = {
        "device": name,
        "precision": precision,
        "matrix_flops_per_second": rate,
        "pack_size": best,
        "training_flops_per_second": sum(flops.values()) / total[best],
        "rows": rows,
    }
    if {"beta-vae", "beta-vae+hfs"} <= {*methods}:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            result["hfs_overhead"] = pool.submit(hfs_overhead, best, precision, device).result()
    return result


def _enter(*arguments: Any) -> None:
    global _contender
    _contender = Contender(*arguments)
    _contender.time()


def _call(method: str) -> float:
    return float(getattr(_contender, method)())


def _ask(pool: ProcessPoolExecutor, method: str) -> float:
    return pool.submit(_call, method).result()


def _matrix_rate(device: str, precision: str) -> float:
    size = 1024 if device == "cpu" else 8192
    square = torch.randn(
        size, size, device=device, dtype=torch.bfloat16 if precision == "bf16" else None
    )
    with tensor_cores(square.device, tf32=precision == "tf32"):
        best = min(seconds(lambda: (square @ square)[0, 0].item()) for _ in range(10))
    return 2 * size**3 / best
