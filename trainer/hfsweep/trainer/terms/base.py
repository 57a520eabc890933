"""A term is one summand of the loss. It gives one value per member of a pack."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn

from hfsweep.core.component import Component
from hfsweep.core.types import Array
from hfsweep.datasets import Description, Sampler
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.covariates import ByColumn
from hfsweep.trainer.models.base import Model

# Members of a pack may differ in fields of these types: in `loss` they are tensors [members].
PerMember = Annotated[float, Field(ge=0), "per member"]
Weight = Annotated[PerMember, "weight"]  # a term whose weights are all zero is dropped


@dataclass(frozen=True)
class Sizes:
    """Of a batch and of a code, for terms that draw numbers or have a network.

    >>> HFS(pairs=2).draw(np.random.default_rng(0), 100, Sizes(batch=64, latents=10)).shape
    (100, 2, 2)
    """

    batch: int
    latents: int
    # The width of each column in `batch.given`: its number of classes, or 1 for a real number.
    given: Mapping[str, int] = field(default_factory=ByColumn, hash=False)


class Adversarial(NamedTuple):
    """The losses of a term whose network has an aim of its own. Neither reaches the other's weights.

    >>> Adversarial(model=torch.zeros(2), network=torch.ones(2)).network
    tensor([1., 1.])
    """

    model: Tensor
    network: Tensor


class Term(Component):
    """One summand of the loss, for all members of a pack at once. Its fields are its settings.

    >>> class Small(Term):
    ...     weight: Weight = 1
    ...
    ...     def loss(self, batch):
    ...         return self.weight * batch.mean.pow(2).mean((1, 2))
    >>> Small(weight=0).is_zero()
    True
    """

    group: ClassVar[str] = "hfsweep.terms"
    reconstructs: ClassVar[bool] = False  # takes the place of the default reconstruction term
    discrete: ClassVar[bool] = False  # needs a model with discrete latents, not Gaussian ones
    needs_posterior: ClassVar[bool] = False  # uses `logvar`, which deterministic latents lack
    uses_prior: ClassVar[bool] = False  # through `batch.kl` or `batch.log_prior`
    needs_labels: ClassVar[bool] = False  # uses `batch.labelled`
    # Uses `batch.paired`. The pairs are neighbours in time, unless the term arranges its own.
    needs_pairs: ClassVar[bool] = False
    usual_model: ClassVar[str] = ""  # the type that its method trains, unless that names another

    warmup_steps: NonNegativeInt = Field(
        0, description="Over which the whole term rises from zero."
    )

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor | Adversarial:
        """[members]. Nothing may be reduced across members, nor read back to the host."""

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array | None:
        """One member's random numbers as [steps, ...], for `batch.drawn(self)`."""
        return None

    def arrange(self, rows: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        """A chance to replace one member's rows [steps, batch], for instance by pairs. All must be training rows."""
        return rows

    def check(self, data: Description, sizes: Sizes) -> None:
        """Raise `InputError` if it cannot work with these."""

    def working_values(self, sizes: Sizes) -> int:
        """About how many numbers it holds at once for one member, if many more than a batch."""
        return 0

    def operations(self, sizes: Sizes) -> int:
        """About how many it takes for one member, beside those on its `working_values`."""
        return 0

    def network(self, sizes: Sizes) -> nn.Module | None:
        """One member's own parameters, for `batch.network(self)`."""
        return None

    def network_adam(self) -> dict[str, Any]:
        """`lr`, `betas`, `eps` and `weight_decay` of that network, where not the encoder's."""
        return {}

    def suited(self, model: Model) -> Model:
        """The model to train, if this term needs a setting of it."""
        return model

    def beside(self, reconstruction: "Term") -> Self:
        """This term in a method with that reconstruction term, if its units depend on it."""
        return self

    def warmup(self) -> int:
        """A plug-in that declares `warmup_steps` itself also applies it itself."""
        own = [cls for cls in type(self).__mro__ if cls is not Term]
        return (
            0
            if any("warmup_steps" in inspect.get_annotations(c) for c in own)
            else self.warmup_steps
        )

    @classmethod
    def _fields_marked(cls, mark: str) -> list[str]:
        return [name for name, each in cls.model_fields.items() if mark in each.metadata]

    def is_zero(self) -> bool:
        weights = self._fields_marked("weight")
        return bool(weights) and not any(getattr(self, name) for name in weights)

    def structure(self) -> tuple[object, ...]:
        """What the members of a pack must agree on."""
        free = self._fields_marked("per member")
        return type(self), *(repr(value) for name, value in self if name not in free)

    @classmethod
    def packed(cls, members: Sequence[Self], device: torch.device) -> Self:
        stacked = {
            name: torch.tensor([getattr(member, name) for member in members], device=device)
            for name in cls._fields_marked("per member")
        }
        return members[0].model_copy(update=stacked)
