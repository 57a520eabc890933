"""A sweep's record: what it was when it last ran, how far it is, and its report."""

import csv
import io
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache

from pydantic import TypeAdapter

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.lease import Lease, holders
from hfsweep.orchestrator.store.permits import Permit
from hfsweep.orchestrator.store.status import Status

SWEEP, STATUS, REPORT = "sweep.json", "status.json", "report"
REPORT_FILES = "report-files.json"  # tells the report's files from those that a user put among them
USUAL = re.compile(
    r"report\.html|spec\.yaml|figures\.json|(trials|scores|search)\.csv|(table|gains|pooled|tuning)\.(csv|md|tex)"
)
TOKEN = "running-"  # driver and workers go on only while their file of this name is there
PERMIT = "permit-"


@cache
def _adapter() -> TypeAdapter[Sweep]:
    return TypeAdapter(Sweep)


def sweep_from_bytes(content: bytes) -> Sweep:
    return _adapter().validate_json(content)


def sweep_to_bytes(sweep: Sweep) -> bytes:
    return _adapter().dump_json(sweep)


def usual_report_files(names: set[str]) -> set[str]:
    """Those that a report would have written, judged by their names alone."""
    drawn = [name.removesuffix(".png") for name in names if name.endswith(".png")]
    figures = [{f"{stem}.{suffix}" for suffix in ("png", "pdf", "csv")} for stem in drawn]
    return {*filter(USUAL.fullmatch, names)}.union(*filter(names.issuperset, figures))


def is_same_run(one: Sweep, other: Sweep) -> bool:
    """Under whatever names."""
    is_same_time: bool = one.plan.provenance["time"] == other.plan.provenance["time"]
    return is_same_time and (one.plan.spec, {*one.trials}) == (other.plan.spec, {*other.trials})


class SweepRecord:
    def __init__(self, folder: Folder, name: str, location: str) -> None:
        self._folder, self._report, self.name = folder, folder.below(REPORT), name
        self.report_location = f"{location}/{self._report.path}"

    def exists(self) -> bool:
        return bool(self._folder.names() & {SWEEP, STATUS} or self._report_names())

    @property
    def is_dated(self) -> bool:
        """Whether it is an earlier version that was set aside."""
        return bool(re.search(r"@\d{4}-\d\d-\d\dT\d{6}\+*$", self.name))

    def load(self) -> Sweep | None:
        """None if it is damaged or lost."""
        with suppress(FileNotFoundError, Damaged):
            return self._folder.parse(SWEEP, sweep_from_bytes)
        return None

    def save(self, sweep: Sweep) -> None:
        self._folder.write(SWEEP, sweep_to_bytes(sweep))

    def reported_trials(self) -> set[str] | None:
        with suppress(FileNotFoundError, KeyError, ValueError, csv.Error):
            rows = csv.DictReader(io.StringIO(self._report.read("trials.csv").decode()))
            return {row["trial_id"] for row in rows}
        return None

    def _report_names(self) -> set[str]:
        names = self._report.names()
        with suppress(FileNotFoundError, Damaged):
            return names & {*self._folder.read_json(REPORT_FILES, ["names"])["names"]}
        return usual_report_files(names)

    def report(self) -> dict[str, bytes]:
        return {name: self._report.read(name) for name in self._report_names()}

    def save_report(self, files: Mapping[str, bytes]) -> None:
        earlier = self.report()
        self._folder.write_json(REPORT_FILES, {"names": sorted({*earlier, *files})})
        for name, content in files.items():
            if earlier.get(name) != content:
                self._report.write(name, content)
        if stale := earlier.keys() - files.keys():
            self._report.remove(*stale)
            self._folder.write_json(REPORT_FILES, {"names": sorted(files)})

    def users_files(self) -> list[str]:
        """What else lies in the report's folder."""
        return sorted(self._report.names() - self._report_names())

    def status(self) -> Status | None:
        try:
            status = self._folder.parse(STATUS, lambda content: Status(**json.loads(content)))
        except (FileNotFoundError, Damaged):
            return None
        return replace(status, driver=driver) if (driver := self.driver()) else status.at_rest()

    def save_status(self, status: Status) -> None:
        with suppress(OSError):  # the work matters more than its summary
            self._folder.write_json(STATUS, asdict(status))

    def forget_status(self) -> None:
        self._folder.remove(STATUS)

    def driver(self) -> str | None:
        """Who is running it."""
        return next(iter(holders(self._folder).values()), None)

    def lease(self, waiting: Callable[[str], None]) -> AbstractContextManager[None]:
        return Lease(self._folder).held(waiting)

    def idle(self) -> AbstractContextManager[None]:
        """Its lease, for a command that does not wait for a running sweep."""

        def refuse(holder: str) -> None:
            raise InputError(
                f"{holder} is running {self.name}. Wait for it to end, or stop it first with "
                "`hfsweep stop`."
            )

        return self.lease(refuse)

    @contextmanager
    def token(self) -> Iterator[str]:
        """A killed driver's workers stop too, as theirs is withdrawn."""
        self._folder.remove(*self._named(TOKEN, PERMIT))
        token = f"{TOKEN}{uuid.uuid4().hex}"
        self._folder.write(token, b"")
        try:
            yield token
        finally:
            self._folder.remove(token, *self._named(f"{PERMIT}{token}"))

    def has_token(self, token: str) -> bool:
        return token in self._folder.names()

    def renew_token(self, token: str) -> None:
        self._folder.write(token, b"")

    def withdraw_tokens(self) -> None:
        self._folder.remove(*self._named(TOKEN))

    def grant_permit(self, token: str, patience: float) -> Permit:
        """Unlike the token, it outlasts a stop, so that its worker can write a last checkpoint."""
        name = f"{PERMIT}{token}-{uuid.uuid4().hex}"
        self._folder.write(name, b"")
        return Permit(self._folder.path, name, patience)

    def revoke_permit(self, permit: Permit) -> None:
        self._folder.remove(permit.name)

    def _named(self, *prefixes: str) -> list[str]:
        return [name for name in self._folder.names() if name.startswith(prefixes)]

    def size(self) -> int:
        return sum(self._folder.sizes().values())

    def remove(self) -> None:
        self._report.remove(*self._report_names())
        if not self.users_files():
            self._report.remove_all()
        self._folder.remove(REPORT_FILES, STATUS, SWEEP)
