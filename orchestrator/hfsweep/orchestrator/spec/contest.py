"""How a cell with several configurations chooses one, on tuning seeds that the table never shows.

A grid is a contest of one round. A race has several: after each, the best third of the
configurations go on to twice as many seeds. Only the winner is trained on the seeds that are shown.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

from pydantic import Field

from hfsweep.core.component import Config

Cell = tuple[str, str, str]  # dataset, correlation, method
FIRST_TUNING_SEED = 1000
GRID_SEEDS = 5
LARGE_GRID = 27  # in simulation, a smaller race loses too much when it starts from one seed


class Tuning(Config):
    """How a grid spends its tuning seeds."""

    race: bool = Field(
        False,
        description="Drop the worse configurations after a seed or two, in rounds, "
        "instead of training all of them on every tuning seed.",
    )
    tuning_seeds: int | None = Field(
        None,
        gt=0,
        le=1024,
        description="How many seeds every configuration is tried on before one is chosen. Default: "
        "as many as `seeds`, up to 5. In a race it is 2, or 1 from 27 configurations on.",
    )


def tuning_seeds(how_many: int, shown: Collection[int]) -> tuple[int, ...]:
    """The first seeds from 1000 on that the table does not show."""
    return tuple(islice((seed for seed in count(FIRST_TUNING_SEED) if seed not in shown), how_many))


class Round(NamedTuple):
    size: int  # configurations
    seeds: tuple[int, ...]  # with those of the earlier rounds


class Standing(NamedTuple):
    """A configuration's result in one round."""

    recipe: str
    mean: float | None  # over the round's seeds that have a score
    failed: int  # seeds without one


@dataclass(frozen=True)
class Contest:
    """One cell's rounds, and their results as far as they are known."""

    cell: Cell
    recipes: tuple[str, ...]  # the ids of all its configurations
    rounds: tuple[Round, ...]
    shown: tuple[int, ...]  # the seeds that the winner gets
    rankings: tuple[tuple[Standing, ...], ...] = ()  # of each finished round, the best first
    score: str = ""  # by which they were ranked

    @classmethod
    def of(
        cls, cell: Cell, recipes: Sequence[str], shown: tuple[int, ...], tuning: Tuning
    ) -> "Contest":
        size, rounds = len(recipes), []
        usual = (1 if size >= LARGE_GRID else 2) if tuning.race else min(len(shown), GRID_SEEDS)
        seeds = tuning.tuning_seeds or usual
        while size > 1:
            rounds.append(Round(size, tuning_seeds(seeds, shown)))
            size, seeds = round(size / 3) if tuning.race else 1, 2 * seeds
        return cls(cell, tuple(recipes), tuple(rounds), shown)

    def after(self, ranking: Sequence[Standing], score: str) -> "Contest":
        """The contest once its current round has ended in this ranking."""
        return replace(self, rankings=(*self.rankings, tuple(ranking)), score=score)

    @property
    def is_over(self) -> bool:
        """It ends early, without a winner, if no configuration of a round has a score."""
        nobody = any(ranking[0].mean is None for ranking in self.rankings)
        return nobody or len(self.rankings) == len(self.rounds)

    @property
    def winner(self) -> str | None:
        if not self.is_over or (best := self.rankings[-1][0]).mean is None:
            return None
        return best.recipe

    def entrants(self, number: int) -> tuple[str, ...]:
        """The configurations of a round that has begun. Rounds count from 0."""
        if number == 0:
            return self.recipes
        return tuple(each.recipe for each in self.rankings[number - 1][: self.rounds[number].size])

    @cached_property
    def seeds(self) -> dict[str, dict[int, int]]:
        """By recipe id: the seeds that it has reached, each with the round that brought it."""
        reached: dict[str, dict[int, int]] = {recipe: {} for recipe in self.recipes}
        for number in range(len(self.rankings) + (not self.is_over)):
            for recipe in self.entrants(number):
                reached[recipe] = dict.fromkeys(self.rounds[number].seeds, number) | reached[recipe]
        if self.winner:
            reached[self.winner] |= dict.fromkeys(self.shown, len(self.rounds))
        return reached

    def later(self) -> list[str]:
        """A recipe id for each trial after the current round.

        Their number is exact. Which configurations go on is not known yet, so the first stand in.
        """
        if self.is_over:
            return []
        now = len(self.rankings)
        entrants, recipes = self.entrants(now), list[str]()
        for before, coming in zip(self.rounds[now:], self.rounds[now + 1 :], strict=False):
            recipes += entrants[: coming.size] * (len(coming.seeds) - len(before.seeds))
        return [*recipes, *entrants[:1] * len(self.shown)]
