"""A stored sweep, with `--set` applied to how its results are shown."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from hfsweep.core.errors import choose
from hfsweep.orchestrator.spec.document import overridden, parse, to_yaml
from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.spec.sections import Reporting

DECIDE_TRIALS = {"selection", "rules", "tolerance"}  # so only the whole spec can change them


def restyled(manifest: Manifest, overrides: Sequence[str]) -> Manifest | None:
    """None if the overrides could change which trials the sweep needs, or which of them win."""
    before = manifest.report
    document = parse(to_yaml({"report": before.model_dump(mode="json")}), "--set")
    entries = reduce(overridden, overrides, document).entries()
    if entries.keys() != {"report"}:
        return None
    report = entries["report"].build(Reporting)
    if any(getattr(report, key) != getattr(before, key) for key in DECIDE_TRIALS):
        return None
    is_reranked = any((each.score,) != report.scores[:1] for each in manifest.contests)
    if is_reranked and report.scores[:1] != before.scores[:1]:
        return None
    with entries["report"].blamed():
        methods = dict.fromkeys(arm.method for arm in manifest.arms)
        baseline = tuple(choose("method", name, methods) for name in report.baseline)
    spec = reduce(overridden, overrides, parse(manifest.spec.encode(), manifest.name))
    report = report.model_copy(update={"baseline": baseline})
    return replace(manifest, report=report, spec=to_yaml(spec.plain()))
