"""A trial goes on from the final state of the same one with fewer steps, where that is the same work."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.store.trials import TrialRecord
from hfsweep.trainer import Recipe, Trial
from hfsweep.trainer.curves import Curves


class HeadStart(NamedTuple):
    step: int = 0
    source: TrialRecord | None = None
    obstacle: str = ""  # why a finished, shorter trial is of no use


def head_start(
    trial: Trial, store: Store, lengths: Sequence[int], exists: Callable[[str], bool] = bool
) -> HeadStart:
    """`exists(id)` may save a look into the store."""
    train, obstacle = trial.recipe.train, ""
    for steps in sorted((each for each in lengths if each < train.steps), reverse=True):
        shorter = replace(trial, recipe=_shortened(trial.recipe, steps))
        if not exists(shorter.id) or not (record := store.trial(shorter.id)).is_finished():
            continue
        if train.schedule != "constant":
            obstacle = f"a {train.schedule} schedule depends on the number of steps"
        elif not record.has_final_state():
            obstacle = "the shorter ones ran without `train.keep_optimizer`"
        elif {step for step in train.kept_steps if step <= steps} - {*record.kept_steps()}:
            obstacle = "`keep_steps` asks for weights that the shorter ones did not keep"
        else:
            return HeadStart(steps, record)
    return HeadStart(obstacle=obstacle)


def _shortened(recipe: Recipe, steps: int) -> Recipe:
    return replace(recipe, train=recipe.train.model_copy(update={"steps": steps}))


def take_head_start(trial: Trial, store: Store, lengths: Sequence[int], until: int) -> None:
    """The shorter trial's state becomes a checkpoint, so the rest is ordinary resuming."""
    record, train = store.trial(trial.id), trial.recipe.train
    if record.resumable_steps(train.steps) != [0]:
        return
    step, source, _ = head_start(trial, store, [each for each in lengths if each < until])
    if source is None:
        return
    try:
        state = source.final_state()
        weights = {kept: source.weights(kept) for kept in train.kept_steps if kept <= step}
    except (Damaged, FileNotFoundError):
        return
    curves = Curves(["total", *(term.short_name() for term in trial.recipe.terms)], 1, train.steps)
    curves.take_over(state["curves"], step)
    record.describe(trial.record())
    for kept, each in weights.items():
        record.save_weights(kept, each)
    record.save_checkpoint(step, state | {"curves": curves.sums[0]}, curves.of(0, step), step)
