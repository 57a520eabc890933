"""A sweep as one tar file, which opens in another store."""

import io
import json
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.store import trials
from hfsweep.orchestrator.store.removal import holdings
from hfsweep.orchestrator.store.store import FORMAT, FORMAT_FILE, Store
from hfsweep.orchestrator.store.sweeps import (
    MANIFEST,
    REPORT,
    manifest_from_bytes,
    manifest_to_bytes,
)

FILE = r"\w[\w.-]*"
MEMBER = re.compile(
    rf"{FORMAT_FILE}|{MANIFEST}|{REPORT}/{FILE}|(plugins|aliases)/{FILE}|(trials|searches)/[0-9a-f]+/{FILE}",
    re.ASCII,
)


def export_sweep(manifest: Manifest, store: Store, file: Path) -> int:
    """Gives the number of trials. The file appears whole."""
    record = store.sweep(manifest.name)
    held = holdings(record, store)
    trial_ids = sorted({*manifest.trials, *(held.trials if held else ())} & store.trial_ids())
    partial = file.with_name(f"{file.name}.partial")
    try:
        with tarfile.open(partial, "w") as archive:

            def add(name: str, content: bytes) -> None:
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))

            add(FORMAT_FILE, json.dumps({"format": FORMAT}).encode())
            for name, content in record.report().items():
                add(f"{REPORT}/{name}", content)
            if manifest.plugins:
                add(f"plugins/{manifest.plugins}.zip", store.snapshot(manifest.plugins).to_zip())
            for trial_id in trial_ids:
                if damaged := store.trial(trial_id).damaged_files():
                    raise InputError(
                        f"{damaged[0]} of trial {trial_id} is damaged; run the sweep first"
                    )
            paths = [f"trials/{key}" for key in trial_ids] + [
                f"searches/{s.id}" for s in manifest.searches
            ]
            for folder in map(store.folder, [*paths, *["aliases"] * bool(manifest.plugin_files)]):
                for name in sorted(folder.names()):
                    if not name.startswith("partial-"):
                        add(f"{folder.path}/{name}", folder.read(name))
            add(MANIFEST, manifest_to_bytes(manifest))  # last, so that a cut archive lacks it
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    return len(trial_ids)


def import_sweep(file: Path, store: Store, name: str | None, trust_plugins: bool) -> Manifest:
    """Nothing is written until all of it is checked. What the store has of a trial stays as it is."""
    with _opened(file) as archive:
        members = _checked_members(archive, file)

        def read(path: str) -> bytes:
            return archive.extractfile(members[path]).read()  # type: ignore[union-attr]

        if json.loads(read(FORMAT_FILE))["format"] != FORMAT:
            raise InputError(f"{file} has a newer format; upgrade hfsweep")
        manifest = manifest_from_bytes(read(MANIFEST))
        _check_ids(manifest, file)
        record = store.check(create=True).sweep(name or manifest.name)
        present = record.manifest()
        if record.exists() and (not present or present.trials != manifest.trials):
            raise InputError(
                f"the store has another sweep named {record.name}; give this one --name"
            )
        trusted = trust_plugins or bool(
            present and present.trusted and present.plugins == manifest.plugins
        )
        manifest = replace(manifest, name=record.name, trusted=trusted)
        folders: dict[str, list[str]] = {}
        for path in members:
            folders.setdefault(path.rpartition("/")[0], []).append(path.rpartition("/")[2])
        with store.removal_lease(lambda holder: None):
            record.save_manifest(
                manifest
            )  # first, so that a killed import can be removed or repeated
            record.save_report({each: read(f"{REPORT}/{each}") for each in folders.pop(REPORT, [])})
            for path, names in folders.items():
                folder = store.folder(path)
                wanted = _lacking(path, names, folder.names()) if path else []
                if path.startswith("trials/") and trials.DONE in wanted:
                    store.trial(path.partition("/")[2]).remove()  # an unfinished attempt
                for each in wanted:
                    folder.write(each, read(f"{path}/{each}"))
    return manifest


def _lacking(path: str, offered: list[str], present: set[str]) -> list[str]:
    """Two trainings of one trial can differ, so their files are never mixed. Markers come last."""
    if not path.startswith("trials/"):
        return [name for name in offered if name not in present]
    if trials.DONE in present or (present and trials.DONE not in offered):
        return []
    return sorted(offered, key=lambda name: name in (trials.DONE, trials.FAILED))


def _check_ids(manifest: Manifest, file: Path) -> None:
    """They become paths."""
    ids = [*manifest.trials, *(search.id for search in manifest.searches), manifest.plugins or "0"]
    ids += [
        request.key for recipe in manifest.recipes.values() for request in recipe.target.requests
    ]
    if not manifest.name.strip() or not all(re.fullmatch("[0-9a-f]+", each) for each in ids):
        raise InputError(f"{file} names something that is no id")


def _checked_members(archive: tarfile.TarFile, file: Path) -> dict[str, tarfile.TarInfo]:
    members = {}
    for member in archive:
        path = member.name.removeprefix("./")
        if member.isdir() and ".." not in path and not path.startswith("/"):
            continue
        if not (member.isreg() and not member.issparse() and MEMBER.fullmatch(path)):
            raise InputError(f"{file} holds {member.name!r}, which is no plain file of a sweep")
        members[path] = member
    return members


@contextmanager
def _opened(file: Path) -> Iterator[tarfile.TarFile]:
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    try:
        with tarfile.open(file) as archive:
            yield archive
    except InputError:
        raise
    except (tarfile.TarError, EOFError, KeyError, ValueError, TypeError, IndexError, zlib.error):
        raise InputError(f"{file} is not a whole archive from `hfsweep export`") from None
