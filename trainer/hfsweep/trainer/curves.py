"""Loss curves: each term's mean over windows of steps, at most 100 to a trial."""

import math

import numpy as np

from hfsweep.core.types import Array


class Curves:
    def __init__(self, names: list[str], members: int, steps: int) -> None:
        self.names, self._steps = names, steps
        self._window = math.ceil(steps / 100)
        self.sums = np.zeros((members, math.ceil(steps / self._window), len(names)))

    def add(self, first_step: int, losses: Array) -> None:
        """`losses` is [steps, members, names]."""
        windows = np.arange(first_step, first_step + len(losses)) // self._window
        with np.errstate(invalid="ignore"):
            np.add.at(self.sums.swapaxes(0, 1), windows, losses)

    def take_over(self, sums: Array, steps: int) -> None:
        """From one member of a finished, shorter training, whose steps each count as their window's mean."""
        window = math.ceil(steps / 100)
        lengths = np.diff([*range(0, steps, window), steps])
        self.add(0, np.repeat(sums / lengths[:, None], lengths, axis=0)[:, None])

    def so_far(self, member: int, step: int) -> dict[str, list[float]]:
        """As `of`. Until the first window is complete, its mean up to `step` is the one point."""
        if not 0 < step < self._window:
            return self.of(member, step)
        means = self.sums[member, :1] / step
        return {"step": [step], **dict(zip(self.names, means.T.tolist(), strict=True))}

    def of(self, member: int, step: int) -> dict[str, list[float]]:
        """The finite windows that are complete at `step`; "step" holds their ends."""
        starts = np.arange(self.sums.shape[1]) * self._window
        ends = np.minimum(starts + self._window, self._steps)
        means = self.sums[member] / (ends - starts)[:, None]
        shown = (ends <= step) & np.isfinite(means).all(1)
        columns = dict(zip(self.names, means[shown].T.tolist(), strict=True))
        return {"step": ends[shown].tolist(), **columns}
