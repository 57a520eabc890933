"""What is wanted of each trial, by a grid or by a search alike."""

from collections.abc import Mapping
from dataclasses import dataclass

from hfsweep.orchestrator.spec.manifest import Target
from hfsweep.orchestrator.spec.sweep import Measure, Sweep
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import State
from hfsweep.trainer import Trial


@dataclass(frozen=True, slots=True)
class Goal:
    trial: Trial
    target: Target
    measures: Mapping[str, Measure]  # by a request's key
    round: int = 0  # of its contest


Goals = Mapping[str, Goal]  # by trial id


def grid_goals(sweep: Sweep) -> dict[str, Goal]:
    goals = {}
    for trial_id, trial in sweep.trials.items():
        steps = trial.recipe.train.steps
        target = Target(steps, steps, sweep.requests[trial.recipe.id])
        goals[trial_id] = Goal(
            trial, target, sweep.measures, sweep.seeds_of[trial.recipe.id][trial.seed]
        )
    return goals


def states_of(goals: Goals, store: Store) -> dict[str, State]:
    return store.states({trial_id: goal.target for trial_id, goal in goals.items()})
