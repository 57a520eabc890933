"""`hfsweep init`: the spec that it writes reads the data rightly, or it asks."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hfsweep.orchestrator import run
from hfsweep.orchestrator.spec.document import inline, parse, read_document
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer import Recipe
from support.files import write_h5ad
from support.sweeps import REFERENCE, command, needs_reference

ROWS = 120
ANIMAL = np.arange(ROWS) // 4
DIET, SEX = np.array(["fat", "lean"])[ANIMAL % 2], np.array(["f", "m"])[ANIMAL // 2 % 2]


@pytest.fixture(autouse=True)
def untimed(monkeypatch, data_home):
    monkeypatch.setattr("hfsweep.orchestrator.planning.estimate.cpu_seconds", lambda *_: 1.0)


def table(name="lab.csv", **columns):
    measured = (
        np.random.default_rng(0).normal(size=(ROWS, 4))
        + 9 * np.eye(4)[0] * (DIET == "fat")[:, None]
    )
    frame = pd.DataFrame(measured, columns=["iron", "zinc", "salt", "urea"]).assign(**columns)
    frame.to_csv(name, index=False)
    return name


def written(spec="sweep.yaml"):
    return read_document(Path(spec)).plain()["data"][0]


def data_of(spec="sweep.yaml"):
    (source,) = load_spec(spec).datasets.values()
    return source.load()


@pytest.mark.parametrize(
    "more, score", [({"sex": SEX}, "dci_informativeness"), ({}, "explicitness")]
)
def test_the_spec_runs_to_a_table_with_the_groups_kept_whole(more, score, no_mlflow):
    said = command("init", table(mouse=ANIMAL, diet=DIET, **more)).stdout
    assert "30 groups of mouse" in said and "hfsweep run sweep.yaml" in said
    assert written() == {"dataset": "lab.csv", "factors": ["diet", *more], "group": "mouse"}
    assert data_of().description.features == ("iron", "zinc", "salt", "urea")
    results = run(
        "sweep.yaml", ["train.steps=2", "seeds=1", "report.figures=false"], in_process=True
    )
    assert results.complete
    assert {*results.table["method"]} == {"beta-vae", "beta-tcvae", "hfs", "pca", "ica", "raw"}
    assert results.trials.set_index("method").loc["raw", score] > 0.6


@pytest.mark.parametrize(
    "columns, answer",
    [
        ({"diet": DIET, "dose": np.arange(ROWS) % 3 * 0.5}, "--factors diet,dose"),
        ({"diet": DIET, "cage": [f"c{each}" for each in ANIMAL]}, "--group cage"),
        ({"diet": DIET, "subject": ANIMAL % 5}, "--group subject"),
        ({"diet": DIET, "class_id": np.arange(ROWS) % 11}, "--group class_id"),
        ({"diet": DIET, "mouse": ANIMAL // 2, "session": ANIMAL}, "--group mouse"),
        ({}, "--factors none"),
    ],
)
def test_where_two_readings_are_plausible_it_writes_nothing_until_it_is_told(columns, answer):
    assert answer in command("init", table(**columns), status=2).stderr
    assert not Path("sweep.yaml").exists()
    command("init", "lab.csv", "--yes")
    key, names = answer.removeprefix("--").split()
    assert written()[key] == (names if key == "group" else names.split(",") * (names != "none"))


def test_at_a_terminal_it_asks(monkeypatch):
    typed = io.StringIO("\ndiet\n")  # accepts the group, and corrects the factors
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    cages, dose = [f"c{each}" for each in ANIMAL], np.arange(ROWS) % 3
    said = command("init", table(cage=cages, diet=DIET, dose=dose)).stderr
    assert (written()["group"], written()["factors"]) == ("cage", ["diet"])
    assert "used as input: dose" in said


def test_a_donor_among_the_labels_is_the_group_and_no_factor():
    pd.DataFrame({"donor": ANIMAL, "diet": DIET}).to_csv("labels.csv", index=False)
    command("init", table(), "--labels", "labels.csv")
    data = data_of()
    assert data.description.space.names == ("diet",) and (data.groups == ANIMAL).all()


def test_numbered_classes_and_missing_measurements_are_settled_in_the_spec():
    salt = np.where(np.arange(ROWS) == 7, np.nan, np.linspace(0, 1, ROWS) ** 2)
    command("init", table(salt=salt, label=np.arange(ROWS) % 4))
    about = data_of().description
    assert (about.rows, about.shape, about.space.unordered) == (ROWS - 1, (4,), ("label",))


def test_a_folder_that_has_a_datasets_name_is_still_the_folder():
    for row in range(36):
        (folder := Path("dsprites", "ab"[row % 2])).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 40), (7 * row, 0, 0)).save(folder / f"{row}.png")
    command("init", "dsprites")
    command("init", "dsprites", "--out", "specs/other.yaml")
    assert "# features: timm" in Path("sweep.yaml").read_text()
    assert "hfs: {gamma: 1.0}" in Path("sweep.yaml").read_text()  # the default at 32 pixels
    assert data_of().description.rows == data_of("specs/other.yaml").description.rows == 36


@pytest.mark.parametrize("are_counts", [True, False])
def test_only_counts_are_log_normalised(are_counts):
    values = np.random.default_rng(0).negative_binomial(1, 0.2, (ROWS, 30)) + 0.5 * (not are_counts)
    pd.DataFrame(values).add_prefix("gene").assign(diet=DIET).to_csv("genes.csv", index=False)
    command("init", "genes.csv", "--factors", "diet")
    recipes = [each for each in load_spec("sweep.yaml").examples if isinstance(each, Recipe)]
    assert {recipe.model.log_counts for recipe in recipes} == {are_counts}
    assert any(t.name == "negative_binomial" for r in recipes for t in r.terms) == are_counts


def test_it_never_overwrites_a_spec():
    Path("sweep.yaml").write_text("mine")
    assert "--out" in command("init", table(diet=DIET), status=2).stderr
    assert Path("sweep.yaml").read_text() == "mine"


def test_names_stay_text():
    names = ["a: b # c", "1,000", "null", "*x]", "1e3", "é\x1b[2J"]
    command("init", table("~a: [b.csv", **dict.fromkeys(names, DIET)))
    assert data_of().description.space.names == tuple(names)
    assert "\x1b" not in Path("sweep.yaml").read_text()
    names += ["", " a", "a\nb", "\x85\u2028", "True", ".5", ".inf", "-", "2020-01-01", "😀", 'a"\\']
    assert parse(inline(names).encode(), "file").plain() == names


@needs_reference
@pytest.mark.parametrize("name, group", [("mice-proteins", "mouse"), ("hydraulic", "run")])
def test_real_groups_are_found(name, group):
    command("init", path := REFERENCE / "real" / f"{name}.npz")
    assert written()["group"] == group
    assert written()["factors"] == np.load(path)["factor_names"].tolist()


@pytest.mark.parametrize(
    "beside",
    [{}, {"diet": DIET}, {"label": ANIMAL % 2}, {"stars": ANIMAL % 5}],
    ids=lambda beside: "".join(beside),
)
def test_a_table_of_text_is_pointed_to_its_page(beside):
    sentences = [f"The mouse, a small one, ate {row} grains." for row in range(ROWS)]
    pd.DataFrame({"text": sentences} | beside).to_csv("notes.csv", index=False)
    done = command("init", "notes.csv", status=2)
    assert "docs/text.md" in done.stderr and not Path("sweep.yaml").exists()


def test_it_opens_with_what_it_found():
    assert command("init", table(diet=DIET)).stdout.startswith("lab.csv: 120 vectors of 4 features")


@pytest.mark.parametrize("options", [(), ("--factors", "diet")])
def test_a_labels_code_is_left_out_unasked(options):
    said = command("init", table(diet=DIET, diet_code=ANIMAL % 2), *options).stderr
    assert (written()["factors"], written()["ignore"]) == (["diet"], ["diet_code"])
    assert "diet_code is fixed by the factor diet" in said and "used as input" not in said


def test_it_asks_about_a_clock_and_a_code_and_takes_the_answers_that_it_offers():
    salt = np.where(np.arange(ROWS) % 40, np.random.default_rng(1).random(ROWS), -999)
    path = table(diet=np.sort(DIET), salt=salt, taken=1.7e9 + 3600 * np.arange(ROWS))
    said = command("init", path, "--factors", "diet", status=2).stderr
    offered = ["missing_values=[-999]", "keep=[taken]"]
    assert all(f"--set '{each}'" in said for each in offered) and not Path("sweep.yaml").exists()
    command("init", path, "--factors", "diet", *(f"--set={each}" for each in offered))
    assert data_of().description.shape == (5,)
    command("init", path, "--factors", "diet", "--yes", "--out", "likelier.yaml")
    about = data_of("likelier.yaml").description
    assert (about.rows, about.shape) == (ROWS - 3, (4,))


def test_an_answer_that_settles_nothing_is_not_given_for_ever():
    inputs = np.c_[np.random.default_rng(0).normal(size=(ROWS, 2)), ANIMAL % 2]
    obs = pd.DataFrame({"diet": pd.Categorical(DIET)}, [f"c{at}" for at in range(ROWS)])
    write_h5ad("cells.h5ad", {"X": inputs}, obs, ["a", "b", "diet"])
    said = command("init", "cells.h5ad", "--factors", "diet", status=2).stderr
    assert "even with `ignore: [diet]`" in said


def test_at_a_terminal_the_less_likely_answer_can_be_given(monkeypatch):
    typed = io.StringIO("n\n")
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    salt = np.where(np.arange(ROWS) % 40, np.random.default_rng(1).random(ROWS), -999)
    command("init", table(diet=DIET, salt=salt), "--factors", "diet")
    assert written()["real_values"] == [-999] and "missing" not in written()


def test_it_asks_about_an_anndatas_other_numbers():
    random = np.random.default_rng(0)
    more = {"n_genes": np.arange(ROWS), "stress": random.random(ROWS)}
    obs = pd.DataFrame({"diet": pd.Categorical(DIET), **more}, [f"c{at}" for at in range(ROWS)])
    write_h5ad("cells.h5ad", {"X": random.normal(size=(ROWS, 3))}, obs, list("abc"))
    said = command("init", "cells.h5ad", status=2).stderr
    assert "the numbers in stress may be" in said and said.strip().endswith("--factors diet")
