"""What a changed spec sets aside of a sweep's earlier results, and keeping those reachable."""

from dataclasses import dataclass, replace

from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.store.store import Store


@dataclass(frozen=True)
class SetAside:
    earlier: Manifest
    trials: int  # finished, and no part of the sweep now
    causes: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.earlier.name}@{self.earlier.provenance['time'][:19].replace(':', '')}"

    def notice(self) -> str:
        return (
            f"{' and '.join(self.causes) or 'The spec'} changed, which sets aside {self.trials:,} finished "
            f"trials. They stay in the store, and their report is kept as the sweep {self.name}."
        )

    def keep(self, store: Store) -> None:
        record = store.sweep(self.name)
        if not record.manifest():
            record.save_report(store.sweep(self.earlier.name).report())
            record.save_manifest(replace(self.earlier, name=self.name))


def set_aside(now: Manifest, store: Store) -> SetAside | None:
    earlier = store.sweep(now.name).manifest()
    if not earlier:
        return None
    # The finalists of a search that goes on are in neither, and may well come back.
    searches = {search.id for search in now.searches}
    searched = {search.cell for search in earlier.searches if search.id in searches}
    recipes = {arm.recipe for arm in earlier.arms if arm.cell not in searched}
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
    return SetAside(earlier, finished, (*files, *data)) if finished else None
