"""Processes that a test starts, and ends by their ids."""

import contextlib
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path

import psutil

from support.sweeps import wait_for


def alive(processes):
    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if running(process)]


class Started(subprocess.Popen):
    def __init__(self, command, log, env=None, **options):
        self.log = Path(log).absolute()
        with self.log.open("ab") as file:
            super().__init__(
                command,
                stdout=file,
                stderr=file,
                env=os.environ | (env or {}),
                start_new_session=True,
                **options,
            )

    def family(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [own := psutil.Process(self.pid), *own.children(recursive=True)]
        return []

    def output(self):
        return self.log.read_text()

    def end(self):
        family = self.family() if self.poll() is None else []
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait()
        wait_for(lambda: not alive(family))

    def __exit__(self, *error):
        self.end()
        print(self.output()[-4000:])


def answers(url):
    with contextlib.suppress(OSError):
        return urllib.request.urlopen(url, timeout=5).status == 200


def postgres(folder, environment):
    """Makes a database, and gives the command that serves it."""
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
