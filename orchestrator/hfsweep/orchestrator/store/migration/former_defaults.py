"""How a stored sweep keeps its trials, if it relied on a default that has changed since it last ran."""

from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.sweeps import SweepRecord


def defaults_notice(spec: LoadedSpec, now: Sweep, record: SweepRecord) -> str | None:
    earlier = record.load()
    stored = earlier.trials.keys() if earlier else record.reported_trials() or set()
    lines = _lines(spec, now, earlier.plan.defaults if earlier else 0)
    if not lines or stored <= now.trials.keys():
        return None
    opening = (
        f"The defaults have changed since {spec.name} last ran, so it now asks for other trials. "
        "To keep its trials and its table as they were, add this to its spec:"
    )
    return "\n  ".join([opening, *lines])


def _lines(spec: LoadedSpec, now: Sweep, changes_seen: int) -> list[str]:
    lines, tuning = [], spec.tuning
    is_tuned = any(g.seeds == "tuning" and not g.is_search for c in now.choices for g in c.grounds)
    if changes_seen < 1:
        if (
            any(column.defaults.train for column in spec.columns)
            and "defaults" not in spec.document
        ):
            lines.append("defaults: paper")
        if is_tuned and "selection" not in spec.report.model_fields_set:
            lines.append("report: {selection: oracle}")
    if (
        changes_seen == 1
        and is_tuned
        and len(spec.seeds) < 5
        and not (tuning.race or tuning.tuning_seeds)
    ):
        lines.append(f"tuning_seeds: {len(spec.seeds)}")
    if changes_seen < 2:
        if any(data.folds for data in now.plan.datasets.values()):
            lines.append("split: false  # in each entry under `data` that has folds now")
        if "statistic" not in spec.report.model_fields_set:
            lines.append("report: {statistic: median-quartiles}")
    return lines
