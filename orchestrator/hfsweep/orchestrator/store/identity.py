"""What tells one store from every other, so that it can mark what it writes elsewhere."""

import json
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.lease import Lease

FILE = "store.json"


@dataclass(frozen=True)
class Identity:
    id: str
    location: str  # where the store was last used
    unmarked_sweeps: list[str]  # older than the identity, so their MLflow runs may lack its mark
    copied_from: list[str]  # the ids of the stores that it is a copy of


def identity_of(folder: Folder, location: str, sweeps: Callable[[], list[str]]) -> Identity:
    """A store that has moved keeps its identity. A copy gets its own, if it can see the original."""
    if (found := _read(folder)) and found.location == location:
        return found
    with Lease(folder).held(lambda holder: None):  # two first runs must agree
        if not (found := _read(folder)):
            found = Identity(uuid.uuid4().hex, location, sweeps(), [])
        elif _is_copy(found, location, folder):
            found = Identity(uuid.uuid4().hex, location, [], [*found.copied_from, found.id])
        found = replace(found, location=location)
        folder.write_json(FILE, asdict(found))
    return found


def _read(folder: Folder) -> Identity | None:
    with suppress(FileNotFoundError, Damaged):
        return folder.parse(FILE, _parse)
    return None


def _parse(content: bytes) -> Identity:
    return Identity(**json.loads(content))


def _is_copy(identity: Identity, location: str, folder: Folder) -> bool:
    with suppress(OSError, ValueError, TypeError):  # no store is there any more
        original = _parse(Path(identity.location, folder.path, FILE).read_bytes())
        is_alias = os.path.exists(location) and os.path.samefile(identity.location, location)
        return original.id == identity.id and not is_alias
    return False
