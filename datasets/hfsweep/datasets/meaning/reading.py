"""What a spec may say about a file of one's own."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator

from hfsweep.core.component import Config, Names, one_or_many
from hfsweep.datasets.factors import NUMERAL

MAX_SIDE = 1024
Side = Annotated[int, Field(gt=0, le=MAX_SIDE)]
Name = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
FOR_IMAGES = ("size", "fit", "channels", "pixel_range", "background")
Code = float | str | dict[Name, float | str]
Codes = Annotated[tuple[Code, ...], BeforeValidator(one_or_many, Code | list[Code])]
Numbers = Annotated[tuple[float, ...], BeforeValidator(one_or_many, float | list[float])]


class Reading(Config):
    observations: str | None = Field(
        None,
        description="The array, or the column of images or of lists, that is observed, such as `layers/counts`. "
        "Default: `images`, `observations`, `X`, or the only one.",
    )
    kind: Literal["images", "vectors"] | None = Field(
        None, description="What an array of three or more axes holds. Vectors are flattened."
    )
    rows: Literal["rows", "columns"] = Field(
        "rows",
        description="`columns` reads a table with a column for each sample, "
        "or an array whose last axis runs over the samples.",
    )
    missing: Literal["drop", "mean"] | None = Field(
        None,
        description="Drop the rows that lack a measurement, or fill in the training rows' mean. "
        "Default: refuse them.",
    )
    missing_values: Codes = Field(
        (),
        description="What stands for a missing value, such as `[-999, ND]`. "
        "An entry such as `{age: 99}` holds for that column alone.",
    )
    real_values: Numbers = Field(
        (),
        description="Numbers that are real values, though they look like codes for missing ones.",
    )
    ignore: Names = Field((), description="Columns that are not read.")
    keep: Names = Field(
        (),
        description="Columns that are taken as they are: inputs that give a factor away, "
        "or factors that look like one class written one-hot.",
    )
    scale: Literal["each", "common"] | None = Field(
        None,
        description="Standardise each feature by itself, or divide all by one number. "
        "Default: `common` for what are clearly principal components, and otherwise `each`.",
    )
    masks: Literal["ignore", "keep"] | None = Field(
        None,
        description="What to do with a folder's images that are named as masks of the others. "
        "Default: leave them out if they look like masks.",
    )
    labels: Path | None = Field(
        None,
        description="Another file with the labels. Rows are matched by name if both have names.",
    )
    sheet: Name | None = Field(
        None, description="Of a workbook. Default: the only sheet that holds a table."
    )
    labels_sheet: Name | None = Field(None, description="The same for the file of `labels`.")
    names: str | None = Field(
        None, description="Labels in the images' file names, such as `obj{object}__{pose}.png`."
    )
    factor_sizes: tuple[PositiveInt, ...] = Field(
        (), description="Labels a file whose rows run over a full grid, the last factor fastest."
    )
    factor_names: Names | None = Field(
        None, alias="factors", description="The columns that are factors. Default: all labels."
    )
    covariates: Names = Field(
        (),
        description="Columns that methods may be `given`, but that are neither measurements nor "
        "scored as factors. A column that a method's `given` names is added by itself.",
    )
    unordered: Names = Field((), description="Factors whose values only name classes.")
    order: dict[str, Names] = Field({}, description="For a factor, its classes from low to high.")
    cyclic: dict[str, PositiveFloat] = Field(
        {}, description="For a factor that is an angle, its period, such as 360."
    )
    group_column: Name | None = Field(
        None,
        alias="group",
        description="The column whose rows belong together, such as a patient's, or `none`. "
        "Default: the one column of ids that recur, if there is one.",
    )
    time: Name | None = Field(
        None,
        description="The column of numbers or dates that orders the rows within each group, or "
        "`row` for the order of the file. Methods such as `slow_vae` need it.",
    )
    size: Side | tuple[Side, Side] | Literal["keep"] | None = Field(
        None,
        description="Of images: a side, [height, width], or `keep`. Default: 64, or 32 if they are.",
    )
    fit: Literal["stretch", "crop", "pad"] = Field(
        "stretch", description="How an image of another shape is brought to `size`."
    )
    channels: Literal["keep", "grey", "rgb"] | None = Field(
        None, description="Of images. Default: as they are, without an image file's transparency."
    )
    pixel_range: tuple[float, float] | None = Field(
        None, description="The values that are black and white. Default: chosen from all images."
    )
    background: Literal["black", "grey", "white"] | None = Field(
        None,
        description="Behind what is transparent. Default: black, unless drawings are dark. "
        "For an array, it also says that a second or fourth channel is transparency.",
    )

    @field_validator("size")
    @classmethod
    def _one_spelling(cls, size: object) -> object:
        return size[0] if isinstance(size, tuple) and size[0] == size[1] else size

    @field_validator("pixel_range")
    @classmethod
    def _rising(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("expected [low, high]")
        return ends

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def given(self, *keys: str) -> list[str]:
        """Those of the keys that are not at their defaults."""
        return [key for key in keys if getattr(self, key) != Reading.model_fields[key].default]

    @property
    def time_column(self) -> str | None:
        return None if (self.time or "").casefold() == "row" else self.time

    def missing_codes(self) -> list[tuple[str, float | str]]:
        """Each with the name of its column, which is empty if it holds for all."""
        entries = (each if isinstance(each, dict) else {"": each} for each in self.missing_values)
        return [
            (name, float(code) if NUMERAL.fullmatch(str(code)) else code)
            for entry in entries
            for name, code in entry.items()
        ]

    def named_columns(self) -> set[str]:
        """In lower case."""
        names = [*(self.factor_names or ()), *self.covariates, *self.ignore]
        names += filter(None, [self.group_column, self.time_column])
        return {name.strip().casefold() for name in names}
