"""The user's files that a spec names, and where they are on another machine."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from hfsweep.core.hashing import digest
from hfsweep.datasets.formats.images import files_below
from hfsweep.datasets.prepared.cache import data_home
from hfsweep.datasets.prepared.checksums import checksum, checksum_of_all
from hfsweep.orchestrator.spec.document import Item, parse

KEYS = ("dataset", "labels", "codes", "features")


def contents(path: Path) -> dict[str, Path]:
    """A file, or a folder's files, by their names from the folder above."""
    files = filter(Path.is_file, files_below(path)) if path.is_dir() else [path]
    return {file.relative_to(path.parent).as_posix(): file for file in files}


def fingerprint(path: Path) -> str:
    """A file's SHA-256, or a hash of the names and bytes in a folder. Empty if there is neither."""
    if not path.is_dir():
        return checksum(path).removeprefix("sha256:") if path.is_file() else ""
    files = dict(sorted(contents(path).items()))
    return digest(
        [[name.partition("/")[2] for name in files], checksum_of_all([*files.values()])], 64
    )


def imported_folder(key: str) -> Path:
    """Where an archive's file or folder of this fingerprint is put."""
    return data_home() / "imported" / key


def files_in(spec: str) -> list[str]:
    """Of a stored spec, whose paths are absolute. A table within a folder goes with that folder."""
    found: list[Path] = []

    def note(item: Item) -> Item:
        found.append(Path(item.text))
        return item

    _with_files(parse(spec, "spec"), note)
    outer = (path for path in found if not any(other in path.parents for other in found))
    return list(dict.fromkeys(map(str, outer)))


def relocated(document: Item, files: Mapping[str, str]) -> Item:
    """With each of these files where this machine has it. `files` has their fingerprints."""

    def relocate(item: Item) -> Item:
        named = Path(item.text)
        if not (path := next((Path(each) for each in files if named.is_relative_to(each)), None)):
            return item
        key = files[str(path)]
        places = [
            path,
            *(folder / path.name for folder in (imported_folder(key), Path.cwd(), data_home())),
        ]
        if not (found := next((place for place in places if fingerprint(place) == key), None)):
            other = next((f" {place} has other content." for place in places if place.exists()), "")
            raise item.error(
                f"the sweep needs {path.name}, which was at {path} and has the fingerprint {key}."
                f"{other} Put it in this folder or in {data_home()}, or import an archive that was "
                "made with `hfsweep export --with-data`."
            )
        text = str(found / named.relative_to(path))
        return replace(item, value=text, text=text)

    return _with_files(document, relocate)


def _with_files(item: Item, change: Callable[[Item], Item], key: str = "") -> Item:
    if isinstance(item.value, dict):  # under `codes`, the keys are the names of datasets
        inner = {
            name: _with_files(each, change, key if key == "codes" else name.lower())
            for name, each in item.value.items()
        }
        return replace(item, value=inner)
    if isinstance(item.value, list):
        return replace(item, value=[_with_files(each, change, key) for each in item.value])
    return change(item) if key in KEYS and Path(item.text).is_absolute() else item
