"""The store's layout; docs/architecture.md describes it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from hfsweep.datasets import InputError
from hfsweep.orchestrator.settings import store_location
from hfsweep.orchestrator.store.files import BucketFiles, Files, LocalFiles

FORMAT = 1
TRIAL, DONE, FAILED = "trial.json", "done.json", "failed.json"


def checkpoint_file(step: int) -> str:
    return f"checkpoint-{step}.safetensors"


def weights_file(step: int) -> str:
    return f"weights-{step}.safetensors"


def curves_file(step: int) -> str:
    return f"curves-{step}.json"


def score_file(step: int, key: str) -> str:
    return f"score-{step}-{key}.json"


def unscored_file(step: int, key: str) -> str:
    return f"unscored-{step}-{key}.json"


def steps_of(kind: str, names: Iterable[str]) -> list[int]:
    """The steps, rising, at which there is a "checkpoint", "weights" or "curves" file."""
    prefix = f"{kind}-"
    numbers = (name[len(prefix) :].partition(".")[0] for name in names if name.startswith(prefix))
    return sorted({int(number) for number in numbers if number.isdecimal()})


def resumable_steps(names: Iterable[str]) -> list[int]:
    """The last two checkpoints, with the start counting as one."""
    return [0, *steps_of("checkpoint", names)][-2:]


@dataclass(frozen=True)
class Folder:
    files: Files
    path: str

    def names(self) -> set[str]:
        return self.files.list(self.path)

    def read(self, name: str) -> bytes:
        return self.files.read(f"{self.path}/{name}")

    def write(self, name: str, content: bytes) -> None:
        self.files.write(f"{self.path}/{name}", content)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError:
            path = f"{self.path}/{name}"
            raise InputError(f"{path} in the store is damaged; delete it and run again") from None

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value).encode())

    def remove(self, *names: str) -> None:
        for name in names:
            self.files.remove(f"{self.path}/{name}")


class Store:
    def __init__(self, location: object = None) -> None:
        """A folder or an `s3://` address; by default `HFSWEEP_STORE`. Nothing is touched yet."""
        self.location = str(location or store_location()).removeprefix("file://").rstrip("/")
        self.remote = "://" in self.location

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.location,)  # each machine connects with its own credentials

    @cached_property
    def files(self) -> Files:
        return BucketFiles(self.location) if self.remote else LocalFiles(self.location)

    def check(self, create: bool = False) -> "Store":
        try:
            try:
                version = json.loads(self.files.read("format.json"))["format"]
            except FileNotFoundError:
                version = FORMAT
                if create:
                    self.files.write("format.json", json.dumps({"format": FORMAT}).encode())
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"cannot use the store {self.location}: {error}") from None
        if version != FORMAT:
            raise InputError(f"the store {self.location} has format {version}; upgrade hfsweep")
        return self

    def trial(self, trial_id: str) -> Folder:
        return Folder(self.files, f"trials/{trial_id}")

    def sweep(self, name: str) -> Folder:
        return Folder(self.files, f"sweeps/{quote(name, safe='+').replace('.', '%2E')}")

    def search(self, search_id: str) -> Folder:
        return Folder(self.files, f"searches/{search_id}")

    def benchmarks(self) -> Folder:
        return Folder(self.files, "bench")

    def scan(self, trial_ids: Iterable[str]) -> dict[str, set[str]]:
        """The names of each trial's files, which tell its whole state."""
        wanted = list(trial_ids)
        found = self.files.list_each("trials", set(wanted))
        return {trial_id: found.get(trial_id, set()) for trial_id in wanted}
