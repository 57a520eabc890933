"""The named real datasets, from files in the public layout that are rebuilt from reference copies."""

# ruff: noqa: F811
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hfsweep.datasets import InputError
from hfsweep.datasets.contracts import check_source
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.measured import Hydraulic, MiceProteins, RNAMixtures
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.downloads import server  # noqa: F401
from support.sweeps import REFERENCE, command, needs_reference

COPIES = {
    Hydraulic: {"path": REFERENCE / "real/hydraulic.npz", "group": "run"},
    RNAMixtures: {"path": REFERENCE / "real/rna-mixtures.h5ad"},
    MiceProteins: {"path": REFERENCE / "real/mice-proteins.npz", "group": "mouse"},
}


def rows_of(data):
    return data.observations(np.arange(data.description.rows))


def write_hydraulic(copy):
    """With unstable cycles among the others, and with a header and row numbers in some files."""
    unstable = [0, 0, 700, 1449]
    profile = np.column_stack([copy.factor_values(np.arange(1449)), np.zeros(1449)])
    np.savetxt("profile.txt", np.insert(profile, unstable, [3, 100, 0, 130, 1], 0), "%d", "\t")
    cycles = np.insert(rows_of(copy), unstable, 1, 0).reshape(-1, 17, 60)
    order = [*(f"PS{n}" for n in range(1, 7)), "EPS1", "FS1", "FS2"]
    for at, name in enumerate([*order, *(f"TS{n}" for n in range(1, 5)), "VS1", "CE", "CP", "SE"]):
        if name in ("CE", "CP"):
            np.savetxt(f"{name}.txt", cycles[:, at], "%.9g", "\t")
        elif name == "SE":
            pd.DataFrame(cycles[:, at]).to_csv(f"{name}_normalized.csv")
        else:
            np.savetxt(f"{name}_normalized.csv", cycles[:, at], "%.9g", ",")


def write_rna(copy):
    """With spike-ins, a gene that never varies and one of a single protocol, all to be left out."""
    counts, values = rows_of(copy).astype(int), copy.factor_values(np.arange(636))
    for number, protocol in enumerate(("celseq2", "sortseq")):
        own = values[:, 3] == number
        wells = [f"A{n}" for n in range(own.sum())]
        genes = pd.DataFrame(counts[own].T, copy.description.features, wells).sort_index()
        genes.loc["ENSG0"] = 0
        genes.loc["ERCC-00002"] = genes.loc[f"ENSG{number + 1}"] = np.arange(len(wells)) % 2 * 900
        genes.to_csv(f"RNAmix_{protocol}.count.csv.gz", index_label=False)
        samples = pd.DataFrame(values[own, :3], wells, ["H2228_prop", "H1975_prop", "mRNA_amount"])
        samples[::-1].to_csv(f"RNAmix_{protocol}.metadata.csv.gz", index_label=False)


def write_mice(copy):
    """With a protein that has many gaps, and a row that has one."""
    file = np.load(COPIES[MiceProteins]["path"])
    table = pd.DataFrame(file["observations"]).add_suffix("_N")
    table.insert(0, "MouseID", [f"{name}_{n % 15 + 1}" for n, name in enumerate(file["mouse"])])
    table.insert(30, "BAD_N", np.where(table.index < 19, np.nan, 0.5))
    table[["Genotype", "Treatment", "Behavior"]] = file["factors"]
    table = pd.concat([table[:40], table[40:41].assign(**{"3_N": np.nan}), table[40:]])
    table.assign(**{"class": "c-CS-m"}).to_csv(
        "Data_Cortex_Nuclear.csv", sep=";", decimal=",", index=False
    )


@needs_reference
@pytest.mark.parametrize(
    "cls, write",
    [(Hydraulic, write_hydraulic), (RNAMixtures, write_rna), (MiceProteins, write_mice)],
)
def test_the_public_files_give_the_reference_copy(cls, write, server):
    write(copy := DataFile(**COPIES[cls]).load())
    command("data", "fetch", cls.name)
    data, expected = cls().load(), rows_of(copy)
    if cls is RNAMixtures:  # without the other genes the totals differ, and so does the ranking
        variance = np.log1p(1e4 * expected.astype(float) / expected.sum(1)[:, None]).var(0)
        expected = expected[:, np.argsort(-variance)]
    assert np.array_equal(rows_of(data), expected)
    assert data.description.space == copy.description.space
    assert np.array_equal(data.factors, copy.factors) and np.array_equal(data.groups, copy.groups)
    check_source(cls())


@needs_reference
@pytest.mark.parametrize(
    "old, new, message",
    [
        ("0,503", "0,603", "other measurements"),
        ("309_1;", "311_1;", "other labels"),
        (";", "\t", "not laid out as expected"),
    ],
)
def test_other_files_are_refused(old, new, message, data_home):
    write_mice(None)
    file = Path("Data_Cortex_Nuclear.csv")
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        MiceProteins().load_from(file)
    assert not MiceProteins().is_ready()


def test_a_sweep_is_planned_without_the_files(data_home):
    Path("s.yaml").write_text(
        """
        sweep: s
        data:
          - {dataset: hydraulic, correlation: {name: worn, holdout: {cooler: 3, valve: {max: 80}}}}
          - {dataset: rna-mixtures, correlation: {name: tied, pairs: [[h2228, amount]]}}
          - mice-proteins
        methods: {vae: {kl: {}}}
        """
    )
    command("plan", "s.yaml")
    recipe = load_spec("s.yaml").configurations[0].recipe
    assert recipe.correlation.holdout == ((("cooler", (0,)), ("valve", (0, 1))),)
    assert recipe.train.steps < 300_000
    with pytest.raises(InputError, match=r"HFSWEEP_OFFLINE.*Data_Cortex_Nuclear.csv"):
        MiceProteins().load()
