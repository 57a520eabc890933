"""A pack's parameters and their optimiser. Every tensor here has a leading axis of members."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from hfsweep.trainer.adam import Adam, by_member
from hfsweep.trainer.covariates import prior_of
from hfsweep.trainer.models.base import ImageShape
from hfsweep.trainer.parallel import shared_out, summed_over_processes
from hfsweep.trainer.schedule import Schedule
from hfsweep.trainer.stack import Stack
from hfsweep.trainer.terms.base import Sizes
from hfsweep.trainer.trial import Trial
from hfsweep.trainer.vae import VAE, posterior_of, seeded


class Learner:
    def __init__(
        self,
        trials: Sequence[Trial],
        image: ImageShape,
        sizes: Sizes,
        device: torch.device,
        data_parallel: bool,
    ) -> None:
        recipe = trials[0].recipe
        models = [VAE(recipe.model, image, trial.seed) for trial in trials]
        self._parts = {
            name: Stack([model.learned_parts()[name] for model in models]).to(device)
            for name in models[0].learned_parts()
        }
        self.encoder, self.decoder = self._parts["encoder"], self._parts["decoder"]
        self._given = recipe.model.additions.given
        self._is_deterministic = recipe.model.is_deterministic
        self._model_parameters = {*self.encoder.parameters(), *self.decoder.parameters()}
        self.networks: dict[str, Stack] = {}
        self._data_parallel = data_parallel
        self._bf16 = recipe.train.precision == "bf16"
        rate: dict[str, Any] = {"lr": [trial.recipe.train.lr for trial in trials]}
        self._train = train = recipe.train
        self._schedule = Schedule(train, device)
        decay: dict[str, Any] = {
            "matrix_decay": train.weight_decay,
            "decoupled": train.optimizer == "adamw",
        }
        settings: dict[str, dict[str, Any]] = {
            "encoder": decay,
            "decoder": decay | {"weight_decay": recipe.train.decoder_weight_decay},
        }
        for term in recipe.terms:
            name, members = term.short_name(), []
            for trial in trials:
                with seeded(trial.seed, f"weights of {name}"):
                    if (network := term.network(sizes)) is not None:
                        members.append(network)
            if members:
                self.networks[name] = Stack(members).to(device)
                settings[f"terms.{name}"] = term.network_adam()
        self._parts |= {f"terms.{name}": network for name, network in self.networks.items()}
        self._adams = {
            part: Adam(stack.module, len(trials), **rate | settings.get(part, {}))
            for part, stack in self._parts.items()
        }

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return posterior_of(self._run(self.encoder, pixels), self._is_deterministic)

    def decode(self, z: Tensor) -> Tensor:
        return self._run(self.decoder, z)

    def prior(self, given: Mapping[str, Tensor]) -> tuple[Tensor, Tensor] | None:
        return prior_of(self._parts.get("prior"), self._given, given)

    @property
    def log_theta(self) -> Tensor | None:
        dispersion = self._parts.get("dispersion")
        return None if dispersion is None else dispersion.module.get_parameter("log_theta")

    def hidden_layers(self, z: Tensor) -> list[Tensor]:
        """The decoder's, each as [members, n, values], in float32: bf16 is too coarse for differences."""
        widths: list[int] = []

        def joined(part: Tensor) -> Tensor:
            outputs = [output.flatten(2) for output in self.decoder.hidden_outputs(part)]
            outputs = outputs or [part[..., :0]]  # a linear decoder has none
            widths.extend(output.shape[2] for output in outputs)
            return torch.cat(outputs, 2)

        every = shared_out(joined, z) if self._data_parallel else joined(z)
        return [output for output in every.split(widths, 2) if output.shape[2]]

    def _run(self, network: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        def run(part: Tensor) -> Tensor:
            if not self._bf16:
                return network(part)
            with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
                return network(part).float()

        return shared_out(run, x) if self._data_parallel else run(x)

    def update(
        self, loss: Tensor, own_losses: Mapping[str, Tensor], step: Tensor, traced: bool
    ) -> None:
        """Descend `loss` [members]; a term's network with a loss of its own descends only that."""
        rest = dict(self._adams)
        aims = [(own, [rest.pop(f"terms.{name}")]) for name, own in own_losses.items()]
        aims.append((loss, list(rest.values())))
        gradients: dict[Tensor, Tensor] = {}
        for aim, adams in aims:
            inputs = [parameter for adam in adams for parameter in adam.parameters.values()]
            found = torch.autograd.grad(
                aim.sum(), inputs, retain_graph=aim is not loss, materialize_grads=True
            )
            gradients.update(zip(inputs, found, strict=True))
        if self._data_parallel:  # the other parts saw the whole batch in each process
            shared = [p for p in gradients if p in self._model_parameters]
            summed = summed_over_processes([gradients[p] for p in shared])
            gradients.update(zip(shared, summed, strict=True))
        gradients |= self._clipped(
            {p: g for p, g in gradients.items() if p in self._model_parameters}
        )
        share = self._schedule.share(step)
        for adam in self._adams.values():
            if not adam.parameters:  # a term's network may hold nothing but state
                continue
            if traced:
                adam.step_in_arithmetic(gradients, share, step + 1)
            else:
                adam.step(gradients, share)

    def _clipped(self, gradients: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
        """Each member by its own norm."""
        if most := self._train.clip_value:
            gradients = {p: g.clamp(-most, most) for p, g in gradients.items()}
        if longest := self._train.clip_norm:
            squares = [(g * g).reshape(len(g), -1).sum(1) for g in gradients.values()]
            shares = (longest / (torch.stack(squares).sum(0).sqrt() + 1e-6)).clamp(max=1)
            gradients = {p: g * by_member(shares, g) for p, g in gradients.items()}
        return gradients

    @property
    def parameter_count(self) -> int:
        """That one member learns, with those of its terms' networks."""
        return sum(p[0].numel() for adam in self._adams.values() for p in adam.parameters.values())

    def weights(self) -> dict[str, Tensor]:
        return {n: t for n, t in self.state().items() if not n.startswith(("terms.", "adam."))}

    def state(self) -> dict[str, Tensor]:
        """Views of the live tensors."""
        state: dict[str, Tensor] = {}
        for part, stack in self._parts.items():
            state |= stack.module.state_dict(prefix=f"{part}.")
            for moment, tensors in self._adams[part].moments.items():
                state |= {f"adam.{moment}.{part}.{name}": t for name, t in tensors.items()}
        return state

    def tensors(self) -> dict[str, Tensor]:
        return self.state() | {f"rates.{part}": adam.rates for part, adam in self._adams.items()}

    def plain_state(self) -> list[object]:
        """The modules' Python numbers, such as a count of calls, which a traced step would freeze."""
        modules = [module for stack in self._parts.values() for module in stack.modules()]
        return [v for m in modules for v in vars(m).values() if isinstance(v, int | float)]

    def set_step(self, step: int) -> None:
        for adam in self._adams.values():
            adam.steps.fill_(step)
