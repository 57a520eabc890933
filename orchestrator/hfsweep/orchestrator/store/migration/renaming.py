"""Giving trials and searches new ids. The whole list is written down first, so a kill loses nothing."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.lease import Lease

FOLDER = "migration"
PENDING = "renaming.json"  # the list that is being worked through
ID = re.compile(rb"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")
TEXT = (".json", ".csv", ".md", ".html")


def rename(files: Files, new_ids: Mapping[str, str]) -> None:
    with Lease(Folder(files, "removal", set())).held(lambda holder: None):
        _work_through(files)
        files.write(PENDING, json.dumps(new_ids).encode())
        _work_through(files)


def finish_renaming(files: Files) -> None:
    """Of a process that was killed at it."""
    with suppress(FileNotFoundError):
        files.read(PENDING)
        rename(files, {})


def current_ids(files: Files) -> dict[str, str]:
    """Of all that was ever renamed, by its former id."""
    folder, found = Folder(files, FOLDER, set()), dict[str, str]()
    for name in (name for name in folder.names() if name.startswith("renamed-")):
        with suppress(Damaged):
            found |= folder.read_json(name)
    return found


def _work_through(files: Files) -> None:
    try:
        content = files.read(PENDING)
    except FileNotFoundError:
        return
    new_ids: dict[str, str] = json.loads(content)
    encoded = {old.encode(): new.encode() for old, new in new_ids.items()}

    def rewrite(path: str) -> None:
        with suppress(FileNotFoundError):
            before = files.read(path)
            if (after := ID.sub(lambda id: encoded.get(id[0], id[0]), before)) != before:
                files.write(path, after)

    if new_ids:
        files.write(f"{FOLDER}/renamed-{digest(new_ids)}.json", content)
        for kind in ("trials", "searches"):
            for old in files.list(kind) & new_ids.keys():
                rewrite(f"{kind}/{old}/trial.json")
                files.move_folder(f"{kind}/{old}", f"{kind}/{new_ids[old]}")
        for folder in ("sweeps", "searches"):
            for name in (name for name in files.sizes(folder) if name.endswith(TEXT)):
                rewrite(f"{folder}/{name}")
    files.remove(PENDING)
