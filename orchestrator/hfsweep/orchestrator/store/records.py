"""The store as the tuner and the driver read it. A trial is listed once, until it is said to have changed."""

from collections.abc import Iterable, Mapping
from typing import Any

from hfsweep.orchestrator.spec.plan import Plan, Request, Target
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import State, state_of

MANY = 200  # candidates; from here on, one listing of the whole store is quicker than one for each


class Records:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._names: dict[str, set[str]] = {}
        self._changed: set[str] | None = None  # since all were listed

    def list_all(self, plan: Plan) -> None:
        """A bucket answers slowly, so a large sweep's trials are not asked for one by one."""
        if self.store.remote and sum(len(entry.candidates) for entry in plan.cells) >= MANY:
            self._names = self.store.files.list_each("trials", self.store.trial_ids())
            self._changed = set()

    def states(self, targets: Mapping[str, Target]) -> dict[str, State]:
        for key in (key for key in targets if key not in self._names):
            is_absent = self._changed is not None and key not in self._changed
            self._names[key] = set() if is_absent else self.store.files.list(f"trials/{key}")
        return {key: state_of(self._names[key], target) for key, target in targets.items()}

    def changed(self, trial_ids: Iterable[str]) -> None:
        for key in trial_ids:
            self._names.pop(key, None)
            if self._changed is not None:
                self._changed.add(key)

    def score(self, trial_id: str, request: Request) -> dict[str, Any]:
        return self.store.trial(trial_id).score(request)
