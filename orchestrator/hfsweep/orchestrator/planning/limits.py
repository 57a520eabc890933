"""What a sweep cannot fit into."""

import shutil
from pathlib import Path

import psutil

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Recipe
from hfsweep.trainer.arithmetic import least_memory

LARGE_NODE = 256e9  # bytes; the workers may be larger than the machine that plans


def require_memory(spec: LoadedSpec) -> None:
    limit = max(psutil.virtual_memory().total, LARGE_NODE)
    for recipe in {
        recipe.shape: recipe for recipe in spec.examples if isinstance(recipe, Recipe)
    }.values():
        parts = least_memory(recipe)
        if sum(parts.values()) > limit:
            raise InputError(
                f"{spec.name}: one trial needs over {sum(parts.values()) / 1e9:,.0f} GB of "
                f"memory, mostly for {max(parts, key=parts.__getitem__)} at batch "
                f"{recipe.train.batch_size:,}. Use a smaller model or a smaller "
                "`train.batch_size`."
            )


def disk_notice(store: Store, needed: int) -> str | None:
    if store.remote:
        return None
    folder = Path(store.location)
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed <= free:
        return None
    return (
        f"Warning: the remaining trials need about {needed / 1e9:,.1f} GB, but the store's "
        f"disk has {free / 1e9:,.1f} GB free. Set HFSWEEP_STORE to another disk, or make room "
        "with `hfsweep rm`."
    )
