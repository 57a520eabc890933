"""The `resources` and `report` of a spec."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator

from hfsweep.core.component import Config, Names, as_list

Rule = Literal["oracle", "per-seed", "held-out-seeds", "udr", "hfs", "hfs-standardized"]
HEADLINE = "dci_disentanglement"  # the table's score, unless the spec names another
Lead = Literal["supports", "traversals", "importance", "gallery", "factors", "weights", "overview"]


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
        "median-quartiles", description="Over seeds. Differences use its first part."
    )
    baseline: Names = Field(
        (),
        description="The method that every other is compared with; of a list, each column's best.",
    )
    pooled: bool = Field(False, description="Add tables of means over datasets and correlations.")
    rules: Annotated[tuple[Rule, ...], BeforeValidator(as_list)] = Field(
        (), description="Add a table of what these selection rules lose against the oracle."
    )
    tolerance: PositiveFloat | None = Field(
        None,
        description="Add a table of how many configurations come this near their method's best.",
    )
    selection: Literal["tuning-seeds", Rule] = Field(
        "tuning-seeds", description="How a cell with several configurations chooses one."
    )
    intervals: Literal["t", "percentile"] = Field(
        "t",
        description="How an interval is made from the resamples of the seeds. "
        "`percentile` is too narrow with five seeds or fewer.",
    )
    published: Literal["table1", "table5"] = Field(
        "table1",
        description="Whose published figures to show, in the three cells where they differ.",
    )
    figures: bool = Field(True, description="Whether to draw figures.")
    note: str = Field("", description="Text to put under the table.")
    lead: Lead | None = Field(None, description="A figure that the page opens with.")

    @property
    def scores(self) -> tuple[str, ...]:
        return (self.score,) if isinstance(self.score, str) else self.score or ()
