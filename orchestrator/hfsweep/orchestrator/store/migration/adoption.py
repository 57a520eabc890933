"""Giving a sweep the trials that an earlier release stored for it under other ids.

Today's id of a trial on a user's data is taken from that data, and format 1 kept neither the data
nor, at first, the plug-ins. So this last step of the migration waits until a spec brings them.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import decode_source
from itertools import product
from typing import Any

from hfsweep.core.component import Component, plugin_of
from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation, Pair, Source
from hfsweep.datasets.sources.files import DataFile
from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.migration import former_data, renaming, steps, upgrade
from hfsweep.orchestrator.store.searches import SearchRecord
from hfsweep.orchestrator.store.trials import SCORE, TrialRecord
from hfsweep.trainer import Recipe
from hfsweep.trainer.fit import FITTED, AnyRecipe, AnyTrial, FitRecipe, trial_of

log = logging.getLogger(__name__)


def adopt_earlier_trials(sweep: LoadedSpec, files: Files) -> Files:
    """Gives the files to read the store from, as `upgrade.upgraded` does."""
    has_own_parts = sweep.plugins or any(source.fingerprint for source in sweep.datasets.values())
    if not (has_own_parts and upgrade.EARLIER_IDS in files.list(renaming.FOLDER)):
        return files

    def step(files: Files) -> None:
        trials, searches = _adoptable(sweep, files)
        if trials or searches:
            _carry_over(files, trials, searches, sweep)
            log.warning(
                "%s: %d trials of an earlier release have new ids, and are not trained again. "
                "Their former ids still load their models.",
                *(sweep.name, len(trials)),
            )

    return steps.taken(step, files) if any(_adoptable(sweep, files)) else renaming.finished(files)


def _adoptable(sweep: LoadedSpec, files: Files) -> tuple[dict[str, AnyTrial], dict[str, str]]:
    """Today's trials and the ids of today's searches, by their former ids."""
    former, present, recipes = _FormerIds(files), files.list("trials"), [*sweep.recipes.values()]
    seeds = {seed for entry in sweep.plan.cells for seed in entry.seeds}
    searches, stored = dict[str, str](), files.list("searches")
    for search in sweep.searches:
        ids = [search.id] if search.id in stored else former.of_search(search)
        if found := next((each for each in ids if each in stored), None):
            searches |= {found: search.id} if found != search.id else {}
            recipes += [
                search.recipe_at(each.settings)
                for each in SearchRecord(Folder(files, f"searches/{found}", set())).attempts()
            ]
            seeds |= {*search.seeds}
    trials: dict[str, AnyTrial] = {}
    for recipe in {recipe.id: recipe for recipe in recipes}.values():
        lacking = [s for s in seeds if trial_of(recipe, s).id not in present]
        ids = former.of_recipe(recipe) if lacking else []
        for seed in lacking:
            candidates = (key for each in ids if (key := digest([each, seed])) in present)
            if old := next((key for key in candidates if _saw_the_same(files, key, recipe)), None):
                trials.setdefault(old, trial_of(recipe, seed))
    return trials, searches


def _carry_over(
    files: Files, trials: dict[str, AnyTrial], searches: dict[str, str], sweep: LoadedSpec
) -> None:
    former: dict[object, list[str]] = {}
    for old, trial in trials.items():
        folder = Folder(files, f"trials/{old}", set())
        names, source = folder.names(), trial.recipe.dataset
        kept = trial.recipe.train.kept_steps if isinstance(trial.recipe, Recipe) else [FITTED]
        for (key, measure), step in product(sweep.measures.items(), kept):
            if (known := (key, id(source))) not in former:
                former[known] = _former_keys(measure, source)
            request, keys = measure.request(step, "", source), former[known]
            for name in names & {SCORE(request.step, key) for key in keys}:
                with suppress(Damaged):  # its figures find a factor by the name that it holds
                    if {*folder.read_json(name)["details"]["factors"]} <= {
                        *source.describe().space.names
                    }:
                        folder.write(SCORE(request.step, request.key), folder.read(name))
    renaming.rename(files, {old: trial.id for old, trial in trials.items()} | searches)


def _former_keys(measure: Measure, source: Source) -> list[str]:
    """Of a score that still holds: it read only classes, which the trial's id covered, on the same rows."""
    metric, about = measure.metric, source.describe()
    reads_values = metric.uses_values or about.space.real or about.space.periods
    has_other_rows = (about.training_rows and not metric.needs_test) or source.testing().left_out
    if measure.fitted != measure.distribution:
        return []
    source = former_data.as_trained_on(source)
    if not (isinstance(source, DataFile) and source.fingerprint) or reads_values or has_other_rows:
        return []
    pools = ["disjoint pools"] if metric.needs_test else []
    keys = [digest([distribution, metric, *pools]) for distribution in _cases(measure.distribution)]
    return keys if source.load().groups is None else []


def _saw_the_same(files: Files, trial_id: str, recipe: AnyRecipe) -> bool:
    """A former id did not cover the features' names, nor how the axes of an array were read."""
    about = recipe.dataset.describe()
    with suppress(FileNotFoundError, Damaged):
        then = TrialRecord(Folder(files, f"trials/{trial_id}", set())).description()
        names = [name.casefold() for name in about.features]
        has_names = [name.casefold() for name in then.get("features", ())] == names
        return has_names and tuple(then["image_shape"]) == tuple(about.shape)
    return False


class _FormerIds:
    def __init__(self, files: Files) -> None:
        folder, self._aliases = Folder(files, upgrade.ALIASES, set()), dict[str, str]()
        for name in folder.names():
            with suppress(Damaged):
                self._aliases |= folder.read_json(name)
        self._of_data = cache(former_data.former_identities)

    def of_search(self, search: Search) -> list[str]:
        _, space, metric, distribution, settings, *_ = search.identity()
        assert isinstance(metric, Component) and isinstance(distribution, Correlation)
        examples, metrics = (
            self.of_recipe(search.example),
            self._spellings(metric, metric.identity()),
        )
        parts = product(examples, [space], metrics, _cases(distribution), [settings])
        return list(map(digest, parts))

    def of_recipe(self, recipe: AnyRecipe) -> list[str]:
        source = former_data.as_trained_on(recipe.dataset)
        if (
            isinstance(recipe, Recipe)
            and recipe.arranging_terms
            and source.describe().training_rows
        ):
            return []  # its terms could reach the test rows
        data = [each for each in self._of_data(source) if _covers(each, recipe)]
        data = [each for identity in data for each in self._spellings(source, identity)]
        if isinstance(recipe, FitRecipe):
            is_file = isinstance(source, DataFile) and source.fingerprint
            labels = list(former_data.label_hashes(source.load())) if is_file else [""]
            known = product(data, _cases(recipe.correlation), [recipe.outside])
            return [digest(parts, 32) for parts in product(known, labels)]
        models = self._spellings(recipe.model, recipe.model.identity())
        parts = product(data, _cases(recipe.correlation), models, [recipe.train])
        terms = product(*(self._spellings(term, term.identity()) for term in recipe.terms))
        return [
            digest([1, each, sorted(map(digest, own))], 32) for each, own in product(parts, terms)
        ]

    def _spellings(self, part: Component, identity: dict[str, Any]) -> list[dict[str, Any]]:
        """The first release hashed a plug-in's text, comments and all."""
        if part.built_in():
            return [identity]
        plugin = plugin_of(type(part))
        text = digest(sorted(decode_source(file.content) for file in plugin.files))
        by_text = self._aliases.get(plugin.kind, f"{type(part).__qualname__}@{text}")
        return [identity, identity | {"kind": by_text}]


def _covers(identity: dict[str, Any], recipe: AnyRecipe) -> bool:
    """Whether that identity held all the labels that the recipe reads, in today's order."""
    source = former_data.as_trained_on(recipe.dataset)
    if not (isinstance(source, DataFile) and source.fingerprint):
        return True
    space, is_whole = source.describe().space, former_data.is_array_file(source)
    for name in space.names if recipe.reads_labels else recipe.correlation.factors:
        classes: Sequence[Any] = space.values[space.column(name)]
        if name in dict(space.periods) or (is_whole and list(classes) != sorted(classes)):
            return False
    if not (isinstance(recipe, Recipe) and recipe.reads_labels):
        return True
    return (is_whole or "labels" in identity) and source.load().groups is None


def _cases(correlation: Correlation) -> Iterator[Correlation]:
    """A table's names were read in lower case."""
    yield correlation
    pairs = [Pair(a.casefold(), b.casefold(), inverted) for a, b, inverted in correlation.pairs]
    holdout = [[(name.casefold(), each) for name, each in region] for region in correlation.holdout]
    yield Correlation(**dict(correlation) | {"pairs": pairs, "holdout": holdout})
