"""A trial says what to train. Equal work has one id, whichever sweep asks for it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from hfsweep.core.component import Component, Config
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import digest
from hfsweep.core.plugin_source import SourceFile
from hfsweep.datasets import Correlation, Source
from hfsweep.datasets.sampling.view import view_of
from hfsweep.trainer.covariates import ByColumn, in_words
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
    precision: Literal["float32", "tf32", "bf16"] = Field(
        "float32",
        description="`tf32` lets a GPU multiply with ten bits of mantissa, and `bf16` runs encoder and "
        "decoder in bfloat16. Weights, latents and losses stay float32.",
    )
    decoder_weight_decay: float = Field(0, ge=0, description="L2, added to the decoder's gradient.")
    schedule: Literal["constant", "cosine", "linear"] = Field(
        "constant",
        description="How the rate falls to zero between the warm-up's end and the last step.",
    )
    warmup_steps: NonNegativeInt = Field(0, description="Over which the rate rises linearly.")
    optimizer: Literal["adam", "adamw"] = Field(
        "adam",
        description="`adam` adds the weight decay to the gradient; `adamw` shrinks the weights.",
    )
    weight_decay: float = Field(
        0,
        ge=0,
        description="Of the encoder's and decoder's matrices and kernels, not their biases.",
    )
    clip_norm: PositiveFloat | None = Field(None, description="The longest gradient of one model.")
    clip_value: PositiveFloat | None = Field(None, description="The largest entry of a gradient.")
    labels: PositiveInt | Literal["all"] | None = Field(
        None, description="Training rows whose factors the terms may see. None is ever tested on."
    )
    keep_steps: tuple[PositiveInt, ...] = Field(
        (), description="Also keep and score the weights at these steps. Ask before training."
    )
    keep_optimizer: bool = Field(
        False,
        description="Keep a finished trial's whole state, so that more `steps` can go on from it.",
    )

    changes_no_result = frozenset({"keep_steps", "keep_optimizer"})

    @property
    def kept_steps(self) -> list[int]:
        return sorted({step for step in self.keep_steps if step < self.steps} | {self.steps})


def objective(terms: Iterable[Term], image: bool = True) -> tuple[Term, ...]:
    """The terms that count, reconstruction first and the rest by name."""
    kept = [term for term in terms if not term.is_zero()]
    if not any(term.reconstructs for term in kept):
        kept.append(Bernoulli() if image else Gaussian())
    kept.sort(key=lambda term: (not term.reconstructs, term.short_name()))
    return tuple(term.beside(kept[0]) for term in kept)


@dataclass(frozen=True)
class BaseRecipe(ABC):
    """What a trained method shares with a fitted one."""

    dataset: Source
    correlation: Correlation

    @property
    def has_posterior(self) -> bool:
        """Whether its latents are Gaussian."""
        return False

    @property
    def functions(self) -> dict[str, tuple[SourceFile, ...]]:
        """The user's functions that it calls, each with its files."""
        return self.dataset.functions()

    @abstractmethod
    def record(self) -> dict[str, Any]: ...

    @cached_property
    @abstractmethod
    def id(self) -> str: ...


@dataclass(frozen=True)
class Recipe(BaseRecipe):
    """A trial but for its seed.

    >>> [term.name for term in Recipe(ToyMixture(), Correlation(), Dense(), (KL(),), Training()).terms]
    ['gaussian', 'kl']
    """

    model: Model
    terms: tuple[Term, ...]
    train: Training

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", objective(self.terms, self.dataset.describe().is_image))
        for term in self.terms:
            object.__setattr__(self, "model", term.suited(self.model))
        if self.train.labels and all(t.built_in() and not t.needs_labels for t in self.terms):
            object.__setattr__(self, "train", self.train.model_copy(update={"labels": None}))

    @property
    def has_posterior(self) -> bool:
        """Whether its latents are Gaussian."""
        return not (self.model.discrete or self.model.is_deterministic)

    @property
    def components(self) -> tuple[Component, ...]:
        """Those whose code it runs."""
        return self.dataset.origin, self.model, *self.terms

    def parameters(self) -> dict[str, Any]:
        """Its settings under flat names, such as `kl.beta`."""
        flat = {f"{term.short_name()}.{key}": value for term in self.terms for key, value in term}
        flat["terms"] = " + ".join(term.short_name() for term in self.terms)
        flat["model.type"] = self.model.short_name()
        flat |= self.model.shown_settings()
        flat |= {"given": in_words(given)} if (given := self.model.additions.given) else {}
        return flat | {
            f"train.{k}": v for k, v in self.train if k not in Training.changes_no_result
        }

    def record(self) -> dict[str, Any]:
        terms, train = [term.record() for term in self.terms], self.train.model_dump(mode="json")
        return {"model": self.model.record(), "terms": terms, "train": train}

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
        if term.needs_posterior and self.model.is_deterministic:
            kind = "sparse" if self.model.additions.top_k else "deterministic"
            kind = "quantised" if self.model.latent_quantizer else kind
            raise InputError(f"{term.short_name()} needs Gaussian latents, and these are {kind}")
        if term.suited(self.model) != self.model:
            raise InputError(
                f"{term.short_name()} and another term each want latents of their own kind"
            )
        if term.needs_labels and not self.train.labels:
            raise InputError(f"{term.short_name()} needs `train.labels`: a number of rows, or all")
        if term.warmup() > self.train.steps:
            raise InputError(
                f"the warm-up is longer than the {self.train.steps:,} steps of training"
            )
        if term.needs_pairs:
            self._check_pairs(term)
        term.check(self.dataset.describe(), self.sizes)

    def _check_pairs(self, term: Term) -> None:
        name = term.short_name()
        if self.train.batch_size % 2:
            raise InputError(f"{name} takes pairs of rows, so `train.batch_size` must be even")
        if others := [each.short_name() for each in self.arranging_terms if each is not term]:
            raise InputError(f"{name} takes pairs of rows, which {others[0]} would rearrange")
        if self.reads_time and not self.dataset.describe().has_time:
            raise InputError(
                f"{name} needs neighbours in time, and {self.dataset.label()} has no order. Give a "
                "file `time: COLUMN` or `time: row`, or toy-mixture a `motion`."
            )

    @property
    def sizes(self) -> Sizes:
        """Those that its terms are told."""
        widths = ByColumn({each.name: each.width for each in self.model.additions.given})
        return Sizes(self.train.batch_size, self.model.latents, widths)

    @property
    def reads_time(self) -> bool:
        """Whether its batches are pairs of neighbours in time."""
        return any(term.needs_pairs for term in self.terms) and not self.arranging_terms

    @property
    def arranging_terms(self) -> list[Term]:
        """Those that replace the rows of a batch."""
        return [term for term in self.terms if type(term).arrange is not Term.arrange]

    @property
    def reads_labels(self) -> bool:
        """Beyond the classes that its correlation names. A term may arrange rows by their factors."""
        return bool(self.train.labels or self.model.additions.given or self.arranging_terms)

    @cached_property
    def id(self) -> str:
        times = self.reads_time or bool(self.arranging_terms)
        data = self.dataset.as_read(self.correlation.factors, self.reads_labels, times)
        if self.arranging_terms and self.dataset.describe().training_rows:
            data = data | {"arranged": "training rows"}  # earlier trials could reach the test rows
        parts = data, self.correlation, self.model, self.train
        return digest([REVISION, parts, sorted(map(digest, self.terms))], 32)

    @cached_property
    def shape(self) -> tuple[object, ...]:
        """Trials of equal shape can train in one pack."""
        fixed = digest([self.dataset, self.model, self.train.model_dump(exclude={"lr"})])
        return fixed, *(term.structure() for term in self.terms)


def trial_id(recipe_id: str, seed: int, tuning_rows: str = "") -> str:
    """A trial that is scored on the dataset's tuning rows gives `Testing.tuning`, which names them."""
    return digest([recipe_id, seed, tuning_rows] if tuning_rows else [recipe_id, seed])


@dataclass(frozen=True, eq=False)
class BaseTrial:
    recipe: BaseRecipe
    seed: int
    tuning: bool = False  # it is scored on the dataset's tuning rows, if that has any

    @cached_property
    def id(self) -> str:
        tuning_rows = self.recipe.dataset.testing().tuning if self.tuning else ""
        return trial_id(self.recipe.id, self.seed, tuning_rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseTrial) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def record(self) -> dict[str, Any]:
        """Enough to tell what was trained, and to load its model without the data."""
        recipe, data = self.recipe, self.recipe.dataset.describe()
        if data.intake.fill:  # new rows are filled as this trial's own were
            data = view_of(recipe.dataset.load(), self.seed, self.tuning).data.description
        folds, is_tuning = (
            recipe.dataset.fold_count(),
            self.tuning and recipe.dataset.has_tuning_rows(),
        )
        fold = self.seed % folds if folds and not is_tuning else None
        return {
            "id": self.id,
            "seed": self.seed,
            "dataset": recipe.dataset.record() | {"identity": recipe.dataset.identity()},
            "rows": {"tuning": is_tuning, "fold": fold, "folds": folds},
            "image_shape": data.shape,
            "features": data.features,
            "intake": asdict(data.intake),
            "correlation": recipe.correlation.model_dump(mode="json"),
        } | recipe.record()


@dataclass(frozen=True, eq=False)
class Trial(BaseTrial):
    """A recipe and a seed. Equal work has one id.

    >>> recipe = Recipe(ToyMixture(), Correlation(), Dense(), (KL(),), Training())
    >>> Trial(recipe, 0) == Trial(recipe, 0) != Trial(recipe, 1)
    True
    """

    recipe: Recipe
