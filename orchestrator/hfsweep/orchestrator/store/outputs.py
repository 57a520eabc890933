"""Files at paths that a user names. hfsweep replaces only what it wrote there for the same purpose.

It keeps a checksum of each such file in the user's cache folder, so it also notices an edit.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.orchestrator.store.partials import partial_of, remove_abandoned


class Outputs:
    def __init__(self, *purpose: str, force: bool = False, option: str = "--force") -> None:
        """With `force`, any file is replaced. `option` is what the user types for that."""
        self._ledger = user_cache_path("hfsweep") / "written" / digest(purpose)
        self._force, self._option = force, option

    def require_free(self, *paths: Path) -> None:
        taken = [path for path in paths if path.exists()]
        for path in taken:
            if not path.is_file():
                raise InputError(f"{path} is a folder or a device. Give the path of a file.")
        marks = {} if self._force else {str(path): _mark(path) for path in taken}
        ours = self._ledger.read_text().split() if marks and self._ledger.exists() else []
        if others := [path for path, mark in marks.items() if mark not in ours]:
            raise InputError(
                f"this would replace {', '.join(others)}, which hfsweep did not write for "
                "this purpose, or which has been edited since. Choose another path, or pass "
                f"{self._option} to replace it."
            )

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """A temporary path with the same suffix, whose file then appears whole at `path`."""
        self.require_free(path)
        target = path.resolve()
        remove_abandoned(target.parent)
        with partial_of(target, path.suffix) as partial:
            yield partial
            self.require_free(path)  # writing may have taken minutes
            with suppress(OSError):  # without the note, the next write only needs `force`
                self._ledger.parent.mkdir(parents=True, exist_ok=True)
                with self._ledger.open("a") as ledger:
                    ledger.write(f"{_mark(partial, path.name)}\n")

    def write_all(self, folder: Path, files: Mapping[str, bytes]) -> None:
        """Nothing is written if one of the files may not be."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give the path of a folder.")
        self.require_free(*(folder / name for name in files))
        for name, content in files.items():
            with self.writing(folder / name) as partial:
                partial.write_bytes(content)


def _mark(file: Path, name: str = "") -> str:
    with file.open("rb") as content:
        return digest([name or file.name, hashlib.file_digest(content, "sha256").hexdigest()])
