"""What `hfsweep bench` measured, as the store keeps it for `pack_size: auto` and `plan`."""

from typing import Any

from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import Recipe
from hfsweep.trainer.arithmetic import cpu_pack_size

UNMEASURED_GPU_PACK_SIZE = 32


def measured(store: Store, device: str) -> dict[str, Any] | None:
    folder, name = store.benchmarks(), f"{device}.json"
    return folder.read_json(name) if name in folder.names() else None


def best_pack_size(store: Store, device: str, recipe: Recipe) -> int:
    if device == "cpu":
        return cpu_pack_size(recipe)
    result = measured(store, device)
    return int(result["pack_size"]) if result else UNMEASURED_GPU_PACK_SIZE
