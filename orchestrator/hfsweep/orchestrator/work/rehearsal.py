"""Before any work, each plug-in takes one step and one scoring, so that a typo shows within seconds."""

import multiprocessing
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

import torch

from hfsweep.core.errors import InputError
from hfsweep.datasets.source import stand_in
from hfsweep.orchestrator.planning.goals import Goal
from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.work.faults import in_a_line, is_machines_fault
from hfsweep.orchestrator.work.open_data import ScoredRows, opened
from hfsweep.orchestrator.work.probe import Sampling, VAEProbe
from hfsweep.trainer import VAE, Pack, Recipe, Trial

TRIES = 3  # configurations; a fault that spares one of them depends on its weights
FEW_ROWS = 100
Rehearsal = Callable[[], None]


class PluginError(InputError):
    """A plug-in fails whatever its weights. The message holds its traceback."""


def rehearsals(
    goals: Iterable[Goal], measures: Mapping[str, Measure]
) -> dict[str, list[Rehearsal]]:
    """By plug-in: a few ways to try it, of which one must work."""
    recipes: dict[type, dict[str, Recipe]] = {}
    measured: dict[type, tuple[Recipe, Measure]] = {}
    for goal in {goal.trial.recipe.id: goal for goal in goals}.values():
        if not isinstance(recipe := goal.trial.recipe, Recipe):  # reading the spec has tried it
            continue
        for part in (recipe.dataset.origin, recipe.model, *recipe.terms):
            if not part.built_in():
                recipes.setdefault(type(part), {})[recipe.id] = recipe
        for request in goal.target.requests:
            if not (measure := measures[request.key]).metric.built_in():
                measured.setdefault(type(measure.metric), (recipe, measure))
    found: dict[str, list[Rehearsal]] = {}
    for cls, by_id in recipes.items():
        every = list(by_id.values())
        spread = dict.fromkeys(round(i * (len(every) - 1) / (TRIES - 1)) for i in range(TRIES))
        found[cls.__name__] = [partial(_step, every[index]) for index in spread]
    for cls, (recipe, measure) in measured.items():
        full = measure.metric.train_samples, measure.metric.test_samples
        sizes = dict.fromkeys([(min(FEW_ROWS, full[0]), min(FEW_ROWS, full[1])), full])
        found[cls.__name__] = [partial(_score, recipe, measure, *each) for each in sizes]
    return found


def rehearse(goals: Iterable[Goal], measures: Mapping[str, Measure], seconds: float | None) -> None:
    """With `seconds`, in a process of its own: if that ends or hangs, the sweep finds out why."""
    planned = rehearsals(goals, measures)
    if not planned:
        return
    if seconds is None:
        _try_all(planned)
        return
    context = multiprocessing.get_context("fork")  # it has torch and the plug-ins already
    answer, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_try_all_and_answer, args=(planned, theirs), daemon=True)
    child.start()
    theirs.close()
    try:
        with suppress(EOFError):
            if answer.poll(seconds) and (problem := answer.recv()):
                raise PluginError(problem)
    finally:
        child.kill()
        child.join()


def _try_all_and_answer(planned: dict[str, list[Rehearsal]], parent: Connection) -> None:
    torch.set_num_threads(1)  # the parent's threads did not come along
    try:
        _try_all(planned)
        parent.send("")
    except BaseException as error:
        parent.send(str(error) if isinstance(error, PluginError) else "")


def _try_all(planned: dict[str, list[Rehearsal]]) -> None:
    for name, tries in planned.items():
        errors = list(_errors(tries))
        if len(errors) == len(tries):
            raise PluginError(
                f"the plug-in {name} failed its first try, so nothing was run.\n{_users_part(errors[0])}"
            ) from errors[0]


def _errors(tries: list[Rehearsal]) -> Iterator[Exception]:
    """Of the tries up to the first that works."""
    for attempt in tries:
        try:
            attempt()
            return
        except Exception as error:
            if is_machines_fault(error) and not isinstance(error, FileNotFoundError):
                raise
            if "cuda" in str(error).lower():  # it may be written for the workers' GPUs
                return
            yield error


def _users_part(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    ours = [
        f"/hfsweep/{package}/" for package in ("orchestrator", "trainer", "metrics", "datasets")
    ]
    own = [
        frame for frame in frames if not any(part in frame.filename for part in (*ours, "/torch/"))
    ]
    lines = traceback.format_list(own or frames[-1:])
    return f"Traceback (most recent call last):\n{''.join(lines)}{in_a_line(error)}"


def _step(recipe: Recipe) -> None:
    data = opened(recipe.dataset) if recipe.dataset.is_ready() else stand_in(recipe.dataset)
    Pack([Trial(recipe, 0)], data=data, compile=False).advance(1)


def _score(recipe: Recipe, measure: Measure, train: int, test: int) -> None:
    if recipe.dataset.is_ready():
        vae = VAE(recipe.model, recipe.dataset.describe().shape).eval()
        rows = ScoredRows(recipe.dataset, 0, tuning=False)
        test = test if measure.metric.needs_test else 0
        sampling = Sampling(measure.fitted, measure.distribution, train, test)
        measure.metric.evaluate(VAEProbe(recipe, vae, rows, sampling).representation)
