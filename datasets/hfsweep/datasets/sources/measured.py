"""Real measurements with a public address, by name. Each address names a commit, so it cannot change."""

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest, hash_of
from hfsweep.core.types import Array
from hfsweep.datasets.factors import FactorSpace
from hfsweep.datasets.formats.arrays import sliced
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.meaning.labels import Columns, labels_of
from hfsweep.datasets.meaning.observations import Meaning
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.source import Description
from hfsweep.datasets.sources.benchmarks import Benchmark
from hfsweep.datasets.sources.download import OfficialFile, download

log = logging.getLogger(__name__)
# The observations, and a column for each factor and for the group.
Parsed = tuple[Array, Mapping[str, Any]]


def _on_github(repository: str, commit: str, paths: Sequence[str]) -> tuple[OfficialFile, ...]:
    base = f"https://raw.githubusercontent.com/{repository}/{commit}"
    return tuple(OfficialFile(f"{base}/{path}", "", 10) for path in paths)


def _described(
    rows: int, features: int, group: str = "", **factors: tuple[Any, ...]
) -> Description:
    space = FactorSpace(tuple(factors), tuple(factors.values()))
    return Description(rows, (features,), space, group=group)


class Measured(Benchmark):
    """Its files have no published checksums, so the arrays that they give are checked instead."""

    labels_hash: ClassVar[str]
    observations_hash: ClassVar[str]

    @abstractmethod
    def parse(self, paths: Sequence[Path]) -> Parsed: ...

    def factors(self) -> Array:
        """Before the download, every combination stands in for those that occur."""
        return self.load().factors if self.is_ready() else self.official.space.grid()

    def has_paper_defaults(self) -> bool:
        return False

    def read(self, paths: Sequence[Path]) -> AbstractContextManager[Meaning]:
        try:
            values, cells = self.parse(paths)
            values = values.astype(np.float32)
        except (KeyError, IndexError, ValueError, OSError, EOFError) as error:
            raise InputError(
                f"the files of {self.name} are damaged, or not laid out as expected ({error!r:.200})"
            ) from None
        columns = {name: Column.of(name, np.array(list(each))) for name, each in cells.items()}
        reading = Reading(group_column=self.official.group or "none")
        labels = labels_of(Columns(len(values), columns), reading)
        same_labels = digest([hash_of(labels.factors), hash_of(labels.groups)]) == self.labels_hash
        if not same_labels or hash_of(values) != self.observations_hash:
            part = "measurements" if same_labels else "labels"
            problem = f"the files give other {part} than {self.name} is known to have"
            if self.checksum_is_certain or not same_labels:
                raise InputError(f"{problem}, so they are damaged or of another version")
            log.warning("Going on, though %s. Scores may differ from the study's.", problem)
        return nullcontext(Meaning(sliced("measurements", values), False, lambda rows: labels))

    def _download(self, file: OfficialFile, scratch: Path) -> Path:
        return download(file, scratch, verify=False)

    def _check_files(self, paths: Sequence[Path]) -> None:
        """`read` has checked what they hold."""


SENSORS = "PS1 PS2 PS3 PS4 PS5 PS6 EPS1 FS1 FS2 TS1 TS2 TS3 TS4 VS1 CE CP SE"


class Hydraulic(Measured):
    """Load cycles of a hydraulic rig, each 17 sensors over 60 seconds, with four faults that were
    set by hand (Helwig, Pignanelli and Schuetze 2015; UCI dataset 447)."""

    name = "hydraulic"
    licence = "CC BY 4.0"
    official = _described(
        1449,
        17 * 60,
        group="run",
        cooler=(3, 20, 100),
        valve=(73, 80, 90, 100),
        leak=(0, 1, 2),
        accumulator=(90, 100, 115, 130),
    )
    files = _on_github(
        "Machine-Learning-FGA/Hydraulic-systems",
        "7d2af1342f5d10a604979ebb46f9f8b8aeb6f729",
        [
            f"data/{name}.txt"
            if name in ("profile", "CE", "CP")
            else f"data_compressed_1hz/{name}_normalized.csv"  # in physical units all the same
            for name in ("profile", *SENSORS.split())
        ],
    )
    labels_hash, observations_hash = "69f526e825895591", "50227e3e34f5cb953bc7c15b9ff69ce2"

    def parse(self, paths: Sequence[Path]) -> Parsed:
        profile = np.loadtxt(paths[0], ndmin=2)
        is_stable = profile[:, 4] == 0
        # Counting from the end passes over a header and a column of row numbers.
        sensors = [
            [line.replace(",", " ").split()[-60:] for line in text.splitlines()[-len(profile) :]]
            for text in (path.read_text().strip() for path in paths[1:])
        ]
        faults = profile[is_stable, :4]
        run = np.diff(faults, axis=0, prepend=faults[:1]).any(1).cumsum()
        factors = dict(zip(self.official.space.names, faults.T, strict=True))
        return np.hstack(sensors).astype(float)[is_stable], factors | {"run": run}


PROTOCOLS = ("celseq2", "sortseq")
SHARES = (0, 0.16, 0.33, 0.68, 1)


class RNAMixtures(Measured):
    """Raw counts of 1,000 genes in mixtures of three cell lines' RNA, in four amounts and read by
    two protocols (Tian et al. 2019)."""

    name = "rna-mixtures"
    licence = "MIT"
    official = _described(
        636, 1000, h2228=SHARES, h1975=SHARES, amount=(3.75, 7.5, 15, 30), protocol=PROTOCOLS
    )
    files = _on_github(
        "LuyiTian/sc_mixology",
        "7d00ffb0bd043467f365a9358d7312f294f13c9f",
        [f"data/csv/RNAmix_{p}.{part}.csv.gz" for p in PROTOCOLS for part in ("count", "metadata")],
    )
    labels_hash, observations_hash = "bfe5410c4da7cbe7", "a2099aabb06dd1b277563d08b238d930"
    # The choice of genes has never been run on all of the public counts.
    checksum_is_certain = False

    def parse(self, paths: Sequence[Path]) -> Parsed:
        import pandas as pd  # slow to import

        counts = [pd.read_csv(path, index_col=0).T for path in paths[::2]]
        samples = pd.concat(
            pd.read_csv(path, index_col=0).loc[own.index].assign(protocol=protocol)
            for path, own, protocol in zip(paths[1::2], counts, PROTOCOLS, strict=True)
        )
        shared = pd.concat(counts, join="inner").filter(regex="^ENSG").to_numpy(float)
        variance = np.log1p(10_000 * shared / shared.sum(1, keepdims=True)).var(0)
        genes = np.argsort(-variance, kind="stable")[: self.official.shape[0]]
        columns = samples[["H2228_prop", "H1975_prop", "mRNA_amount", "protocol"]].to_numpy().T
        return shared[:, genes], dict(zip(self.official.space.names, columns, strict=True))


MOST_GAPS = 18  # of a protein that is kept


class MiceProteins(Measured):
    """Levels of 71 proteins in the cortex of 70 mice, each measured up to 15 times (Higuera,
    Gardiner and Cios 2015; UCI dataset 342)."""

    name = "mice-proteins"
    licence = "CC BY 4.0"
    official = _described(
        1047,
        71,
        group="mouse",
        genotype=("Control", "Ts65Dn"),
        treatment=("Memantine", "Saline"),
        behavior=("C/S", "S/C"),
    )
    files = _on_github(
        "soluslab/CStrees", "7b54326efa4d44d3766e8eab5eedac7d54ebfa8a", ["Data_Cortex_Nuclear.csv"]
    )
    labels_hash, observations_hash = "c5a662959cfaf7ea", "4da434e909875a8235dc88d29ae37f3b"

    def parse(self, paths: Sequence[Path]) -> Parsed:
        import pandas as pd  # slow to import

        table = pd.read_csv(paths[0], sep=";", decimal=",").rename(columns=str.lower)
        proteins = table.select_dtypes("number")
        proteins = proteins.loc[:, proteins.isna().sum() <= MOST_GAPS].dropna()
        rows = table.loc[proteins.index]
        factors = {name: rows[name] for name in self.official.space.names}
        return proteins.to_numpy(), factors | {"mouse": rows["mouseid"].str.rpartition("_")[0]}
