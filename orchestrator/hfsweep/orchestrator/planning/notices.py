"""What a user should be told about the store's contents."""

from collections import Counter
from collections.abc import Collection

from hfsweep.orchestrator.store.trials import State


def state_notices(states: Collection[State]) -> list[str]:
    notices = []
    if steps := Counter(step for state in states for step in {r.step for r in state.discarded}):
        listed = ", ".join(
            f"step {step:,} of {count:,} trials" for step, count in sorted(steps.items())
        )
        notices.append(f"Not scored, because the weights were not kept: {listed}.")
    return notices
