"""CSV files and their kin. PyArrow parses them; the top rows show the header and the separator."""

import bz2
import csv
import gzip
import io
import lzma
import shutil
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from hfsweep.core.errors import InputError
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.numerals import evident_mark, is_number
from hfsweep.datasets.formats.table import Hints, read_table, tidy_names

HEADER_WITHIN = 50  # rows
BLOCK_BYTES = 4 << 20
Row = tuple[int, list[str]]  # a line's number, and its cells


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(
                f"it holds {len(names)} files; unpack it, and name the one that has all your rows, "
                "or else join its tables first"
            )
        return archive.open(names[0])


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": pa.input_stream,
}


class Text(NamedTuple):
    path: Path
    name: str  # in messages
    separators: str  # those that it may have


class Layout(NamedTuple):
    line: int  # of the header
    separator: str
    names: list[str]
    below: list[list[str]]  # the first rows
    is_short: bool = False  # the header has no cell for the first column


def format_of(path: Path) -> str:
    """Its suffix, or the one before that of a compression."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def open_bytes(path: Path) -> Any:
    unpack = COMPRESSIONS.get(path.suffix.lower())
    return unpack(path) if unpack else path.open("rb")


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    separators = ",;\t|" + (" " if ".txt" in map(str.lower, path.suffixes) else "")
    return read_text(Text(path, str(path), separators), hints, stack)


def read_text(text: Text, hints: Hints, stack: ExitStack) -> Contents:
    layout = _find_layout(text, hints)
    names, separator = tidy_names(layout.names), layout.separator
    cells = (cell for row in layout.below for cell in row[:200])
    decimal = (
        "." if separator == "," else evident_mark(cells) or (None if separator == ";" else ".")
    )

    def place(row: int) -> str:
        return f"{text.name}:{next(islice(_body(text.path, layout), row, None))[0]}"

    def batches() -> Iterator[Sequence[pa.Array]]:
        done = 0
        # PyArrow has no `skipinitialspace`, and stops at a blank row with too few separators.
        if separator != " " and not _is_padded(text.path, layout):
            with suppress(pa.ArrowInvalid), _unpacked(text.path, hints) as plain:
                for batch in _batches(plain, layout):
                    done += len(batch[0])
                    yield batch
                return
        with hints.scratch_path() as rest:
            with rest.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(islice(_whole_rows(text, layout), done, None))
            if rest.stat().st_size:
                yield from _batches(rest, layout._replace(line=0, separator=","))

    if not layout.below:
        raise InputError("it has no rows below its header; check that it was saved whole")
    return Contents(table=read_table(names, batches, hints, stack, place, decimal))


@contextmanager
def _unpacked(path: Path, hints: Hints) -> Iterator[Path]:
    if path.suffix.lower() not in COMPRESSIONS:
        yield path
        return
    with hints.scratch_path() as copy:
        with open_bytes(path) as source, copy.open("wb") as file:
            shutil.copyfileobj(source, file)
        yield copy


def _batches(path: Path, layout: Layout) -> Iterator[Sequence[pa.Array]]:
    """PyArrow gets no Python file or callback. Its thread that reads ahead outlives an error, and
    would abort or hang the process by calling into Python as that exits."""
    keys = [str(at) for at in range(len(layout.names))]
    block_size = max(BLOCK_BYTES, 50 * sum(len(cell) + 3 for cell in layout.below[0]))
    with arrow_csv.open_csv(
        path,
        arrow_csv.ReadOptions(
            use_threads=False, block_size=block_size, skip_rows=layout.line, column_names=keys
        ),
        arrow_csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    ) as reader:
        for batch in reader:
            # In a file of one column, an empty cell in quotes is a missing value.
            if len(batch := _without_empty_rows(batch) if keys[1:] else batch):
                yield batch.columns


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = pa.scalar(True)
    for at in range(batch.num_columns):
        empty = compute.and_(empty, compute.equal(compute.utf8_trim_whitespace(batch[at]), ""))
        if not compute.any(empty).as_py():
            return batch
    return batch.filter(compute.invert(empty))


def _is_padded(path: Path, layout: Layout) -> bool:
    with _text(path) as file:
        return any(f'{layout.separator} "' in line for line in islice(file, HEADER_WITHIN))


def _whole_rows(text: Text, layout: Layout) -> Iterator[list[str]]:
    for line, cells in _body(text.path, layout):
        if len(cells) == len(layout.names):
            yield cells
        elif "".join(cells).strip(',;|" \t'):
            count = "fewer" if len(cells) < len(layout.names) else "more"
            raise InputError(
                f"{text.name}:{line}: this row has {count} cells than the header has names; "
                "look for a missing or a stray separator"
            )


def _find_layout(text: Text, hints: Hints) -> Layout:
    """The header is the first row that the hints accept, or else the first with a name for each column."""
    path, hinted, full = text.path, list[Layout](), list[Layout]()
    for separator in text.separators:
        # Cells of another kind of file may hold spaces, so spaces separate only where nothing else does.
        if separator == " " and any(len(each.names) > 1 for each in (*hinted, *full)):
            break
        top: list[Row] = []
        with suppress(csv.Error):  # under another separator, a wide row is one overlong cell
            top.extend(islice(_rows(path, separator), HEADER_WITHIN))
        widths = Counter(_width(cells) for _, cells in top)
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        for index, (line, names) in enumerate(top):
            below = [cells for _, cells in top[index + 1 :]]
            layout = _layout(line, separator, names, below)
            if hints.is_header([" ".join(name.split()).casefold() for name in layout.names]):
                hinted.append(layout)
                break
            if (
                1
                < usual
                <= min(_width(layout.names), sum(map(bool, layout.names)) + 1 + _margin(layout))
            ):
                full.append(layout)
    if not hinted and not full:
        with _text(path) as file:
            if len(lines := [line for line in islice(file, HEADER_WITHIN) if line.strip()]) < 2:
                raise InputError(
                    "it has no rows below its header; check that it was saved whole"
                    if lines
                    else "it is empty"
                )
        (line, names), *rows = islice(_rows(path, ","), HEADER_WITHIN)  # a single column
        full.append(Layout(line, ",", names, [cells for _, cells in rows]))
    layout = min(hinted or full, key=lambda each: (each.line, -len(each.names), each.is_short))
    if layout.is_short and not _has_row_names(path, layout):
        raise InputError(
            f"{text.name}:{layout.line}: this header has one name fewer than the rows have cells. If the "
            f"first column holds row names, begin the header with id{layout.separator} and otherwise "
            "look for a missing name or a stray separator"
        )
    given = [name for name in layout.names if name]
    numbers = [name for name in given if is_number(name)]
    counts = numbers == list(map(str, range(len(numbers))))  # as pandas names columns
    if (
        not hinted
        and 2 * len(numbers) > len(given)
        and not counts
        and layout.names[_margin(layout)]
    ):
        raise InputError(
            f"{text.name}:{layout.line}: this row holds numbers; put a row of column names above it"
        )
    return layout


def _layout(line: int, separator: str, names: list[str], below: list[list[str]]) -> Layout:
    """With a name for each cell of the rows below."""
    if names[0].startswith("# ") or (names[0] == "#" and separator == " "):  # as np.savetxt writes
        names = names[1:] if names[0] == "#" else [names[0][2:], *names[1:]]
    if not (below and any(names)):
        return Layout(line, separator, names or ["#"], below)
    first = [row[0] for row in below]
    # As in CelebA's lists and R's tables, the column of row names may have no name.
    is_one_short = {*map(_width, below)} == {_width(names) + 1} and len({*first}) == len(first)
    has_values = any(map(is_number, below[0])) or "." in first[0]
    is_short = is_one_short and has_values and not any(map(is_number, names))
    names = ["", *names] if is_short else names
    width = _width(names)
    names = names[:width] + [""] * (len(below[0]) - width if _width(below[0]) <= width else 0)
    return Layout(line, separator, names, below, is_short)


def _has_row_names(path: Path, layout: Layout) -> bool:
    """Under a short header, numbers may also be a measurement, or what precedes a decimal comma."""
    first = [row[0] for row in layout.below]
    counts = first == [str(row + 1) for row in range(len(first))]
    if counts or not is_number(first[0]):
        return True
    if not all(map(str.isdecimal, first)):
        return False
    with _text(path) as file:
        is_quoted = next(islice(file, layout.line - 1, None)).startswith('"')  # as R writes it
    may_be_fractions = layout.separator == "," and len(layout.names) == 2
    may_be_fractions &= all(row[1].isdecimal() for row in layout.below)
    return layout.separator in " \t" or (is_quoted and not may_be_fractions)


def _margin(layout: Layout) -> int:
    """The number of empty columns to the left of the table."""
    rows = layout.names, *layout.below
    return min(next(at for at, cell in enumerate(row) if cell) for row in rows)


def _width(cells: list[str]) -> int:
    return next(len(cells) - back for back, cell in enumerate(reversed(cells)) if cell)


def _body(path: Path, layout: Layout) -> Iterator[Row]:
    return (row for row in _rows(path, layout.separator) if row[0] > layout.line)


def _rows(path: Path, separator: str) -> Iterator[Row]:
    with _text(path) as file:
        lines = (line.strip() for line in file) if separator == " " else file
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield reader.line_num, cells


def _text(path: Path) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig")
