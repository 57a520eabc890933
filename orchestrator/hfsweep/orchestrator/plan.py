"""What is left to do, and in which packs. Pure: it sees the store only as lists of names."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from hfsweep.orchestrator.spec.sweep import Request, Sweep
from hfsweep.orchestrator.store import store
from hfsweep.trainer import Recipe, Trial

Status = Literal["waiting", "started", "trained", "done", "failed"]


@dataclass(frozen=True, slots=True)
class State:
    status: Status  # "started" has files; "trained" lacks scores
    step: int = 0
    scored: tuple[Request, ...] = ()
    to_score: tuple[Request, ...] = ()
    unscorable: tuple[Request, ...] = ()  # the metric failed
    discarded: tuple[int, ...] = ()  # steps that are asked for now, but were not kept
    earlier: int = 0  # the checkpoint before the one at `step`
    outdated: tuple[Request, ...] = ()  # to score, though an earlier release scored them


def state_of(sweep: Sweep, trial: Trial, names: set[str]) -> State:
    if store.DONE not in names:
        *earlier, step = store.resumable_steps(names)
        begun: Status = "started" if store.TRIAL in names else "waiting"
        return State(
            "failed" if store.FAILED in names else begun, step, earlier=(earlier or [0])[0]
        )
    scored, to_score, unscorable, discarded = [], [], [], set()
    for request in sweep.requests[trial.recipe.id]:
        if store.score_file(request.step, request.key) in names:
            scored.append(request)
        elif store.unscored_file(request.step, request.key) in names:
            unscorable.append(request)
        elif store.weights_file(request.step) in names:
            to_score.append(request)
        elif request.step == trial.recipe.train.steps:
            return State("waiting")  # its weights were lost
        else:
            discarded.add(request.step)
    return State(
        "trained" if to_score else "done",
        trial.recipe.train.steps,
        tuple(scored),
        tuple(to_score),
        tuple(unscorable),
        tuple(sorted(discarded)),
        outdated=tuple(r for r in to_score if store.score_file(r.step, r.first_key) in names),
    )


def states_of(sweep: Sweep, scan: Mapping[str, set[str]]) -> dict[str, State]:
    return {key: state_of(sweep, trial, scan[key]) for key, trial in sweep.trials.items()}


def failure_files(state: State) -> list[str]:
    """Each holds a reason; without it, the work is tried again."""
    if state.status == "failed":
        return [store.FAILED]
    return [store.unscored_file(request.step, request.key) for request in state.unscorable]


def tally(states: Iterable[State]) -> Counter[Status]:
    return Counter(state.status for state in states)


def untrained(sweep: Sweep, states: Mapping[str, State]) -> list[Trial]:
    return [sweep.trials[key] for key, s in states.items() if s.status in ("waiting", "started")]


def steps_left(sweep: Sweep, states: Mapping[str, State]) -> int:
    return sum(t.recipe.train.steps - states[t.id].step for t in untrained(sweep, states))


def make_packs(
    sweep: Sweep, states: Mapping[str, State], sizes: int | Callable[[Recipe, int], int]
) -> list[list[Trial]]:
    """Interrupted packs first, then in the order of the sweep's trials.

    `sizes` may depend on a recipe, and on how many trials of its shape the sweep has.
    """
    groups: dict[object, list[Trial]] = defaultdict(list)
    for trial in untrained(sweep, states):
        groups[trial.recipe.shape, states[trial.id].status].append(trial)
    packs, counts = [], Counter(trial.recipe.shape for trial in sweep.trials.values())
    for trials in groups.values():
        recipe = trials[0].recipe
        size = sizes if isinstance(sizes, int) else sizes(recipe, counts[recipe.shape])
        # Former packmates are at one step, or one checkpoint apart after a kill between their writes.
        trials.sort(key=lambda trial: states[trial.id].step)
        while trials:
            step = states[trials[0].id].step
            mates = {t for t in trials if step in (states[t.id].step, states[t.id].earlier)}
            cohort = [t for t in trials if t in mates]
            trials = [t for t in trials if t not in mates]
            level = sum(states[trial.id].step == step for trial in cohort)
            taken = -(-level // size) * size  # those that are ahead only fill up the last pack
            packs += [cohort[start : start + size] for start in range(0, taken, size)]
            trials = sorted([*cohort[taken:], *trials], key=lambda trial: states[trial.id].step)
    order = {trial_id: position for position, trial_id in enumerate(sweep.trials)}
    return sorted(
        packs, key=lambda pack: (states[pack[0].id].status == "waiting", order[pack[0].id])
    )


def discarded_notice(states: Iterable[State]) -> str | None:
    steps = Counter(step for state in states for step in state.discarded)
    if not steps:
        return None
    listed = ", ".join(
        f"step {step:,} of {count:,} trials" for step, count in sorted(steps.items())
    )
    return f"Not scored, because the weights were discarded when the trials ran: {listed}."


def outdated_notice(states: Iterable[State]) -> str | None:
    outdated = [state.outdated for state in states if state.outdated]
    if not outdated:
        return None
    metrics = dict.fromkeys(request.metric for requests in outdated for request in requests)
    reasons = dict.fromkeys(
        "they were tested on rows that they had been fitted on"
        if metric.needs_test
        else "they cut real-valued factors into bins of equal width"
        for metric in metrics
    )
    names = ", ".join(metric.short_name() for metric in metrics)
    return (
        f"The stored {names} scores of {len(outdated):,} trials no longer count: "
        f"{', and '.join(reasons)}. `run` scores them again, without training."
    )
