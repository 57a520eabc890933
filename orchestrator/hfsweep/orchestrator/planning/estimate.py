"""What a sweep will cost, for `hfsweep plan`."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch

from hfsweep.orchestrator.planning.changes import set_aside
from hfsweep.orchestrator.planning.continuing import HeadStart, head_start
from hfsweep.orchestrator.planning.goals import goals_of, later_recipes
from hfsweep.orchestrator.planning.limits import disk_notice
from hfsweep.orchestrator.planning.notices import state_notices
from hfsweep.orchestrator.planning.timing import cpu_seconds
from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import Tuner
from hfsweep.trainer import VAE, Recipe, Trial
from hfsweep.trainer.arithmetic import compiles, flops_per_step

SMALL_FILES = 40_000  # bytes of a trial's settings, curves and scores
Work = dict[object, tuple[Recipe, int, int]]  # by shape: a recipe, its trials and its model-steps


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
        ]
        if self.later:
            lines.append(
                f"  {self.later:,} of the trials wait until the tuning seeds have shown which "
                "configurations are best"
            )
        if self.to_search:
            lines.append(
                f"  {self.to_search:,} configurations are searched first; of these figures, only "
                "the time includes them"
            )
        lines += [
            f"  disk: about {self.disk_bytes / 1e9:,.2f} GB in the store when finished",
            f"  time: about {_in_words(self.hours)} of training on one {self.device}, {how}",
        ]
        return "\n".join(filter(None, [*lines, self.notice]))


def _in_words(hours: float) -> str:
    if hours >= 2:
        return f"{hours:,.0f} hours"
    return f"{60 * hours:.0f} minutes" if 60 * hours >= 2 else f"{3600 * hours:.0f} seconds"


def estimate(tuner: Tuner) -> Estimate:
    spec, sweep, store = tuner.spec, tuner.sweep, tuner.records.store
    goals, states = goals_of(tuner), tuner.records.states(sweep.targets)
    counts = Counter(state.status for state in states.values())
    later = [recipe for recipe in later_recipes(tuner) if isinstance(recipe, Recipe)]
    trained = [trial for key in states if isinstance(trial := goals[key].trial, Trial)]
    untrained = [trial for trial in trained if states[trial.id].untrained]
    lengths, exists = store.lengths(), store.trial_ids().__contains__
    starts = {
        t.id: head_start(t, store, lengths, exists) for t in untrained if not states[t.id].step
    }
    every = [*(trial.recipe for trial in trained), *later]
    examples, trials = {r.shape: r for r in every}, Counter(r.shape for r in every)
    steps: Counter[object] = Counter()
    for recipe in (to_train := [*(trial.recipe for trial in untrained), *later]):
        steps[recipe.shape] += recipe.train.steps
    for trial in untrained:
        steps[trial.recipe.shape] -= states[trial.id].step or starts[trial.id].step
    work: Work = {
        shape: (recipe, trials[shape], steps[shape]) for shape, recipe in examples.items()
    }
    for searched in (
        each for each in tuner.searches.values() if each.left
    ):  # as if none were pruned
        search = searched.search
        count = searched.left * len(search.seeds) + search.settings.finalists * len(spec.seeds)
        work[search.id] = search.example, count, count * search.example.train.steps
    hours, measured_on = _hours(work, spec, store)
    sizes = {shape: _bytes(spec, recipe) for shape, recipe in examples.items()}
    earlier = set_aside(sweep, store)
    notices = [
        *state_notices(states.values()),
        *_continuing_notices(starts.values(), to_train),
        disk_notice(store, sum(sizes[recipe.shape] for recipe in to_train)),
        *_tuning_notices(sweep),
        earlier.notice() if earlier else None,
    ]
    return Estimate(
        sweep=spec.name,
        trials=len(states) + sweep.later,
        cells=len(spec.cells),
        done=counts["done"],
        failed=counts["failed"],
        to_train=len(to_train),
        to_score=counts["waiting"] + counts["started"] + counts["trained"] + sweep.later,
        later=sweep.later,
        to_search=sum(each.left for each in tuner.searches.values()),
        model_steps=steps.total(),
        disk_bytes=sum(trials[shape] * size for shape, size in sizes.items()),
        hours=hours,
        device=measured_on or "CPU thread",
        benchmarked=bool(measured_on),
        notice="\n".join(filter(None, notices)) or None,
    )


def _hours(work: Work, spec: LoadedSpec, store: Store) -> tuple[float, str]:
    """With the device whose benchmark they follow from, if any. A large model's says nothing of a compiled one."""
    gpu = spec.resources.gpu
    devices = ["cuda"] if gpu != 0 else []
    if not gpu and not any(compiles(recipe) for recipe, _, _ in work.values()):
        devices.append("cpu")
    if speed := next(filter(None, map(store.benchmark, devices)), None):
        flops = sum(count * flops_per_step(recipe) for recipe, _, count in work.values())
        return flops / speed["training_flops_per_second"] / 3600, speed["device"]
    return cpu_seconds(work, spec.resources.compile) / 3600, ""


def _tuning_notices(sweep: Sweep) -> Iterator[str]:
    arms = [arm for arm in sweep.arms if not sweep.choice_of[arm.cell].is_final]
    cells = Counter(arm.candidate.recipe for arm in sweep.arms)
    if any(cells[arm.candidate.recipe] > 1 and sweep.choice_of[arm.cell].later for arm in arms):
        yield (
            "Some methods share configurations. If one goes on in several of them, it is trained "
            "once, and there are fewer trials than this."
        )
    if any(arm.candidate.place for arm in arms):
        yield "A grid grows while its best value lies at an end, so there may be more trials than this."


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
    sizes = recipe.sizes
    networks = [term.network(sizes) for term in recipe.terms]
    return 3 * sum(map(_size, [VAE(recipe.model, recipe.dataset.describe().shape), *networks]))


def _bytes(spec: LoadedSpec, recipe: Recipe) -> int:
    weights = _size(VAE(recipe.model, recipe.dataset.describe().shape))
    total = SMALL_FILES + weights * len(recipe.train.kept_steps)
    if recipe.train.keep_optimizer:
        total += _state_bytes(recipe)
    kinds = {metric.needs_test for metric in spec.metrics}  # each has its own encoding
    evaluations = max(len(c.evaluations) for c in spec.columns if c.source is recipe.dataset)
    numbers = max(2 * metric.train_samples + metric.test_samples for metric in spec.metrics)
    encodings = len(kinds) * evaluations * len(recipe.train.kept_steps)
    return total + encodings * numbers * recipe.model.latents * 4
