"""What a user should be told about the store's contents."""

from collections import Counter
from collections.abc import Collection

from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.store.trials import State


def state_notices(manifest: Manifest, states: Collection[State]) -> list[str]:
    notices = []
    if outdated := [state.outdated for state in states if state.outdated]:
        names = dict.fromkeys(request.metric for requests in outdated for request in requests)
        reasons = dict.fromkeys(
            "they were tested on rows that they had been fitted on"
            if manifest.metrics[name].needs_test
            else "they were taken on training rows, or cut real-valued factors into equal bins"
            for name in names
        )
        notices.append(
            f"The stored {', '.join(names)} scores of {len(outdated):,} trials no longer count: "
            f"{', and '.join(reasons)}. `run` scores them again, without training."
        )
    if steps := Counter(step for state in states for step in {r.step for r in state.discarded}):
        listed = ", ".join(
            f"step {step:,} of {count:,} trials" for step, count in sorted(steps.items())
        )
        notices.append(f"Not scored, because the weights were not kept: {listed}.")
    return notices
