"""Which images a folder holds, and what its table or its subfolders say about each."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.meaning.labels import FILE_COLUMNS, PARTS, Labels, in_brief
from hfsweep.datasets.tables import SUFFIXES as TABLE_SUFFIXES
from hfsweep.datasets.tables import Rows, read_table

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
TABLES = ("labels.csv", "metadata.csv", "metadata.jsonl", "metadata.parquet")  # the first wins
FILES = "a column named `file` or `file_name`"
SPLITS = {word for word in PARTS if not word.isdecimal()}


@dataclass(frozen=True)
class Listing:
    paths: list[Path]
    labels: Labels
    places: list[str]  # where a table lists each, for a message


def list_images(folder: Path, table: Path | None, factors: Sequence[str] | None) -> Listing:
    every = sorted(p for p in folder.rglob("*") if not p.name.startswith(".") and p.is_file())
    files = [path for path in every if not _is_hidden(path.relative_to(folder))]
    images = [path for path in files if path.suffix.lower() in SUFFIXES]
    tables = {table: folder} if table else _tables_in(folder, files)
    notes, corrections = [], []
    if tables:
        paths, places, columns = _listed(folder, tables, files)
        listed = set(paths)
        if rest := [path for path in images if path.resolve() not in listed]:
            first = rest[0].relative_to(folder)
            notes.append(
                f"left out for want of a row in the table: {len(rest):,} images, such as {first}"
            )
    else:
        paths = [path for path in images if path.resolve().is_relative_to(folder)]
        if not paths:
            raise InputError(f"{folder} holds no images")
        places, columns = [""] * len(paths), _by_subfolder(folder, paths, notes)
        if any(path.suffix.lower() in SUFFIXES for path in {*every} - {*files}):
            corrections.append("images in hidden folders were part of it")
    if table is None and columns and not any(t.name.lower() == TABLES[0] for t in tables):
        corrections.append("its labels were not read")
    unread = [p.name for p in files if p.suffix.lower() in TABLE_SUFFIXES and p.parent == folder]
    if unread and not tables:
        notes.append(f"not read: {in_brief(unread)}; `labels` can name a table")
    with prefixed(next(iter(tables), folder)):
        labels = Labels.of_table(len(paths), columns, factors)
    labels = replace(
        labels, notes=(*notes, *labels.notes), corrections=(*corrections, *labels.corrections)
    )
    return Listing(paths, labels, places)


def _is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in relative.parts)


def _tables_in(folder: Path, files: list[Path]) -> dict[Path, Path]:
    """Each with the folder that its names start from: the top one, or one for each split."""
    for name in TABLES:
        found = {path: path.parent for path in files if path.name.lower() == name}
        if name != TABLES[0]:  # other tools' metadata need not be about the images
            found = {path: parent for path, parent in found.items() if _names_files(path)}
        if top := {path: parent for path, parent in found.items() if parent == folder}:
            return top
        if parts := {path: each for path, each in found.items() if each.name.casefold() in SPLITS}:
            return parts
    return {}


def _names_files(table: Path) -> bool:
    try:
        _read_labels(table)
    except InputError as error:
        return FILES not in str(error)
    return True


def _by_subfolder(folder: Path, paths: list[Path], notes: list[str]) -> dict[str, Array]:
    """Subfolders named train and test are the split, and each other level that varies is a factor."""
    parents = [path.relative_to(folder).parent.parts for path in paths]
    if len(depths := {len(parts) for parts in parents}) > 1:
        odd = paths[[len(parts) for parts in parents].index(min(depths))].relative_to(folder)
        notes.append(
            f"its subfolders are not taken for classes, as {odd} lies less deep than others"
        )
        return {}
    columns: dict[str, Array] = {}
    for level in zip(*parents, strict=True):
        names = np.array([unicodedata.normalize("NFC", name) for name in level], object)
        distinct = {name.casefold() for name in names}
        if len(distinct) > 1 and distinct <= SPLITS:
            columns["split"] = names
        elif 1 < len(distinct) < len(paths):
            count = len(columns.keys() - {"split"})
            columns["class" + f"{count + 1}" * bool(count)] = names
    return columns


def _listed(
    folder: Path, tables: dict[Path, Path], files: list[Path]
) -> tuple[list[Path], list[str], dict[str, Array]]:
    places: dict[Path, str] = {}
    parts: list[dict[str, Array]] = []
    finder = _Finder(folder, files)
    for table, base in tables.items():
        rows, key = _read_labels(table)
        for row, name in enumerate(rows.text(key)):
            try:
                path = finder.find(base, name)
            except InputError as error:
                raise rows.error(row, str(error)) from None
            if path in places:
                first = places[path].replace(f"{table}:", "line ").replace("line  ", "")
                raise rows.error(row, f"{name} is listed in {first} too")
            places[path] = rows.place(row)
        if "split" in rows.columns:
            _check_split_words(rows)
        parts.append({name: rows.labels(name) for name in rows.columns if name != key})
        if len(tables) > 1:
            parts[-1]["split"] = np.full(len(rows), base.name, object)
        if parts[-1].keys() != parts[0].keys():
            raise InputError(f"{table} and {next(iter(tables))} have different columns")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return list(places), list(places.values()), columns


def _check_split_words(rows: Rows) -> None:
    """Here, where a message can name the line."""
    for row, word in enumerate(rows.text("split")):
        if word.casefold().removesuffix(".0") not in PARTS:
            raise rows.error(row, f"split is {word!r}; it must be train, val or test")


def _read_labels(table: Path) -> tuple[Rows, str]:
    """With the name of its column of files."""

    def is_header(names: list[str]) -> bool:
        return any(name in FILE_COLUMNS for name in names)

    try:
        rows = read_table(table, is_header, FILES)
        return rows, next(name for name in FILE_COLUMNS if name in rows.columns)
    except InputError as error:
        if FILES not in str(error):
            raise
        rows = read_table(table, lambda names: False, None)
        for name in rows.columns:
            if rows.is_text(name) and Path(rows.labels(name)[0]).suffix in SUFFIXES:
                return rows, name
        raise


class _Finder:
    """macOS spells accents in file names otherwise than spreadsheets do, and Windows ignores case."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self._folder = folder
        self._by_path: dict[str, list[Path]] = defaultdict(list)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._by_path[_loosely(path)].append(path)
            for name in {path.name, path.stem} if path.suffix.lower() in SUFFIXES else ():
                self._by_name[_loosely(name)].append(path)

    def find(self, base: Path, name: str) -> Path:
        """A bare name may be that of one image in any subfolder, with or without its suffix."""
        path = base / name.replace("\\", "/").replace("\0", "")
        alike = self._by_path.get(_loosely(path)) or self._by_name.get(_loosely(name), [])
        if len(alike) > 1 and not path.is_file():
            raise InputError(f"{name} may be {alike[0]} or {alike[1]}; write its path")
        path = (alike[0] if len(alike) == 1 else path).resolve()
        if not path.is_relative_to(self._folder):
            raise InputError(f"{name} lies outside the folder")
        if not path.is_file():
            raise InputError(f"there is no image {name}")
        return path


def _loosely(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).casefold()
