"""The docs' specs load, their `python` blocks run, and their links lead somewhere."""

import re

import pytest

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
