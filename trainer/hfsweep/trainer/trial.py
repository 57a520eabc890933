"""A trial says what to train. Equal work has one id, whichever sweep asks for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from hfsweep.core.component import Config
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation, Source
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.terms.base import Sizes, Term
from hfsweep.trainer.terms.bernoulli import Bernoulli
from hfsweep.trainer.terms.gaussian import Gaussian

REVISION = 1  # of the training loop and its random streams; raise it when results change


class Training(Config):
    """How each model is trained.

    >>> Training(steps=100, keep_steps=[50]).kept_steps
    [50, 100]
    """

    steps: PositiveInt = Field(300_000, description="Updates of each model.")
    batch_size: int = Field(
        64, ge=2, le=65_536, description="Rows to a step, drawn with replacement."
    )
    lr: PositiveFloat = Field(1e-4, description="Adam's rate (0.9, 0.999, 1e-8).")
    precision: Literal["float32", "bf16"] = Field(
        "float32",
        description="`bf16` runs encoder and decoder in bfloat16. Weights, latents and losses stay float32.",
    )
    decoder_weight_decay: float = Field(0, ge=0, description="L2, added to the decoder's gradient.")
    # What to keep changes no result, so it is not in the id.
    keep_steps: tuple[PositiveInt, ...] = Field(
        (), description="Also keep and score the weights at these steps. Ask before training."
    )
    keep_optimizer: bool = Field(
        False, description="Keep Adam's and the terms' state of a finished trial."
    )

    def identity(self) -> dict[str, Any]:
        kept = {"keep_steps", "keep_optimizer"}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=kept)

    @property
    def kept_steps(self) -> list[int]:
        return sorted({step for step in self.keep_steps if step < self.steps} | {self.steps})


def objective(terms: Iterable[Term], image: bool = True) -> tuple[Term, ...]:
    """The terms that count, reconstruction first and the rest by name."""
    kept = [term for term in terms if not term.is_zero()]
    if not any(term.reconstructs for term in kept):
        kept.append(Bernoulli() if image else Gaussian())
    return tuple(sorted(kept, key=lambda term: (not term.reconstructs, term.short_name())))


@dataclass(frozen=True)
class Recipe:
    """A trial but for its seed.

    >>> [term.name for term in Recipe(ToyMixture(), Correlation(), Dense(), (KL(),), Training()).terms]
    ['gaussian', 'kl']
    """

    dataset: Source
    correlation: Correlation
    model: Model
    terms: tuple[Term, ...]
    train: Training

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", objective(self.terms, self.dataset.describe().is_image))

    def check(self) -> None:
        """Raises `InputError` if the terms do not suit the model or the data."""
        for term in self.terms:
            self.check_term(term)

    def check_term(self, term: Term) -> None:
        if term.discrete != self.model.discrete:
            kind = "discrete" if term.discrete else "Gaussian"
            raise InputError(
                f"{term.short_name()} needs {kind} latents; the model vq goes with the term vq alone"
            )
        term.check(self.dataset.describe(), Sizes(self.train.batch_size, self.model.latents))

    @cached_property
    def id(self) -> str:
        parts = (self.dataset, self.correlation, self.model, self.train)
        terms = sorted(digest(term.identity()) for term in self.terms)
        return digest([REVISION, [part.identity() for part in parts], terms], 32)

    @cached_property
    def shape(self) -> tuple[object, ...]:
        """Trials of equal shape can train in one pack."""
        train = self.train.model_dump(exclude={"lr"})
        fixed = digest([self.dataset.identity(), self.model.identity(), train])
        return fixed, *(term.structure() for term in self.terms)


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe and a seed. Equal work has one id.

    >>> recipe = Recipe(ToyMixture(), Correlation(), Dense(), (KL(),), Training())
    >>> Trial(recipe, 0) == Trial(recipe, 0) != Trial(recipe, 1)
    True
    """

    recipe: Recipe
    seed: int

    @cached_property
    def id(self) -> str:
        return digest([self.recipe.id, self.seed])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trial) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def record(self) -> dict[str, Any]:
        """Enough to tell what was trained, and to load its model without the data."""
        recipe, data = self.recipe, self.recipe.dataset.describe()
        return {
            "id": self.id,
            "seed": self.seed,
            "dataset": recipe.dataset.record() | {"identity": recipe.dataset.identity()},
            "image_shape": data.shape,
            "features": data.features,
            "correlation": recipe.correlation.model_dump(mode="json"),
            "model": recipe.model.record(),
            "terms": [term.record() for term in recipe.terms],
            "train": recipe.train.model_dump(mode="json"),
        }
