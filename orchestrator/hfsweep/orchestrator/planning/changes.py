"""What a changed spec sets aside of a sweep's earlier results, and keeping those reachable."""

from dataclasses import dataclass

from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.store import Store


@dataclass(frozen=True)
class SetAside:
    earlier: Sweep
    trials: int  # finished, and stale now
    causes: tuple[str, ...]
    name: str  # under which it is kept

    def notice(self) -> str:
        return (
            f"{' and '.join(self.causes) or 'The spec'} changed, so {self.trials:,} finished "
            "trials are no longer part of this sweep. They stay in the store, and their "
            f"report is kept as the sweep {self.name}."
        )

    def keep(self, store: Store) -> None:
        store.keep_dated(self.earlier, store.sweep(self.earlier.name).report())


def set_aside(now: Sweep, store: Store) -> SetAside | None:
    if not (earlier := store.sweep(now.name).load()):
        return None
    gone = {k: t for k, t in earlier.targets.items() if k not in now.trials and k not in now.former}
    finished = sum(state.status in ("trained", "done") for state in store.states(gone).values())
    if not finished:
        return None
    before, plan = earlier.plan, now.plan
    files = [f for f, its in plan.plugin_files.items() if before.plugin_files.get(f, its) != its]
    data = [n for n, entry in plan.datasets.items() if before.datasets.get(n, entry).id != entry.id]
    return SetAside(earlier, finished, (*files, *data), store.dated_name(earlier))
