"""A table that is read whole, in any of its formats: labels or codes."""

import sys
from pathlib import Path

from hfsweep.core.errors import InputError
from hfsweep.datasets import parquet, sheets

Rows = sheets.Sheet | parquet.ParquetRows
SUFFIXES = (*sheets.SUFFIXES, *parquet.SUFFIXES, ".jsonl")


def read_table(path: Path, is_header: sheets.IsHeader, expected: str | None) -> Rows:
    """`is_header` knows the row of names, and `expected` says how, for a message."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook; save it as 'CSV UTF-8'")
    if suffix == ".jsonl":
        rows = parquet.read_json_lines(path)
    elif suffix in parquet.SUFFIXES:
        (rows,) = parquet.read_parquet(path, sys.maxsize)
    else:
        return sheets.read_sheet(path, is_header, expected)
    if expected and not is_header(list(rows.columns)):
        raise InputError(f"{path} lacks {expected}")
    return rows
