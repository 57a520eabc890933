"""A sweep, with the pilots that it is tuned on, as one tar file that opens in another store."""

import io
import json
import lzma
import re
import shutil
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from gzip import BadGzipFile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from hfsweep.core.errors import InputError
from hfsweep.datasets.prepared.cache import require_space
from hfsweep.orchestrator.spec import files as data_files
from hfsweep.orchestrator.spec.document import parse, to_yaml
from hfsweep.orchestrator.store import trials
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.folder import UNREADABLE
from hfsweep.orchestrator.store.migration import upgrade
from hfsweep.orchestrator.store.migration.upgrade import FORMAT, FORMAT_FILE
from hfsweep.orchestrator.store.outputs import Outputs
from hfsweep.orchestrator.store.removal import holdings
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.sweeps import (
    REPORT,
    SWEEP,
    is_same_run,
    sweep_to_bytes,
)

FILE = r"\w[\w.-]*"
MEMBER = re.compile(
    rf"{FORMAT_FILE}|(pilot/)*({SWEEP}|{upgrade.MANIFEST}|{REPORT}/{FILE})|(plugins|{'|'.join(upgrade.FOLDERS)})/{FILE}|(trials|searches)/[0-9a-f]+/{FILE}",
    re.ASCII,
)
# A user's file, or a file of their folder, under its fingerprint. No part is hidden, or leads up.
DATA = re.compile(r"data/[0-9a-f]{64}/(?!\.\.?(/|\Z))[^/\0]+(/[^./\0][^/\0]*)*")
PILOT = "pilot/"  # holds the record and report of the sweep that the one above is tuned on
MODES: dict[str, Literal["w", "w:gz", "w:bz2", "w:xz"]]
MODES = {".gz": "w:gz", ".tgz": "w:gz", ".bz2": "w:bz2", ".xz": "w:xz"}


def with_pilots(sweep: Sweep, store: Store) -> list[Sweep]:
    """The sweep, its pilot, that one's pilot and so on, as far as the store has them."""
    chain = [sweep]
    while (name := chain[-1].plan.tuned_on) and name not in (each.name for each in chain):
        if not (pilot := store.sweep(name).load()):
            break
        chain.append(pilot)
    return chain


def export_sweeps(
    chain: list[Sweep], store: Store, file: Path, force: bool, with_data: bool = False
) -> int:
    """Gives the number of trials. The file appears whole."""
    if file.suffix.lower() in (".zip", ".zst", ".7z"):
        raise InputError(
            f"{file}: an archive's name must end in .tar, .tar.gz, .tar.bz2 or .tar.xz."
        )
    chain = [*map(_with_fingerprints, chain)] if with_data else chain
    wanted = {key for sweep in chain for key in sweep.trials}
    for held in filter(None, (holdings(store.sweep(each.name), store) for each in chain)):
        wanted |= held.trials
    trial_ids = sorted(wanted & store.trial_ids())
    outputs = Outputs("export", store.identity.id, chain[0].name, force=force)
    with (
        outputs.writing(file) as partial,
        tarfile.open(partial, MODES.get(file.suffix.lower(), "w")) as archive,
    ):
        for path, key in _data_of(chain).items() if with_data else ():
            for name, each in data_files.contents(Path(path)).items():
                info = tarfile.TarInfo(f"data/{key}/{name}")
                info.size = each.stat().st_size
                with each.open("rb") as content_file:
                    archive.addfile(info, content_file)
        for name, content in _contents(chain, trial_ids, store):
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return len(trial_ids)


def _data_of(chain: list[Sweep]) -> dict[str, str]:
    return {path: key for sweep in chain for path, key in sweep.plan.files.items()}


def _with_fingerprints(sweep: Sweep) -> Sweep:
    """With its files where they are now. An earlier release kept no fingerprints of them."""
    found = data_files.relocated(parse(sweep.plan.spec, sweep.name), sweep.plan.files)
    spec = to_yaml(found.plain())
    keys = {path: data_files.fingerprint(Path(path)) for path in data_files.files_in(spec)}
    if missing := [path for path, key in keys.items() if not key]:
        raise InputError(f"{missing[0]} is no longer there. Put it back, or leave out --with-data.")
    return sweep.with_plan(spec=spec, files=keys)


def _contents(
    chain: list[Sweep], trial_ids: list[str], store: Store
) -> Iterator[tuple[str, bytes]]:
    for trial_id in trial_ids:
        if damaged := store.trial(trial_id).damaged_files():
            raise InputError(
                f"{damaged[0]} of trial {trial_id} is damaged. Run the sweep again to replace it, "
                "and then export it."
            )
    yield FORMAT_FILE, json.dumps({"format": FORMAT}).encode()
    for snapshot in {sweep.plan.plugins for sweep in chain if sweep.plan.plugins}:
        yield f"plugins/{snapshot}.zip", store.snapshot(snapshot).to_zip()
    paths = {f"trials/{key}" for key in trial_ids}
    paths |= {f"searches/{search.id}" for sweep in chain for _, search in sweep.plan.searches}
    paths |= {*upgrade.FOLDERS}
    for folder in map(store.folder, sorted(paths)):
        for name in sorted(folder.names()):
            if MEMBER.fullmatch(path := f"{folder.path}/{name}"):
                yield path, folder.read(name)
    # The sweep's own record comes last, so that a cut archive lacks it.
    for depth, sweep in reversed(list(enumerate(chain))):
        for name, content in store.sweep(sweep.name).report().items():
            yield f"{PILOT * depth}{REPORT}/{name}", content
        yield f"{PILOT * depth}{SWEEP}", sweep_to_bytes(sweep)


def import_sweeps(
    file: Path, store: Store, name: str | None, trust_plugins: bool, say: Callable[[str], None]
) -> list[Sweep]:
    """The sweep and its pilots, under the names that they got.

    Nothing is written until all of it is checked. What the store has of a finished trial stays.
    """
    with opened(file) as archive, ExitStack() as leases:
        folders = checked_members(archive, file)

        def read(folder: str) -> dict[str, bytes]:
            """In the archive's order, as going back in a compressed one means starting over."""
            members = folders.pop(folder, {}).items()
            return {key: archive.extractfile(m).read() for key, m in members}  # type: ignore[union-attr]

        top = read("")
        if (version := json.loads(top[FORMAT_FILE])["format"]) > FORMAT:
            raise InputError(
                f"{file} has a newer format than this release can read. Please upgrade hfsweep."
            )
        chain = [upgrade.sweep_among(top)]
        while (pilot := (PILOT * len(chain)).rstrip("/")) in folders:
            chain.append(upgrade.sweep_among(read(pilot)))
        reports = [read(f"{PILOT * depth}{REPORT}") for depth in range(len(chain))]
        for sweep in chain:
            check_ids(sweep, file)
        chain[0] = chain[0].with_plan(name=name or chain[0].name)
        if chain[0].name in (sweep.name for sweep in chain[1:]):
            raise InputError(
                f"the archive also holds this sweep's pilot, which is named {chain[0].name}. "
                "Choose another --name."
            )
        record = store.check(create=True).sweep(chain[0].name)
        present = record.load()
        if record.exists() and (not present or {*present.trials} != {*chain[0].trials}):
            raise InputError(
                f"the store already has another sweep named {record.name}. Import this one "
                "with another --name."
            )
        for each in {sweep.name for sweep in chain}:
            leases.enter_context(store.sweep(each).idle())
        leases.enter_context(store.removal_lease(lambda holder: None))
        _add_data(archive, folders.pop("data", {}), _data_of(chain), file)
        if version < upgrade.IDS_BY_CONTENT:
            upgrade.note_earlier_ids(store.files)
        # The sweeps' records come first, so that a killed import can be removed or repeated.
        for depth in reversed(range(len(chain))):
            sweep = chain[depth].with_plan(trusted=trust_plugins)
            if depth + 1 < len(chain):
                sweep = _with_pilot(sweep, chain[depth + 1].name)
            chain[depth] = _add_sweep(sweep, reports[depth], store, say)
        for path in [path for path in folders if not path.startswith(PILOT)]:
            add_files(path, read(path), store)
    return chain


def _add_data(
    archive: tarfile.TarFile,
    members: Mapping[str, tarfile.TarInfo],
    wanted: Mapping[str, str],
    file: Path,
) -> None:
    """Beside the other datasets, since a store may be remote. None appears before all are checked."""
    if not members:
        return
    tops = {"/".join(name.split("/")[:2]) for name in members}
    refusal = InputError(f"{file} holds other data than its sweep used, so it was not imported.")
    if tops - {f"{key}/{Path(path).name}" for path, key in wanted.items()}:
        raise refusal
    require_space(sum(member.size for member in members.values()), f"the data in {file}")
    (home := data_files.imported_folder("")).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home, prefix="partial-") as scratch:
        for name, member in members.items():
            (path := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as written:
                shutil.copyfileobj(archive.extractfile(member), written)  # type: ignore[arg-type]
        if any(data_files.fingerprint(Path(scratch, top)) != top.partition("/")[0] for top in tops):
            raise refusal
        for top in tops:
            if data_files.fingerprint(target := home / top) != target.parent.name:
                target.parent.mkdir(exist_ok=True)
                shutil.rmtree(target, ignore_errors=True)  # a damaged copy
                Path(scratch, top).replace(target)


def _with_pilot(sweep: Sweep, name: str) -> Sweep:
    if name == sweep.plan.tuned_on:
        return sweep
    spec = parse(sweep.plan.spec, sweep.name).plain() | {"tuned_on": name}
    return sweep.with_plan(spec=to_yaml(spec), tuned_on=name)


def _add_sweep(
    sweep: Sweep, report: Mapping[str, bytes], store: Store, say: Callable[[str], None]
) -> Sweep:
    """Of two versions of a sweep, the later has the name, and the earlier is kept under a dated one."""
    record = store.sweep(sweep.name)
    present = record.load()
    if present and present.plan.trusted and present.plan.plugins == sweep.plan.plugins:
        # Without plug-ins of its own, another spec could still name any function on this machine.
        is_known = sweep.plan.plugins or present.plan.spec == sweep.plan.spec
        sweep = sweep.with_plan(trusted=True) if is_known else sweep
    if record.exists() and not (present and is_same_run(present, sweep)):
        is_later = present and present.plan.provenance["time"] < sweep.plan.provenance["time"]
        if present and is_later and {*present.trials} == {*sweep.trials}:
            kept = store.keep_dated(present, record.report())
            say(f"The store's earlier {record.name} is kept as {kept.name}.")
        else:
            kept = store.keep_dated(sweep, report)
            say(f"The store keeps its own {record.name}; the archive's becomes {kept.name}.")
            return kept
    elif record.report() and not any(s.untrained for s in store.states(sweep.targets).values()):
        report = record.report()  # the archive adds nothing to it
    record.save(sweep)
    record.save_report(report)
    record.forget_status()
    return sweep


def add_files(path: str, files: Mapping[str, bytes], store: Store) -> None:
    """Two trainings of one trial can differ, so their files are never mixed. Markers come last."""
    folder = store.folder(path)
    present = folder.names()
    if path.startswith("trials/") and present:
        if trials.DONE not in files:
            if not (trials.FAILED in files and present < files.keys()):  # a killed copy of it
                return
        elif trials.DONE not in present:
            store.trial(path.partition("/")[2]).remove()  # an unfinished attempt
            present = set()
        elif folder.read(trials.DONE) != files[trials.DONE]:
            return
    for name in sorted(
        files.keys() - present, key=lambda n: (n in (trials.DONE, trials.FAILED), n)
    ):
        folder.write(name, files[name])


def check_ids(sweep: Sweep, file: Path) -> None:
    """They become paths."""
    candidates = [each for entry in sweep.plan.cells for each in entry.candidates]
    candidates += [each for choice in sweep.choices for each in choice.proposed]
    ids = [
        *sweep.trials,
        *sweep.former,
        *(key for c in candidates for key in c.trials.values()),
        *(search.id for _, search in sweep.plan.searches),
        sweep.plan.plugins or "0",
        *(key or "0" for key in sweep.plan.files.values()),
    ]
    ids += [request.key for each in candidates for request in each.requests]
    is_name = sweep.name.strip() and sweep.name.isprintable()
    if not is_name or not all(re.fullmatch("[0-9a-f]+", each) for each in ids):
        raise InputError(
            f"{file} has an invalid id or sweep name in it, so it was not imported. Export it "
            "again."
        )


def checked_members(archive: tarfile.TarFile, file: Path) -> dict[str, dict[str, tarfile.TarInfo]]:
    """By folder, then by name."""
    folders: dict[str, dict[str, tarfile.TarInfo]] = {}
    for member in archive:
        path = member.name.removeprefix("./")
        if member.isdir() and ".." not in path and not path.startswith("/"):
            continue
        is_data = DATA.fullmatch(path)
        if not (member.isreg() and not member.issparse() and (is_data or MEMBER.fullmatch(path))):
            raise InputError(
                f"{file} holds {member.name!r}, which is no plain file of a sweep, so it was not "
                "imported. Export it again."
            )
        folder, _, name = path.partition("/") if is_data else path.rpartition("/")
        folders.setdefault(folder, {})[name] = member
    return folders


@contextmanager
def opened(file: Path) -> Iterator[tarfile.TarFile]:
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    try:
        with tarfile.open(file) as archive:
            yield archive
    except InputError:
        raise
    except (*UNREADABLE, tarfile.TarError, IndexError, BadGzipFile, lzma.LZMAError):
        raise InputError(
            f"{file} is not a whole archive from `hfsweep export`. Copy or export it again."
        ) from None
