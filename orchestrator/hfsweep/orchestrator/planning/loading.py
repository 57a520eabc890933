"""Reading a spec for a store, which may know its plug-ins by the first release's ids."""

from collections.abc import Sequence
from contextlib import suppress

from hfsweep.core import component
from hfsweep.orchestrator.planning.goals import grid_goals, states_of
from hfsweep.orchestrator.planning.searching import with_finalists
from hfsweep.orchestrator.spec.load import Spec, load_sweep
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Store


def load_for(store: Store, spec: Spec, overrides: Sequence[str] = ()) -> Sweep:
    """With the finalists of its finished searches."""

    def load(aliases: dict[str, str]) -> Sweep:
        component.aliases.clear()
        component.aliases.update(aliases)
        return with_finalists(load_sweep(spec, overrides), store)

    known = store.aliases()
    sweep = load(known)
    unsettled = {
        p.by_meaning: p.by_text for p in sweep.plugins.values() if p.by_meaning not in known
    }
    if not unsettled or not store.trial_ids():
        return sweep
    found = _stored_work(sweep, store)
    earlier = load(known | unsettled)
    if _stored_work(earlier, store) <= found:
        return load(known)
    with suppress(OSError):  # a store that is only read
        store.save_aliases(unsettled)  # from now on, a comment changes nothing for them either
    return earlier


def _stored_work(sweep: Sweep, store: Store) -> int:
    states = states_of(grid_goals(sweep), store).values()
    work = sum((s.status != "waiting") + len(s.scored) + len(s.outdated) for s in states)
    return work + sum(len(store.search(search.id).attempts()) for search in sweep.searches)
