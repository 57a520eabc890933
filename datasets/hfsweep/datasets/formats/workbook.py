"""Spreadsheets. A sheet is written out as a CSV file, so that the same rules apply to both."""

import csv
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from hfsweep.core.errors import InputError, choose
from hfsweep.datasets.formats import delimited
from hfsweep.datasets.formats.contents import Contents
from hfsweep.datasets.formats.numerals import evident_mark
from hfsweep.datasets.formats.table import Hints

SUFFIXES = ".xlsx", ".xlsm", ".xls"


def read(path: Path, hints: Hints, stack: ExitStack) -> Contents:
    try:
        import python_calamine as calamine  # an extra
    except ModuleNotFoundError:
        raise InputError(
            "a workbook needs `pip install 'hfsweep[excel]'`; or save it as 'CSV UTF-8'"
        ) from None
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = {
                each.name: book.get_sheet_by_name(each.name, load_merged_cells=True)
                for each in book.sheets_metadata
                if each.typ == calamine.SheetTypeEnum.WorkSheet
                if hints.sheet or each.visible == calamine.SheetVisibleEnum.Visible
            }
    except calamine.PasswordError:
        raise InputError("it needs a password; save it without one") from None
    except calamine.CalamineError as error:
        raise ValueError(error) from None
    name = choose("sheet", hints.sheet, sheets) if hints.sheet else _only_table(sheets)
    rows, copy = _rows(sheets[name]), stack.enter_context(hints.scratch_path())
    # Numbers that are stored as text may have decimal commas. Then the others get them too.
    top = (cell for row in rows[: delimited.HEADER_WITHIN] for cell in row if isinstance(cell, str))
    mark, separator = (",", ";") if evident_mark(top) == "," else (".", ",")
    with copy.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerows([_as_text(cell, mark) for cell in row] for row in rows)
    contents = delimited.read_text(delimited.Text(copy, str(path), separator), hints, stack)
    others = ", ".join(each for each, sheet in sheets.items() if each != name and sheet.height)
    notes = (f"the sheet {name} of {path.name} is read, and not {others}",) if others else ()
    return replace(contents, notes=notes)


def _only_table(sheets: dict[str, Any]) -> str:
    """A sheet of remarks has only one row or column."""
    filled = [name for name, sheet in sheets.items() if sheet.height]
    tables = [name for name in filled if min(sheets[name].height, sheets[name].width) > 1] or filled
    if len(tables) > 1:
        raise InputError(
            f"its sheets {', '.join(tables)} each hold a table; name one as `sheet`, or as "
            "`labels_sheet` in a file of labels. Sheets that are parts of one table must be joined."
        )
    if not tables:
        raise InputError("it is empty")
    return tables[0]


def _rows(sheet: Any) -> list[list[object]]:
    """A cell that is merged down several rows, as a mouse's name may be, is each row's value."""
    rows: list[list[object]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _as_text(cell: object, mark: str) -> str:
    """On one line, so that the lines are numbered as the sheet's rows are."""
    text = " ".join(str(cell).splitlines())
    return text.removesuffix(".0").replace(".", mark) if isinstance(cell, float) else text
