"""Bringing a store to the present format when it is opened.

Every step can be repeated, and the format's number is written last, so a kill loses nothing.
"""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.folder import Folder
from hfsweep.orchestrator.store.lease import holders
from hfsweep.orchestrator.store.migration import manifests, renaming, steps
from hfsweep.orchestrator.store.migration.overlay import Overlay
from hfsweep.orchestrator.store.sweeps import SWEEP, SweepRecord, sweep_from_bytes

log = logging.getLogger(__name__)
FORMAT, FORMAT_FILE = 3, "format.json"
IDS_BY_CONTENT = 2  # the first format whose trials' ids are today's
MANIFEST = "manifest.json"  # a sweep's record in formats 1 and 2
ALIASES = "aliases"  # in format 1: the plug-ins that the store knew by a hash of their text
EARLIER_IDS = "earlier-ids"  # this file marks a store in which trials may have such ids
FOLDERS = (renaming.FOLDER, ALIASES)  # they go with a sweep into its archive


def format_of(files: Files) -> int | None:
    """None for a store that is still empty."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return int(json.loads(files.read(FORMAT_FILE))["format"])
    return 1 if files.list("trials") or files.list("sweeps") else None  # repeating does no harm


def write_format(files: Files) -> None:
    files.write(FORMAT_FILE, json.dumps({"format": FORMAT}).encode())


def upgraded(files: Files, location: str, must_write: bool) -> Files:
    """The files to read it from. A store that may not be changed now is upgraded in memory alone."""

    def step(files: Files) -> None:
        if format_of(files) == FORMAT:
            return
        if isinstance(files, Overlay):
            _upgrade(files, location)
            return
        sweeps = [Folder(files, f"sweeps/{name}", set()) for name in sorted(files.list("sweeps"))]
        for holder in (holder for sweep in sweeps for holder in holders(sweep).values()):
            raise BlockingIOError(f"{holder} is running a sweep in it with an earlier release")
        log.warning(
            "Upgraded the store %s to format %d. It has %d sweeps, and %d of them can now be "
            "opened by name for the first time. No trial or score was changed.",
            *(location, FORMAT, len(sweeps), _upgrade(files, location)),
        )

    return steps.taken(step, files, must_write)


def _upgrade(files: Files, location: str) -> int:
    from hfsweep.orchestrator.store.migration.first_manifest import from_report  # slow to import

    made = 0
    for name in files.list("sweeps"):
        folder = Folder(files, f"sweeps/{name}", set())
        record = SweepRecord(folder, unquote(name), location)
        if MANIFEST in folder.names():
            content = folder.read(MANIFEST)
            with suppress(
                ValueError, KeyError, TypeError
            ):  # it is damaged, and a run makes a record
                record.save(manifests.sweep_of(content))
                folder.remove(MANIFEST)
        elif SWEEP not in folder.names() and (manifest := from_report(record, files)):
            record.save(manifests.sweep_of(manifest))
            made += 1
    if (format_of(files) or FORMAT) < IDS_BY_CONTENT:
        note_earlier_ids(files)
    write_format(files)
    return made


def sweep_among(files: Mapping[str, bytes]) -> Sweep:
    """Of an archive's folder, in any format."""
    return sweep_from_bytes(files[SWEEP]) if SWEEP in files else manifests.sweep_of(files[MANIFEST])


def note_earlier_ids(files: Files) -> None:
    """Today's id of a trial on a user's data needs that data, so `adoption` finds it later."""
    files.write(f"{renaming.FOLDER}/{EARLIER_IDS}", b"")
