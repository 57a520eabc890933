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
from support.sweeps import ROOT, command, wait_for

HOSTS = {"postgres": 1, "mlflow": 1, "head": 2, "worker-1": 3, "worker-2": 4}


def settings_from_make(folder):
    shutil.copy(ROOT / "Makefile", folder)
    (folder / "docker").mkdir()
    subprocess.run(["make", "-s", "docker/.env"], cwd=folder, check=True)
    return dict(line.split("=", 1) for line in (folder / "docker/.env").read_text().splitlines())


def services(settings, *files):
    options = [part for file in ("compose.yaml", *files) for part in ("-f", ROOT / "docker" / file)]
    config = ["docker-compose", *options, "config", "--format", "json"]
    text = subprocess.check_output(config, env=os.environ | settings, text=True)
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


class Cluster:
    """`shell` is the environment of a shell on the host, and `folder` holds the logs."""

    def __init__(self, folder):
        self.folder, self._settings = folder, settings_from_make(folder)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        (folder / "ray").mkdir()
        command("shell-init", "--folder", folder / "wrapper")
        path = {"PATH": f"{folder}/wrapper:{Path(sys.executable).parent}:{os.environ['PATH']}"}
        self.shell = self._settings | path
        self._image = image_environment() | path | {"HOME": str(folder), "RAY_TMPDIR": str(folder)}
        # Linux's default, which the tests turn off.
        self._image["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"

    def ray(self, **overrides):
        return self.started(["head"], ["worker-1", "worker-2"], **overrides)

    @contextmanager
    def started(self, *groups, **overrides):
        """Each group of hosts starts when the one before it is healthy."""
        described = services(self._settings | overrides)
        with ExitStack() as stack:
            for hosts in groups:
                checks = [self._start(h, described[h.partition("-")[0]], stack) for h in hosts]
                for healthy in checks:
                    wait_for(healthy, every=1)  # a check starts a Python
            yield

    def _start(self, host, service, stack):
        folder, check = self.folder, service["healthcheck"]["test"][1:]
        given = {name: value for name, value in service["environment"].items() if value is not None}
        environment = self._image | given
        program = service["command"] or _postgres(folder, environment)
        # As in a container, each has its own host name and Ray folder.
        own = tempfile.mkdtemp(prefix=host, dir=folder)
        apart = f'hostname {host} && mount --bind {own} {folder}/ray && exec "$@"'
        named = ["unshare", "--uts", "--mount", "sh", "-c", apart, "sh"]
        process = Started([*named, *program], f"{own}.log", environment, cwd=folder)
        stack.enter_context(process)

        def healthy():
            assert process.poll() is None, process.output()
            if "ray" in check and "--block" not in process.output():
                return False
            done = subprocess.run(check, env=os.environ | environment, capture_output=True)
            return not done.returncode

        return healthy


@contextmanager
def cluster():
    """With PostgreSQL and MLflow running. `ray()` adds the head and the workers."""
    with tempfile.TemporaryDirectory(prefix="c") as name:
        (folder := Path(name)).chmod(0o755)
        names = HOSTS | {"localhost": 1, os.uname().nodename: 1}
        (folder / "hosts").write_text(
            "".join(f"127.0.0.{n} {name}\n" for name, n in reversed(names.items()))
        )
        (folder / "srv").mkdir()
        with (
            mounted(folder / "hosts", "/etc/hosts"),
            mounted(folder / "srv", "/srv"),
            (made := Cluster(folder)).started(["postgres"], ["mlflow"]),
        ):
            yield made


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
