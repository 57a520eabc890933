"""Adam, with its state in plain sight so that it can be sliced by member.

It works element by element, which keeps the members of a pack apart.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam:
    def __init__(
        self,
        module: nn.Module,
        members: int,
        lr: float | Sequence[float],  # one for all, or each member's
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,  # of all parameters, added to their gradients
        matrix_decay: float = 0,  # of matrices and kernels alone
        decoupled: bool = False,  # the latter shrinks them directly, as in AdamW
    ) -> None:
        self.parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.moments = {
            moment: {name: torch.zeros_like(p) for name, p in self.parameters.items()}
            for moment in ("exp_avg", "exp_avg_sq")
        }
        device = next((t.device for t in module.state_dict().values()), None)
        self.steps = torch.zeros(len(self.parameters), device=device)
        self._betas, self._eps, self._weight_decay = betas, eps, weight_decay
        rates = list(lr) if isinstance(lr, Sequence) else [lr] * members
        self._rate = rates[0]
        self.rates, self._rates_differ = torch.tensor(rates, device=device), len(set(rates)) > 1
        self._matrix_decay, self._decoupled = matrix_decay, decoupled
        self._matrices = [
            index
            for index, (name, p) in enumerate(self.parameters.items())
            if matrix_decay and name.endswith("weight") and p.ndim > 2
        ]

    def _decayed(
        self, gradients: Mapping[Tensor, Tensor], share: Tensor | None
    ) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """The parameters, their gradients and each member's rate, after the matrices' decay."""
        parameters: list[Tensor] = list(self.parameters.values())
        found = [_laid_out_like(parameter, gradients[parameter]) for parameter in parameters]
        rates = self.rates if share is None else self.rates * share
        for index in self._matrices:
            matrix = parameters[index]
            if self._decoupled:
                matrix.mul_(1 - self._matrix_decay * by_member(rates, matrix))
            else:
                found[index] = found[index].add(matrix, alpha=self._matrix_decay)
        return parameters, found, rates

    @torch.no_grad()
    def step_in_arithmetic(
        self, gradients: Mapping[Tensor, Tensor], share: Tensor | None, count: Tensor
    ) -> None:
        """As `step`, for a compiler to fuse. `count` [1] is the number of this step, from 1."""
        parameters, found, rates = self._decayed(gradients, share)
        first_share, second_share = ((1 - beta ** count.double()).float() for beta in self._betas)
        rates, scale = rates / first_share, second_share.rsqrt()
        moments = (moment.values() for moment in self.moments.values())
        for parameter, gradient, first, second in zip(parameters, found, *moments, strict=True):
            if self._weight_decay:
                gradient = gradient + self._weight_decay * parameter
            first.lerp_(gradient, 1 - self._betas[0])
            second.lerp_(gradient * gradient, 1 - self._betas[1])
            parameter.sub_(by_member(rates, first) * first / (second.sqrt() * scale + self._eps))

    @torch.no_grad()
    def step(self, gradients: Mapping[Tensor, Tensor], share: Tensor | None = None) -> None:
        """By torch's fused kernel. `share` [1] scales the rate."""
        parameters, found, rates = self._decayed(gradients, share)
        if share is None and not self._rates_differ:
            self._descend(parameters, found, self._rate, self._weight_decay)
            return
        # The kernel takes one rate, so it steps from zero at rate 1, and each member scales that.
        if self._weight_decay:
            found = [
                g.add(p, alpha=self._weight_decay) for g, p in zip(found, parameters, strict=True)
            ]
        moves = [torch.zeros_like(parameter) for parameter in parameters]
        self._descend(moves, found, 1.0, 0)
        for parameter, move in zip(parameters, moves, strict=True):
            parameter.addcmul_(move, by_member(rates, move))

    def _descend(
        self, tensors: list[Tensor], gradients: list[Tensor], lr: float, weight_decay: float
    ) -> None:
        first, second = (list(moment.values()) for moment in self.moments.values())
        adam(
            tensors,
            gradients,
            first,
            second,
            [],
            list(self.steps.unbind()),
            fused=True,
            capturable=self.steps.is_cuda,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=lr,
            weight_decay=weight_decay,
            eps=self._eps,
            maximize=False,
        )


def by_member(numbers: Tensor, like: Tensor) -> Tensor:
    return numbers.view(-1, *[1] * (like.ndim - 1))


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernel walks memory, so the strides must agree."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
