"""The docs' specs load, their examples run, and their links lead somewhere.

A `py` block needs the quickstart's store, so wheel.sh runs it. The cluster tests run examples/.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from hfsweep.orchestrator.cli import app
from hfsweep.orchestrator.spec.load import load_sweep
from support.sweeps import ROOT, small

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [
    pytest.param(language, text, id=page.stem)
    for page in PAGES
    for language, text in re.findall(r"```(yaml|python)\n(.*?)```", page.read_text("utf-8"), re.S)
]


@pytest.mark.parametrize(("language", "text"), BLOCKS)
def test_example(language, text):
    if language == "yaml":
        sweep = small(text=text)
        assert sweep.arms or sweep.searches
    else:
        exec(text, {})


def commands(*names):
    pattern = rf"^hfsweep ((?:{'|'.join(names)}) .*)"
    lines = (line for page in PAGES for line in re.findall(pattern, page.read_text("utf-8"), re.M))
    return [pytest.param(shlex.split(line, comments=True), id=line[:40]) for line in lines]


@pytest.mark.parametrize("arguments", commands("score", "data"))
def test_quick_command(arguments):
    rng = np.random.default_rng(0)
    factors = rng.integers(3, size=(90, 2))
    codes = factors @ rng.normal(size=(2, 3)) + rng.normal(size=(90, 3))
    np.savez("codes.npz", codes=codes, factors=factors)
    header = {"header": "a,b,c,shape,size", "comments": ""}
    np.savetxt("codes.csv", np.hstack([codes, factors]), delimiter=",", **header)
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (done.exit_code, bool(done.stdout)) == (0, True)
    assert all(Path(name).exists() for name in arguments if name.endswith(".png"))


@pytest.mark.parametrize("arguments", commands("plan", "run"))
def test_a_named_spec_is_there(arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert Path(arguments[1]).is_file() or load_sweep(arguments[1]).arms


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
