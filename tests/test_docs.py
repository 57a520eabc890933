"""The links, the reference and the docstrings' examples. test_manual.py runs the pages' examples."""

import doctest
import inspect
import json
import re
import runpy
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from jsonschema import Draft202012Validator
from scipy import stats

from hfsweep.orchestrator.cli.schema import SECTIONS, components
from hfsweep.orchestrator.spec.document import read_document
from support.sweeps import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
with_tables = runpy.run_path(ROOT / "docs/make_tables.py")["with_tables"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_current_and_every_setting_is_described():
    generated = runpy.run_path(ROOT / "docs/make_reference.py")["reference"]()
    assert generated == (ROOT / "docs/reference.md").read_text("utf-8"), "run `make reference`"
    for cls in (*SECTIONS.values(), *(c for kind in components().values() for c in kind.values())):
        assert cls.__doc__, cls
        settings = cls.model_json_schema().get("properties", {})
        assert [name for name, field in settings.items() if not field.get("description")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_tables_of_results_are_current(page):
    text = page.read_text("utf-8")
    assert with_tables(text) == text, "run `make tables`"


def test_a_table_of_results_gives_a_paired_interval_over_the_folds():
    scores = pd.read_csv(ROOT / "benchmarks/results/study-mice.csv")
    means = scores.pivot_table("value", "fold", "method")
    low, high = stats.ttest_rel(means["HFS"], means["beta-VAE"]).confidence_interval()
    assert f"[{low:+.1f}, {high:+.1f}]" in with_tables("<!-- table: recovery -->\n\n|\n")


def test_the_schema_takes_every_bundled_spec_and_no_typo():
    Draft202012Validator.check_schema(schema := json.loads(command("schema").stdout))
    validator = Draft202012Validator(schema)
    for file in (
        *ROOT.glob("sweeps/*.yaml"),
        *ROOT.glob("examples/**/*.yaml"),
        *ROOT.glob("benchmarks/**/*.yaml"),
    ):
        validator.validate(read_document(file).plain())
    demo = read_document(ROOT / "sweeps/demo.yaml").plain()
    for typo in (
        {"seds": 1},
        {"train": {"steps": "many"}},
        {"methods": {"a": {"kl": {"betta": 1}}}},
    ):
        assert not validator.is_valid(demo | typo)


PACKAGES = [
    import_module(f"hfsweep.{name}") for name in ("datasets", "metrics", "trainer", "orchestrator")
]
PUBLIC = {name: getattr(package, name) for package in PACKAGES for name in package.__all__}


@pytest.mark.usefixtures("no_mlflow")
@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in ("Weight", "PerMember")])
def test_a_public_name_has_a_docstring_and_a_class_an_example_that_runs(name):
    built_in = {
        cls.__name__: cls for kind in [*components().values()][::-1] for cls in kind.values()
    }
    names = built_in | PUBLIC | {"np": np, "torch": torch, "nn": torch.nn, "__name__": "__main__"}
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    assert examples.examples or not inspect.isclass(PUBLIC[name])
    assert doctest.DocTestRunner().run(examples).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_row_of_a_table_has_as_many_cells_as_its_head(page):
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text("utf-8"), re.M):
        head, *rows = (re.findall(r"(?<!\\)\|", row) for row in table.splitlines())
        assert [row for row in rows if row != head] == [], table
