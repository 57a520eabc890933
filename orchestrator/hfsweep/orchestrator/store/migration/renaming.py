"""Giving trials and searches new ids. The whole list is written down first, so a kill loses nothing."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.migration import steps

FOLDER = "migration"
PENDING = "renaming.json"  # the list that is being worked through
ID = re.compile(rb"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")
TEXT = (".json", ".csv", ".md", ".html")


def rename(files: Files, new_ids: Mapping[str, str]) -> None:
    """Within a step of the migration."""
    _work_through(files)
    files.write(PENDING, json.dumps(new_ids).encode())
    _work_through(files)


def finished(files: Files, must_write: bool = False) -> Files:
    """The files, once a renaming that another process began or was killed at is done."""
    try:
        files.read(PENDING)
    except FileNotFoundError:
        return files
    return steps.taken(_work_through, files, must_write)


def with_new_ids(content: bytes, new_ids: Mapping[str, str]) -> bytes:
    return ID.sub(lambda found: new_ids.get(old := found[0].decode(), old).encode(), content)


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

    def rewrite(path: str) -> None:
        with suppress(FileNotFoundError):
            before = files.read(path)
            if (after := with_new_ids(before, new_ids)) != before:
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
