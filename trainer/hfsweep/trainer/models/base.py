"""A model is written for one trial, in plain modules; `Stack` fuses it for a pack."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema
from torch import nn

from hfsweep.core.component import Component, Config
from hfsweep.datasets.source import Shape, is_image
from hfsweep.trainer.covariates import Covariate

ImageShape = Shape  # (height, width, channels), or (features,)


class Additions(Config):
    """What a method's terms and its `given` add to any model. `VAE` builds them around it."""

    count_likelihood: Literal["poisson", "negative_binomial"] | None = None
    top_k: int = 0
    given: tuple[Covariate, ...] = ()


class Broadcasting(nn.Module):
    """A layer that also works when its input and its parameters have a first axis of members."""


class Model(Component):
    """An encoder and a decoder, as plain modules. Its fields are its settings in a spec.

    >>> class Linear(Model):
    ...     def encoder(self, image):
    ...         return nn.Linear(image[0], 2 * self.latents)
    ...
    ...     def decoder(self, image):
    ...         return nn.Linear(self.latents, image[0])
    >>> VAE(Linear(latents=2), (6,))(torch.zeros(5, 6)).shape
    torch.Size([5, 2])
    """

    group: ClassVar[str] = "hfsweep.models"
    image_size: ClassVar[int | None] = None  # None: any
    # A discrete model's encoder gives its codes, then each entry's cost of quantising.
    discrete: ClassVar[bool] = False
    deterministic: ClassVar[bool] = False  # its encoder gives the codes alone, and none is sampled

    latents: int = Field(10, gt=0, le=4096, description="The length of a code.")
    latent_quantizer: Literal["learned", "fixed"] | None = Field(
        None,
        description="Makes the latents deterministic and quantised. `qlae` and `tripod` set it.",
    )
    latent_levels: int = Field(
        0, ge=0, le=256, description="Of a quantised latent; those terms set it too."
    )
    log_counts: bool = Field(
        False,
        description="The data are counts, and the model sees log(1 + counts per 10,000 of the row's "
        "total). It holds for `pca` and `ica` too. A count likelihood turns it on by itself.",
    )
    additions: SkipJsonSchema[Additions] = Additions()

    def adding(self, **additions: Any) -> Self:
        return self.model_copy(update={"additions": self.additions.model_copy(update=additions)})

    def shown_settings(self) -> dict[str, Any]:
        """For tables and MLflow. The additions show as the terms that made them."""
        return {f"model.{key}": value for key, value in self if key != "additions"}

    @property
    def is_deterministic(self) -> bool:
        """Whether its latents have no posterior to sample: it says so, or they are quantised or sparse."""
        return bool(self.deterministic or self.latent_quantizer or self.additions.top_k)

    @abstractmethod
    def encoder(self, image: ImageShape) -> nn.Module:
        """Inputs [batch, *input_shape(image)] -> means, then log-variances [batch, 2 latents]."""

    @abstractmethod
    def decoder(self, image: ImageShape) -> nn.Module:
        """[batch, latents] -> [batch, *input_shape(image)]: logits of images, or vectors."""

    def fits(self, image: ImageShape) -> bool:
        return self.image_size is None or image[:2] == (self.image_size, self.image_size)


def input_shape(shape: Shape) -> Shape:
    """An observation's shape in torch, which has an image's channels first."""
    return (shape[2], *shape[:2]) if is_image(shape) else shape


def kaiming(*layers: nn.Module) -> nn.Sequential:
    """The layers in sequence, with Kaiming-uniform weights for ReLU and PyTorch's own biases."""
    for layer in layers:
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    return nn.Sequential(*layers)


def relu_after(*layers: nn.Module) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, nn.ReLU(inplace=True))]
