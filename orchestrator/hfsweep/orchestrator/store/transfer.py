"""A sweep's results from one store to another, in parcels that hold only what the second lacks.

The receiver sends an `Inventory`, and the sender answers with a parcel, which is laid out as an
archive is. Neither remembers anything, so the exchange can be killed or repeated at any point.
"""

import hashlib
import io
import json
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store import archive
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.folder import Folder
from hfsweep.orchestrator.store.migration.upgrade import FORMAT, FORMAT_FILE
from hfsweep.orchestrator.store.removal import holdings
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.sweeps import (
    REPORT,
    SWEEP,
    sweep_from_bytes,
    sweep_to_bytes,
)
from hfsweep.orchestrator.store.trials import DONE, FAILED, FINAL_STATE

PARCEL_BYTES = 1 << 29  # about the most that a killed pull has to fetch again
FOLDERS = ("trials/", "searches/", "plugins")  # a parcel adds to no other


@dataclass(frozen=True)
class Inventory:
    """What a store has of a sweep."""

    store: str  # as `mark_of` gives it
    names: dict[str, list[str]]  # by folder
    trainings: dict[str, str]  # by a finished trial's folder: what tells its training from another
    report: str


def mark_of(store: Store) -> str:
    """A copy on another machine keeps the id, and two machines may use one path."""
    return f"{store.identity.id} {store.location}"


def inventory(name: str, store: Store) -> Inventory:
    record, names, trainings = store.sweep(name), {}, {}
    for folder in _folders(name, store):
        if found := folder.names():
            names[folder.path] = sorted(found)
        if DONE in found:
            trainings[folder.path] = _fingerprint({DONE: folder.read(DONE)})
    return Inventory(mark_of(store), names, trainings, _fingerprint(record.report()))


def write_parcel(
    sweep: Sweep, store: Store, theirs: Inventory, winners: set[str] | None, file: Path
) -> int:
    """With the weights of `winners`, or else of every trial. Gives the bytes left for later parcels."""
    packed = left = 0
    with tarfile.open(file, "w") as parcel:

        def add(path: str, content: bytes) -> None:
            info = tarfile.TarInfo(path)
            info.size = len(content)
            parcel.addfile(info, io.BytesIO(content))

        add(FORMAT_FILE, json.dumps({"format": FORMAT}).encode())
        add(SWEEP, sweep_to_bytes(sweep))
        for folder in _folders(sweep.name, store):
            sizes = _lacking(folder, store, theirs, winners)
            if packed >= PARCEL_BYTES:
                left += sum(sizes.values())
                continue
            for name, content in _read_whole(folder, sizes).items():
                add(f"{folder.path}/{name}", content)
                packed += len(content)
        if snapshot := sweep.plan.plugins:
            with suppress(FileNotFoundError):
                add(f"plugins/{snapshot}.zip", store.snapshot(snapshot).to_zip())
        record = store.sweep(sweep.name)
        # While it runs, the report is that of an earlier run.
        report = {} if left or record.driver() else record.report()
        for name, content in report.items() if _fingerprint(report) != theirs.report else ():
            add(f"{REPORT}/{name}", content)
    return left


def add_parcel(file: Path, name: str, store: Store, admit: Callable[[Sweep], Sweep]) -> Sweep:
    """`admit` sees the sweep once the parcel is checked, and gives what is to be stored."""
    with archive.opened(file) as parcel:
        folders = archive.checked_members(parcel, file)

        def read(folder: str) -> dict[str, bytes]:
            members = folders.pop(folder, {}).items()
            return {key: parcel.extractfile(m).read() for key, m in members}  # type: ignore[union-attr]

        top = read("")
        if json.loads(top[FORMAT_FILE])["format"] != FORMAT:
            raise InputError(
                "the cluster's store has another format than this release writes. Install the "
                "same release of hfsweep here and there."
            )
        archive.check_ids(sweep := sweep_from_bytes(top[SWEEP]), file)
        record = store.check(create=True).sweep(name)
        with record.idle(), store.removal_lease(lambda holder: None):
            # The record comes first, so that what a killed pull has added can be removed.
            record.save(sweep := admit(sweep.with_plan(name=name)))
            record.forget_status()
            report = read(REPORT)
            for path in [path for path in folders if path.startswith(FOLDERS)]:
                archive.add_files(path, read(path), store)
            if report:
                record.save_report(report)
    return sweep


def _folders(name: str, store: Store) -> Iterator[Folder]:
    if held := holdings(store.sweep(name), store):
        yield from (store.folder(f"searches/{key}") for key in sorted(held.searches))
        yield from (store.folder(f"trials/{key}") for key in sorted(held.trials))


def _lacking(
    folder: Folder, store: Store, theirs: Inventory, winners: set[str] | None
) -> dict[str, int]:
    """Sizes by name. Only what has ended is sent, since a file that has arrived is never replaced."""
    kind, _, key = folder.path.partition("/")
    has = {*theirs.names.get(folder.path, ())}
    sizes = {
        name: size
        for name, size in folder.sizes().items()
        if archive.MEMBER.fullmatch(f"{folder.path}/{name}")
        and not name.startswith(("checkpoint-", "partial-"))
        and (winners is None or key in winners or not name.startswith(("weights-", FINAL_STATE)))
    }
    if kind == "searches":
        ended = {f"{a.number}.json" for a in store.search(key).attempts() if a.state != "running"}
        return {name: sizes[name] for name in ended & sizes.keys() - has}
    if DONE not in sizes:
        return sizes if FAILED in sizes and has < sizes.keys() else {}
    if DONE not in has:
        return sizes
    with suppress(FileNotFoundError):
        if (new := sizes.keys() - has) and (
            _fingerprint({DONE: folder.read(DONE)}) == theirs.trainings[folder.path]
        ):
            return {name: sizes[name] for name in (*new, DONE)}
    return {}


def _read_whole(folder: Folder, names: Mapping[str, int]) -> dict[str, bytes]:
    """Nothing, if a worker changes the trial meanwhile. The next pull brings it."""
    with suppress(FileNotFoundError):
        marker = {DONE: folder.read(DONE)} if DONE in names else {}
        files = {name: folder.read(name) for name in names if name != DONE}
        if all(folder.read(name) == content for name, content in marker.items()):
            return files | marker
    return {}


def _fingerprint(files: Mapping[str, bytes]) -> str:
    each = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hashlib.sha256(repr(each).encode()).hexdigest()
