"""A pack's members in the store. Each has its own files, so a rerun can regroup them."""

import os
import socket
from collections.abc import Sequence
from importlib.metadata import distributions

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from hfsweep.orchestrator.store import store as layout
from hfsweep.orchestrator.store.store import Folder, Store
from hfsweep.trainer import Pack, Trial
from hfsweep.trainer.pack import State


def resume(store: Store, trials: Sequence[Trial]) -> tuple[list[Trial], list[State]]:
    """The unfinished trials that can go on in lockstep, and their states (none at step 0).

    A kill between two members' writes leaves them one checkpoint apart, so each keeps its last two.
    """
    while True:
        available = {}
        for trial in trials:
            names = store.trial(trial.id).names()
            if not is_settled(trial, names):
                available[trial] = layout.resumable_steps(names)
        step = min((steps[-1] for steps in available.values()), default=0)
        cohort = [trial for trial, steps in available.items() if step in steps]
        states = [_read(store.trial(trial.id), step) for trial in cohort if step]
        if None not in states:
            return cohort, [state for state in states if state]


def is_settled(trial: Trial, names: set[str]) -> bool:
    if layout.DONE in names:
        return layout.weights_file(trial.recipe.train.steps) in names
    return layout.FAILED in names


def _read(folder: Folder, step: int) -> State | None:
    try:
        return load(folder.read(layout.checkpoint_file(step)))
    except (SafetensorError, FileNotFoundError):  # cut short: the one before it takes over
        folder.remove(layout.checkpoint_file(step))
        return None


class Member:
    """Writes one member's files."""

    def __init__(self, store: Store, pack: Pack, index: int) -> None:
        self.trial, self._pack, self._index = pack.trials[index], pack, index
        self._folder = store.trial(self.trial.id)
        self._folder.write_json(layout.TRIAL, self.trial.record())

    def keep_weights(self) -> None:
        weights = self._pack.weights(self._index)
        self._folder.write(layout.weights_file(self._pack.step), save(weights))

    def checkpoint(self, previous: int) -> None:
        step = self._pack.step
        self._folder.write(layout.checkpoint_file(step), save(self._pack.state(self._index)))
        self._write_curves(keep={layout.checkpoint_file(step), layout.checkpoint_file(previous)})

    def finish(self, seconds: float) -> None:
        pack = self._pack
        if pack.train.keep_optimizer:
            self._folder.write("final-state.safetensors", save(pack.state(self._index)))
        on_gpu = pack.device.type == "cuda"
        facts = {
            "device": torch.cuda.get_device_name(pack.device) if on_gpu else "cpu",
            "host": socket.gethostname(),
            "process": os.getpid(),
            "pack_size": len(pack.trials),
            "threads": torch.get_num_threads(),
            "seconds": seconds,  # of the attempt that finished it
            "versions": VERSIONS,
        }
        self._write_curves(keep=set(), marker=(layout.DONE, facts))

    def fail(self, reason: str) -> None:
        self._write_curves(keep=set(), marker=(layout.FAILED, {"reason": reason}))

    def _write_curves(self, keep: set[str], marker: tuple[str, object] | None = None) -> None:
        """Then the marker; only after that go the files that it makes needless."""
        curves = layout.curves_file(self._pack.step)
        self._folder.write_json(curves, self._pack.curves.of(self._index, self._pack.step))
        if marker:
            self._folder.write_json(*marker)
        names = self._folder.names()
        stale = {name for name in names if name.startswith(("checkpoint-", "partial-"))} - keep
        # Later curves may be those of another sweep's attempt, which has finished.
        older = [step for step in layout.steps_of("curves", names) if step < self._pack.step]
        self._folder.remove(*stale, *map(layout.curves_file, older))


VERSIONS = {
    name: found.version
    for name in ("hfsweep", "torch", "numpy")
    for found in distributions(name=name)
}
