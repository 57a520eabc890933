"""A spec's top-level keys, and how `extends` lays one spec over another."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from hfsweep.core.component import Config
from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.spec.bundled import locate
from hfsweep.orchestrator.spec.contest import Tuning
from hfsweep.orchestrator.spec.document import read_document
from hfsweep.orchestrator.spec.item import Item


class Defaulting(Config):
    """Where the settings come from that a spec leaves out."""

    defaults: Literal["data", "paper"] = Field(
        "data",
        description="`data` fits the steps, rate, model and likelihood to the size of your own data. "
        "`paper` gives it the paper's settings, which named datasets always have.",
    )


REQUIRED = ("sweep", "data", "methods")
SECTIONS = ("model", "train", "resources", "report", "search")  # `extends` merges these key by key
KEYS = (
    *REQUIRED,
    *SECTIONS,
    *Tuning.model_fields,
    *Defaulting.model_fields,
    *("seeds", "metrics", "evaluate_on", "extends", "cpu_sized", "tuned_on"),
)


def extended(document: Item, folder: Path, above: tuple[Path, ...] = ()) -> Item:
    """The document over the one it `extends`. A list of labels picks among that one's methods."""
    own = document.entries(KEYS)
    if "extends" not in own:
        return replace(document, value=own)
    named = own.pop("extends")
    with named.blamed():
        beside = folder / named.text
        other = beside if beside.is_file() else locate(named.text)
        if other.resolve() in above:
            raise InputError(
                "these specs extend each other in a circle. Remove `extends` from one of them."
            )
    base = extended(read_document(other), other.parent, (*above, other.resolve())).entries()
    for key in SECTIONS:
        if key in own and key in base and all(isinstance(d[key].value, dict) for d in (own, base)):
            own[key] = replace(own[key], value=base[key].value | own[key].value)
    if "methods" in own and "methods" in base and isinstance(own["methods"].value, list):
        known = base["methods"].entries()
        picked: dict[str, Item] = {}
        for item in own["methods"].each():
            if isinstance(item.value, dict):
                picked |= item.entries()
                continue
            with item.blamed():
                label = choose("method", item.text, known)
            picked[label] = known[label]
        own["methods"] = replace(own["methods"], value=picked)
    return replace(document, value=base | own)
