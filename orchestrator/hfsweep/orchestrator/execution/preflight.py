"""Checks of a running cluster before any work starts."""

import os
import time
from collections.abc import Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hfsweep.datasets import InputError, Source
from hfsweep.orchestrator.execution.capacity import Demand, Node
from hfsweep.orchestrator.settings import cluster_address
from hfsweep.orchestrator.spec.sweep import Resources
from hfsweep.orchestrator.store.store import Folder, Store

JOIN_SECONDS = 15  # for workers that were started together with the head


def worker_nodes() -> dict[str, Node]:
    """The live nodes that take work, by id."""
    return {
        n["NodeID"]: n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")
    }


def on_node(node_id: str, soft: bool = False) -> dict[str, Any]:
    """Options that put a task or actor on that node, however busy it is."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft)}


def settle_demand(resources: Resources) -> Demand:
    """Refuses a pack that no node can hold, now or after autoscaling: Tune would wait for ever."""
    deadline = time.monotonic() + (JOIN_SECONDS if cluster_address() else 0)
    while True:
        config = ray._private.state.state.get_cluster_config()
        groups = config.node_group_configs if config else []
        nodes = [*worker_nodes().values(), *(dict(g.resources) for g in groups if g.max_count)]
        demand = Demand.of(resources, nodes)
        if demand.slots(nodes) or time.monotonic() >= deadline:
            demand.require(nodes, "the cluster" if cluster_address() else "this machine")
            return demand
        time.sleep(1)


def prepare_nodes(store: Store, sweep: str, token: str, sources: Sequence[Source]) -> None:
    """First every node must see the driver's `token` in the store; then each prepares the data."""
    # Nodes that share a disk each unpack a job's folder over the last one's. So these workers are
    # not reused, and the driver enters its folder again afterwards.
    folder = os.getcwd()
    hosts = {node["NodeID"]: node["NodeManagerHostname"] for node in ray.nodes()}
    for check, arguments in ((_see_store, (store, sweep, token)), (_prepare_data, (sources,))):
        task = ray.remote(max_calls=1)(check)
        asked = {node: task.options(**on_node(node)).remote(*arguments) for node in worker_nodes()}
        for node, answer in asked.items():
            try:
                problem = ray.get(answer)
            except ray.exceptions.RayTaskError as error:
                problem = f"{type(error.cause).__name__}: {error.cause}"
            except ray.exceptions.RayError:
                continue  # the node has just left
            if problem:
                raise InputError(f"node {hosts.get(node, node)}: {problem}")
    os.chdir(folder)


def _see_store(store: Store, sweep: str, token: str) -> str:
    folder: Folder = store.sweep(sweep)
    if token not in folder.names():
        return (
            f"it does not see the driver's store at {store.location}; "
            "set HFSWEEP_STORE to a shared folder or an s3:// address"
        )
    folder.write(token, b"")
    return ""


def _prepare_data(sources: Sequence[Source]) -> str:
    try:
        for source in sources:
            source.load()
    except InputError as error:
        return str(error)
    return ""
