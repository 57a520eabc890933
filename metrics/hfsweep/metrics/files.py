"""Codes and factors from a file of arrays or a table."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from hfsweep.core.errors import InputError, choose, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.arrays import StoredArray, open_arrays
from hfsweep.datasets.meaning.labels import factor_columns, in_brief, read_split
from hfsweep.datasets.source import TEST, TRAIN
from hfsweep.datasets.tables import SUFFIXES, Rows, read_table
from hfsweep.metrics.scoring import checked_codes

log = logging.getLogger(__name__)
NUMBERED = re.compile(
    r"((?:z|mu|codes?|latents?|z[ _]?(?:mu|mean)|means?|embeddings?))[ _.\[-]?\d+\]?"
)
WORDED = re.compile(r"(code|latent)[ _.:-]\w+")
SPREAD = re.compile(
    r".*log[ _.-]?(var|sigma|std).*|(z[ _]?)?(std|sigma|variance)[ _.\[-]?\d+\]?|z[ _]?var.?\d+"
)
PART = re.compile(r"^(train|test)[_/]|_(train|test)$")
OURS = {
    "logvar",
    "rows",
    "rows_test",
    "split",
    "factor_names",
    "unordered",
}  # beside a trial's codes


def read_codes(
    path: str | Path, codes: Sequence[str] = (), factors: Sequence[str] = ()
) -> dict[str, Any]:
    """Keyword arguments for `score`. `codes` and `factors` name columns or arrays; `mu*` is all that
    start so. What is passed over is logged."""
    path = Path(path)
    codes = [name.strip().casefold() for name in codes]
    if path.suffix.lower() in SUFFIXES:
        return _read_table(path, codes, factors)
    with open_arrays(path, "codes") as arrays:
        return _read_arrays(path, arrays, codes, factors)


def read_code_rows(path: Path) -> tuple[Array, dict[str, Array]]:
    """Every row's codes, in the file's order, and what else it says of the rows, by name."""
    if path.suffix.lower() in SUFFIXES:
        table, names = read_code_table(path)
        codes = table.matrix(names)
        beside = {name: table.labels(name) for name in table.columns if name not in names}
    else:
        with open_arrays(path, "codes") as arrays:
            if "codes" not in arrays and len(arrays) != 1:
                raise InputError(f"{path} has no array named 'codes'; it has {sorted(arrays)}")
            codes, beside = arrays.get("codes", next(iter(arrays.values()))).whole(), {}
            if "factors" in arrays and arrays["factors"].shape[:1] == codes.shape[:1]:
                columns = arrays["factors"].whole().reshape(len(codes), -1).T
                named = (
                    "factor_names" in arrays
                    and arrays["factor_names"].whole().astype(str).ravel().tolist()
                )
                beside = dict(zip(named or map("factor{}".format, count()), columns, strict=False))
    with prefixed(path):
        return np.ascontiguousarray(checked_codes(codes, None, "")[0], np.float32), beside


def _read_arrays(
    path: Path, arrays: Mapping[str, StoredArray], codes: Sequence[str], factors: Sequence[str]
) -> dict[str, Any]:
    used: set[str] = set()

    def read(name: str, part: str) -> Array | None:
        spellings = [name] * (part == "train") + [
            f"{name}_{part}",
            f"{part}_{name}",
            f"{part}/{name}",
        ]
        key = next((each for each in spellings if each in arrays), None)
        used.update([key] if key else ())
        return arrays[key].whole() if key else None

    def joined(names: Sequence[str], part: str) -> Array | None:
        found = [array for name in names if (array := read(name, part)) is not None]
        if len(found) < len(names) or not found:
            return None
        if len({len(array) for array in found}) > 1:
            raise InputError(f"{path}: {', '.join(names)} have unequal numbers of rows")
        return found[0] if len(found) == 1 else np.column_stack(found)

    stems = {PART.sub("", key): None for key in arrays}
    codes, factors = (
        [PART.sub("", name.casefold()) if name.casefold() in arrays else name for name in names]
        for names in (codes, factors)
    )
    if not codes and "codes" not in stems:
        raise InputError(
            f"{path} has no array named 'codes'; it has {sorted(arrays)}, which --codes can name"
        )
    with prefixed(path):
        code_names = _named("array", codes or ["codes"], stems)
        are_arrays = bool(factors) and all(name.strip().casefold() in stems for name in factors)
        label_names = [name.strip().casefold() for name in factors] if are_arrays else ["factors"]
        found: dict[str, Any] = {}
        for key, names in (("codes", code_names), ("factors", label_names)):
            for suffix, part in (("", "train"), ("_test", "test")):
                if (array := joined(names, part)) is not None:
                    found[key + suffix] = array
        if "codes" not in found:
            raise InputError(f"{code_names[0]} has only rows to test on")
        for key in ("factor_names", "unordered"):
            if key in arrays and (not are_arrays or label_names == ["factors"]):
                found[key] = arrays[key].whole().astype(str).ravel().tolist()
        if are_arrays and found["factors"].size == len(found["factors"]) * len(label_names):
            found.setdefault("factor_names", label_names)
        split = read_split(arrays["split"].whole().ravel()) if "split" in arrays else None
        split = _pick_factors(path, found, () if are_arrays else factors, split)
        if rest := sorted(arrays.keys() - used - OURS):
            log.warning("%s: these arrays are not read: %s.", path, in_brief(rest))
        return found if split is None or "codes_test" in found else _split(found, split)


def _pick_factors(
    path: Path, found: dict[str, Any], wanted: Sequence[str], split: Array | None
) -> Array | None:
    """In place. Gives the split, which may be among their columns."""
    labels = found.get("factors")
    if labels is None or labels.ndim != 2 or len(labels) != len(found["codes"]):
        if wanted and (labels is None or labels.ndim != 1):
            raise InputError(f"it has no array of factors, row for row, to pick {wanted[0]} from")
        return split
    names = found.get("factor_names") or [f"factor{at}" for at in range(labels.shape[1])]
    if len(set(names)) != labels.shape[1] or len(names) != labels.shape[1]:
        raise InputError(
            f"there are {labels.shape[1]} factors, but {len(set(names))} distinct factor_names"
        )
    columns = dict(zip(names, labels.T, strict=True))
    chosen, left_out = factor_columns(columns, _named("factor", wanted, names) or None)
    if left_out and not wanted:
        log.warning(
            "%s: these are no factors: %s; --factors can name them.", path, in_brief(left_out)
        )
    for key in found.keys() & {"factors", "factors_test"}:
        if found[key].shape[1:] == labels.shape[1:]:
            found[key] = found[key][:, [names.index(name) for name in chosen]]
    found["factor_names"] = list(chosen)
    found["unordered"] = [
        name for name in found.get("unordered", ()) if name in chosen or name not in names
    ]
    return read_split(columns["split"]) if "split" in columns.keys() - chosen.keys() else split


def _named(kind: str, patterns: Sequence[str], names: Collection[str]) -> list[str]:
    found = []
    for pattern in patterns:
        matches = [
            name
            for name in names
            if "*" in pattern and fnmatchcase(name.casefold(), pattern.casefold())
        ]
        found += matches or [choose(kind, pattern, names)]
    return list(dict.fromkeys(found))


def _split(found: dict[str, Any], split: Array) -> dict[str, Any]:
    parts: dict[str, Array] = {}
    for name in found.keys() & {"codes", "factors"}:
        if len(found[name]) != len(split):
            raise InputError(f"split has {len(split):,} rows, but {name} has {len(found[name]):,}")
        parts |= {name: found[name][split == TRAIN], f"{name}_test": found[name][split == TEST]}
    return found | parts


def _read_table(path: Path, codes: Sequence[str], factors: Sequence[str]) -> dict[str, Any]:
    table, code_names = read_code_table(path, codes, factors)
    if any("*" in pattern for pattern in codes):
        log.warning("%s: the codes are the columns %s.", path, in_brief(code_names))
    rest = [name for name in table.columns if name not in code_names]
    with prefixed(path):
        wanted = _named("column", factors, table.columns)
    candidates = wanted or [name for name in rest if name != "split" and not SPREAD.fullmatch(name)]
    columns, _ = factor_columns({name: table.labels(name) for name in candidates}, wanted or None)
    if left_out := [name for name in rest if name not in columns and name != "split"]:
        log.warning(
            "%s: these columns are neither codes nor factors: %s.", path, in_brief(left_out)
        )
    labels = np.empty((len(table), len(columns)), object)
    for at, column in enumerate(columns.values()):
        labels[:, at] = column
    found = {"codes": table.matrix(code_names), "factors": labels, "factor_names": list(columns)}
    with prefixed(path):
        return _split(found, table.split()) if "split" in rest and "split" not in columns else found


def read_code_table(
    path: Path, codes: Sequence[str] = (), factors: Sequence[str] = ()
) -> tuple[Rows, list[str]]:
    """With the names of its columns of codes."""

    def is_code(name: str) -> bool:
        if codes:
            return any(name == each or fnmatchcase(name, each) for each in codes)
        return bool(NUMBERED.fullmatch(name) or WORDED.fullmatch(name))

    expected = (
        f"the columns {list(codes)}"
        if codes
        else "code columns such as z0, z1; name them with --codes"
    )
    table = read_table(path, lambda names: any(map(is_code, names)), expected)
    with prefixed(path):
        if codes:
            chosen = _named("column", codes, table.columns)
            return table, [name for name in chosen if name in codes or not SPREAD.fullmatch(name)]
        taken = _named("column", factors, table.columns)
    names = [name for name in table.columns if name not in taken and not SPREAD.fullmatch(name)]
    families: dict[str, list[str]] = {}
    for name in names:
        if match := NUMBERED.fullmatch(name):
            families.setdefault(match[1], []).append(name)
    if len(families) > 1:
        first, second = list(families.values())[:2]
        raise InputError(
            f"{path}: both {first[0]} and {second[0]} look like codes; "
            f"say which, as with --codes '{next(iter(families))}*'"
        )
    # Beside numbered codes, latent_shape is a factor if it holds classes. Alone, it is a code if it does not.
    worded = [name for name in names if WORDED.fullmatch(name) and not NUMBERED.fullmatch(name)]
    for name in worded:
        continuous = not table.is_text(name) and (np.nan_to_num(table.labels(name)) % 1).any()
        if continuous == bool(families):
            raise InputError(
                f"{path}: {name} may be a code or a factor; say which with --codes or --factors"
            )
    if not (families or worded):
        raise InputError(f"{path} lacks {expected}")
    return table, next(iter(families.values()), worded)
