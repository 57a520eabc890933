"""The `data` entries of a spec: datasets, and distributions over their rows."""

from dataclasses import dataclass
from pathlib import Path

from hfsweep.datasets import Correlation, Description, Pair, Source, named_correlations
from hfsweep.datasets.cache import data_home
from hfsweep.datasets.component import find, installed
from hfsweep.datasets.errors import choose
from hfsweep.datasets.files import DataFile
from hfsweep.datasets.named_correlations import confounded
from hfsweep.orchestrator.settings import in_job
from hfsweep.orchestrator.spec.document import Item

OWN_KEYS = ("dataset", "name", "correlation", "evaluate_on")


@dataclass(frozen=True)
class Column:
    """A column of the table: a dataset under one training distribution."""

    dataset: str
    correlation: str
    source: Source
    distribution: Correlation
    evaluations: dict[str, Correlation]
    item: Item


def entry_keys(item: Item) -> dict[str, Item]:
    """A bare name stands for `{dataset: name}`."""
    if not isinstance(item.value, dict):
        return {"dataset": item}
    return {key.lower(): value for key, value in item.entries().items()}


def read_columns(item: Item, evaluate_on: Item | None) -> list[Column]:
    entries = entry_keys(item)
    source = read_source(item)
    with entries["dataset"].blamed():
        description = source.describe()
    label = entries["name"].label() if "name" in entries else source.label()
    plain = Item("none", "none", item.file, item.line)
    targets = entries.get("evaluate_on", evaluate_on or plain).each()
    columns = []
    for setting in entries.get("correlation", plain).each():
        name, distribution = read_distribution(setting, description)
        evaluations = _by_label(targets, description, {"training": distribution})
        columns.append(Column(label, name, source, distribution, evaluations, setting))
    return columns


def read_source(item: Item) -> Source:
    entries = entry_keys(item)
    if "dataset" not in entries:
        item.entries(OWN_KEYS)
        raise item.error("`dataset` is missing")
    named = entries["dataset"]
    text, given = named.text.strip(), {}
    places = (Path(named.file).parent, data_home())
    paths = [place / Path(text).expanduser() for place in places]
    path = next((path for path in paths if text and path.exists()), None)
    if text.lower() in installed(Source.group) or not (path or Path(text).suffix or "/" in text):
        with named.blamed():
            cls = find(Source, text)
    elif path:
        # A job's folder has another path on each node, and is each process's working folder.
        cls, given = DataFile, {"path": path if in_job() else path.absolute()}
    elif ":" in text:
        with named.blamed():
            cls = find(Source, text)
    else:
        raise named.error(f"no file {text!r} in {places[0].absolute()} or in {places[1]}")
    if isinstance(item.value, dict):
        entries = item.entries([*OWN_KEYS, *(cls.model_fields.keys() - given.keys())])
    return item.build(cls, {k: v for k, v in entries.items() if k not in OWN_KEYS}, **given)


def _by_label(
    items: list[Item], description: Description, special: dict[str, Correlation]
) -> dict[str, Correlation]:
    found: dict[str, Correlation] = {}
    for item in items:
        name, distribution = read_distribution(item, description, special)
        if found.setdefault(name, distribution) != distribution:
            raise item.error(f"two different distributions are named {name!r}")
    return found


def read_distribution(
    item: Item, description: Description, special: dict[str, Correlation] | None = None
) -> tuple[str, Correlation]:
    named = named_correlations(description) | (special or {})
    if not isinstance(item.value, dict):
        text = "none" if item.value is None else item.label()
        with item.blamed():
            name = choose("correlation", text, named)
        return name, named[name]

    def factor(name: Item) -> str:
        text = name.label()
        with name.blamed():
            return choose("factor", text, description.space.names)

    def pair(given: Item) -> Pair:
        parts = given.each()
        inverted = len(parts) == 3 and parts[2].text.lower() in ("inverted", "true")
        if len(parts) != 2 + inverted or factor(parts[0]) == factor(parts[1]):
            raise given.error("a pair is two different factors: [[a, b]], or [[a, b, inverted]]")
        return Pair(factor(parts[0]), factor(parts[1]), inverted)

    entries = item.entries(("name", "pairs", "confounder", "sigma"))
    pairs = [pair(each) for each in entries["pairs"].each()] if "pairs" in entries else []
    if "confounder" in entries:
        pairs += confounded(description.space, factor(entries["confounder"]))
    if not pairs:
        raise item.error("a correlation needs `pairs` or a `confounder`")
    sigma = {"sigma": entries["sigma"]} if "sigma" in entries else {}
    correlation = item.build(Correlation, sigma, pairs=pairs)
    name = entries["name"].label() if "name" in entries else _describe(correlation)
    if named.get(name, correlation) != correlation:
        raise item.error(f"{name!r} already means another setting; choose another name")
    return name, correlation


def _describe(correlation: Correlation) -> str:
    pairs = [f"{a}-{b}{'-inv' * inverted}" for a, b, inverted in correlation.pairs]
    return " ".join([*pairs, f"sigma {correlation.sigma:g}"])
