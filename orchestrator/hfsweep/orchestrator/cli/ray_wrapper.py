"""`ray submit SPEC`. Ray has no hook for this, and a console script of ours named `ray` would
overwrite its own, so a wrapper goes first on PATH from a folder of its own."""

import hashlib
import os
import re
import sys
import sysconfig
from pathlib import Path
from shlex import quote

from platformdirs import user_cache_path

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.spec.document import MAX_BYTES, read_document

SCRIPTS = Path(sysconfig.get_path("scripts"))
HEADER = "#!/bin/sh\n# Written by `hfsweep shell-init`."
WRAPPER = f"""\
{HEADER}
if [ "$1" = submit ]; then
    exec {quote(sys.executable)} -P -m {__spec__.name} "$@"
fi
exec {quote(str(SCRIPTS / "ray"))} "$@"
"""


def install(folder: Path | None) -> str:
    """Write the wrapper, and give the shell command that puts it first on PATH."""
    environment = hashlib.sha256(WRAPPER.encode()).hexdigest()[:12]
    folder = (folder or user_cache_path("hfsweep") / "bin" / environment).absolute()
    if (folder / "ray").exists() and not (folder / "ray").read_bytes().startswith(HEADER.encode()):
        raise InputError(
            f"{folder} holds Ray's own command, or another `ray`; choose another folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ray").write_text(WRAPPER)
    (folder / "ray").chmod(0o755)
    return f'export PATH={quote(str(folder))}:"$PATH"'


def is_sweep(path: Path) -> bool:
    try:
        return bool({"sweep", "extends"} & {key.lower() for key in read_document(path).entries()})
    except InputError:  # a broken spec should get our message, not Ray's
        with path.open("rb") as file:
            return bool(re.search(rb"(?im)^\W{0,3}sweep\s*:", file.read(MAX_BYTES)))


if __name__ == "__main__":
    first_file = next(
        (Path(argument) for argument in sys.argv[2:] if os.path.isfile(argument)), None
    )
    program = SCRIPTS / ("hfsweep" if first_file and is_sweep(first_file) else "ray")
    os.execv(program, [str(program), *sys.argv[1:]])
