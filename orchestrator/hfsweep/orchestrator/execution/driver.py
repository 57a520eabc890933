"""`hfsweep run`: do what is missing, then report."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from hfsweep.datasets.component import digest
from hfsweep.orchestrator import plan
from hfsweep.orchestrator.execution.capacity import Demand, this_machine
from hfsweep.orchestrator.execution.cluster import ray_session
from hfsweep.orchestrator.execution.display import Display
from hfsweep.orchestrator.execution.progress import Progress
from hfsweep.orchestrator.report.build import Report, build_report
from hfsweep.orchestrator.search.study import reopen_failed, with_finalists
from hfsweep.orchestrator.settings import cluster_address
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.status import TOKEN, Snapshot, withdraw_work
from hfsweep.orchestrator.store.lease import Lease
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.feeder import Feeder
from hfsweep.orchestrator.tracking.server import public_uri, tracking_uri


def run_sweep(
    sweep: Sweep, store: Store, retry_failed: bool = False, verbose: bool = False
) -> tuple[Snapshot, Report]:
    display, uri, here = Display(), tracking_uri(store), [this_machine()]
    demand = Demand.of(sweep.resources, here)
    if not cluster_address() and not demand.slots(here) and Progress(sweep, store).needs_training():
        demand.require(here, "this machine")
    lease = Lease(store.check(create=True).sweep(sweep.name))
    lease.acquire(lambda holder: display.say(f"Waiting for {holder}, which is running this sweep."))
    with ExitStack() as cleanup:
        cleanup.callback(lease.release)
        if retry_failed:
            _forget_failures(sweep, store)
        progress, feeder = Progress(sweep, store), Feeder(store, uri, display.say)
        cleanup.callback(feeder.close)
        cleanup.callback(lambda: progress.snapshot().write(store))
        cleanup.callback(display.close)
        display.say(progress.opening_line())
        if notice := plan.outdated_notice(progress.states.values()):
            display.say(notice)
        if progress.needs_training() or progress.counts["trained"]:
            progress.snapshot().write(store)
            _execute(progress, feeder, display, verbose)
        display.close()
        if notice := plan.discarded_notice(progress.states.values()):
            display.say(notice)
        report = build_report(progress.sweep, store, figures=not progress.needs_training())
        report.save(store.sweep(sweep.name))  # first, as MLflow may take minutes to catch up
        feeder.finish(progress.sweep, report)
    return progress.snapshot().at_rest(), report


def _execute(progress: Progress, feeder: Feeder, display: Display, verbose: bool) -> None:
    sweep, store = progress.sweep, progress.store
    unfinished = [key for key, s in progress.states.items() if s.status not in ("done", "failed")]
    recipes = [sweep.trials[key].recipe for key in unfinished] + [s.example for s in sweep.searches]
    sources = {id(recipe.dataset): recipe.dataset for recipe in recipes}
    if not cluster_address():  # here, so that a download can show its progress
        for source in sources.values():
            source.load()
    with ray_session(sweep.folder, verbose) as scratch:
        # Ray reads its environment on import, so these wait for the session.
        from hfsweep.orchestrator.execution.preflight import prepare_nodes, settle_demand
        from hfsweep.orchestrator.execution.supervisor import Supervisor
        from hfsweep.orchestrator.execution.worker import Orders

        demand = settle_demand(sweep.resources) if progress.needs_training() else Demand(1, 0)
        folder, token = store.sweep(sweep.name), f"{TOKEN}{digest(str(scratch))}"
        withdraw_work(folder)
        folder.write(token, b"")
        try:
            if cluster_address():
                prepare_nodes(store, sweep.name, token, list(sources.values()))
                display.say(f"MLflow: {public_uri(store)}")
            orders = Orders(store, sweep.name, token, demand, sweep.resources.checkpoint_seconds)
            supervisor = Supervisor(orders, progress, feeder, display)
            with _on_interrupt(supervisor.stop):
                supervisor.run(scratch)
        finally:
            folder.remove(token)


@contextmanager
def _on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM calls `stop`; a second one interrupts."""

    def handle(number: int, frame: object) -> None:
        signal.signal(number, signal.default_int_handler)
        stop()

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _forget_failures(sweep: Sweep, store: Store) -> None:
    sweep = with_finalists(sweep, store)
    for search in sweep.searches:
        reopen_failed(store, search)
    for trial_id, state in plan.states_of(sweep, store.scan(sweep.trials)).items():
        store.trial(trial_id).remove(*plan.failure_files(state))
