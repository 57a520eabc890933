"""A trial's record. The names of its files tell its whole state."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.orchestrator.spec.plan import Request, Target
from hfsweep.orchestrator.store import formats
from hfsweep.orchestrator.store.folder import Damaged, Folder
from hfsweep.orchestrator.store.formats import Arrays

TRIAL, DONE, FAILED = "trial.json", "done.json", "failed.json"
FINAL_STATE = "final-state.safetensors"
KEYS = {TRIAL: ("model", "image_shape"), DONE: ("versions", "device"), FAILED: ("reason",)}
CHECKPOINT, WEIGHTS = "checkpoint-{}.safetensors".format, "weights-{}.safetensors".format
CURVES, CODES = "curves-{}.json".format, "codes-{}-{}.npz".format
SCORE, UNSCORED = "score-{}-{}.json".format, "unscored-{}-{}.json".format
Curves = dict[str, list[float]]


@dataclass(frozen=True, slots=True)
class State:
    # "started" has files, and "trained" lacks scores.
    status: Literal["waiting", "started", "trained", "done", "failed"]
    step: int = 0
    earlier: int = 0  # the checkpoint before the one at `step`
    scored: tuple[Request, ...] = ()
    to_score: tuple[Request, ...] = ()
    unscorable: tuple[Request, ...] = ()  # the metric failed
    discarded: tuple[Request, ...] = ()  # their weights were not kept

    @property
    def untrained(self) -> bool:
        return self.status in ("waiting", "started")


def state_of(names: set[str], target: Target) -> State:
    if DONE not in names:
        earlier, step = [0, 0, *_steps_of("checkpoint", names)][-2:]
        if FAILED in names:
            return State("failed", step)
        if step < target.until:
            return State("started" if TRIAL in names else "waiting", step, earlier)
    scored, to_score, unscorable, discarded = [], [], [], []
    for request in target.requests:
        if SCORE(request.step, request.key) in names:
            scored.append(request)
        elif UNSCORED(request.step, request.key) in names:
            unscorable.append(request)
        elif WEIGHTS(request.step) in names:
            to_score.append(request)
        elif request.step == target.steps:
            return State("waiting")  # its weights were dropped or lost
        else:
            discarded.append(request)
    return State(
        "trained" if to_score else "done",
        target.until,
        scored=tuple(scored),
        to_score=tuple(to_score),
        unscorable=tuple(unscorable),
        discarded=tuple(discarded),
    )


def _steps_of(kind: str, names: Iterable[str]) -> list[int]:
    prefix = f"{kind}-"
    numbers = (name[len(prefix) :].partition(".")[0] for name in names if name.startswith(prefix))
    return sorted({int(number) for number in numbers if number.isdecimal()})


def _starting(names: Iterable[str], *prefixes: str) -> set[str]:
    return {name for name in names if name.startswith(prefixes)}


class TrialRecord:
    """A marker is written after the files that it vouches for, and removed before them."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self.id = folder, folder.path.rpartition("/")[2]

    # Reading

    def state(self, target: Target) -> State:
        return state_of(self._folder.names(), target)

    def has_description(self) -> bool:
        return TRIAL in self._folder.names()

    def description(self) -> dict[str, Any]:
        return self._folder.read_json(TRIAL, KEYS[TRIAL])

    def outcome(self) -> dict[str, Any]:
        """Of a finished trial: where and with what it was trained."""
        return self._folder.read_json(DONE, KEYS[DONE])

    def failure(self, state: State) -> str:
        """Why it, or one of its metrics, failed."""
        reasons = []
        for name in self._failure_files(state):
            try:
                reasons.append(self._folder.read_json(name, ["reason"])["reason"])
            except Damaged as error:
                reasons.append(str(error))
        return "; ".join(dict.fromkeys(reasons))

    def kept_steps(self) -> list[int]:
        return _steps_of("weights", self._folder.names())

    def weights(self, step: int | None = None) -> dict[str, Array]:
        """At a kept step; by default the last."""
        kept = self.kept_steps()
        if not kept:
            raise InputError(
                f"the store has no weights of trial {self.id}. It may not have finished, or "
                "`hfsweep rm --weights` may have deleted them. From a cluster, `hfsweep pull "
                "--all-weights` brings them."
            )
        if step is not None and step not in kept:
            raise InputError(
                f"trial {self.id} kept its weights at steps {kept}, not at {step}. Ask for one of "
                "those, or add the step to `train.keep_steps` in a new run."
            )
        return self._folder.parse(WEIGHTS(step or kept[-1]), formats.tensors_from_bytes)

    def resumable_steps(self, steps: int) -> list[int]:
        """Its last two checkpoints, with the start counting as one; none if it has ended."""
        names = self._folder.names()
        has_ended = WEIGHTS(steps) in names if DONE in names else FAILED in names
        return [] if has_ended else [0, *_steps_of("checkpoint", names)][-2:]

    def checkpoint(self, step: int) -> dict[str, Array] | None:
        """One that is damaged is removed, so that the one before it takes over."""
        try:
            return self._folder.parse(CHECKPOINT(step), formats.tensors_from_bytes)
        except (Damaged, FileNotFoundError):
            self._folder.remove(CHECKPOINT(step))
            return None

    def is_finished(self) -> bool:
        return DONE in self._folder.names()

    def has_final_state(self) -> bool:
        return {DONE, FINAL_STATE} <= self._folder.names()

    def final_state(self) -> dict[str, Array]:
        return self._folder.parse(FINAL_STATE, formats.tensors_from_bytes)

    def curves_step(self) -> int:
        return max(_steps_of("curves", self._folder.names()), default=0)

    def curves(self) -> Curves:
        while step := self.curves_step():
            with suppress(FileNotFoundError):  # a worker has just replaced it
                return self._folder.read_json(CURVES(step), ["step"])
        return {"step": []}

    def score(self, request: Request) -> dict[str, Any]:
        return self._folder.parse(SCORE(request.step, request.key), formats.score_from_bytes)

    def history(self) -> dict[str, Any]:
        """All that produced its scores."""
        names, facts = self._folder.names(), self.description()
        for name, key in ((DONE, "training"), (FAILED, "failure")):
            if name in names:
                facts[key] = self._folder.read_json(name)
        facts["weights_at_steps"], facts["scores"] = self.kept_steps(), []
        for name in sorted(_starting(names, "score-")):
            score = self._folder.parse(name, formats.score_from_bytes)
            rows = {
                k: v for k, v in score.pop("details").items() if k.endswith(("samples", "notices"))
            }
            facts["scores"].append({k: v for k, v in score.items() if k != "checksum"} | rows)
        return facts

    def codes(self, score: Mapping[str, Any]) -> dict[str, Array]:
        """That the score was computed from."""
        return self._folder.parse(score["codes"], formats.arrays_from_bytes)

    # Writing

    def describe(self, description: Mapping[str, Any]) -> None:
        self._folder.write_json(TRIAL, description)

    def save_weights(self, step: int, weights: Arrays) -> None:
        """A score belongs to the weights that it was computed from, so earlier ones go first."""
        names = self._folder.names()
        stale = _starting(names, f"score-{step}-", f"unscored-{step}-", f"codes-{step}-")
        self._folder.remove(*{DONE} & names, *sorted(stale, reverse=True))
        self._folder.write(WEIGHTS(step), formats.tensors_to_bytes(weights))

    def save_checkpoint(self, step: int, state: Arrays, curves: Curves, previous: int) -> None:
        """A kill between two packmates' writes leaves them a checkpoint apart, so each keeps two."""
        self._folder.write(CHECKPOINT(step), formats.tensors_to_bytes(state))
        self._folder.write_json(CURVES(step), curves)
        self._tidy(step, keep={CHECKPOINT(step), CHECKPOINT(previous)})

    def finish(self, step: int, curves: Curves, outcome: object, state: Arrays | None) -> None:
        if state:
            self._folder.write(FINAL_STATE, formats.tensors_to_bytes(state))
        self._folder.write_json(CURVES(step), curves)
        self._folder.write_json(DONE, outcome)
        self._tidy(step)

    def diverge(self, step: int, curves: Curves, reason: str) -> None:
        self._folder.write_json(CURVES(step), curves)
        self.fail(reason)
        self._tidy(step)

    def fail(self, reason: str, traceback: str = "") -> None:
        self._folder.remove(DONE)  # of a training whose weights are gone
        self._folder.write_json(FAILED, {"reason": reason, "traceback": traceback})

    def save_codes(self, step: int, key: str, arrays: Arrays) -> str:
        self._folder.write(CODES(step, key), formats.arrays_to_bytes(arrays))
        return CODES(step, key)

    def save_score(self, request: Request, score: Mapping[str, Any]) -> None:
        self._folder.write(SCORE(request.step, request.key), formats.score_to_bytes(score))

    def fail_score(self, request: Request, reason: str) -> None:
        name = UNSCORED(request.step, request.key)
        self._folder.write_json(name, {"step": request.step, "reason": reason})

    def forget_failures(self, state: State) -> None:
        self._folder.remove(*self._failure_files(state))

    def _failure_files(self, state: State) -> list[str]:
        if state.status == "failed":
            return [FAILED]
        return [UNSCORED(request.step, request.key) for request in state.unscorable]

    def _tidy(self, step: int, keep: Iterable[str] = ()) -> None:
        names = self._folder.names()
        # Later curves may be those of another sweep's attempt, which has finished.
        curves = [CURVES(older) for older in _steps_of("curves", names) if older < step]
        self._folder.remove(*_starting(names, "checkpoint-") - {*keep}, *curves)

    # Housekeeping

    def damaged_files(self) -> list[str]:
        """Reads every file."""
        folder, found = self._folder, []
        readers = {
            "score": partial(folder.parse, parser=formats.score_from_bytes),
            "codes": partial(folder.parse, parser=formats.arrays_from_bytes),
            "curves": partial(folder.read_json, keys=["step"]),
            "unscored": partial(folder.read_json, keys=["reason"]),
        }
        for name in sorted(folder.names()):
            try:
                if name in KEYS:
                    folder.read_json(name, KEYS[name])
                elif name.endswith(".safetensors"):
                    folder.parse(name, formats.tensors_from_bytes)
                elif read := readers.get(name.partition("-")[0]):
                    read(name)
            except Damaged:
                found.append(name)
            except FileNotFoundError:
                continue  # a worker has just replaced it
        return found

    def repair(self) -> list[str]:
        """Remove what is damaged and what rests on it, so that a run redoes just that."""
        damaged = self.damaged_files()
        gone = set(damaged)
        for name in _starting(self._folder.names(), "score-") - gone if damaged else ():
            if self._folder.parse(name, formats.score_from_bytes)["codes"] in damaged:
                gone.add(name)
        if _starting(damaged, "weights-", "curves-", FINAL_STATE):  # only training makes these
            self._folder.remove(DONE, *(WEIGHTS(step) for step in self.kept_steps()))
            self._folder.remove(*_starting(self._folder.names(), "checkpoint-"))
        elif DONE in damaged:
            self._folder.write_json(DONE, {"versions": {}, "device": "unknown"})
            gone.remove(DONE)
        self._folder.remove(*sorted(gone, reverse=True))
        return damaged

    def weight_bytes(self) -> int:
        sizes = self._folder.sizes()
        return sum(sizes[name] for name in _starting(sizes, "weights-", FINAL_STATE))

    def drop_weights(self) -> None:
        self._folder.remove(*_starting(self._folder.names(), "weights-", FINAL_STATE))

    def size(self) -> int:
        return sum(self._folder.sizes().values())

    def remove(self) -> None:
        self._folder.remove(DONE, FAILED)
        self._folder.remove_all()
