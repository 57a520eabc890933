"""Codes and factors from an `.npz`, HDF5 or CSV file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hfsweep.datasets.arrays import open_arrays
from hfsweep.datasets.errors import InputError, choose
from hfsweep.datasets.sheets import read_sheet

ARRAYS = ("codes", "factors", "codes_test", "factors_test")
CODE_COLUMN = re.compile(r"(z|mu|codes?|latents?)[ _.-]?\d+|(code|latent)[ _.:-]\w+")
NOT_FACTORS = {"split", "id", "index", "file"}


def read_codes(
    path: str | Path, codes: Sequence[str] = (), factors: Sequence[str] = ()
) -> dict[str, Any]:
    """Keyword arguments for `score`. `codes` and `factors` name the columns of a CSV file."""
    path = Path(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _read_csv(path, [name.strip().casefold() for name in codes], factors)
    with open_arrays(path) as arrays:
        if "codes" not in arrays:
            raise InputError(f"{path} has no array named 'codes'; it has {sorted(arrays)}")
        found: dict[str, Any] = {name: arrays[name].whole() for name in ARRAYS if name in arrays}
        if "factor_names" in arrays:
            found["factor_names"] = arrays["factor_names"].whole().astype(str).ravel().tolist()
    return found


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
    values = np.stack([sheet.numbers(name) for name in codes], axis=1)
    labels = np.empty((len(values), len(names)), object)
    for column, name in enumerate(names):
        labels[:, column] = sheet.labels(name)
    if "split" not in sheet.columns:
        return {"codes": values, "factors": labels, "factor_names": names}
    split = np.char.lower(sheet.text("split"))
    if (odd := ~np.isin(split, ["train", "test"])).any():
        raise sheet.error(int(odd.argmax()), f"split must be train or test, not {split[odd][0]}")
    test = split == "test"
    arrays = values[~test], labels[~test], values[test], labels[test]
    return dict(zip(ARRAYS, arrays, strict=True)) | {"factor_names": names}
