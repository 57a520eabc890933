"""Removing a sweep, or its losers' weights, without harm to any other."""

from dataclasses import dataclass

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.sweeps import SweepRecord


@dataclass(frozen=True)
class Holdings:
    """What a sweep uses."""

    trials: set[str]
    searches: set[str]


def holdings(record: SweepRecord, store: Store) -> Holdings | None:
    """None if nothing says: its record is damaged, and it has no report."""
    if sweep := record.load():
        searches = {search.id for _, search in sweep.plan.searches}
        tried = {t for key in searches for a in store.search(key).attempts() for t in a.trials}
        return Holdings({*sweep.trials, *sweep.former, *tried}, searches)
    reported = record.reported_trials()
    return None if reported is None else Holdings(reported, set())


def others_holdings(record: SweepRecord, store: Store) -> dict[str, Holdings]:
    found = {}
    for other in store.sweeps():
        if other.name != record.name:
            if (held := holdings(other, store)) is None:
                raise InputError(
                    f"the store has no record of which trials the sweep {other.name} uses, so "
                    "it may need these too. Run or report its spec first, or remove that "
                    "sweep first."
                )
            found[other.name] = held
    return found


def require_unneeded(record: SweepRecord, store: Store) -> None:
    """A sweep reads its pilot's choices each time it runs. A dated version never runs again."""
    others = [s.load() for s in store.sweeps() if s.name != record.name and not s.is_dated]
    if names := ", ".join(
        each.name for each in others if each and each.plan.tuned_on == record.name
    ):
        raise InputError(
            f"{record.name} is the pilot of {names}, which cannot run without the settings "
            f"that it chose. Remove {names} first, or free most of the space with `hfsweep rm "
            f"{record.name} --weights`."
        )


def only_its_own(record: SweepRecord, store: Store) -> Holdings:
    own = holdings(record, store)
    if own is None:
        return Holdings(set(), set())
    others = others_holdings(record, store).values()
    return Holdings(
        own.trials.difference(*(each.trials for each in others)) & store.trial_ids(),
        own.searches.difference(*(each.searches for each in others)),
    )


def remove_sweep(record: SweepRecord, store: Store) -> None:
    """With the store's removal lease held. The record goes last, so a killed removal can be repeated."""
    require_unneeded(record, store)
    own = only_its_own(record, store)
    for trial_id in own.trials:
        store.trial(trial_id).remove()
    for search_id in own.searches:
        store.search(search_id).remove()
    store.remove_abandoned(())
    record.remove()
