"""A spec's keys, and those of its sections that are plain settings."""

from collections.abc import Collection
from itertools import count, islice
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from hfsweep.core.component import Config, Names

FIRST_TUNING_SEED = 1000
HEADLINE = "dci_disentanglement"  # the table's score, unless the spec names another
Lead = Literal[
    "supports",
    "traversals",
    "importance",
    "gallery",
    "factors",
    "weights",
    "overview",
    "shift",
    "firing",
]
FIT_ON = ("training", "evaluated")


class Resources(Config):
    """What a pack needs. None of it changes a trial's id."""

    gpu: float | None = Field(
        None,
        ge=0,
        le=1,
        description="GPUs for a pack: 0, a fraction or 1. `auto` takes one if there is one.",
    )
    cpus: PositiveInt = Field(1, description="CPUs and threads for a pack.")
    workers: PositiveInt = Field(
        1,
        description="Processes that share out each batch through Ray Train, each with `gpu` and "
        "`cpus`. For large models or batches: starting them takes many seconds a pack.",
    )
    pack_size: int | None = Field(
        None,
        gt=0,
        le=1024,
        description="Trials trained as one fused model. `auto` chooses by the work and the device.",
    )
    compile: bool | None = Field(
        None,
        description="Whether the training step is compiled. `auto` compiles small dense models from "
        "1,000 steps on a CPU, and any model from 50,000 steps on a GPU.",
    )
    checkpoint_seconds: float = Field(
        120,
        ge=0,
        description="Between checkpoints; stretched if saving would take over 2% of the time.",
    )
    stall_seconds: PositiveFloat = Field(
        1800, le=1e8, description="So long without a training step, or in one metric, is a hang."
    )

    @field_validator("gpu", "pack_size", "compile", mode="before")
    @classmethod
    def _auto(cls, value: object) -> object:
        return None if str(value).lower() == "auto" else value


class Reporting(Config):
    """What the table shows."""

    score: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(
        None,
        description="The table's score, or a list, whose first chooses the trials. "
        "Default: DCI-D, or else the first.",
    )
    statistic: Literal["median-quartiles", "mean-sd"] = Field(
        "mean-sd",
        description="Over seeds. Differences use its first part, or means if there are folds.",
    )
    baseline: Names = Field(
        (),
        description="The method that every other is compared with; of a list, each column's best.",
    )
    pooled: bool = Field(False, description="Add tables of means over datasets and correlations.")
    rules: Names = Field(
        (), description="Add a table of what these selection rules lose against the oracle."
    )
    tolerance: PositiveFloat | None = Field(
        None,
        description="Add a table of how many configurations come this near their method's best.",
    )
    selection: str = Field(
        "tuning-seeds",
        description="How a cell with several configurations chooses one: `tuning-seeds`, `oracle`, "
        "`per-seed`, `held-out-seeds`, `udr`, `hfs` or `hfs-standardized`.",
    )
    published: Literal["table1", "table5"] = Field(
        "table1",
        description="Whose published figures to show, in the three cells where they differ.",
    )
    figures: bool | Literal["all"] = Field(
        True,
        description="Whether to draw figures. With `all`, the best models are drawn even in a "
        "sweep of over 48 cells.",
    )
    note: str = Field("", description="Text to put under the table.")
    lead: Lead | None = Field(None, description="A figure that the page opens with.")

    @property
    def center(self) -> str:
        """`median` or `mean`."""
        return self.statistic.partition("-")[0]

    @property
    def scores(self) -> tuple[str, ...]:
        return (self.score,) if isinstance(self.score, str) else self.score or ()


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
        "5. In a race it is 2, or 1 from 27 configurations on.",
    )


def tuning_seeds(how_many: int, shown: Collection[int]) -> tuple[int, ...]:
    """The first seeds from 1000 on that the table does not show."""
    return tuple(islice((seed for seed in count(FIRST_TUNING_SEED) if seed not in shown), how_many))


class Searching(Config):
    """How ranges are searched."""

    budget: int = Field(
        20,
        gt=0,
        le=100_000,
        description="Configurations for each cell. Raising it extends the search.",
    )
    seeds: int = Field(
        1,
        gt=0,
        le=1024,
        description="Of each configuration. They count from 1000.",
    )
    finalists: PositiveInt = Field(
        1, description="The best configurations, which run on the spec's seeds and enter the table."
    )
    score: str | None = Field(
        None, description="What to optimise. Default: the score that the selection rule chooses by."
    )
    prune_from_step: PositiveInt | None = Field(
        None, description="The first step at which the worse configurations are stopped."
    )
    reduction: int = Field(
        3,
        ge=2,
        description="One in so many goes on from there, and again at so many times the step.",
    )

    changes_no_result = frozenset({"budget", "finalists"})


class Defaulting(Config):
    """Where the settings come from that a spec leaves out."""

    defaults: Literal["data", "paper"] = Field(
        "data",
        description="`data` fits the steps, rate, model and likelihood to the size of your own data. "
        "`paper` gives it the paper's settings, which named datasets always have.",
    )


REQUIRED = ("sweep", "data", "methods")
SECTIONS = ("model", "train", "resources", "report", "search")  # `extends` merges these key by key
KEYS = (
    *REQUIRED,
    *SECTIONS,
    *Tuning.model_fields,
    *Defaulting.model_fields,
    *("seeds", "metrics", "evaluate_on", "fit_on", "extends", "cpu_sized", "tuned_on"),
)
