"""CSV files and their kin. PyArrow parses them; the top rows show the header and the separator."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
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
            raise InputError(f"it holds {len(names)} files; unpack it, and name one of them")
        return archive.open(names[0])


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": pa.input_stream,
}


class Layout(NamedTuple):
    line: int  # of the header
    separator: str
    names: list[str]
    below: list[list[str]]  # the first rows


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    layout = _find_layout(path, hints)
    names, separator = tidy_names(layout.names), layout.separator
    cells = (cell for row in layout.below for cell in row[:200])
    decimal = (
        "." if separator == "," else evident_mark(cells) or (None if separator == ";" else ".")
    )

    def place(row: int) -> str:
        return f"{path}:{next(islice(_body(path, layout), row, None))[0]}"

    def batches() -> Iterator[Sequence[pa.Array]]:
        try:
            yield from _batches(path, layout, hints)
        except pa.ArrowInvalid:
            _explain_bad_row(path, layout)
            raise

    if not layout.below:
        raise InputError("it has no rows below its header; check that it was saved whole")
    return Contents(table=read_table(names, batches, hints, stack, place, decimal))


def _batches(path: Path, layout: Layout, hints: Hints) -> Iterator[Sequence[pa.Array]]:
    keys = [str(at) for at in range(len(layout.names))]
    with ExitStack() as stack:
        source, separator, skipped = (
            stack.enter_context(_bytes(path)),
            layout.separator,
            layout.line,
        )
        if separator == " " or _is_padded(path, layout):  # PyArrow has no `skipinitialspace`
            source, separator, skipped = stack.enter_context(hints.scratch_file()), ",", 0
            text = io.TextIOWrapper(source, "utf-8", newline="", write_through=True)
            csv.writer(text).writerows(cells for _, cells in _body(path, layout))
            source.seek(0)
        block_size = max(BLOCK_BYTES, 50 * sum(len(cell) + 3 for cell in layout.below[0]))
        reader = arrow_csv.open_csv(
            source,
            arrow_csv.ReadOptions(
                use_threads=False, block_size=block_size, skip_rows=skipped, column_names=keys
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(',;|" \t') else "skip",
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
        for batch in stack.enter_context(reader):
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


def _explain_bad_row(path: Path, layout: Layout) -> None:
    for line, cells in _body(path, layout):
        if len(cells) != len(layout.names):
            count = "fewer" if len(cells) < len(layout.names) else "more"
            raise InputError(
                f"{path}:{line}: this row has {count} cells than the header has names; "
                "look for a missing or a stray separator"
            )


def _find_layout(path: Path, hints: Hints) -> Layout:
    """The header is the first row that the hints accept, or else the first with a name for each column."""
    hinted, full = list[Layout](), list[Layout]()
    for separator in ",;\t|" + (" " if ".txt" in map(str.lower, path.suffixes) else ""):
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
            layout = Layout(line, separator, _header(names, below, separator), below)
            if hints.is_header([" ".join(name.split()).casefold() for name in layout.names]):
                hinted.append(layout)
                break
            if 1 < usual <= min(_width(layout.names), sum(map(bool, layout.names)) + 1):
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
    layout = min(hinted or full, key=lambda each: (each.line, -len(each.names)))
    given = [name for name in layout.names if name]
    numbers = [name for name in given if is_number(name)]
    counts = numbers == list(map(str, range(len(numbers))))  # as pandas names columns
    if not hinted and 2 * len(numbers) > len(given) and not counts and layout.names[0]:
        raise InputError(
            f"{path}:{layout.line}: this row holds numbers; put a row of column names above it"
        )
    return layout


def _header(names: list[str], below: list[list[str]], separator: str) -> list[str]:
    """A name for each cell of the rows below."""
    if names[0].startswith("# ") or (names[0] == "#" and separator == " "):  # as np.savetxt writes
        names = names[1:] if names[0] == "#" else [names[0][2:], *names[1:]]
    if not (below and any(names)):
        return names or ["#"]
    first = [row[0] for row in below]
    # As in CelebA's lists and R's tables, the column of row names may have no name.
    is_one_short = {*map(_width, below)} == {_width(names) + 1} and len({*first}) == len(first)
    if is_one_short and not any(map(is_number, names)):
        has_values = any(map(is_number, below[0])) or "." in first[0]
        counts = first == [str(row + 1) for row in range(len(first))]
        if has_values and (separator in " \t" or counts or not is_number(first[0])):
            names = ["", *names]
    width = _width(names)
    return names[:width] + [""] * (len(below[0]) - width if _width(below[0]) <= width else 0)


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


def _bytes(path: Path) -> Any:
    unpack = COMPRESSIONS.get(path.suffix.lower())
    return unpack(path) if unpack else path.open("rb")


def _text(path: Path) -> IO[str]:
    return io.TextIOWrapper(_bytes(path), "utf-8-sig")
