"""Joining a Ray cluster, or starting a local one that talks to nothing but loopback."""

import logging
import os
import secrets
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hfsweep.datasets import InputError
from hfsweep.datasets.cache import data_home
from hfsweep.datasets.plugin_source import files_of
from hfsweep.orchestrator.settings import NO_TELEMETRY, cluster_address, default_environment, in_job


@contextmanager
def ray_session(spec_folder: Path, verbose: bool = False) -> Iterator[Path]:
    """Gives a scratch folder that lasts as long as the session."""
    address = cluster_address()
    if address and "://" in address:
        raise InputError(f"RAY_ADDRESS={address} is not a cluster's own port; use `hfsweep submit`")
    default_environment(NO_TELEMETRY)
    if not address:  # both are read when Ray is imported
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        default_environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)})
    import ray

    # Ray's sockets lie below this folder, and a socket's path must be short.
    short = None if len(tempfile.gettempdir()) < 25 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="hfs", dir=short, ignore_cleanup_errors=True) as name:
        scratch, code = Path(name), Path(name, "code")
        has_plugins = copy_plugins(spec_folder, code)
        options: dict[str, Any] = {
            "log_to_driver": verbose,
            "logging_level": logging.INFO if verbose else logging.CRITICAL,
        }
        try:
            if not address:
                _start_here(scratch, code, options)
            else:
                # A submitted job's working folder holds its plug-ins already.
                ship = has_plugins and not in_job()
                ray.init(
                    address, runtime_env={"working_dir": str(code)} if ship else None, **options
                )
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"cannot join Ray at {address}: {error}") from None
        try:
            yield scratch
        finally:
            ray.shutdown(wait_for_processes=True)


def _start_here(scratch: Path, code: Path, options: dict[str, Any]) -> None:
    import ray

    try:
        with patch.dict(os.environ, _local_environment(scratch, code)):
            ray.init("local", include_dashboard=False, _temp_dir=str(scratch), **options)
    except Exception as error:  # Ray gives its node a fixed 30 s, then raises a bare Exception
        advice = "A busy machine or a first start can be too slow for it; run again."
        raise OSError(f"Ray did not start here. {advice} Ray says: {error}") from error


def _local_environment(scratch: Path, code: Path) -> dict[str, str]:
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
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(code)])),
    }


def copy_plugins(spec_folder: Path, target: Path) -> bool:
    """Copy the modules and packages beside the spec that it made us import. Workers run the copy,
    so an edit during the sweep cannot put new results under old ids."""
    target.mkdir(exist_ok=True)
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        top = spec_folder / name.partition(".")[0]
        beside = isinstance(file, str) and (
            file == f"{top}.py" or file.startswith(f"{top}{os.sep}")
        )
        if beside and str(file).endswith(".py") and top.name != "hfsweep":
            for entry in {path.relative_to(spec_folder).parts[0] for path in files_of(name)}:
                if (spec_folder / entry).is_file():
                    shutil.copy(spec_folder / entry, target)
                elif not (target / entry).exists():
                    shutil.copytree(spec_folder / entry, target / entry)
    return any(target.iterdir())
