"""The Compose cluster as plain processes, with each service's own command and environment.

It runs in private network and mount namespaces, where /etc/hosts names the services and /srv is a
scratch folder, so that nothing in the Compose file has to be rewritten.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.processes import Started
from support.sweeps import ROOT, hfsweep, wait_for

HOSTS = {"postgres": 1, "mlflow": 1, "head": 2, "worker-1": 3, "worker-2": 4}


def settings_from_make(folder):
    shutil.copy(ROOT / "Makefile", folder)
    (folder / "docker").mkdir()
    subprocess.run(["make", "-s", "docker/.env"], cwd=folder, check=True)
    return dict(line.split("=", 1) for line in (folder / "docker/.env").read_text().splitlines())


def services(settings, *files):
    options = [part for file in ("compose.yaml", *files) for part in ("-f", ROOT / "docker" / file)]
    command = ["docker-compose", *options, "config", "--format", "json"]
    text = subprocess.run(
        command, env=os.environ | settings, check=True, stdout=-1, text=True
    ).stdout
    return json.loads(text.replace("$$", "$"))["services"]


def image_environment():
    first = re.search(r"^ENV (.*?[^\\])$", (ROOT / "docker/Dockerfile").read_text(), re.S | re.M)
    return dict(pair.split("=", 1) for pair in shlex.split(first[1].replace("\\\n", " ")))


@contextmanager
def mounted(source, target):
    subprocess.run(["mount", "--bind", source, target], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)


@contextmanager
def cluster(**overrides):
    """Gives the environment of a shell on the host, the settings, and the folder with the logs."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="c")))
        folder.chmod(0o755)
        settings = settings_from_make(folder)
        described = services(settings | overrides)
        names = HOSTS | {"localhost": 1, os.uname().nodename: 1}
        (folder / "hosts").write_text(
            "".join(f"127.0.0.{n} {name}\n" for name, n in reversed(names.items()))
        )
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        (folder / "srv").mkdir()
        (folder / "ray").mkdir()
        stack.enter_context(mounted(folder / "hosts", "/etc/hosts"))
        stack.enter_context(mounted(folder / "srv", "/srv"))
        hfsweep("shell-init", "--folder", folder / "wrapper")
        path = {"PATH": f"{folder}/wrapper:{Path(sys.executable).parent}:{os.environ['PATH']}"}
        image = image_environment() | path | {"HOME": str(folder), "RAY_TMPDIR": str(folder)}
        image["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = (
            "1"  # Linux's default, which the tests turn off
        )
        for host in HOSTS:
            service = described[host.partition("-")[0]]
            environment = image | {k: v for k, v in service["environment"].items() if v is not None}
            command = service["command"] or _postgres(folder, environment)
            # As in a container, each has its own host name and Ray folder.
            (folder / f"ray-{host}").mkdir()
            own = f'hostname {host} && mount --bind {folder}/ray-{host} {folder}/ray && exec "$@"'
            named = ["unshare", "--uts", "--mount", "sh", "-c", own, "sh"]
            started = stack.enter_context(
                Started([*named, *command], folder / f"{host}.log", environment, cwd=folder)
            )

            def healthy(check=service["healthcheck"]["test"][1:], env=environment, process=started):
                assert process.poll() is None, process.output()
                up = "ray" not in check or "--block" in process.output()
                return (
                    up
                    and not subprocess.run(
                        check, env=os.environ | env, capture_output=True
                    ).returncode
                )

            wait_for(healthy)
        yield settings | path, folder


def _postgres(folder, environment):
    """What the official image's entry point does with its variables."""
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), folder / "postgres"
    data.mkdir()
    shutil.chown(data, "postgres")
    (folder / "password").write_text(environment["POSTGRES_PASSWORD"])
    user = ["runuser", "-u", "postgres", "--"]
    options = [
        "-U",
        environment["POSTGRES_USER"],
        "--pwfile",
        folder / "password",
        "-A",
        "scram-sha-256",
    ]
    subprocess.run(
        [*user, programs / "initdb", "-D", data, *options], check=True, cwd=folder, stdout=-3
    )
    single = [*user, programs / "postgres", "--single", "-D", data, "postgres"]
    subprocess.run(
        single,
        input=f"CREATE DATABASE {environment['POSTGRES_DB']}",
        text=True,
        check=True,
        cwd=folder,
        stdout=-3,
    )
    return [*user, programs / "postgres", "-D", data, "-k", data]
