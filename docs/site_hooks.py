"""Lets MkDocs build the site from pages that are written to be read in the repository too."""

import ast
import posixpath
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#]+")
TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
PACKAGES = {
    "orchestrator": "Run sweeps and read their results",
    "metrics": "Score a representation",
    "trainer": "Write loss terms and models",
    "datasets": "Write datasets",
}


def on_files(files, config):
    """Adds the README, the changelog, the Python reference, and the source files that pages link to."""
    pages = {f"docs/{page.src_uri}": page.src_uri for page in files.documentation_pages()}
    pages |= TOP_PAGES

    def on_site(path):
        if path in pages or path.startswith("docs/") or not (ROOT / path).is_file():
            return pages.get(path, path.removeprefix("docs/"))
        shown = f"source/{path}.txt"  # so that a browser shows it
        if not files.get_file_from_path(shown):
            files.append(File.generated(config, shown, abs_src_path=str(ROOT / path)))
        return shown

    for source, name in pages.items():
        text = LINK.sub(
            lambda link, folder=posixpath.dirname(source): on_site(
                posixpath.normpath(posixpath.join(folder, link[0]))
            ),
            (ROOT / source).read_text("utf-8"),
        )
        if source in TOP_PAGES:
            files.append(File.generated(config, name, content=text))
        else:
            files.get_file_from_path(name).content_string = text
    files.append(File.generated(config, "api.md", content=python_reference()))


def python_reference():
    lines = ["# Python API", "[Using hfsweep from Python](python.md) introduces these names."]
    for package, purpose in PACKAGES.items():
        source = (ROOT / package / "hfsweep" / package / "__init__.py").read_text("utf-8")
        names = ast.literal_eval(re.search(r"__all__ = (\[.*?\])", source, re.S)[1])
        lines += [f"## {purpose}", f"Import these from `hfsweep.{package}`."]
        lines += [f"::: hfsweep.{package}.{name}" for name in names]
    return "\n\n".join(lines)


class FencedExamples(griffe.Extension):
    """Shows a docstring's `>>>` lines as code."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = re.compile(r"^>>> .*(\n.+)*", re.M)
            obj.docstring.value = example.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


def on_page_content(html, page, **_):
    """Fails the build if a page would make the reader's browser fetch from another host."""
    if remote := re.search(r'\bsrc="(?:\w+:)?//[^"]+', html):
        raise ValueError(f"{page.file.src_uri} loads {remote[0]}; put the file in docs/ instead")
