"""The `data` entries of a spec: datasets, and distributions over their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hfsweep.core.component import find, installed
from hfsweep.core.errors import InputError, choose
from hfsweep.datasets import Correlation, Source
from hfsweep.datasets.prepared.cache import data_home
from hfsweep.datasets.source import Answer
from hfsweep.datasets.sources.derived import Subset, Subsetting
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.splits import Folds, OwnSplit, Splitting
from hfsweep.orchestrator.settings import in_job
from hfsweep.orchestrator.spec.covariates import with_covariates
from hfsweep.orchestrator.spec.defaults import Defaults, defaults_for
from hfsweep.orchestrator.spec.distributions import read_distribution, read_evaluations, settings_in
from hfsweep.orchestrator.spec.document import Item, inline
from hfsweep.orchestrator.spec.settings import FIT_ON, Defaulting
from hfsweep.trainer.features.source import Features, Featuring

OWN_KEYS = ("dataset", "name", "correlation", "evaluate_on", "fit_on")
DERIVING = (
    *Subsetting.model_fields,
    *Splitting.model_fields,
    *Featuring.model_fields,
)  # unless a dataset has such a setting


@dataclass(frozen=True)
class Column:
    """A column of the table: a dataset under one training distribution."""

    dataset: str
    correlation: str
    source: Source
    distribution: Correlation
    evaluations: dict[str, Correlation]
    item: Item
    defaults: Defaults
    fit_on: str = ""  # as the spec has it

    def fitted(self, evaluation: str) -> Correlation:
        """Fitted again on held-out combinations, a metric would learn what the model was to have learned."""
        scored = self.evaluations[evaluation]
        on_training = self.fit_on == "training" if self.fit_on else scored.removed_part
        return self.distribution if on_training else scored

    def shifts(self) -> dict[str, float]:
        """The total variation from the training distribution to each one that is scored with
        metrics that were fitted on the former."""
        space = self.source.describe().space

        def distance(other: Correlation) -> float:
            if other == self.distribution:
                return 0.0
            factors = self.source.factors()
            before, after = (d.probabilities(space, factors) for d in (self.distribution, other))
            return float(abs(before - after).sum() / 2)

        return {
            label: distance(scored)
            for label, scored in self.evaluations.items()
            if self.fitted(label) == self.distribution
        }


def entry_keys(item: Item) -> dict[str, Item]:
    """A bare name stands for `{dataset: name}`."""
    if not isinstance(item.value, dict):
        return {"dataset": item}
    return {key.lower(): value for key, value in item.entries().items()}


def read_columns(
    item: Item, top: Mapping[str, Item], choice: Defaulting, wanted: Sequence[Item]
) -> list[Column]:
    entries = entry_keys(item)
    source = read_source(item, wanted)
    with entries["dataset"].blamed():
        about = source.describe()
    if open_questions := [doubt.in_words(as_key) for doubt in about.doubts if doubt.stops]:
        raise entries["dataset"].error(f"in {source.label()}, {'. Also, '.join(open_questions)}.")
    label = entries["name"].label() if "name" in entries else source.label()
    plain = Item("none", "none", item.file, item.line)
    targets, fit_on = entries.get("evaluate_on", top.get("evaluate_on", plain)), ""
    if (asked := entries.get("fit_on", top.get("fit_on"))) and asked.value is not None:
        text = asked.label()
        with asked.blamed():
            fit_on = choose("value", text, FIT_ON)
    columns, defaults = [], defaults_for(source, choice)
    for setting in settings_in(entries.get("correlation", plain), source):
        name, distribution = read_distribution(setting, source)
        evaluations = read_evaluations(targets, source, distribution)
        columns.append(
            Column(label, name, source, distribution, evaluations, setting, defaults, fit_on)
        )
    return columns


def as_key(answer: Answer) -> str:
    return f"`{answer.key}: {inline(answer.value)}`"


def find_file(named: Item) -> Path | None:
    """Beside the spec, or in HFSWEEP_DATA."""
    text = named.text.strip()
    paths = [place / Path(text).expanduser() for place in (Path(named.file).parent, data_home())]
    path = next((path for path in paths if text and path.exists()), None)
    # A job's folder has another path on each node, and is each process's working folder.
    return path if path is None or in_job() else path.absolute()


def no_such_file(named: Item) -> InputError:
    folder = Path(named.file).parent.absolute()
    return named.error(
        f"there is no file {named.text.strip()!r} in {folder} or in {data_home()}. A path in a "
        "spec starts from the spec's folder."
    )


def read_source(item: Item, wanted: Sequence[Item] = ()) -> Source:
    """`wanted` names the columns that methods are `given`."""
    entries = entry_keys(item)
    if "dataset" not in entries:
        item.entries(OWN_KEYS)
        raise item.error(
            "`dataset` is missing. Give a dataset's name, or the path of a file or folder."
        )
    named = entries["dataset"]
    text, given = named.text.strip(), {}
    path = find_file(named)
    if text.lower() in installed(Source.group) or not (path or Path(text).suffix or "/" in text):
        with named.blamed():
            cls = find(Source, text)
    elif path:
        cls, given = DataFile, {"path": path}
    elif ":" in text:
        with named.blamed():
            cls = find(Source, text)
    else:
        raise no_such_file(named)
    settings = [field.alias or key for key, field in cls.model_fields.items() if key not in given]
    if isinstance(item.value, dict):
        entries = item.entries([*OWN_KEYS, *settings, *DERIVING])
    if cls is DataFile and "labels" in entries:
        in_folder = given["path"] / entries["labels"].text
        if not in_folder.is_file() and (table := find_file(entries["labels"])):
            given["labels"] = table
    source = item.build(cls, {k: v for k, v in entries.items() if k in settings}, **given)
    if wanted:
        with named.blamed():
            source.describe()
        source = with_covariates(source, wanted)
    return _derived(source, item, {k: v for k, v in entries.items() if k not in settings})


def _derived(source: Source, item: Item, entries: dict[str, Item]) -> Source:
    """The `subset` is taken first, so that features are computed for its rows alone."""
    some = item.build(Subsetting, {k: entries[k] for k in Subsetting.model_fields if k in entries})
    parts = item.build(Splitting, {k: entries[k] for k in Splitting.model_fields if k in entries})
    seen = item.build(Featuring, {k: entries[k] for k in Featuring.model_fields if k in entries})
    if "subset_seed" in entries and not some.subset:
        raise entries["subset_seed"].error("this needs a `subset`, which says how many rows to use")
    if "input_size" in entries and ":" not in (seen.features or ""):
        raise entries["input_size"].error(
            "this applies only to `features: module:function`, as a pretrained model knows its own size"
        )
    if some.subset:
        source = Subset(base=source, count=some.subset, seed=some.subset_seed)
    with entries["dataset"].blamed():
        source = parts.applied_to(source)
        if seen.features:
            source.describe()
    if "fold_seed" in entries and not isinstance(source, Folds | OwnSplit):
        raise entries["fold_seed"].error("this needs `split: folds`")
    if seen.features:
        with (named := entries["features"]).blamed():
            source = Features.of(source, find_file(named) or seen.features.strip(), seen.input_size)
    return source
