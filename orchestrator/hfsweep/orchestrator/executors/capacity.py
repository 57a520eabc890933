"""What a pack needs, and how many of them the machines can hold."""

import math
from collections.abc import Mapping, Sequence

import torch

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.settings import usable_cpus
from hfsweep.orchestrator.spec.settings import Resources

Node = Mapping[str, float]  # Ray's resources


def this_machine() -> Node:
    return {"CPU": usable_cpus(), "GPU": torch.cuda.device_count()}


def with_gpu_decided(resources: Resources, nodes: Sequence[Node]) -> Resources:
    if resources.gpu is not None:
        return resources
    return resources.model_copy(update={"gpu": float(any(node.get("GPU") for node in nodes))})


def count_slots(resources: Resources, nodes: Sequence[Node]) -> int:
    workers = 0
    for node in nodes:
        by_gpu = math.inf
        if resources.gpu:
            by_gpu = node.get("GPU", 0) * math.floor(1 / resources.gpu + 1e-9)
        workers += int(min(node.get("CPU", 0) // resources.cpus, by_gpu))
    return workers // resources.workers


def require_slot(resources: Resources, nodes: Sequence[Node], where: str) -> None:
    resources = with_gpu_decided(resources, nodes)
    if count_slots(resources, nodes):
        return
    cpus, gpus = (max((node.get(kind, 0) for node in nodes), default=0) for kind in ("CPU", "GPU"))
    advice = "Add nodes, or ask for less under `resources` in the spec"
    if resources.gpu and not gpus:
        advice = "Submit it to a cluster with GPUs, or train on CPUs with --set resources.gpu=0"
    raise InputError(
        f"training needs {resources.workers} x ({resources.cpus} CPU and {resources.gpu:g} "
        f"GPU on one node), but a node of {where} has at most {cpus:g} CPU and {gpus:g} GPU. "
        f"{advice}."
    )
