"""The identities under which format 1 knew a dataset, provided that it read the same data."""

import hashlib
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from hfsweep.core.hashing import digest
from hfsweep.datasets import Dataset, Source
from hfsweep.datasets.formats.files import TABLES, format_of
from hfsweep.datasets.meaning.labels import roles_of
from hfsweep.datasets.meaning.names import PATHS, QUALITY
from hfsweep.datasets.meaning.observations import interpret
from hfsweep.datasets.meaning.one_hot import ONE_HOT
from hfsweep.datasets.prepared.checksums import checksum, checksum_of_all
from hfsweep.datasets.sources.derived import Derived
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.splits import Folds, OwnSplit

SETTINGS = {"size", "fit", "channels", "pixel_range", "background", "factor_sizes"}
BACKGROUNDS = {128: "grey", 255: "white"}


def as_trained_on(source: Source) -> Source:
    """Without a default `split` that leaves its shown trials as they were."""
    return (
        source.base if isinstance(source, Folds | OwnSplit) and not source.fold_count() else source
    )


def as_formerly_read(source: Source) -> Source:
    """From when masks were samples, every label was a factor by itself, and each input was standardised."""
    if isinstance(source, Derived):
        return type(source)(**source.model_dump() | {"base": as_formerly_read(source.base)})
    if not isinstance(source, DataFile):
        return source
    then: dict[str, Any] = {"masks": "keep"} if source.path.is_dir() else {}
    reading = source.model_copy(update=then | {"labels": source.label_table})
    with interpret(source.path, reading) as meaning:
        columns = meaning.columns
        then |= {"keep": tuple(columns.every)} | ({} if meaning.are_images else {"scale": "each"})
    if source.factor_names is None and any(map(QUALITY.fullmatch, columns.offered)):
        known = roles_of(columns, reading.model_copy(update=then)).factors
        quality = {*filter(QUALITY.fullmatch, columns.offered)} - {*source.ignore}
        then["factor_names"] = [name for name in columns.offered if name in {*known, *quality}]
    return DataFile(**source.model_dump() | then)


def is_former_id(source: Source, dataset_id: str) -> bool:
    """Whether a manifest of format 1 meant this data."""
    return dataset_id in map(digest, former_identities(source))


def former_identities(source: Source) -> list[dict[str, Any]]:
    """Several, as the letter case of names and the type of numbers are no longer known."""
    if not (isinstance(source, DataFile) and source.fingerprint):
        return [source.declared()]
    about = source.describe()
    if (
        source.given("observations", "rows", "missing", "missing_values", "names", "time")
        or not about.intake.is_8_bit
        or about.intake.common_scale
        or (is_array_file(source) and about.features)  # `ignore` has taken some of its columns
        or any(ONE_HOT in note for note in about.notes)
    ):
        return []  # it could not be read so, or its pixels were cut to bytes
    data, found = source.load(), []
    settings = source.model_dump(mode="json", exclude_defaults=True, include=SETTINGS)
    # Format 1 took an array's last channel for transparency unasked, and chose its background.
    unasked = {key: value for key, value in settings.items() if key != "background"}
    chosen = [BACKGROUNDS[about.intake.background]] if about.intake.background else []
    forms = [(unasked, chosen), *([(settings, [])] if source.background else [])]
    is_folder = source.path.is_dir()
    hashes_labels = about.training_rows or about.space.partial or (source.labels and not is_folder)
    for lower, (own, reading), own_labels in product((True, False), forms, ([], ["own labels"])):
        names = [name.casefold() if lower else name for name in about.space.names]
        own = own | ({} if source.factor_names is None else {"factors": names})
        identity = {"kind": "file", "revision": 1, "settings": own}
        identity |= {"reading": " ".join(own_labels + reading)} if own_labels + reading else {}
        found.append((identity, names))
    contents = {(*names,): _content(source, data, names) for names in {(*n,) for _, n in found}}
    labels = [{"labels": each} for each in label_hashes(data)] if hashes_labels else [{}]
    return [
        identity | {"content": contents[*names]} | more
        for (identity, names), more in product(found, labels)
    ]


def label_hashes(data: Dataset) -> Iterator[str]:
    space, arrays = data.description.space, hashlib.sha256()
    for array in (each for each in (data.factors, data.values, data.split) if each is not None):
        arrays.update(np.nan_to_num(np.array(array, float, order="C"), nan=np.inf))
    for case, number in product((str.casefold, str), (float, lambda value: value)):
        values = [
            [case(v) if isinstance(v, str) else number(v) for v in each] for each in space.values
        ]
        yield digest([arrays.hexdigest(), list(map(case, space.names)), values])


def is_array_file(source: DataFile) -> bool:
    """Format 1 hashed the whole of such a file, its labels included."""
    return source.path.is_file() and format_of(source.path) not in TABLES


def _content(source: DataFile, data: Dataset, names: tuple[str, ...]) -> str:
    if is_array_file(source):
        return checksum(source.path)
    if source.path.is_dir():
        paths = [source.path / name for name in source.row_names()[PATHS]]
        return digest([checksum_of_all(paths), names, data.factors.tolist()], 64)
    about, vectors = data.description, hashlib.sha256()
    for rows in np.array_split(np.arange(about.rows), about.nbytes // (32 << 20) + 1):
        vectors.update(np.ascontiguousarray(data.observations(rows)).data)
    classes = hashlib.sha256(np.ascontiguousarray(data.factors, np.int32).data).hexdigest()
    return digest([vectors.hexdigest(), about.shape, classes, names], 64)
