"""Using the caller's Ray, joining a cluster, or starting a local one that talks to loopback only."""

import logging
import os
import secrets
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from hfsweep.core.errors import InputError
from hfsweep.datasets import Source
from hfsweep.datasets.prepared.cache import data_home
from hfsweep.orchestrator.executors.base import Executor
from hfsweep.orchestrator.executors.capacity import this_machine, with_gpu_decided
from hfsweep.orchestrator.settings import (
    NO_TELEMETRY,
    cluster_address,
    default_environment,
    usable_cpus,
)
from hfsweep.orchestrator.work.tasks import WorkerConfig
from hfsweep.trainer.devices import require_gpu

TOKEN = secrets.token_hex(32)  # one a process, as Ray remembers the first


def uses_cluster() -> bool:
    """Rather than a Ray that is started for this run."""
    return bool(cluster_address()) or _caller_has_ray()


def _caller_has_ray() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def on_ray(
    config: WorkerConfig, sources: Sequence[Source], say: Callable[[str], None], verbose: bool
) -> Iterator[Executor]:
    if find_spec("ray") is None:
        raise InputError("Ray is not installed. Install it, or run with --in-process.")
    is_cluster = uses_cluster()
    if not is_cluster:
        config = replace(config, resources=with_gpu_decided(config.resources, [this_machine()]))
        if config.resources.gpu:
            require_gpu()
    with _session(verbose) as scratch:
        # Ray reads its environment on import.
        from hfsweep.orchestrator.executors.ray import executor, nodes

        if is_cluster:
            config = replace(config, resources=nodes.await_capacity(config, say))
            if not config.is_withdrawn():
                nodes.prepare_nodes(config, sources)
        with closing(executor.RayExecutor(config, scratch)) as started:
            yield started


@contextmanager
def _session(verbose: bool) -> Iterator[Path]:
    """Gives a scratch folder that lasts as long as the session."""
    address = cluster_address()
    default_environment(NO_TELEMETRY)
    # Ray's sockets lie below this folder, and a socket's path must be short.
    short = None if len(tempfile.gettempdir()) < 25 else "/tmp"
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="hfs", dir=short, ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(folder))
        if not _caller_has_ray():
            stack.enter_context(_connected(address, scratch, verbose))
        yield scratch


def _forget_our_token() -> None:
    """Ray remembers it, and a Ray that the caller starts later would then make none of its own."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]  # Ray is set up by now

    if os.environ.get("RAY_AUTH_TOKEN") == TOKEN:
        del os.environ["RAY_AUTH_TOKEN"]
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _connected(address: str | None, scratch: Path, verbose: bool) -> Iterator[None]:
    if address and "://" in address:
        raise InputError(
            f"RAY_ADDRESS={address} is not the cluster's own port, which `run` needs. Use "
            "`hfsweep submit`, or set it to the head's HOST:6379."
        )
    if not address:
        default_environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN})
    import ray  # Ray reads its environment on import

    options: dict[str, Any] = {
        "log_to_driver": verbose,
        "logging_level": logging.INFO if verbose else logging.CRITICAL,
    }
    with ExitStack() as stack:
        # Or a thread that outlives the session would start another Ray, with its defaults.
        stack.enter_context(patch("ray._private.auto_init_hook.enable_auto_connect", False))
        if not verbose:  # the driver says in its own words that a worker was lost
            stack.enter_context(patch("ray._private.worker.print_to_stdstream", create=True))
        stack.callback(_forget_our_token)
        ours: list[psutil.Process] = []
        stack.callback(_end_processes, ours)
        stack.callback(ray.shutdown, wait_for_processes=True)
        if address:
            try:
                ray.init(address, **options)
            except (ConnectionError, ray.exceptions.AuthenticationError) as error:
                raise InputError(
                    f"cannot join Ray at {address}: {error}. Check RAY_ADDRESS, or unset it to "
                    "run on this machine."
                ) from None
        else:
            # Or Ray learns its own address from a route to a public one.
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            options |= {
                "num_cpus": usable_cpus(),
                "include_dashboard": False,
                "_temp_dir": str(scratch / "r"),  # Ray opens it to all, so it lies in a private one
            }
            try:
                with patch.dict(os.environ, _local_environment(scratch)):
                    ray.init("local", **options)
            except (
                Exception
            ) as error:  # Ray gives its node a fixed 30 s, then raises a bare Exception
                advice = (
                    "It can time out on a busy machine or at its first start. Run again, or use "
                    "--in-process."
                )
                raise OSError(f"Ray did not start here. {advice} Ray says: {error}") from error
            stack.callback(_note_processes, ours)
        yield


def _note_processes(found: list[psutil.Process]) -> None:
    """Those of the Ray that was started here. Its workers outlive its shutdown by some seconds."""
    import ray  # Ray reads its environment on import

    for infos in ray._private.worker._global_node.all_processes.values():  # type: ignore[attr-defined]
        for info in infos:
            with suppress(psutil.Error):
                found += psutil.Process(info.process.pid).children(recursive=True)


def _end_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 10
    for process in processes:  # they are not our children, so they cannot be waited for
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)


def _local_environment(scratch: Path) -> dict[str, str]:
    """Ray probes cloud metadata addresses unless its HOME has this file. We do not write into the
    user's home, so Ray gets another, and what was found through the old one is passed on."""
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    home = Path.home()
    through_home = {
        "AWS_CONFIG_FILE": home / ".aws/config",
        "AWS_SHARED_CREDENTIALS_FILE": home / ".aws/credentials",
        "XDG_CACHE_HOME": home / ".cache",
        "TRITON_HOME": home,
        "PYTHONUSERBASE": sysconfig.get_config_var("userbase"),
    }
    return {name: os.environ.get(name, str(path)) for name, path in through_home.items()} | {
        "HOME": str(scratch),
        "HFSWEEP_DATA": str(data_home()),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
