"""The next work, as a function of what is wanted and of what the records hold."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from hfsweep.orchestrator.planning.goals import Goal, Goals
from hfsweep.orchestrator.planning.tasks import FitTask, ScoreTask, Task, TrainTask
from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.spec.plan import Cell
from hfsweep.orchestrator.store.trials import State
from hfsweep.trainer import Recipe, Trial
from hfsweep.trainer.fit import Fit

States = Mapping[str, State]


@dataclass(frozen=True)
class Packing:
    slots: int  # packs that can train at once
    best_size: Callable[[Recipe], int]
    is_exact: bool  # the spec gives that size
    gains: Callable[[Recipe], bool]  # whether a fuller pack is faster


def next_work(
    goals: Goals,
    states: States,
    measures: Mapping[str, Measure],
    open_stages: Mapping[Cell, int],
    busy: Collection[str],
    packing: Packing | None,
) -> list[Task]:
    """For the trials that are not `busy`. Without a `packing`, nothing is trained.

    `open_stages` has the cells that will ask for more trials, each with the rounds that it has ended.
    """
    tasks: list[Task] = []
    fits: dict[str, list[Fit]] = defaultdict(list)
    for trial_id, goal in goals.items():
        if trial_id in busy:
            continue
        if requests := states[trial_id].to_score:
            tasks.append(
                ScoreTask(goal.trial, requests, {r.key: measures[r.key] for r in requests})
            )
        elif states[trial_id].untrained and isinstance(goal.trial, Fit):
            fits[goal.trial.recipe.id].append(goal.trial)
    if packing:
        tasks += [FitTask(tuple(trials)) for trials in fits.values()]
        tasks += _packs(goals, states, open_stages, busy, packing)
    return tasks


def _packs(
    goals: Goals,
    states: States,
    open_stages: Mapping[Cell, int],
    busy: Collection[str],
    packing: Packing,
) -> list[TrainTask]:
    """Interrupted packs first, then in the order of the goals.

    Sizes count finished trials too, so a rerun forms the same packs. Where a fuller pack is faster,
    a stage waits for the other cells of its shape. Any other starts at once, so that no core idles.
    """
    trained = [
        (key, goal, goal.trial) for key, goal in goals.items() if isinstance(goal.trial, Trial)
    ]
    if not any(states[key].untrained and key not in busy for key, _, _ in trained):
        return []
    earliest: dict[object, float] = defaultdict(lambda: math.inf)
    for _, goal, trial in trained:
        for cell in goal.cells:
            shape = trial.recipe.shape
            earliest[shape] = min(earliest[shape], open_stages.get(cell, math.inf))

    def group_of(goal: Goal, recipe: Recipe) -> tuple[object, ...]:
        return recipe.shape, goal.stage, None if packing.gains(recipe) else goal.cells[0]

    counts = Counter(group_of(goal, trial.recipe) for _, goal, trial in trained)
    groups: dict[tuple[tuple[object, ...], int, str], list[Trial]] = defaultdict(list)
    for key, goal, trial in trained:
        waits = packing.gains(trial.recipe) and goal.stage > earliest[trial.recipe.shape]
        if states[key].untrained and key not in busy and not waits:
            groups[group_of(goal, trial.recipe), goal.target.until, states[key].status].append(
                trial
            )
    packs = []
    for (group, until, _), trials in groups.items():
        recipe, count = trials[0].recipe, counts[group]
        size = packing.best_size(recipe)
        if not packing.is_exact:  # every worker gets a pack, and none is a small remainder
            beside = len(earliest) if packing.gains(recipe) else 1
            most = min(size, math.ceil(count * beside / max(packing.slots, 1)))
            size = math.ceil(count / math.ceil(count / most))
        packs += [TrainTask(tuple(pack), until) for pack in _in_lockstep(trials, states, size)]
    order = {trial_id: position for position, trial_id in enumerate(goals)}
    firsts = {pack: pack.trials[0].id for pack in packs}
    return sorted(packs, key=lambda p: (states[firsts[p]].status == "waiting", order[firsts[p]]))


def _in_lockstep(trials: list[Trial], states: States, size: int) -> Iterator[list[Trial]]:
    """Former packmates are at one step, or one checkpoint apart after a kill between their writes."""
    by_step: dict[int, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_step[states[trial.id].step].append(trial)
    for step in sorted(by_step):
        cohort = by_step.pop(step)
        room = math.ceil(len(cohort) / size) * size - len(cohort)
        for later in sorted(by_step):  # those that are ahead go back only to fill the last pack
            for trial in [t for t in by_step[later] if states[t.id].earlier == step][:room]:
                by_step[later].remove(trial)
                cohort.append(trial)
                room -= 1
        for start in range(0, len(cohort), size):
            yield cohort[start : start + size]
