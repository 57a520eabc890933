"""The store, and where each record lies in it; docs/store.md describes the format."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from hfsweep.core.component import untrusted
from hfsweep.core.errors import InputError, unknown
from hfsweep.core.hashing import digest
from hfsweep.core.snapshot import Snapshot, is_users
from hfsweep.orchestrator.settings import pull_hint, store_location
from hfsweep.orchestrator.spec.plan import Plan, Target
from hfsweep.orchestrator.store.backends import BucketFiles, Files, LocalFiles
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.identity import Identity, identity_of
from hfsweep.orchestrator.store.lease import Lease, holders
from hfsweep.orchestrator.store.migration import renaming, upgrade
from hfsweep.orchestrator.store.migration.overlay import Overlay
from hfsweep.orchestrator.store.migration.upgrade import FORMAT
from hfsweep.orchestrator.store.partials import remove_abandoned
from hfsweep.orchestrator.store.permits import Permit, PermittedFiles
from hfsweep.orchestrator.store.searches import SearchRecord
from hfsweep.orchestrator.store.status import Status
from hfsweep.orchestrator.store.sweeps import (
    SweepRecord,
    is_same_run,
    sweep_from_bytes,
    sweep_to_bytes,
)
from hfsweep.orchestrator.store.trials import State, TrialRecord, state_of

__all__ = ["FORMAT", "Damaged", "Store"]
T = TypeVar("T")
SMALL_FOLDERS = (
    "sweeps",
    "searches",
    "plugins",
    renaming.FOLDER,
    "lengths",
    "bench",
    "identity",
    "removal",
)
MAX_NAME, SHORTENED = 255, "%%"  # bytes of a folder's name, and what no quoted name holds


class Store:
    def __init__(
        self, location: object = None, writable: bool = True, permit: Permit | None = None
    ) -> None:
        """A folder or an `s3://` address; by default `HFSWEEP_STORE`. Nothing is touched yet.

        What is written to a store that is not `writable` is dropped. A worker has a `permit`.
        """
        given = location.location if isinstance(location, Store) else location
        text = str(given or store_location()).removeprefix("file://").rstrip("/")
        self.remote = "://" in text
        self.location: str = text if self.remote else str(Path(text).expanduser().absolute())
        self.damaged: set[str] = set()  # the files that this process has found so
        self._writable, self.permit = writable, permit

    def __reduce__(self) -> tuple[Any, ...]:
        # Each machine connects with its own credentials.
        return Store, (self.location, True, self.permit)

    @cached_property
    def files(self) -> Files:
        return PermittedFiles(self._backend, self.permit) if self.permit else self._backend()

    def _backend(self) -> Files:
        return BucketFiles(self.location) if self.remote else LocalFiles(self.location)

    def check(self, create: bool = False) -> "Store":
        """Open it, which upgrades the store of an earlier release. With `create`, it is to be written."""
        try:
            version = upgrade.format_of(self.files)
            if version is None and create:
                upgrade.write_format(self.files)
            elif version and version > FORMAT:
                raise InputError(
                    f"the store {self.location} has format {version}, which a newer release "
                    "wrote. Please upgrade hfsweep to open it."
                )
            if create and isinstance(self.files, Overlay):
                self.files = self._backend()  # what was migrated in memory must now be written
                return self.check(create)
            if version and version < FORMAT:
                self.files = upgrade.upgraded(self.files, self.location, create)
            self.files = renaming.finished(self.files, create)
        except OSError as error:
            raise InputError(
                f"cannot use the store {self.location}: {error}. Check that path, or set "
                "HFSWEEP_STORE to another."
            ) from None
        if create:
            self.identity  # noqa: B018  # made now, it knows that no later sweep has unmarked runs
        return self

    @cached_property
    def identity(self) -> Identity:
        """It is made when it is first needed. Only its location names a store that cannot have one."""
        if self._writable and self.files.list(""):
            with suppress(OSError):  # the store is read-only
                return identity_of(
                    self.folder("identity"), self.location, lambda: [s.name for s in self.sweeps()]
                )
        return Identity(digest(self.location), self.location, [], [])

    def remove_abandoned(self, trial_ids: Iterable[str]) -> None:
        """The partial files of killed processes: in these trials, and in all that is no trial."""
        if self.remote:  # a bucket shows no file before it is whole
            return
        remove_abandoned(Path(self.location))
        for path in (*SMALL_FOLDERS, *(f"trials/{key}" for key in trial_ids)):
            remove_abandoned(Path(self.location, path), recursive=path in SMALL_FOLDERS)

    def folder(self, path: str) -> Folder:
        return Folder(self.files, path, self.damaged, self._writable)

    # Trials

    def trial(self, trial_id: str) -> TrialRecord:
        if not trial_id.isalnum():
            raise InputError(
                f"{trial_id!r} is not a trial's id. The report's trials.csv lists the ids."
            )
        return TrialRecord(self.folder(f"trials/{trial_id}"))

    def current_id(self, trial_id: str) -> str:
        """Of a trial that a user may know by the id that an earlier release gave it."""
        is_there = self.trial(trial_id).has_description()
        return trial_id if is_there else self.renamed().get(trial_id, trial_id)

    def renamed(self) -> dict[str, str]:
        return renaming.current_ids(self.files)

    def undisturbed(self, read: Callable[[Sweep], T], sweep: Sweep) -> T:
        """`read(sweep)`, and again with the new ids if another command renames trials meanwhile."""
        while True:
            known = self.renamed()
            self.files = renaming.finished(self.files)
            present = self.trial_ids() | self.files.list("searches") if known else set()
            if moved := {old: new for old, new in known.items() if old not in present}:
                sweep = sweep_from_bytes(renaming.with_new_ids(sweep_to_bytes(sweep), moved))
            try:
                result = read(sweep)
                if self.renamed() == known:
                    return result
            except Exception:
                if self.renamed() == known:
                    raise

    def trial_ids(self) -> set[str]:
        return {name for name in self.files.list("trials") if name.isalnum()}

    def states(self, targets: Mapping[str, Target]) -> dict[str, State]:
        """By trial id, from one listing."""
        names = self.files.list_each("trials", set(targets))
        return {key: state_of(names.get(key, set()), target) for key, target in targets.items()}

    def lengths(self) -> list[int]:
        """The numbers of steps that sweeps have asked for. An id hides its own, so this finds shorter trials."""
        return sorted(int(name) for name in self.files.list("lengths") if name.isdecimal())

    def note_lengths(self, lengths: Iterable[int]) -> None:
        for steps in {*lengths} - {*self.lengths()}:
            self.folder("lengths").write(str(steps), b"")

    def trial_sizes(self) -> Counter[str]:
        sizes: Counter[str] = Counter()
        for path, size in self.files.sizes("trials").items():
            sizes[path.partition("/")[0]] += size
        return sizes

    def damaged_files(self, repair: bool) -> list[str]:
        """Reads every record."""
        for record in map(self.trial, self.trial_ids()):
            record.repair() if repair else record.damaged_files()
        for search_id in self.files.list("searches"):
            self.search(search_id).attempts()
        for sweep in self.sweeps():
            sweep.status()
            if (stored := sweep.load()) and stored.plan.plugins:
                with suppress(Damaged, FileNotFoundError):
                    self.snapshot(stored.plan.plugins)
        if repair:
            self.remove_abandoned(self.trial_ids())
        found = sorted(self.damaged)
        for path in found if repair else ():
            if not path.startswith("trials/"):
                self.files.remove(path)
        return found

    def take_damaged_trials(self) -> set[str]:
        """Those in which this process has met a damaged file since it was last asked."""
        found = {path.split("/")[1] for path in self.damaged if path.startswith("trials/")}
        self.damaged.clear()
        return found

    # Sweeps and searches

    def sweep(self, name: str) -> SweepRecord:
        return SweepRecord(self.folder(sweep_path(name)), name, self.location)

    def sweeps(self) -> list[SweepRecord]:
        found = []
        for entry in self.files.list("sweeps"):
            record = SweepRecord(self.folder(f"sweeps/{entry}"), unquote(entry), self.location)
            if SHORTENED in entry and (sweep := record.load()):
                record.name = sweep.name
            found += [record] if record.exists() else []
        return sorted(found, key=lambda record: record.name)

    def unknown_sweep(self, name: str) -> InputError:
        error = unknown("sweep", name, [record.name for record in self.sweeps()])
        return InputError(f"{error}{pull_hint(name)}")

    def status_of(self, record: SweepRecord) -> Status | None:
        """As its driver last saw it. A sweep that has had none here is counted from its trials."""
        if (status := record.status()) or not (sweep := record.load()):
            return status
        return self.counted(sweep)

    def counted(self, sweep: Sweep) -> Status:
        states = self.states(sweep.targets)
        failures = {key: why for key, s in states.items() if (why := self.trial(key).failure(s))}
        to_search = sum(self.search(each.id).left(each.budget) for _, each in sweep.plan.searches)
        counts = Counter[str](state.status for state in states.values())
        counts["waiting"] += sweep.later
        return Status.of(sweep.name, counts, failures, to_search)

    def dated_name(self, sweep: Sweep) -> str:
        """Under which this version of a sweep is kept, once another has its name."""
        name = f"{sweep.name}@{sweep.plan.provenance['time'][:19].replace(':', '')}"
        while (other := self.sweep(name).load()) and not is_same_run(other, sweep):
            name += "+"  # two versions ran within one second
        return name

    def keep_dated(self, sweep: Sweep, report: Mapping[str, bytes]) -> Sweep:
        record, plan = self.sweep(self.dated_name(sweep)), sweep.plan
        if not (kept := record.load()):
            record.save_report(report)
        was_trusted = bool(kept and kept.plan.trusted and kept.plan.plugins == plan.plugins)
        record.save(dated := sweep.with_plan(name=record.name, trusted=plan.trusted or was_trusted))
        return dated

    def search(self, search_id: str) -> SearchRecord:
        return SearchRecord(self.folder(f"searches/{search_id}"))

    def removal_lease(self, waiting: Callable[[str], None]) -> AbstractContextManager[None]:
        """Held while trials are removed. A driver saves its sweep and then waits for `remover`,
        so either the remover sees that record, or the driver sees what was removed."""
        return Lease(self.folder("removal")).held(waiting)

    def remover(self) -> str | None:
        return next(iter(holders(self.folder("removal")).values()), None)

    # Plug-ins

    def save_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.files:
            self.folder("plugins").write(f"{snapshot.id}.zip", snapshot.to_zip())

    def snapshot(self, snapshot_id: str) -> Snapshot:
        def parser(content: bytes) -> Snapshot:
            if (found := Snapshot.from_zip(content)).id != snapshot_id:
                raise ValueError("it holds other files")
            return found

        return self.folder("plugins").parse(f"{snapshot_id}.zip", parser)

    def plugins_of(self, plan: Plan, references: Iterable[str]) -> AbstractContextManager[None]:
        """Inside, these components can be restored as they were when the sweep ran."""
        own = list(filter(is_users, references))
        if own and not plan.trusted:
            raise untrusted(own[0])
        if own and plan.plugins:
            with suppress(FileNotFoundError):  # a spec that has not run has none stored
                return self.snapshot(plan.plugins).importable()
        return nullcontext()

    # Others

    def benchmark(self, device: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError, Damaged):
            return self.folder("bench").read_json(f"{device}.json", ["training_flops_per_second"])
        return None

    def save_benchmark(self, device: str, result: Mapping[str, Any]) -> None:
        self.folder("bench").write_json(f"{device}.json", result)

    @property
    def mlflow_database(self) -> Path:
        return Path(self.location, "mlflow.db")

    @property
    def mlflow_artifacts(self) -> str:
        root = f"{self.location}/mlflow-artifacts"
        return root if self.remote else Path(root).as_uri()


def sweep_path(name: str) -> str:
    quoted = quote(name, safe="+").replace(".", "%2E")
    if len(quoted) > MAX_NAME:
        quoted = f"{quoted[:200]}{SHORTENED}{digest(name)}"
    return f"sweeps/{quoted}"
