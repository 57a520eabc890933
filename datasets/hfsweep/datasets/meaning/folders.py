"""Which images a folder holds, and what its table, its subfolders or their names say about each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.formats.files import TABLES, format_of
from hfsweep.datasets.formats.images import as_counted, files_below, is_image_name
from hfsweep.datasets.meaning.labels import PARTS, Columns, in_brief
from hfsweep.datasets.meaning.masks import without_masks
from hfsweep.datasets.meaning.names import FILE_COLUMNS, Finder
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.meaning.tables import read_labels

OWN_TABLES = ("labels.csv", "metadata.csv", "metadata.jsonl", "metadata.parquet")  # the first wins
SPLITS = {word for word in PARTS if not word.isdecimal()}


class NamesNoFiles(InputError):
    """A table has no column of images."""


@dataclass(frozen=True)
class Listing:
    paths: list[str]  # within the folder
    columns: Columns


def list_images(folder: Path, reading: Reading, notes: list[str]) -> Listing:
    table, pattern, sheet = reading.labels, reading.names, reading.labels_sheet
    files = [path.relative_to(folder).as_posix() for path in files_below(folder)]
    if broken := [name for name in files if not (folder / name).exists()]:
        notes.append(f"left out, as their links lead nowhere: {_counted(broken, 'files')}")
    files = [name for name in files if name not in {*broken}] if broken else files
    images, rest = ([n for n in files if is_image_name(n) == wanted] for wanted in (True, False))
    if not images:
        raise InputError(
            f"{folder} holds no images, Parquet files or 10x matrix. If one file or folder in it has "
            "all your rows, give its path; if they are spread over several tables, join those first"
        )
    if reading.time and not reading.time_column:
        images.sort(key=as_counted)
    tables = [(table, "")] if table else []
    listing = _listed(folder, tables, images, notes, sheet) if table else None
    for name in OWN_TABLES if listing is None else ():
        found = {str(path.parent): path for path in map(Path, rest) if path.name.lower() == name}
        bases = ["."] if "." in found else [b for b in found if Path(b).name.casefold() in SPLITS]
        try:
            if bases:
                tables = [(folder / found[base], base) for base in bases]
                listing = _listed(folder, tables, images, notes)
                break
        except NamesNoFiles:
            tables = []
            if name == OWN_TABLES[0]:  # other tools' metadata need not be about the images
                raise
    read = {path.resolve() for path, _ in tables}
    if unread := [name for name in rest if (folder / name).resolve() not in read]:
        are_tables = any(format_of(Path(name)) in TABLES for name in unread)
        hint = "; `labels` can name a table" if are_tables else ""
        notes.append(f"not read: {in_brief(unread)}{hint}")
    # A table says what the samples are, and a pattern has the first say.
    if not (listing or pattern):
        images = without_masks(folder, images, reading.masks, notes)
    listing = listing or _by_subfolder(images, notes, with_classes=not pattern)
    if not pattern:
        return listing
    listing = _by_pattern(listing, pattern, notes)
    kept = without_masks(folder, listing.paths, reading.masks, notes)
    return Listing(kept, listing.columns.take(np.flatnonzero(np.isin(listing.paths, kept))))


def _counted(names: Sequence[str], kind: str = "images") -> str:
    return f"{len(names):,} {kind}, such as {names[0]}"


def _by_subfolder(paths: list[str], notes: list[str], with_classes: bool) -> Listing:
    """Subfolders named train and test are the split, and each other level that varies is a factor."""
    parents, columns = [PurePosixPath(path).parent.parts for path in paths], {}
    for level in range(min(map(len, parents))):
        words = {parts[level].casefold() for parts in parents}
        if len(words) > 1 and words <= SPLITS:
            columns["split"] = [parts[level] for parts in parents]
            parents = [(*parts[:level], *parts[level + 1 :]) for parts in parents]
            break
    depth = max(map(len, parents))
    # A competition's test images have no labels, and so lie less deep.
    trained = [PARTS[word.casefold()] == PARTS["train"] for word in columns.get("split", ())]
    flat = [row for row, parts in enumerate(parents) if len(parts) < depth]
    odd = [row for row in flat if not trained or trained[row]]
    if odd and with_classes:
        notes.append(
            "its subfolders are not taken for classes, "
            f"because {paths[odd[0]]} is in fewer subfolders than other images"
        )
    for level in range(depth if with_classes and not odd else 0):
        names = [parts[level] if len(parts) == depth else "" for parts in parents]
        if 1 < len({*names} - {""}) < len(paths):
            count = len(columns.keys() - {"split"})
            columns[f"class{count + 1}" if count else "class"] = names
    typed = {
        name: Column(name, pa.array(cells), paths.__getitem__, may_mix=True)
        for name, cells in columns.items()
    }
    return Listing(paths, Columns(len(paths), typed))


def _by_pattern(listing: Listing, pattern: str, notes: list[str]) -> Listing:
    pieces = re.split(r"\{([^{}]*)\}", pattern)
    names = pieces[1::2]
    if not any(names) or len({*filter(None, names)}) < len([*filter(None, names)]):
        raise InputError(
            f"`names` needs each factor once in braces, as in obj{{object}}.png, not {pattern}"
        )
    ending = "" if is_image_name(pattern) else r"\.\w+"
    body = "([^/]+?)".join(map(re.escape, pieces[::2]))
    regex = re.compile(f"(?:.*/)?{body}{ending}", re.IGNORECASE)
    matches = [regex.fullmatch(path) for path in listing.paths]
    rows = np.flatnonzero([bool(match) for match in matches])
    if not len(rows):
        raise InputError(f"no image is named like {pattern}; the first is {listing.paths[0]}")
    if unlike := [path for path, match in zip(listing.paths, matches, strict=True) if not match]:
        notes.append(f"left out, as they are not named like {pattern}: {_counted(unlike)}")
    paths, columns = [listing.paths[row] for row in rows], listing.columns.take(rows)
    cells = zip(*(match.groups() for match in matches if match), strict=True)
    found = {
        name: Column(name, pa.array(each), paths.__getitem__, may_mix=True)
        for name, each in zip(names, cells, strict=True)
        if name
    }
    return Listing(paths, replace(columns, offered=columns.offered | found))


def _listed(
    folder: Path,
    tables: list[tuple[Path, str]],
    images: list[str],
    notes: list[str],
    sheet: str | None = None,
) -> Listing:
    """Each table comes with the subfolder that its names start from."""
    paths: list[str] = []
    parts: list[dict[str, Column]] = []
    for table, base in tables:
        columns = read_labels(
            table, lambda names: bool({*names} & {*FILE_COLUMNS}), notes, None, sheet
        )
        part, files = dict(columns.offered), _column_of_files(table, columns)
        inside = [path for path in images if base in ("", ".") or path.startswith(f"{base}/")]
        finder, first_rows = Finder(inside), dict[int, int]()
        for row, name in enumerate(files.text()):
            if ".." in PurePosixPath(name.replace("\\", "/")).parts:
                raise files.error(
                    row, f"{name} lies outside the folder; write its path from within it"
                )
            try:
                found = finder.find(name)
            except InputError as error:
                raise files.error(row, str(error)) from None
            if found < 0:
                raise InputError(
                    f"{files.place(row)}: there is no image {name} in {folder}; correct or remove this row"
                )
            if (first := first_rows.setdefault(found, row)) != row:
                raise files.error(
                    row, f"{name} is listed in {files.place(first)} too; keep one of the rows"
                )
            paths.append(inside[found])
        part.pop(files.name, None)
        if len(tables) > 1:
            part["split"] = Column.of("split", np.full(columns.rows, Path(base).name))
        parts.append(part)
        if part.keys() != parts[0].keys():
            raise InputError(
                f"{table} and {tables[0][0]} have different columns; give both the same ones"
            )
    if rest := sorted({*images} - {*paths}):
        notes.append(f"left out, as the table has no row for them: {_counted(rest)}")
    joined = parts[0]
    if len(parts) > 1:
        cells = {name: np.concatenate([part[name].text() for part in parts]) for name in parts[0]}
        joined = {
            name: replace(parts[0][name], cells=pa.array(each), place=paths.__getitem__)
            for name, each in cells.items()
        }
    return Listing(paths, Columns(len(paths), joined))


def _column_of_files(table: Path, columns: Columns) -> Column:
    by_name = {name.casefold(): column for name, column in columns.every.items()}
    named = (by_name[name] for name in FILE_COLUMNS if name in by_name)
    seen = (each for each in columns.every.values() if is_image_name(each.text()[0]))
    if (found := next(named, None)) is None and (found := next(seen, None)) is None:
        raise NamesNoFiles(
            f"{table}: found no header row with a column named `file` or `file_name`; "
            "add one that names each row's image"
        )
    return found
