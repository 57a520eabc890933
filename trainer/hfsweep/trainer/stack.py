"""N modules of one architecture, run as one. Tensors gain a leading axis of members."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from hfsweep.trainer.models.base import Broadcasting

ELEMENTWISE = (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.Identity)


class Stack(nn.Module):
    """Sequences of standard layers are fused: convolutions into one grouped convolution, dense
    layers into one batched product. Any other module runs once per member."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.size = len(members)
        states = [member.state_dict(keep_vars=True) for member in members]
        self.module = members[0]  # keeps its structure, and takes everybody's tensors
        stacked: dict[int, Tensor] = {}  # by identity, so that tied weights stay tied
        for name, first in states[0].items():
            if id(first) not in stacked:
                tensor = torch.stack([state[name].detach() for state in states])
                if tensor.ndim == 3:  # dense weights, laid out as their gradients come
                    tensor = tensor.mT.contiguous().mT
                elif tensor.ndim == 5:  # convolution kernels, kept channels-last
                    tensor = tensor.movedim(2, 4).contiguous().movedim(4, 2)
                learned = isinstance(first, nn.Parameter)
                stacked[id(first)] = (
                    nn.Parameter(tensor, first.requires_grad) if learned else tensor
                )
            owner, _, attribute = name.rpartition(".")
            setattr(self.module.get_submodule(owner), attribute, stacked[id(first)])

    def forward(self, x: Tensor) -> Tensor:
        """[members, batch, ...] -> [members, batch, ...]."""
        *_, (x, folded) = self._through_layers(x)
        return self._unfold(x) if folded else x

    def hidden_outputs(self, x: Tensor) -> list[Tensor]:
        """Of each layer with parameters, after its activation. The last layer is not run."""
        layers = sum(any(True for _ in layer.parameters()) for layer in _layers(self.module))
        hidden = islice(self._through_layers(x, every=True), max(layers - 1, 0))
        return [self._unfold(y) if folded else y for y, folded in hidden]

    def _through_layers(self, x: Tensor, every: bool = False) -> Iterator[tuple[Tensor, bool]]:
        """The last output, or every one; with whether it is [batch, members * channels, height, width]."""
        folded = begun = False
        for layer in _layers(self.module):
            if every and any(True for _ in layer.parameters()):
                if begun:
                    yield x, folded
                begun = True
            if type(layer) in ELEMENTWISE:
                x = layer(x)
            elif _is_plain_convolution(layer):
                x, folded = self._convolve(layer, x if folded else _fold(x)), True
            else:
                x, folded = self._other(layer, self._unfold(x) if folded else x), False
        yield x, folded

    def _unfold(self, x: Tensor) -> Tensor:
        return torch.unflatten(x.permute(0, 2, 3, 1), 3, (self.size, -1)).permute(3, 0, 4, 1, 2)

    def _convolve(self, layer: Any, x: Tensor) -> Tensor:
        weight = layer.weight.movedim(2, 4).flatten(0, 1).movedim(3, 1)
        bias, groups = layer.bias.flatten(), self.size * layer.groups
        if type(layer) is nn.Conv2d:
            return F.conv2d(x, weight, bias, layer.stride, layer.padding, layer.dilation, groups)
        if _doubles_into_few_channels(layer):
            return _double_by_subpixels(x, layer.weight, layer.bias)
        geometry = layer.stride, layer.padding, layer.output_padding, groups, layer.dilation
        # The bias goes apart, because its built-in gradient is slow on a CPU.
        return F.conv_transpose2d(x, weight, None, *geometry).add_(bias[:, None, None])

    def _other(self, layer: nn.Module, x: Tensor) -> Tensor:
        if type(layer) is nn.Linear and layer.bias is not None and x.ndim == 3:
            return torch.baddbmm(layer.bias[:, None], x, layer.weight.mT)
        if type(layer) is nn.Flatten:
            return x.flatten(_past_members(layer.start_dim), _past_members(layer.end_dim))
        if type(layer) is nn.Unflatten and isinstance(layer.dim, int):
            return torch.unflatten(x, _past_members(layer.dim), layer.unflattened_size)
        if isinstance(layer, Broadcasting):
            broadcast: Tensor = layer(x)
            return broadcast
        state = layer.state_dict(keep_vars=True)
        members = [{name: t[i] for name, t in state.items()} for i in range(self.size)]
        outputs = [functional_call(layer, own, x[i].contiguous()) for i, own in enumerate(members)]
        return torch.stack(outputs)


def _past_members(axis: int) -> int:
    return axis + 1 if axis >= 0 else axis


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _layers(child)
    else:
        yield module


def _is_plain_convolution(layer: Any) -> bool:
    is_convolution = type(layer) in (nn.Conv2d, nn.ConvTranspose2d)
    return is_convolution and layer.bias is not None and layer.padding_mode == "zeros"


def _fold(x: Tensor) -> Tensor:
    # By way of the order in memory: other routes lose the channels-last strides in a pack of one.
    return x.permute(1, 3, 4, 0, 2).flatten(3).contiguous().permute(0, 3, 1, 2)


def _doubles_into_few_channels(layer: Any) -> bool:
    geometry = layer.kernel_size, layer.stride, layer.padding, layer.output_padding, layer.dilation
    doubles = geometry == ((4, 4), (2, 2), (1, 1), (0, 0), (1, 1))
    return bool(doubles and layer.groups == 1 and layer.out_channels <= 4)


def _double_by_subpixels(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A transposed convolution into 1 or 3 channels leaves most vector lanes idle. The same sums are
    a 2 x 2 convolution into four times the channels, one set for each corner of a 2 x 2 block."""
    members, inputs, outputs = weight.shape[:3]
    taps = weight.reshape(members, inputs, outputs, 2, 2, 2, 2).flip(3, 5)  # [tap, corner] per axis
    kernel = taps.permute(0, 4, 6, 2, 3, 5, 1).reshape(-1, 2, 2, inputs).movedim(3, 1)
    blocks = F.conv2d(x, kernel, bias.repeat(1, 4).flatten(), padding=1, groups=members)
    batch, _, height, width = blocks.shape
    corners = blocks.permute(0, 2, 3, 1).reshape(batch, height, width, members, 2, 2, outputs)
    image = corners.permute(0, 1, 4, 2, 5, 3, 6).reshape(batch, 2 * height, 2 * width, -1)
    # The border is cut by one view, since each slice would copy the gradient once more.
    inner, strides = (batch, 2 * height - 2, 2 * width - 2, image.shape[3]), image.stride()
    return image.as_strided(inner, strides, strides[1] + strides[2]).permute(0, 3, 1, 2)
