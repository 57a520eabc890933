"""Whatever changes, a used store gives a fresh store's numbers; and what means nothing trains nothing."""

import gzip
import shutil
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import get_args

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from hfsweep.core.component import find, installed
from hfsweep.datasets import Correlation, InputError, Source
from hfsweep.metrics import Metric, Result, score
from hfsweep.orchestrator import SweepResults, run
from hfsweep.orchestrator.cli.schema import components
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer import Model, SimpleTerm, Term, Training
from support.files import write_h5ad
from support.sweeps import summary_of, sweep_of, without_ray

SPEC = {
    "sweep": "small",
    "data": [{"dataset": "toy-mixture", "rows": 100, "features": 4, "factors": 2}],
    "model": {"type": "dense", "latents": 2, "width": 4},
    "train": {"steps": 3, "batch_size": 8, "lr": 0.05},
    "methods": {"vae": {"kl": {}}},
    "metrics": {"r2": {"train_samples": 50, "test_samples": 20}},
    "report": {"figures": False, "selection": "oracle"},
}
FRESH = count()


def results(spec, store="used"):
    sweep = load_spec(spec)
    return SweepResults(summary_of(sweep, without_ray(sweep, store)))


def numbers(found, frame=None):
    scores = found.trials.set_index(["dataset", "correlation", "method"]).select_dtypes(float)
    codes = [] if frame is None else found.trial(found.trials["trial_id"][0]).encode(frame).tolist()
    return scores.drop(columns="train_seconds", errors="ignore").fillna(0).to_dict(), codes


def assert_as_fresh(spec, frame=None):
    used = numbers(results(spec), frame)
    assert used == numbers(results(spec, f"fresh {next(FRESH)}"), frame)
    return used


def trained():
    return {file.parent.name for file in Path("used/trials").glob("*/weights-3.*")}


def work(spec):
    targets = sweep_of(load_spec(spec)).targets
    return {(key, request.key) for key, target in targets.items() for request in target.requests}


# Settings


def other_values(field):
    """Candidates, of which validation keeps those that suit."""
    default, literals = field.default, [field.annotation]
    for each in literals:
        literals += get_args(each)
    found = [each for each in literals if isinstance(each, str | int)]
    if isinstance(default, int | float) and not isinstance(default, bool):
        found += [default * 2, default + 1, default / 2, default - 1]
    found += [[default[0]]] if isinstance(default, tuple) and default else []
    return [each for each in (*found, True, False, 0.5, 2, 20, [2]) if each != default]


def counts():
    rng = np.random.default_rng(0)
    if not Path("counts.npz").exists():
        np.savez("counts.npz", X=rng.poisson(5, (100, 4)), factors=rng.random((100, 2)))
    return [{"dataset": "counts.npz"}]


def spec_with(base, name, settings):
    if base is Term:
        model = {"type": "vq"} if find(Term, name).discrete else SPEC["model"] | {"latents": 20}
        vectors = {"gaussian": SPEC["data"], "poisson": counts(), "negative_binomial": counts()}
        vectors["slow_vae"] = [{"dataset": "toy-mixture", "motion": 0.05}]
        data = vectors.get(name, [{"dataset": "toy-sprites"}])
        train = {"steps": 10**6, "labels": 10}
        return SPEC | {
            "methods": {"m": {name: settings}},
            "model": model,
            "data": data,
            "train": train,
        }
    if base is Model:
        side = next((s for s in (32, 64) if find(Model, name)().fits((s, s, 1))), None)
        data = [{"dataset": "toy-sprites", "size": side}] if side else counts()
        terms = {"vq" if name == "vq" else "gaussian": {}}
        return SPEC | {"model": {"type": name} | settings, "data": data, "methods": {"m": terms}}
    if base is Metric:
        return SPEC | {"metrics": {name: settings}}
    if base is Source:
        return SPEC | {"data": [{"dataset": name} | settings], "model": {}, "metrics": "mig"}
    if base is Correlation:
        setting = {"pairs": [["s0", "s1"]]} | settings
        return SPEC | {"data": [SPEC["data"][0] | {"correlation": setting}]}
    return SPEC | {"train": {"steps": 3} | settings}


BUNDLED = [(base, name) for base in (Term, Model, Metric, Source) for name in installed(base.group)]


@pytest.mark.parametrize(
    ("base", "name"),
    [*BUNDLED, (Training, "train"), (Correlation, "correlation")],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_every_setting_counts(base, name):
    cls = base if base in (Training, Correlation) else find(base, name)
    spec, built = spec_with(base, name, {}), ("pairs", "holdout", "removed_part", "additions")
    before = work(spec)
    for key, field in cls.model_fields.items():
        if base in (Correlation, Model) and key in built:
            continue
        if key == "log_counts" and spec["data"] != counts():  # it is refused for images
            continue
        if key == "shuffled":  # it is refused without `motion`
            continue
        if key != "steps" and (base, key) != (Model, "type"):
            default = 1 / 32 if key == "auxiliary" else field.default  # a spec fills it in
            assert work(spec_with(base, name, {field.alias or key: default})) == before, key
        for value in other_values(field):
            with suppress(InputError):
                after = work(changed := spec_with(base, name, {field.alias or key: value}))
                break
        else:
            pytest.fail(f"found no other value for {key}")
        if after & before:  # the store would serve it, so it must make no difference
            results(spec)
            assert_as_fresh(changed)


# Files


def table(seed):
    rng = np.random.default_rng(seed)
    measured = pd.DataFrame(rng.integers(2, 250, (60, 4)).astype(float), columns=[*"abcd"])
    labels = {"dose": rng.integers(4, size=60) * 1.0, "size": rng.random(60).round(3)}
    return measured.assign(**labels, split=["train", "train", "test"] * 20)


def write(form, frame):
    """Gives its entry for a spec."""
    labels, measured = frame[["dose", "size", "split"]], frame.iloc[:, :4]
    arrays = {"observations": measured.to_numpy(), "split": np.array([*frame["split"]], "S")}
    arrays |= {name: frame[name].to_numpy() for name in ("dose", "size")}
    entry = {"dataset": f"own.{form}", "factors": ["dose", "size"]}
    if form in ("csv", "parquet"):
        getattr(frame, f"to_{form}")(entry["dataset"], index=False)
    elif form == "npz":
        np.savez("own.npz", **arrays)
    elif form == "h5":
        with h5py.File("own.h5", "w") as file:
            file.update(arrays)
    elif form == "mat":
        savemat("own.mat", arrays | {"split": np.array([*frame["split"]], object)})
    elif form == "h5ad":
        write_h5ad("own.h5ad", {"X": arrays["observations"]}, labels, [*measured.columns])
    elif form == "npy":
        np.save("own.npy", arrays["observations"])
        labels.to_csv("labels.csv", index=False)
        return entry | {"labels": "labels.csv"}
    else:
        Path("own.images").mkdir(exist_ok=True)
        for row, pixels in enumerate(arrays["observations"].astype(np.uint8)):
            Image.fromarray(pixels.reshape(2, 2)).save(f"own.images/{row}.png")
        labels.rename(index="{}.png".format).to_csv("own.images/labels.csv", index_label="file")
        return entry | {"size": "keep"}
    return entry


def on_file(entry):
    methods = {
        "vae": {"kl": {}},
        "supervised": {"few_labels": {}, "train": {"labels": 20}},
        "truth": {"encoder": "factors"},
    }
    tied = {"name": "tied", "pairs": [["dose", "size"]], "sigma": 0.5}
    return SPEC | {"data": [entry | {"correlation": ["none", tied]}], "methods": methods}


def one_cell(frame, column, rng, value):
    changed = frame.copy()
    changed.loc[3 * rng.integers(20), column] = value  # a training row
    return changed


CHANGES = {
    "measurement": lambda frame, rng: one_cell(frame, "b", rng, 255),
    "label": lambda frame, rng: one_cell(frame, "size", rng, 0.0005),
    "values": lambda frame, rng: frame.assign(dose=10 ** frame["dose"]),
    "classes": lambda frame, rng: frame.assign(dose=rng.permutation(frame["dose"])),
    "split": lambda frame, rng: one_cell(frame, "split", rng, "test"),
    "header": lambda frame, rng: frame.rename(columns={"a": "b", "b": "a"}),
}


@pytest.mark.parametrize(
    ("seed", "form"),
    list(enumerate(["csv", "parquet", "npz", "h5", "mat", "h5ad", "npy", "images"])),
)
def test_whatever_changes_in_a_file(seed, form, data_home):
    frame, rng = table(seed), np.random.default_rng(seed)
    has_header = form in ("csv", "parquet", "h5ad")
    asked = frame[[*"abcd"]] if has_header else None
    first = numbers(results(on_file(write(form, frame))), asked)
    for name, change in CHANGES.items():
        if name != "header" or has_header:
            before = trained()
            assert assert_as_fresh(on_file(write(form, change(frame, rng))), asked) != first, name
            # Of the four models, those that read no label are only scored again.
            expected = {"values": [2], "label": [2, 3], "classes": [3]}.get(name, [4])
            assert len(trained() - before) in expected, name


def test_two_files_with_the_same_measurements_have_their_own_scores(data_home):
    frame = table(0).drop(columns="split")
    frame.to_csv("dose.csv")
    CHANGES["values"](frame, None).to_csv("power.csv")
    entries = [
        {"dataset": name, "factors": "dose", "ignore": "size"} for name in ("dose.csv", "power.csv")
    ]
    alone = [
        results(SPEC | {"data": [each]}, each["dataset"] + " store").trials["r2"][0]
        for each in entries
    ]
    assert results(SPEC | {"data": entries}).trials["r2"].tolist() == alone and len({*alone}) == 2
    assert results(SPEC | {"data": entries[1:]}).trials["r2"][0] == alone[1]


def test_every_setting_of_a_file_counts(data_home):
    rng = np.random.default_rng(0)
    more = {"other": rng.random((60, 6, 4)), "cage": np.arange(60) // 3, "dose": np.arange(60) % 4}
    images = np.concatenate([rng.integers(200, size=(60, 6, 4, 3)), np.full((60, 6, 4, 1), 9)], -1)
    factors = {"factors": rng.integers(4, size=(60, 2)), "factor_names": ["a", "b"]}
    np.savez("own.npz", images=images.astype(np.uint8), **factors, **more)
    np.savez(
        "gaps.npz", observations=np.where(np.eye(60)[:, :5], np.nan, rng.random((60, 5))), **factors
    )
    np.savez("square.npz", observations=rng.random((60, 60)), **factors)
    pd.DataFrame(rng.integers(4, size=(60, 2)), columns=["c", "d"]).to_csv("labels.csv")
    write("images", table(0))
    np.savez("hot.npz", observations=rng.random((60, 5)), factors=np.eye(2)[np.arange(60) % 2])
    with pd.ExcelWriter("own.xlsx") as book:
        for at, sheet in enumerate("xy"):
            table(at)[["dose", "size"]].to_excel(book, sheet_name=sheet, index=False)
    for kind in "ab":
        shutil.copytree("own.images", f"masked/{kind}", ignore=shutil.ignore_patterns("*.csv"))
    shutil.copy("masked/a/0.png", "masked/a/0_mask.png")
    own, folder = {"dataset": "own.npz", "size": 4}, {"dataset": "own.images", "size": 2}
    others = {
        "observations": (own, "other"),
        "kind": ({"dataset": "own.npz", "size": "keep"}, None),
        "rows": ({"dataset": "square.npz"}, "columns"),
        "missing": ({"dataset": "gaps.npz", "missing": "mean"}, "drop"),
        "missing_values": ({"dataset": "gaps.npz", "missing": "mean"}, -999),
        "ignore": (own, "a"),
        "keep": ({"dataset": "hot.npz"}, ["factor0", "factor1"]),
        "scale": ({"dataset": "square.npz"}, "common"),
        "masks": ({"dataset": "./masked", "size": 2, "masks": "ignore"}, "keep"),
        "sheet": ({"dataset": "own.xlsx", "sheet": "x", "factors": "dose"}, "y"),
        "labels_sheet": ({"dataset": "square.npz", "labels": "own.xlsx", "labels_sheet": "x"}, "y"),
        "labels": (own, "labels.csv"),
        "names": (folder, "{number}.png"),
        "factor_sizes": (own, [6, 10]),
        "factors": (own, ["a", "dose"]),
        "covariates": (own, "dose"),
        "unordered": (own, "a"),
        "order": (own, {"a": [1, 0, 2, 3]}),
        "cyclic": (own, {"a": 4}),
        "group": (own, "cage"),
        "time": (own, "row"),
        "size": (own, 3),
        "fit": (own, "crop"),
        "channels": (own, "grey"),
        "pixel_range": (own, [0, 100]),
        "background": (own, "white"),
    }
    fields = components()[Source]["a path"].model_fields
    unread = {"path", "real_values"}  # the latter only answers a question
    assert others.keys() == {field.alias or key for key, field in fields.items()} - unread
    for key, (entry, value) in others.items():
        changed = (
            {"dataset": "own.npz", "kind": "vectors"} if key == "kind" else entry | {key: value}
        )
        assert not work(SPEC | {"data": [entry]}) & work(SPEC | {"data": [changed]}), key


def test_a_change_without_meaning_trains_and_scores_nothing(data_home):
    frame = table(0)
    before = work(on_file(entry := write("csv", frame)))
    shutil.move("own.csv", "moved.csv")
    Path("own.csv.gz").write_bytes(gzip.compress(Path("moved.csv").read_bytes()))
    frame.rename(columns={"a": "A"}).assign(note="x").to_csv("saved.csv", sep=";", decimal=",")
    for path in ("moved.csv", "own.csv.gz", "saved.csv", write("parquet", frame)["dataset"]):
        assert work(on_file(entry | {"dataset": path})) == before, path
    images = np.random.default_rng(0).integers(256, size=(20, 32, 32), dtype=np.uint8)
    np.savez("a.npz", images=images, factors=np.arange(20) % 3)
    np.savez_compressed("b.npz", images=images[:, None].astype(int), factors=np.arange(20.0) % 3)
    spelled = {"size": 32, "fit": "crop", "channels": "grey", "pixel_range": [0, 255]}
    entries = ["a.npz", "b.npz", {"dataset": "a.npz"} | spelled]
    assert len({frozenset(work(SPEC | {"data": [each]})) for each in entries}) == 1


# Plug-ins

PLUGINS = """\
import numpy as np
import torch
import helper
from hfsweep.datasets import Dataset, Description, FactorSpace, Source
from hfsweep.trainer import SimpleTerm, Weight

class Mine(SimpleTerm):
    gamma: Weight = 1
    def is_zero(self):
        return self.gamma == 0
    def loss_of_one(self, batch):
        return self.gamma * helper.SCALE * (batch.mean - 1).abs().sum(1).mean()

class FromFile(Source):
    def describe(self):
        return Description(60, (4,), FactorSpace.of_sizes(a=6, b=10))
    def load(self):
        return Dataset(self.describe(), self.describe().space.grid(), np.load("rows.npy").__getitem__)

class Linear(torch.nn.Module):
    def forward(self, rows):
        return rows @ self.matrix

def encoder():
    module = Linear()
    module.matrix = torch.from_numpy(np.load("matrix.npy"))
    return module
"""
EDITS = {
    "code": lambda: Path("own.py").write_text(PLUGINS.replace("- 1", "+ 1")),
    "helper": lambda: Path("helper.py").write_text("SCALE = -1"),
    "file": lambda: np.save("rows.npy", np.load("rows.npy")[::-1]),
    "weights": lambda: np.save("matrix.npy", np.load("matrix.npy")[::-1]),
}


@pytest.fixture
def plugins():
    Path("own.py").write_text(PLUGINS)
    Path("helper.py").write_text("SCALE = 1")
    rng = np.random.default_rng(0)
    np.save("rows.npy", rng.random((60, 4), np.float32))
    np.save("matrix.npy", rng.random((4, 2), np.float32))
    yield
    for name in ("own", "helper"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("edit", EDITS)
def test_whatever_changes_in_a_plugin(edit, plugins):
    methods = {"mine": {"own:Mine": {}}, "theirs": {"encoder": "own:encoder"}}
    spec = SPEC | {"data": ["own:FromFile"], "methods": methods}
    first, before = numbers(results(spec)), work(spec)
    Path("own.py").write_text(f"# A comment.\n{PLUGINS}")
    assert work(spec) == before
    EDITS[edit]()
    assert assert_as_fresh(spec) != first


LOADING = """\
import functools, importlib, json, os, sys
from pathlib import Path
from hfsweep.metrics import Metric, Result
from hfsweep.trainer import SimpleTerm
HERE = Path(__file__).parent
{top}
@functools.cache
def scale():
    {late}

class Mine(SimpleTerm):
    def loss_of_one(self, batch):
        with open("log.txt", "a") as log:
            log.write("called")
        return scale() * (batch.mean - 1).abs().sum(1).mean()

class Scale(Metric):
    def compute(self, data):
        return Result({{"scale": scale()}})
"""
ON_PATH = "sys.path.insert(0, str(HERE.parent / 'lib')); import far"
FROM_JSON = "json.loads((HERE / 'scale.json').read_text())"
# By kind: the file that is edited, its text, what the plug-in does on import, and what when called.
LOADS = {
    "parent": ("kit/__init__.py", "import os; os.KIT = {}", "", "return os.KIT"),
    "sys.path": ("lib/far.py", "S = {}", ON_PATH, "return far.S"),
    "late sys.path": ("lib/far.py", "S = {}", "", f"{ON_PATH}; return far.S"),
    "importlib": ("far.py", "S = {}", "S = importlib.import_module('f' + 'ar').S", "return S"),
    "late importlib": ("far.py", "S = {}", "", "return importlib.import_module('far').S"),
    "json": ("kit/scale.json", "{}", f"S = {FROM_JSON}", "return S"),
    "late json": ("kit/scale.json", "{}", "", f"return {FROM_JSON}"),
}
ON_KIT = SPEC | {
    "methods": {"mine": {"kit.own:Mine": {}}},
    "metrics": [SPEC["metrics"], "kit.own:Scale"],
}


@pytest.fixture
def kit(monkeypatch):
    monkeypatch.setattr("os.KIT", None, raising=False)
    for folder in ("kit", "lib"):
        Path(folder).mkdir()
    Path("kit/__init__.py").write_text('"""No code."""')
    yield
    sys.path[:] = [each for each in sys.path if not each.endswith("/lib")]
    for name in ("kit", "kit.own", "far"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("kind", LOADS)
def test_whatever_changes_in_what_a_plugin_loads(kind, kit):
    file, text, top, late = LOADS[kind]
    Path("kit/own.py").write_text(LOADING.format(top=top, late=late))
    Path(file).write_text(text.format(1))
    first, before = numbers(results(ON_KIT))[0], work(ON_KIT)
    assert file in load_spec(ON_KIT).snapshot.files
    Path(file).write_text(text.format(9))
    now = assert_as_fresh(ON_KIT)[0]
    assert ([*first["scale"].values()], [*now["scale"].values()]) == ([1], [9])
    assert now["r2"] != first["r2"] and len(trained()) == 2
    Path(file).write_text(text.format(1))
    assert work(ON_KIT) == before


def test_a_plugin_that_loads_nothing_more_keeps_the_id_of_earlier_releases(kit):
    Path("kit/own.py").write_text(LOADING.format(top="", late="return 1"))
    Path("kit/README.md").write_text("It is never read.")
    assert load_spec(ON_KIT).metrics[1].identity() == {
        "kind": "Scale@950f5079c1cd4a96",
        "revision": 1,
        "settings": {},
    }


def test_every_row_of_a_large_dataset_plugin_counts(plugins):
    Path("own.py").write_text(PLUGINS.replace("60, (4,)", "600, (9000,)").replace("b=10", "b=100"))
    rows, seen = np.random.default_rng(0).random((600, 9000), np.float32), set()
    for row in (0, 2, 599):  # a sample of 16 MB passes over the second
        rows[row, 5] = 1
        np.save("rows.npy", rows)
        seen.add(load_spec(SPEC | {"data": ["own:FromFile"]}).plan.datasets["fromfile"].id)
    assert len(seen) == 3


def test_a_notebooks_plugin_follows_the_module_that_it_calls(plugins, importable):
    importable(".")
    import helper

    class Mine(SimpleTerm):
        def loss_of_one(self, batch):
            return helper.SCALE * batch.mean.sum(1).mean()

    first = numbers(results(spec := SPEC | {"methods": {"mine": {Mine: {}}}}))
    EDITS["helper"]()
    assert assert_as_fresh(spec) != first


@pytest.mark.parametrize(
    "wrapped", ["partial(f, 1)", "Holder().method", "Holder()", "{'f': f}"], ids=range(4)
)
def test_a_notebooks_plugin_follows_whatever_it_calls(wrapped):
    def ids(factor):
        cell = f"""
from functools import partial
def f(x): return {factor} * x
class Holder:
    def method(self): return f(1)
    def __call__(self): return f(1)
g = {wrapped}
class Mine(SimpleTerm):
    def loss_of_one(self, batch): return g
"""
        exec(cell, names := {"__name__": "__main__", "SimpleTerm": SimpleTerm})
        return names["Mine"]().identity()

    assert ids(1) == ids(1) != ids(2)


def test_a_search_depends_on_the_labels_and_on_a_term_that_it_may_switch_off(plugins, data_home):
    def searched(frame):
        terms = {"kl": {"beta": {"uniform": [1, 2]}}, "own:Mine": {"gamma": [0, 1]}}
        return load_spec(SPEC | {"data": [write("csv", frame)], "methods": {"m": terms}})

    first = searched(frame := table(0))
    assert "own.py" in first.snapshot.files
    relabelled = searched(CHANGES["values"](frame, None))
    EDITS["helper"]()
    assert len({each.searches[0].id for each in (first, relabelled, searched(frame))}) == 3


def test_two_metrics_with_one_name_for_a_score_both_show(no_mlflow):
    class Mine(Metric):
        def compute(self, data):
            return Result({"r2": -7})

    alone = results(SPEC).trials["r2"].tolist()
    found = run(SPEC | {"metrics": [SPEC["metrics"], Mine]}, in_process=True)
    assert (found.trials["r2"].tolist(), found.trials["mine.r2"].tolist()) == (alone, [-7])
    factors = np.random.default_rng(0).random((60, 2))
    assert score(factors, factors, metrics=["r2", Mine()]).values == {
        "r2": pytest.approx(1),
        "mine.r2": -7,
    }
