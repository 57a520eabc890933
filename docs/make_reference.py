"""Prints reference.md from the fields' descriptions and the docstrings: `make reference`."""

import inspect
import json
from importlib import import_module

from hfsweep.datasets.sources.derived import Subsetting
from hfsweep.datasets.sources.splits import Splitting
from hfsweep.orchestrator.cli.schema import SECTIONS, components
from hfsweep.orchestrator.spec.defaults import Defaulting
from hfsweep.orchestrator.spec.grids import Around
from hfsweep.orchestrator.spec.settings import Tuning
from hfsweep.trainer.features.source import Featuring


def summary(thing) -> str:
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def table(cls, skip=lambda name, field: False) -> list[str]:
    rows = []
    for name, field in cls.model_fields.items():
        if field.description and not skip(name, field):
            default = (
                ""
                if field.is_required() or field.default in (None, ())
                else json.dumps(field.default).strip('"')
            )
            rows.append(f"| `{field.alias or name}` | {default} | {field.description} |")
    return ["| Setting | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []


def signature(function) -> str:
    given = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in given.parameters.values() if p.name != "self"]
    bare = [
        p.replace(default=...) if callable(p.default) and p.default is not p.empty else p
        for p in bare
    ]
    return str(given.replace(parameters=bare, return_annotation=given.empty)).replace(
        "Ellipsis", "..."
    )


def python_names() -> list[str]:
    lines = []
    for package in ("orchestrator", "trainer", "metrics", "datasets"):
        module = import_module(f"hfsweep.{package}")
        lines += [f"### hfsweep.{package}", ""]
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                lines.append(f"- `{name}{signature(value)}`: {summary(value)}")
            elif inspect.isclass(value):
                lines.append(f"- `{name}`: {summary(value)}")
                for key, member in vars(value).items():
                    callable_ = inspect.isfunction(member)
                    documented = callable_ or hasattr(member, "fget") or hasattr(member, "func")
                    if documented and member.__doc__ and not key.startswith(("_", "model_")):
                        lines.append(
                            f"  - `{key}{signature(member) if callable_ else ''}`: {summary(member)}"
                        )
        lines.append("")
    return lines


def reference() -> str:
    lines = ["# Reference", "", "Generated from the code by `make reference`.", ""]
    for name, cls in (("Tuning", Tuning), ("Growing grids", Around), ("Defaults", Defaulting)):
        lines += [f"## {name}", "", f"{summary(cls)} These are top-level keys.", "", *table(cls)]
    for name, cls in SECTIONS.items():
        lines += [f"## {name}", "", summary(cls), "", *table(cls)]
    lines += ["## Any dataset", "", "Every entry of `data` takes these keys.", ""]
    lines += [*table(Subsetting)[:-1], *table(Splitting)[2:-1], *table(Featuring)[2:]]
    for base, classes in components().items():
        shared = base.model_fields
        lines += [f"## {base.group.removeprefix('hfsweep.').title()}", ""]
        lines += [
            "All have these, unless their own table says otherwise.",
            "",
            *table(base),
        ] * bool(shared)

        def is_shared(name, field, shared=shared):
            return name in shared and shared[name].default == field.default

        for name, cls in classes.items():
            lines += [f"### {name}", "", summary(cls), "", *table(cls, is_shared)]
    return "\n".join([*lines, "## Python", "", *python_names()])


if __name__ == "__main__":
    print(reference(), end="")
