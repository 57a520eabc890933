"""How long the remaining training will take, judging by the packs so far."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from hfsweep.trainer import Recipe
from hfsweep.trainer.arithmetic import expected_work

RATE_SECONDS = 300
Shape = object  # a recipe's


class Pace:
    """A model-step of each shape and pack size has a cost, in a worker's seconds.

    It is measured where such a pack has run. Otherwise its arithmetic is weighed against what has.
    """

    def __init__(self) -> None:
        self._recipes: dict[Shape, Recipe] = {}
        self._work: dict[tuple[Shape, int], float] = {}
        self._seconds: dict[tuple[Shape, int], float] = defaultdict(float)
        self._steps: Counter[tuple[Shape, int]] = Counter()
        self._history: deque[tuple[float, int, float]] = deque()  # ends, model-steps, seconds

    def record(self, recipe: Recipe, size: int, steps: int, seconds: float) -> None:
        """A pack of that size has just taken so many model-steps."""
        self._recipes.setdefault(recipe.shape, recipe)
        self._seconds[recipe.shape, size] += seconds
        self._steps[recipe.shape, size] += steps
        self._history.append((now := time.monotonic(), steps, seconds))
        while self._history[0][0] < now - RATE_SECONDS:
            self._history.popleft()

    @property
    def steps_per_second(self) -> float:
        return sum(steps for _, steps, _ in self._history) / self._span if self._history else 0

    @property
    def _span(self) -> float:
        end, _, seconds = self._history[0]
        return max(time.monotonic() - (end - seconds), 1e-9)

    def seconds_left(self, packs: Mapping[tuple[Shape, int], tuple[Recipe, int, int]]) -> float:
        """By shape and pack size: a recipe, the model-steps left, and the most of any one trial."""
        if not self._history:
            return 0
        costs = [(self._cost(r, size), size, *left) for (_, size), (r, *left) in packs.items()]
        workers = sum(seconds for _, _, seconds in self._history) / self._span  # on average
        longest = max((cost * size * most for cost, size, _, most in costs), default=0)
        return max(sum(cost * steps for cost, _, steps, _ in costs) / max(workers, 1e-9), longest)

    def _cost(self, recipe: Recipe, size: int) -> float:
        self._recipes.setdefault(recipe.shape, recipe)
        alike = [key for key in self._steps if key[0] == recipe.shape]
        known = [key for key in alike if key[1] == size] or alike or list(self._steps)
        work = sum(self._steps[key] * self._expected(*key) for key in known)
        return sum(self._seconds[key] for key in known) / work * self._expected(recipe.shape, size)

    def _expected(self, shape: Shape, size: int) -> float:
        if (shape, size) not in self._work:
            self._work[shape, size] = expected_work(self._recipes[shape], size)
        return self._work[shape, size]
