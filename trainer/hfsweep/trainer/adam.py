"""torch's fused Adam, with its state in plain sight so that it can be sliced by member.

It works element by element, which keeps the members of a pack apart.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam:
    def __init__(
        self,
        module: nn.Module,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self.parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.moments = {
            moment: {name: torch.zeros_like(p) for name, p in self.parameters.items()}
            for moment in ("exp_avg", "exp_avg_sq")
        }
        device = next((p.device for p in self.parameters.values()), None)
        self.steps = torch.zeros(len(self.parameters), device=device)
        self._settings = lr, *betas, eps, weight_decay

    @torch.no_grad()
    def step(self, gradients: Mapping[Tensor, Tensor]) -> None:
        parameters: list[Tensor] = list(self.parameters.values())
        lr, beta1, beta2, eps, weight_decay = self._settings
        first, second = (list(tensors.values()) for tensors in self.moments.values())
        adam(
            parameters,
            [_laid_out_like(parameter, gradients[parameter]) for parameter in parameters],
            first,
            second,
            [],
            list(self.steps.unbind()),
            fused=True,
            capturable=self.steps.is_cuda,
            amsgrad=False,
            beta1=beta1,
            beta2=beta2,
            lr=lr,
            weight_decay=weight_decay,
            eps=eps,
            maximize=False,
        )


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernel walks memory, so the strides must agree."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
