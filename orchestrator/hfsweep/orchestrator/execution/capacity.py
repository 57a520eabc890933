"""What a pack needs, and how many of them the machines can hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psutil
import torch

from hfsweep.datasets import InputError
from hfsweep.orchestrator.spec.sweep import Resources

Node = Mapping[str, float]  # Ray's resources


@dataclass(frozen=True)
class Demand:
    cpus: int
    gpu: float
    workers: int = 1  # each with those

    @classmethod
    def of(cls, resources: Resources, nodes: Sequence[Node]) -> "Demand":
        has_gpu = any(node.get("GPU") for node in nodes)
        return cls(
            resources.cpus,
            float(has_gpu) if resources.gpu is None else resources.gpu,
            resources.workers,
        )

    def slots(self, nodes: Sequence[Node]) -> int:
        def held(node: Node) -> int:
            by_gpu = node.get("GPU", 0) * math.floor(1 / self.gpu + 1e-9) if self.gpu else math.inf
            return int(min(node.get("CPU", 0) // self.cpus, by_gpu))

        return sum(map(held, nodes)) // self.workers

    def require(self, nodes: Sequence[Node], where: str) -> None:
        if self.slots(nodes):
            return
        cpus, gpus = (
            max((node.get(kind, 0) for node in nodes), default=0) for kind in ("CPU", "GPU")
        )
        advice = (
            "Submit it to a cluster with GPUs, or train on CPUs with --set resources.gpu=0"
            if self.gpu and not gpus
            else "Add workers, or lower `resources`"
        )
        raise InputError(
            f"a pack needs {self.workers} x ({self.cpus} CPU and {self.gpu:g} GPU on one node), but a node of {where} "
            f"has at most {cpus:g} CPU and {gpus:g} GPU. {advice}."
        )


def this_machine() -> Node:
    return {"CPU": psutil.cpu_count() or 1, "GPU": torch.cuda.device_count()}
