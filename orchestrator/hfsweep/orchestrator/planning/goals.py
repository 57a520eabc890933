"""What is wanted of each trial, by a grid or by a search alike."""

from dataclasses import dataclass, replace

from hfsweep.orchestrator.spec.loaded import keeping
from hfsweep.orchestrator.spec.plan import Cell, Target
from hfsweep.orchestrator.tuning.searching import target_at
from hfsweep.orchestrator.tuning.tuner import Tuner
from hfsweep.trainer import Recipe
from hfsweep.trainer.fit import AnyRecipe, AnyTrial, trial_of


@dataclass(frozen=True, slots=True)
class Goal:
    trial: AnyTrial
    target: Target
    cells: tuple[Cell, ...]  # that it serves
    stage: int  # the rounds that had ended before a cell asked for it


Goals = dict[str, Goal]  # by trial id


def goals_of(tuner: Tuner) -> Goals:
    sweep, recipes, goals = tuner.sweep, recipes_of(tuner), Goals()
    for trial_id, uses in sweep.trials.items():
        arm, seed = uses[0]
        trial = trial_of(recipes[arm.candidate.recipe], seed, arm.is_tuning(seed))
        cells = tuple(use.arm.cell for use in uses)
        stage = min(use.arm.entrant.stages.get(seed, 0) for use in uses)
        goals[trial_id] = Goal(trial, sweep.targets[trial_id], cells, stage)
    for searched in tuner.searches.values():
        search, target = searched.search, target_at(searched.search, searched.rung)
        for trial in (t for attempt in searched.due for t in search.trials_at(attempt.settings)):
            goal = goals.get(trial.id, Goal(trial, target, (), searched.stage))
            assert isinstance(goal.trial.recipe, Recipe)
            kept = replace(trial, recipe=keeping(goal.trial.recipe, search.rungs))
            goals[trial.id] = Goal(
                kept,
                goal.target.joined(target),
                (*goal.cells, search.cell),
                min(goal.stage, searched.stage),
            )
    return goals


def recipes_of(tuner: Tuner) -> dict[str, AnyRecipe]:
    """By id: the spec's own, and those of its searches' finalists."""
    finished = (searched for searched in tuner.searches.values() if not searched.left)
    best = (each.search.recipe_at(a.settings) for each in finished for a in each.ranked())
    return {recipe.id: recipe for recipe in best} | tuner.spec.recipes


def later_recipes(tuner: Tuner) -> list[AnyRecipe]:
    """A stand-in for each trial that waits for a round to end."""
    recipes, choices = recipes_of(tuner), tuner.sweep.choices
    return [recipes[key] for c in choices for key, count in c.later.items() for _ in range(count)]
