"""A pack's parameters and their optimiser. Every tensor here has a leading axis of members."""

from collections.abc import Mapping, Sequence

from typing import Any

import torch
from torch import Tensor

from hfsweep.trainer.models.base import ImageShape
from hfsweep.trainer.stack import Stack
from hfsweep.trainer.terms.base import Sizes
from hfsweep.trainer.trial import Trial
from hfsweep.trainer.vae import VAE, seeded


class Learner:
    def __init__(
        self, trials: Sequence[Trial], image: ImageShape, sizes: Sizes, device: torch.device
    ) -> None:
        recipe = trials[0].recipe
        models = [VAE(recipe.model, image, trial.seed) for trial in trials]
        self.encoder = Stack([model.encoder for model in models]).to(device)
        self.decoder = Stack([model.decoder for model in models]).to(device)
        self.networks: dict[str, Stack] = {}
        self._bf16 = recipe.train.precision == "bf16"
        groups: list[dict[str, Any]] = [
            {"params": self.encoder.parameters()},
            {
                "params": self.decoder.parameters(),
                "weight_decay": recipe.train.decoder_weight_decay,
            },
        ]
        for term in recipe.terms:
            name, members = term.short_name(), []
            for trial in trials:
                with seeded(trial.seed, f"weights of {name}"):
                    if (network := term.network(sizes)) is not None:
                        members.append(network)
            if members:
                self.networks[name] = Stack(members).to(device)
                groups.append({"params": self.networks[name].parameters(), **term.network_adam()})
        self._parts = {"encoder": self.encoder, "decoder": self.decoder}
        self._parts |= {f"terms.{name}": network for name, network in self.networks.items()}
        self._parameters = {
            f"{part}.{name}": parameter
            for part, stack in self._parts.items()
            for name, parameter in stack.module.named_parameters()
            if parameter.requires_grad
        }
        # Adam works element by element, so one optimiser keeps the members apart.
        self._adam = torch.optim.Adam(
            groups, recipe.train.lr, fused=True, capturable=device.type == "cuda"
        )
        for (
            parameter
        ) in self._parameters.values():  # made now, so that all can be restored in place
            self._adam.state[parameter] = {
                "step": torch.zeros((), device=device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        mean, logvar = self._run(self.encoder, pixels).chunk(2, dim=-1)
        return mean, logvar

    def decode(self, z: Tensor) -> Tensor:
        return self._run(self.decoder, z)

    def _run(self, network: Stack, x: Tensor) -> Tensor:
        if not self._bf16:
            return network.forward(x)
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            return network.forward(x).float()

    def update(self, loss: Tensor, own_losses: Mapping[str, Tensor]) -> None:
        """Descend `loss` [members]; a term's network with a loss of its own descends only that."""
        self._adam.zero_grad()
        rest = dict.fromkeys(self._parameters.values())
        for name, own_loss in own_losses.items():
            own = [p for p in self.networks[name].parameters() if p.requires_grad]
            own_loss.sum().backward(inputs=own, retain_graph=True)
            for parameter in own:
                del rest[parameter]
        loss.sum().backward(inputs=list(rest))
        self._adam.step()

    def gradients(self) -> list[Tensor]:
        return [p.grad for p in self._parameters.values() if p.grad is not None]

    def weights(self) -> dict[str, Tensor]:
        return {
            name: t for name, t in self.state().items() if name.startswith(("encoder.", "decoder."))
        }

    def state(self) -> dict[str, Tensor]:
        """Views of the live tensors."""
        state: dict[str, Tensor] = {}
        for part, stack in self._parts.items():
            state |= stack.module.state_dict(prefix=f"{part}.")
        for name, parameter in self._parameters.items():
            for moment in ("exp_avg", "exp_avg_sq"):
                state[f"adam.{moment}.{name}"] = self._adam.state[parameter][moment]
        return state

    def set_step(self, step: int) -> None:
        for state in self._adam.state.values():
            state["step"].fill_(step)
