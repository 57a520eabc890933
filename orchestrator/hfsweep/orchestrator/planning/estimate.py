"""What a sweep will cost, for `hfsweep plan`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch

from hfsweep.orchestrator.planning.changes import set_aside
from hfsweep.orchestrator.planning.continuing import HeadStart, head_start
from hfsweep.orchestrator.planning.goals import grid_goals, states_of
from hfsweep.orchestrator.planning.limits import disk_notice
from hfsweep.orchestrator.planning.notices import state_notices
from hfsweep.orchestrator.planning.searching import attempts_left
from hfsweep.orchestrator.planning.timing import cpu_seconds
from hfsweep.orchestrator.spec.describe import manifest_of
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Store
from hfsweep.trainer import VAE, Recipe, Sizes
from hfsweep.trainer.arithmetic import compiles, flops_per_step

SMALL_FILES = 40_000  # bytes of a trial's settings, curves and scores


@dataclass(frozen=True)
class Estimate:
    sweep: str
    trials: int
    cells: int
    done: int
    failed: int
    to_train: int
    to_score: int
    later: int  # of the trials, those that wait for a round of tuning to end
    to_search: int  # configurations; they and their finalists count in the hours alone
    model_steps: int  # still to train
    disk_bytes: int  # of the store when the sweep is finished
    hours: float  # of one device, for what is still to train
    device: str
    benchmarked: bool  # or else a few steps were timed
    notice: str | None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def text(self) -> str:
        how = "at the speed that `hfsweep bench` measured"
        if not self.benchmarked:
            how = "judging by a few timed steps (for a GPU, run `hfsweep bench` there first)"
        lines = [
            f"{self.sweep}: {self.trials:,} trials in {self.cells:,} table cells",
            f"  {self.done:,} done, {self.failed:,} failed, {self.to_train:,} to train "
            f"({self.model_steps:,} model-steps), {self.to_score:,} to score",
            f"  {self.later:,} of the trials wait until the tuning seeds have shown which configurations are best"
            * bool(self.later),
            f"  {self.to_search:,} configurations are searched first; of these figures, only "
            "the time includes them" * bool(self.to_search),
            f"  disk: about {self.disk_bytes / 1e9:,.2f} GB in the store when finished",
            f"  time: about {_in_words(self.hours)} of training on one {self.device}, {how}",
        ]
        return "\n".join(filter(None, [*lines, self.notice]))


def _in_words(hours: float) -> str:
    if hours >= 2:
        return f"{hours:,.0f} hours"
    return f"{60 * hours:.0f} minutes" if 60 * hours >= 2 else f"{3600 * hours:.0f} seconds"


def estimate(sweep: Sweep, store: Store) -> Estimate:
    states, manifest = states_of(grid_goals(sweep), store), manifest_of(sweep)
    counts = Counter(state.status for state in states.values())
    missing = [trial for key, trial in sweep.trials.items() if states[key].untrained]
    untrained = [trial for trial in missing if trial.recipe.is_trained]
    examples = {arm.recipe.shape: arm.recipe for arm in sweep.arms if arm.recipe.is_trained}
    trials = Counter(trial.recipe.shape for trial in sweep.trials.values())
    steps: Counter[object] = Counter()
    lengths, exists = store.lengths(), store.trial_ids().__contains__
    starts = {
        t.id: head_start(t, store, lengths, exists) for t in untrained if not states[t.id].step
    }
    for trial in untrained:
        done = states[trial.id].step or starts[trial.id].step
        steps[trial.recipe.shape] += trial.recipe.train.steps - done
    for recipe in sweep.later:
        trials[recipe.shape] += 1
        steps[recipe.shape] += recipe.train.steps
    to_train = [*(trial.recipe for trial in untrained), *(r for r in sweep.later if r.train.steps)]
    gpu = sweep.resources.gpu
    devices = ("cuda", "cpu") if gpu is None else ("cuda" if gpu else "cpu",)
    speed = next(filter(None, map(store.benchmark, devices)), None)
    work: dict[object, tuple[Recipe, int, int]] = {
        shape: (recipe, trials[shape], steps[shape]) for shape, recipe in examples.items()
    }
    for search in sweep.searches:  # as if none were pruned
        if left := store.search(search.id).left(search.budget):
            count = left * len(search.seeds) + search.settings.finalists * len(sweep.seeds)
            work[search.id] = search.example, count, count * search.example.train.steps
    if (
        speed
        and speed["device"].endswith("CPU core")
        and any(compiles(r) for r, _, _ in work.values())
    ):
        speed = None  # that of a large model says nothing of these
    if speed:
        flops = sum(count * flops_per_step(recipe) for recipe, _, count in work.values())
        hours = flops / speed["training_flops_per_second"] / 3600
    else:
        hours = cpu_seconds(work, sweep.resources.compile) / 3600
    notices = state_notices(states.values())
    sizes = {shape: _bytes(sweep, recipe) for shape, recipe in examples.items()}
    notices += _continuing_notices(starts.values(), to_train)
    if too_full := disk_notice(store, sum(sizes[recipe.shape] for recipe in to_train)):
        notices.append(too_full)
    if any(len(sweep.arms_of[recipe.id]) > 1 for recipe in _contenders(sweep)):
        notices.append(
            "Some methods share configurations. If one goes on in several of them, it is trained "
            "once, and there are fewer trials than this."
        )
    if earlier := set_aside(manifest, store):
        notices.append(earlier.notice())
    return Estimate(
        sweep=sweep.name,
        trials=len(states) + len(sweep.later),
        cells=len({(arm.dataset, arm.correlation, arm.method) for arm in sweep.arms}),
        done=counts["done"],
        failed=counts["failed"],
        to_train=len(to_train),
        to_score=len(missing) + counts["trained"] + len(sweep.later),
        later=len(sweep.later),
        to_search=attempts_left(sweep, store),
        model_steps=steps.total(),
        disk_bytes=sum(trials[shape] * size for shape, size in sizes.items()),
        hours=hours,
        device=speed["device"] if speed else "CPU thread",
        benchmarked=bool(speed),
        notice="\n".join(notices) or None,
    )


def _contenders(sweep: Sweep) -> list[Recipe]:
    """The configurations that may still go on to further seeds."""
    going_on = [contest for contest in sweep.contests.values() if not contest.is_over]
    return [sweep.arms_of[key][0].recipe for c in going_on for key in c.entrants(len(c.rankings))]


def _continuing_notices(starts: Collection[HeadStart], untrained: Sequence[Recipe]) -> list[str]:
    notices = []
    if count := sum(bool(start.step) for start in starts):
        notices.append(f"{count:,} trials go on from shorter ones that are in the store.")
    for obstacle, count in Counter(start.obstacle for start in starts if start.obstacle).items():
        notices.append(
            f"{count:,} trials cannot go on from shorter ones and start again, because {obstacle}."
        )
    trains = [recipe for recipe in untrained if recipe.train.schedule == "constant"]
    if unkept := [recipe for recipe in trains if not recipe.train.keep_optimizer]:
        sizes = {shape: _state_bytes(r) for shape, r in {r.shape: r for r in unkept}.items()}
        notices.append(
            "If you may raise `train.steps` later, set `train.keep_optimizer`. It takes "
            f"{sum(sizes[r.shape] for r in unkept) / 1e6:,.1f} MB more, and a longer run "
            f"then need not repeat these {sum(r.train.steps for r in unkept):,} model-steps."
        )
    return notices


def _size(module: torch.nn.Module | None) -> int:
    return sum(tensor.nbytes for tensor in module.state_dict().values()) if module else 0


def _state_bytes(recipe: Recipe) -> int:
    """Weights and Adam's two moments."""
    sizes = Sizes(recipe.train.batch_size, recipe.model.latents)
    networks = [term.network(sizes) for term in recipe.terms]
    return 3 * sum(map(_size, [VAE(recipe.model, recipe.dataset.describe().shape), *networks]))


def _bytes(sweep: Sweep, recipe: Recipe) -> int:
    weights = _size(VAE(recipe.model, recipe.dataset.describe().shape))
    total = SMALL_FILES + weights * len(recipe.train.kept_steps)
    if recipe.train.keep_optimizer:
        total += _state_bytes(recipe)
    encodings = {
        (request.step, request.evaluation, sweep.measures[request.key].metric.needs_test)
        for request in sweep.requests[recipe.id]
    }
    numbers = max(2 * metric.train_samples + metric.test_samples for metric in sweep.metrics)
    return total + len(encodings) * numbers * recipe.model.latents * 4
