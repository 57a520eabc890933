"""From a plan and the store's records to each cell's `Choice`. Nothing here writes to the store."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from hfsweep.orchestrator.spec.document import Item
from hfsweep.orchestrator.spec.labels import label_of
from hfsweep.orchestrator.spec.load import Spec, StoredSpec, read_spec
from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.orchestrator.spec.plan import Candidate, Cell, CellEntry, Plan
from hfsweep.orchestrator.store.choices import Choice, Former, Ground, Sweep
from hfsweep.orchestrator.store.records import Records
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning import searching
from hfsweep.orchestrator.tuning.contest import Contest
from hfsweep.orchestrator.tuning.objective import Scoring, stored_scorings
from hfsweep.orchestrator.tuning.rules import RULES
from hfsweep.orchestrator.tuning.searching import Searched


def load_spec(spec: Spec | StoredSpec, overrides: Sequence[str] = ()) -> LoadedSpec:
    """`spec` is a dict, a path, or the name of a spec that comes with hfsweep."""
    return read_spec(spec, overrides, RULES)


class Tuner:
    """A spec's sweep, kept current as its trials end."""

    def __init__(self, spec: LoadedSpec, store: Store) -> None:
        self.spec, self.records = spec, Records(store)
        self.searches: dict[str, Searched] = {}  # by id
        self._scorings = {metric.short_name(): Scoring.of(metric) for metric in spec.metrics}
        self._pilot = _pilot(spec.tuned_on, spec.name, store) if spec.tuned_on else None
        self.start_over()

    def start_over(self) -> None:
        """Reads the store anew."""
        self.records = Records(self.records.store)
        earlier, plan = self.records.store.sweep(self.spec.name).load(), self.spec.plan
        self.records.list_all(plan)
        self.sweep = _following(earlier, plan, self._decide_each(plan.cells))

    def update(self, cells: Collection[Cell]) -> bool:
        """Decides these again. True if a choice or a search has moved."""
        plan, before = self.spec.plan, dict(self.searches)
        new = {c.cell: c for c in self._decide_each([plan.entry_of[cell] for cell in cells])}
        choices = tuple(new.get(choice.cell, choice) for choice in self.sweep.choices)
        if choices == self.sweep.choices and before == self.searches:
            return False
        self.sweep = _following(self.sweep, plan, choices)
        return True

    def _decide_each(self, entries: Sequence[CellEntry]) -> tuple[Choice, ...]:
        if not self.records.store.remote:
            return tuple(map(self._decide, entries))
        with ThreadPoolExecutor(32) as pool:  # a bucket answers many at once
            return tuple(pool.map(self._decide, entries))

    def _decide(self, entry: CellEntry) -> Choice:
        contest = Contest(self.spec.plan, entry, self._scorings, self.records)
        if self._pilot and self.spec.tuned_on and len(entry.candidates) > 1:
            return _taken_over(contest, entry, self._pilot, self.spec.tuned_on)
        searches = [search for search in self.spec.searches if search.cell == entry.cell]
        searched = [searching.advance(search, self.records) for search in searches]
        self.searches |= {each.search.id: each for each in searched}
        stage = max((each.stage for each in searched), default=0)
        if any(each.left for each in searched):
            return contest.waiting(entry.candidates, stage)
        proposed = [candidate for each in searched for candidate in self._finalists(each)]
        grounds = [self._ground(each, entry) for each in searched if each.ranked()]
        return _with_proposals(contest, entry, proposed, grounds, stage)

    def _finalists(self, searched: Searched) -> list[Candidate]:
        search, found = searched.search, dict[str, Candidate]()
        for attempt in searched.ranked():
            if len(found) < search.settings.finalists:
                candidate = self.spec.proposed(search, attempt.settings)
                found[candidate.recipe] = candidate
        return list(found.values())

    def _ground(self, searched: Searched, entry: CellEntry) -> Ground:
        search, has_rows = (
            searched.search,
            self.spec.plan.datasets[entry.cell.dataset].has_tuning_rows,
        )
        score = searched.ranked()[0].score or search.metrics[0].short_name()
        without_labels = score == RULES[self.spec.report.selection].criterion
        return Ground(score, search.statistic, "tuning", has_rows, without_labels, is_search=True)


def settled(sweep: Sweep, store: Store) -> Sweep:
    """A stored sweep, with the choices that were still open taken as far as the records allow."""
    if all(choice.is_final for choice in sweep.choices):
        return sweep
    plan, records = sweep.plan, Records(store)
    scorings, _ = stored_scorings(plan, store)
    records.list_all(plan)

    def decided(choice: Choice) -> Choice:
        entry = plan.entry_of[choice.cell]
        awaits_search = entry.searches and not choice.entrants  # which only its spec can carry on
        if choice.is_final or awaits_search or any(g.seeds == "pilot" for g in choice.grounds):
            return choice
        grounds = [ground for ground in choice.grounds if ground.is_search]
        contest = Contest(plan, entry, scorings, records)
        return _with_proposals(contest, entry, choice.proposed, grounds, 0)

    return replace(sweep, choices=tuple(map(decided, sweep.choices)))


def _with_proposals(
    contest: Contest,
    entry: CellEntry,
    proposed: Sequence[Candidate],
    grounds: Sequence[Ground],
    stage: int,
) -> Choice:
    candidates = {each.recipe: each for each in (*entry.candidates, *proposed)}
    choice = contest.decide(list(candidates.values()), stage)
    left_behind = sum(max(0, search.budget - search.finalists) for search in entry.searches)
    return replace(
        choice,
        proposed=tuple(proposed),
        grounds=(*grounds, *choice.grounds),
        tried=choice.tried + left_behind,
    )


def _pilot(item: Item, own_name: str, store: Store) -> Sweep:
    name = item.label()
    if name == own_name or not (stored := store.sweep(name).load()):
        raise item.error(f"the store has no other sweep named {name}; run that first")
    pilot = settled(stored, store)
    if not all(choice.is_final for choice in pilot.choices):
        raise item.error(f"{name} is not finished; run it to its end first")
    if any(ground.seeds == "each" for choice in pilot.choices for ground in choice.grounds):
        raise item.error(f"{name} chooses per seed, and so no one configuration")
    return pilot


def _taken_over(contest: Contest, entry: CellEntry, pilot: Sweep, item: Item) -> Choice:
    """The candidate with the settings that the pilot's cell of the same labels chose."""
    theirs = pilot.choice_of.get(entry.cell)
    won = {*theirs.winners.values()} if theirs else set()
    arms = (arm for arm in pilot.arms if arm.cell == entry.cell and arm.candidate.recipe in won)
    label = next((arm.candidate.label for arm in arms), "")
    matches = [each for each in entry.candidates if label and _has(each, label)]
    if len(matches) != 1 or not theirs:
        raise item.error(
            f"for {', '.join(entry.cell)}, {pilot.name} chose {label or 'nothing'}, which is not "
            "one of this spec's configurations"
        )
    choice = contest.decide([replace(matches[0], place={})])
    ground = theirs.grounds[-1] if theirs.grounds else Ground("", "", "pilot")
    ground = replace(ground, seeds="pilot", trials=ground.trials or _deciding_trials(theirs))
    return replace(choice, grounds=(ground,), tried=theirs.tried)


def _deciding_trials(choice: Choice) -> tuple[str, ...]:
    """Those of its winner."""
    seeds = choice.rounds[-1].seeds if choice.rounds else ()
    seeds = seeds[: RULES[choice.rule].shown_from(len(seeds)) or None]
    won = (each for each in choice.entrants if each.recipe in choice.winners.values())
    return tuple(key for each in won for s, key in (each.tuning | each.shown).items() if s in seeds)


def _has(candidate: Candidate, label: str) -> bool:
    """A setting that only the pilot varies is among the candidate's parameters."""
    own = {*candidate.label.split(), *label_of(candidate.parameters, candidate.parameters).split()}
    return {*label.split()} <= own


def _following(earlier: Sweep | None, plan: Plan, choices: tuple[Choice, ...]) -> Sweep:
    """It holds on to the earlier trials that no edit has made stale, though nothing uses them now."""
    sweep = Sweep(plan, choices)
    if not earlier:
        return sweep
    known = dict(earlier.former)
    for trial_id in earlier.trials.keys() - sweep.trials.keys():
        arm, seed = earlier.trials[trial_id][0]
        about = arm.candidate.recipe, arm.candidate.search, seed, arm.is_tuning(seed)
        known[trial_id] = Former(arm.cell, *about)
    sources = {
        entry.cell: {*(each.recipe for each in entry.candidates), *(s.id for s in entry.searches)}
        for entry in plan.cells
    }
    former = {
        trial_id: each
        for trial_id, each in known.items()
        if trial_id not in sweep.trials
        and {each.recipe, each.search} & sources.get(each.cell, set())
        and (each.is_tuning or each.seed in plan.entry_of[each.cell].seeds)
    }
    return Sweep(plan, choices, former)
