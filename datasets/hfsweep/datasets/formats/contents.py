"""What every adapter gives."""

from dataclasses import dataclass, field

from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.table import Table


@dataclass(frozen=True)
class Contents:
    arrays: dict[str, StoredArray] = field(default_factory=dict)
    table: Table | None = None  # beside arrays, it has a row for each of theirs
    notes: tuple[str, ...] = ()
