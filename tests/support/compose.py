"""`make cluster` in real containers, under Podman, with the images of tests/cluster/images.sh.

The containers live in the tests' network namespace, which reaches nothing else, and get no cgroups.
"""

import json
import os
import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.processes import Started
from support.sweeps import ROOT, command, wait_for

# Both happen in a mount namespace of Podman's own. crun cannot read a hybrid cgroup layout.
SERVICE = """
mount --bind /dev/null /etc/resolv.conf
if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
exec podman system service --time 0 "$DOCKER_HOST"
"""


def settings_from_make(folder):
    shutil.copy(ROOT / "Makefile", folder)
    shutil.copytree(ROOT / "docker", folder / "docker", ignore=shutil.ignore_patterns(".env"))
    subprocess.run(["make", "-s", "docker/.env"], cwd=folder, check=True)
    return dict(line.split("=", 1) for line in (folder / "docker/.env").read_text().splitlines())


def services(settings, *files):
    options = [part for file in ("compose.yaml", *files) for part in ("-f", ROOT / "docker" / file)]
    config = ["docker-compose", *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(config, env=os.environ | settings))["services"]


class Cluster:
    """`shell` is the environment of a user's shell on the host."""

    def __init__(self, folder, engine, service):
        self._folder, self._engine, self._service = folder, engine, service
        command("shell-init", "--folder", folder / "wrapper")
        self.shell = settings_from_make(folder) | {"PATH": f"{folder}/wrapper:{os.environ['PATH']}"}

    def podman(self, *arguments, check=True):
        inside = ["nsenter", "--target", str(self._service.pid), "--mount", "podman", *arguments]
        done = subprocess.run(inside, env=os.environ | self._engine, capture_output=True)
        assert not (check and done.returncode), done.stderr.decode()
        return done.stdout + done.stderr if arguments[0] == "logs" else done.stdout

    def containers(self, *options):
        return self.podman("ps", "--format", "{{.Names}}", *options).decode().split()

    def volume(self, name):
        found = self.podman("volume", "inspect", "--format", "{{.Mountpoint}}", f"hfsweep_{name}")
        return Path(found.decode().strip())

    def make(self, *targets):
        make = ["make", "--assume-old=cluster-image", "DOCKER_COMPOSE=docker-compose", "CPUS=1"]
        subprocess.run(
            [*make, *targets], cwd=self._folder, env=os.environ | self._engine, check=True
        )

    @contextmanager
    def up(self):
        """Without systemd, Podman runs no health check unless it is asked to."""
        is_up = threading.Event()

        def check_health():
            while not is_up.wait(4):
                for name in self.containers("--filter", "health=starting"):
                    self.podman("healthcheck", "run", name, check=False)

        (checker := threading.Thread(target=check_health)).start()
        try:
            self.make("cluster")
            is_up.set()
            yield
        finally:
            is_up.set()
            checker.join()
            for name in self.containers("--all"):
                print(name, self.podman("logs", "--tail", "30", name, check=False).decode())
            self.make("cluster-down")

    def clear(self):
        """Of this test's own storage, which keeps only the images."""
        self.podman("rm", "--all", "--force", "--time", "0")
        self.podman("volume", "rm", "--all", "--force")
        self.podman("network", "prune", "--force")


@contextmanager
def cluster(folder):
    images, socket = os.environ["PODMAN_FOLDER"], folder / "podman.sock"
    engine = {
        "CONTAINERS_CONF": f"{images}/containers.conf",
        "CONTAINERS_STORAGE_CONF": f"{images}/storage.conf",
        "DOCKER_HOST": f"unix://{socket}",
    }
    with ExitStack() as stack:
        serve = ["unshare", "--mount", "sh", "-ec", SERVICE]
        service = stack.enter_context(Started(serve, folder / "podman.log", engine))
        wait_for(socket.exists)
        (made := Cluster(folder, engine, service)).clear()
        stack.callback(made.clear)
        yield made
