"""Which untrained trials go into one pack."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping

from hfsweep.orchestrator.planning.goals import Goals
from hfsweep.orchestrator.store.trials import State
from hfsweep.trainer import Recipe, Trial

States = Mapping[str, State]


def make_packs(goals: Goals, states: States, largest: Callable[[Recipe], int]) -> list[list[Trial]]:
    """Interrupted packs first, then in the order of the goals."""
    groups: dict[object, list[Trial]] = defaultdict(list)
    for trial_id, goal in goals.items():
        if states[trial_id].untrained:
            groups[goal.trial.recipe.shape, goal.target.until, states[trial_id].status].append(
                goal.trial
            )
    packs: list[list[Trial]] = []
    for trials in groups.values():
        packs += _in_lockstep(trials, states, largest(trials[0].recipe))
    order = {trial_id: position for position, trial_id in enumerate(goals)}
    return sorted(
        packs, key=lambda pack: (states[pack[0].id].status == "waiting", order[pack[0].id])
    )


def even_sizes(goals: Goals, best: Callable[[Recipe], int], slots: int) -> Callable[[Recipe], int]:
    """At most the best size, but so that every worker gets a pack and none is a small remainder.
    They do not depend on what is finished, so a rerun forms the same packs."""
    counts = Counter(goal.trial.recipe.shape for goal in goals.values())
    share = math.ceil(len(goals) / max(slots, 1))

    def size(recipe: Recipe) -> int:
        count = counts[recipe.shape]
        return math.ceil(count / math.ceil(count / min(best(recipe), share)))

    return size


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
