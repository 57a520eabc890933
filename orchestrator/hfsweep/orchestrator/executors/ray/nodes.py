"""A cluster's nodes: waiting for them, checking them before any work, and telling when one is lost."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hfsweep.core.errors import InputError
from hfsweep.datasets import Source
from hfsweep.orchestrator.executors.capacity import (
    Node,
    count_slots,
    require_slot,
    with_gpu_decided,
)
from hfsweep.orchestrator.executors.ray.remote import TUNING_SECONDS, Parcel, watchdog
from hfsweep.orchestrator.spec.settings import Resources
from hfsweep.orchestrator.work.faults import in_a_line
from hfsweep.orchestrator.work.open_data import opened
from hfsweep.orchestrator.work.tasks import Loss, WorkerConfig
from hfsweep.orchestrator.work.worker import trainer_for
from hfsweep.trainer import Recipe
from hfsweep.trainer.devices import gpu_allowed, require_gpu
from hfsweep.trainer.pack_size import SIZES
from hfsweep.trainer.process import tune_process

JOIN_SECONDS = 15  # for workers that were started with the head, and for an autoscaler to answer
Say = Callable[[str], None]


def worker_nodes() -> dict[str, Node]:
    """The live nodes that take work, by id."""
    return {
        n["NodeID"]: n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")
    }


def on_node(node_id: str, soft: bool = False) -> dict[str, Any]:
    """Options that put a task or actor on that node, however busy it is."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft)}


def is_growing() -> bool:
    """Whether Ray's autoscaler is starting a node. It does not tell which kinds it could start."""
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    return bool(status.pending_launches or status.pending_nodes)


def await_capacity(config: WorkerConfig, say: Say) -> Resources:
    """Refuses a pack that the cluster cannot hold, even by growing: Tune would wait for ever.

    If the nodes are too few, all of a pack's workers are asked for, which an autoscaler answers.
    A cluster with no worker at all is waited for until the sweep is stopped.
    """
    deadline, asked = time.monotonic() + JOIN_SECONDS, None
    with ExitStack() as request:
        while True:
            nodes = list(worker_nodes().values())
            resources = with_gpu_decided(config.resources, nodes)
            if count_slots(resources, nodes) or config.is_withdrawn():
                return resources
            if resources != asked:  # `gpu: auto` changes when the first GPU joins
                request.close()
                group = ray.util.placement_group([bundle_of(resources)] * resources.workers)
                request.callback(ray.util.remove_placement_group, group)
                asked, deadline = resources, time.monotonic() + JOIN_SECONDS
            if not nodes or is_growing():
                # Not sooner: `submit` leaves at this line, and would miss a refusal.
                count = f"{resources.workers} workers" if resources.workers > 1 else "a worker"
                say(f"Waiting for {count} with {resources.cpus} CPU and {resources.gpu:g} GPU.")
                deadline = time.monotonic() + JOIN_SECONDS
            elif time.monotonic() >= deadline:
                require_slot(resources, nodes, "the cluster")
            time.sleep(1)


def bundle_of(resources: Resources) -> dict[str, float]:
    return {"CPU": resources.cpus} | ({"GPU": resources.gpu} if resources.gpu else {})


def prepare_nodes(config: WorkerConfig, sources: Sequence[Source]) -> None:
    """First every node must see the store and be able to use its GPUs; then each prepares the data."""
    # Nodes that share a disk each unpack a job's folder over the last one's. So these workers are
    # not reused, and the driver enters its folder again afterwards.
    folder, nodes = os.getcwd(), worker_nodes()
    task = ray.remote(max_calls=1)(_prepare)
    hosts = {node["NodeID"]: node["NodeManagerHostname"] for node in ray.nodes()}
    parcel, answers = Parcel.of(config, sources), {}
    for node, has in nodes.items():
        uses_gpu = bool(config.resources.gpu and has.get("GPU"))
        answers[task.options(**on_node(node)).remote(parcel, uses_gpu)] = node
    while answers:  # the first problem is told at once
        (answer,), _ = ray.wait(list(answers))
        node = answers.pop(answer)
        try:
            problem = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            problem = in_a_line(error.cause)
        except ray.exceptions.RayError:
            continue  # the node has just left
        if problem:
            raise InputError(f"node {hosts.get(node, node)}: {problem}")
    os.chdir(folder)


def _prepare(sources: Parcel[Sequence[Source]], uses_gpu: bool) -> str:
    config = sources.config
    if config.is_withdrawn():
        return (
            f"it does not see the driver's store at {config.store.location}. Set "
            "HFSWEEP_STORE to a folder that all nodes share, or to an s3:// address."
        )
    config.store.sweep(config.sweep).renew_token(config.token)  # it can write, too
    try:
        unprepared = sources.open()
        if uses_gpu:
            require_gpu()
        with gpu_allowed(uses_gpu):
            for source in unprepared:
                source.load()
    except InputError as error:
        return str(error)
    return ""


def timed_pack_sizes(
    config: WorkerConfig, recipes: Sequence[Recipe], stopped: Callable[[], bool]
) -> list[int]:
    """Each on a GPU of its own, in a process that ends afterwards and so gives its memory back."""
    needs = {"num_cpus": config.resources.cpus, "num_gpus": config.resources.gpu}
    task = ray.remote(max_calls=1)(_time_packs).options(**needs)
    answers = [task.remote(Parcel.of(config, recipe)) for recipe in recipes]
    while ray.wait(answers, num_returns=len(answers), timeout=1)[1]:
        if stopped() or config.is_withdrawn():
            for answer in answers:
                ray.cancel(answer, force=True)
    sizes = [SIZES[0]] * len(answers)  # where it fails, training will too, and say why
    for index, answer in enumerate(answers):
        with suppress(ray.exceptions.RayError):
            sizes[index] = ray.get(answer)
    return sizes


def _time_packs(recipe: Parcel[Recipe]) -> int:
    tune_process(recipe.config.resources.cpus)
    opened((wanted := recipe.open()).dataset)  # converting may rightly take long
    with watchdog(recipe.config, TUNING_SECONDS):
        return trainer_for(recipe.config).pack_size(wanted, recipe.config.resources.gpu)


def loss_from(error: BaseException | None, node: str | None, hung: bool) -> Loss:
    """`node` is where the task had reported from, if it had begun."""
    if isinstance(error, ray.exceptions.RayTaskError):
        return Loss("machine", in_a_line(error.cause))
    if not node:
        return Loss("machine", "a worker did not start")
    if not any(each["NodeID"] == node and each["Alive"] for each in ray.nodes()):
        return Loss("node")
    return Loss("hang" if hung else "exit")
