"""Links into another environment what hfsweep declares that it needs, and nothing else.

It is as strict as installing them again, and takes seconds in place of minutes.
"""

import sys
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

target, waiting, seen = Path(sys.argv[1]), [("hfsweep", "")], set()
while waiting:
    if (needed := waiting.pop()) not in seen:
        seen.add(needed)
        for each in map(Requirement, distribution(needed[0]).requires or ()):
            if not each.marker or each.marker.evaluate({"extra": needed[1]}):
                waiting += [(canonicalize_name(each.name), extra) for extra in ("", *each.extras)]
for name in {name for name, _ in seen} - {"hfsweep"}:
    found = distribution(name)
    for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
        if not (target / top).exists():
            (target / top).symlink_to(found.locate_file(top))
