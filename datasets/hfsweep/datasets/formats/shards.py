"""A folder of Parquet files that are the parts of one table, and what their paths say of their rows."""

import re
from pathlib import Path
from urllib.parse import unquote

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats.images import as_counted

SUFFIXES = ".parquet", ".pq"
NUMBERED = re.compile(r"(.*)-(\d{5})-of-(\d{5})")  # as Hugging Face names them
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
Parts = dict[Path, dict[str, str | None]]  # each file, and the columns that its path gives


def files_in(folder: Path, files: list[Path]) -> list[Path]:
    """Spark's own files and folders begin with an underscore."""
    return [
        file
        for file in files
        if file.suffix.lower() in SUFFIXES
        if not any(part.startswith("_") for part in file.relative_to(folder).parts)
    ]


def parts_of(folder: Path, files: list[Path]) -> Parts:
    """In their order: the training rows first, and part-2 before part-10."""
    if (folder / "_delta_log").exists():
        raise InputError("it is a Delta table, whose files keep deleted rows; export it to Parquet")
    names = {file: file.relative_to(folder) for file in files_in(folder, files)}
    _require_one_table(list(names.values()))
    parts: Parts = {file: _partition(name) for file, name in names.items()}
    splits = {file: _split(name) for file, name in names.items()}
    if len({*splits.values()}) > 1:
        if odd := [names[file] for file, split in splits.items() if not split]:
            raise InputError(
                f"{odd[0]} is not named train, validation or test, as the other files are; "
                "begin its name with one of those"
            )
        parts = {file: {"split": splits[file]} | columns for file, columns in parts.items()}

    def rank(file: Path) -> tuple[int, list[str | int]]:
        return ["", *SPLITS.values()].index(splits[file]), as_counted(names[file].as_posix())

    return {file: parts[file] for file in sorted(parts, key=rank)}


def is_one_of_several(file: Path) -> bool:
    if numbered := NUMBERED.match(file.name):
        return int(numbered[3]) > 1
    return bool(re.match(r"part[-.]\d", file.name)) or "=" in file.parent.name


def _require_one_table(names: list[Path]) -> None:
    places = {
        tuple(part for part in name.parent.parts if "=" not in part and part.lower() not in SPLITS)
        for name in names
    }
    if len(places) > 1:
        first, second = (Path(*place) for place in sorted(places)[:2])
        raise InputError(
            f"it has Parquet files in both {first}/ and {second}/. If those are parts of one table, "
            "move them into one folder, or name the folders like site=a; if not, give the path of one"
        )
    numbered = [found for name in names if (found := NUMBERED.match(name.as_posix()))]
    for stem, total in sorted({(found[1], found[3]) for found in numbered}):
        count = sum((found[1], found[3]) == (stem, total) for found in numbered)
        if count < int(total):
            raise InputError(
                f"it has only {count} of the {int(total)} files {stem}-*; add the others, or take "
                f"`-of-{total}` out of the names if these are all that you want"
            )


def _partition(name: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in name.parent.parts if "=" in part)
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _split(name: Path) -> str:
    """A folder's name or a word of the file's; `train_test` is neither."""
    for words in (map(str.lower, name.parent.parts), re.findall("[a-z]+", name.stem.lower())):
        if len(found := {SPLITS[word] for word in words if word in SPLITS}) == 1:
            return found.pop()
    return ""
