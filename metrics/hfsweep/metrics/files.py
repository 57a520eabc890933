"""Codes and factors from an `.npz`, HDF5 or CSV file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hfsweep.core.errors import InputError, choose, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.arrays import open_arrays
from hfsweep.datasets.labels import read_split
from hfsweep.datasets.sheets import SUFFIXES, read_sheet
from hfsweep.datasets.source import TEST, TRAIN

ARRAYS = ("codes", "factors", "codes_test", "factors_test")
CODE_COLUMN = re.compile(r"(z|mu|codes?|latents?)[ _.-]?\d+|(code|latent)[ _.:-]\w+")
NOT_FACTORS = {"split", "id", "index", "file"}


def read_codes(
    path: str | Path, codes: Sequence[str] = (), factors: Sequence[str] = ()
) -> dict[str, Any]:
    """Keyword arguments for `score`. `codes` and `factors` name the columns of a CSV file."""
    path = Path(path)
    if path.suffix.lower() in SUFFIXES:
        return _read_csv(path, [name.strip().casefold() for name in codes], factors)
    with open_arrays(path) as arrays:
        if "codes" not in arrays:
            raise InputError(f"{path} has no array named 'codes'; it has {sorted(arrays)}")
        found: dict[str, Any] = {name: arrays[name].whole() for name in ARRAYS if name in arrays}
        for key in ("factor_names", "unordered"):
            if key in arrays:
                found[key] = arrays[key].whole().astype(str).ravel().tolist()
        if "split" in arrays and "codes_test" not in arrays:
            with prefixed(path):
                return _split(found, read_split(arrays["split"].whole().ravel()))
    return found


def _split(found: dict[str, Any], split: Array) -> dict[str, Any]:
    parts: dict[str, Array] = {}
    for name in found.keys() & {"codes", "factors"}:
        if len(found[name]) != len(split):
            raise InputError(f"split has {len(split):,} rows, but {name} has {len(found[name]):,}")
        parts |= {name: found[name][split == TRAIN], f"{name}_test": found[name][split == TEST]}
    return found | parts


def _read_csv(path: Path, codes: list[str], factors: Sequence[str]) -> dict[str, Any]:
    def is_code(name: str) -> bool:
        return name in codes if codes else bool(CODE_COLUMN.fullmatch(name))

    expected = (
        f"the columns {codes}" if codes else "code columns such as z0, z1; name them with --codes"
    )
    sheet = read_sheet(path, lambda names: any(map(is_code, names)), expected)
    codes = [choose("column", name, sheet.columns) for name in codes]
    codes = codes or [name for name in sheet.columns if is_code(name)]
    names = [choose("column", name, sheet.columns) for name in factors]
    names = names or [name for name in sheet.columns if name not in {*codes, *NOT_FACTORS}]
    values = sheet.matrix(codes)
    labels = np.empty((len(values), len(names)), object)
    for column, name in enumerate(names):
        labels[:, column] = sheet.labels(name)
    found = {"codes": values, "factors": labels, "factor_names": names}
    with prefixed(path):
        return _split(found, sheet.split()) if "split" in sheet.columns else found
