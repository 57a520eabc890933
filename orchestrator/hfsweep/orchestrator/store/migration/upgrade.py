"""Bringing a store to the present format when it is opened.

Every step can be repeated, and the format's number is written last, so a kill loses nothing.
"""

import json
import logging
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.folder import Folder
from hfsweep.orchestrator.store.lease import holders
from hfsweep.orchestrator.store.migration import renaming
from hfsweep.orchestrator.store.migration.overlay import Overlay
from hfsweep.orchestrator.store.sweeps import MANIFEST, SweepRecord

log = logging.getLogger(__name__)
FORMAT, FORMAT_FILE = 2, "format.json"
ALIASES = "aliases"  # in format 1: the plug-ins that the store knew by a hash of their text
EARLIER_IDS = "earlier-ids"  # this file marks a store in which trials may have such ids
FOLDERS = (renaming.FOLDER, ALIASES)  # they go with a sweep into its archive
MOVED = {"hfsweep.datasets.files:DataFile": "hfsweep.datasets.sources.files:DataFile"}


def format_of(files: Files) -> int | None:
    """None for a store that is still empty."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return int(json.loads(files.read(FORMAT_FILE))["format"])
    return 1 if files.list("trials") or files.list("sweeps") else None  # repeating does no harm


def write_format(files: Files) -> None:
    files.write(FORMAT_FILE, json.dumps({"format": FORMAT}).encode())


def upgraded(files: Files, location: str, must_write: bool) -> Files:
    """The files to read it from. A store that may not be changed now is upgraded in memory alone."""
    sweeps = [Folder(files, f"sweeps/{name}", set()) for name in sorted(files.list("sweeps"))]
    try:
        for holder in (holder for sweep in sweeps for holder in holders(sweep).values()):
            raise BlockingIOError(f"{holder} is running a sweep in it with an earlier release")
        made = _upgrade(files, location)
    except OSError:
        if must_write:
            raise
        _upgrade(overlay := Overlay(files), location)
        return overlay.sealed()
    log.warning(
        "Upgraded the store %s to format %d. It has %d sweeps, and %d of them can now be "
        "opened by name for the first time. No trial or score was changed.",
        *(location, FORMAT, len(sweeps), made),
    )
    return files


def _upgrade(files: Files, location: str) -> int:
    from hfsweep.orchestrator.store.migration.first_manifest import from_report  # slow to import

    made = 0
    for name in files.list("sweeps"):
        folder = Folder(files, f"sweeps/{name}", set())
        if MANIFEST in folder.names():
            with suppress(ValueError, KeyError, TypeError):  # it is damaged, and a run replaces it
                folder.write(MANIFEST, upgraded_manifest(folder.read(MANIFEST)))
        elif manifest := from_report(record := SweepRecord(folder, unquote(name), location), files):
            record.save_manifest(manifest)
            folder.write(MANIFEST, upgraded_manifest(folder.read(MANIFEST)))
            made += 1
    note_earlier_ids(files)
    write_format(files)
    return made


def upgraded_manifest(content: bytes) -> bytes:
    manifest: dict[str, Any] = json.loads(content)
    for recipe in manifest["recipes"].values():
        recipe["target"][2] = [request[:4] for request in recipe["target"][2]]  # each had two keys
    for record in (dataset["record"] for dataset in manifest["datasets"].values()):
        record["type"] = MOVED.get(record["type"], record["type"])
    manifest["report"].setdefault("intervals", "percentile")  # as it was reported
    return json.dumps(manifest).encode()


def note_earlier_ids(files: Files) -> None:
    """Today's id of a trial on a user's data needs that data, so `adoption` finds it later."""
    files.write(f"{renaming.FOLDER}/{EARLIER_IDS}", b"")
