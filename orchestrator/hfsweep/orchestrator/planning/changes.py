"""What a changed spec sets aside of a sweep's earlier results, and keeping those reachable."""

from dataclasses import dataclass

from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Store


@dataclass(frozen=True)
class SetAside:
    earlier: Manifest
    trials: int  # finished, and no part of the sweep now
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


def defaults_notice(now: Sweep | Manifest, store: Store) -> str | None:
    """How to keep the trials of a stored sweep that relied on a default which has changed since."""
    record = store.sweep(now.name)
    earlier = record.manifest()
    if not now.former_defaults or (earlier and earlier.former_defaults is not None):
        return None
    stored = earlier.trials.keys() if earlier else record.reported_trials() or set()
    if stored <= now.trials.keys():
        return None
    return "\n  ".join(
        [
            f"The defaults have changed since {now.name} last ran, so it now asks for other trials. "
            "To keep its trials and its table as they were, add this to its spec:",
            *now.former_defaults,
        ]
    )


def set_aside(now: Manifest, store: Store) -> SetAside | None:
    earlier = store.sweep(now.name).manifest()
    if not earlier:
        return None
    # The finalists of a search that goes on are in neither, and may well come back.
    searches = {search.id for search in now.searches}
    searched = {search.cell for search in earlier.searches if search.id in searches}
    recipes = {arm.recipe for arm in earlier.arms if arm.cell not in searched}
    # Nor is a contest's later round set aside while an earlier one is fought again.
    open_again = {key for each in now.contests if not each.is_over for key in each.recipes}
    recipes -= open_again & {key for each in earlier.contests for key in each.recipes}
    gone = {
        trial_id: target
        for trial_id, target in earlier.targets.items()
        if trial_id not in now.trials and earlier.trials[trial_id][0] in recipes
    }
    finished = sum(state.status in ("trained", "done") for state in store.states(gone).values())
    files = [
        f for f, hashed in now.plugin_files.items() if earlier.plugin_files.get(f, hashed) != hashed
    ]
    data = [n for n, entry in now.datasets.items() if earlier.datasets.get(n, entry).id != entry.id]
    return (
        SetAside(earlier, finished, (*files, *data), store.dated_name(earlier))
        if finished
        else None
    )
