"""torch's operations as formulas, or in terms of simpler operations. The rest is left to torch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

aten = torch.ops.aten
# Custom operators that are quicker when called on arrays than through torch.
ON_ARRAYS: dict[Any, Callable[..., Any]] = {}
TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "int64_t",
    torch.int32: "int32_t",
    torch.uint8: "uint8_t",
    torch.bool: "bool",
}
# These compute in the type of their arguments, and all others in that of their result.
TESTS = {
    "eq": "{self} == {other}",
    "ne": "{self} != {other}",
    "lt": "{self} < {other}",
    "le": "{self} <= {other}",
    "gt": "{self} > {other}",
    "ge": "{self} >= {other}",
    "isnan": "{self} != {self}",
}
# The names in braces are torch's own. Each formula passes NaN on wherever torch does.
FORMULAS = TESTS | {
    **{name: f"std::{name}({{self}})" for name in ("exp", "expm1", "log", "log1p", "sqrt")},
    **{name: f"std::{name}({{self}})" for name in ("sin", "cos", "tanh", "erf", "abs")},
    **dict.fromkeys(["clone", "_to_copy"], "{self}"),
    **dict.fromkeys(["zero", "zeros", "zeros_like", "new_zeros"], "0"),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], "1"),
    **dict.fromkeys(["full", "full_like", "new_full"], "{fill_value}"),
    **dict.fromkeys(["sgn", "sign"], "({self} > 0) - ({self} < 0)"),
    "copy": "{src}",
    "fill": "{value}",
    "scalar_tensor": "{s}",
    "add": "{self} + {alpha} * {other}",
    "sub": "{self} - {alpha} * {other}",
    "rsub": "{other} - {alpha} * {self}",
    "mul": "{self} * {other}",
    "div": "{self} / {other}",
    "neg": "-{self}",
    "reciprocal": "1 / {self}",
    "rsqrt": "1 / std::sqrt({self})",
    "pow": "std::pow({self}, {exponent})",
    "round": "std::nearbyint({self})",
    "frac": "{self} - std::trunc({self})",
    "remainder": "modulo({self}, {other})",
    "addcmul": "{self} + {value} * {tensor1} * {tensor2}",
    "lerp": "{self} + {weight} * ({end} - {self})",
    "maximum": "larger({self}, {other})",
    "minimum": "smaller({self}, {other})",
    "clamp": "smaller(larger({self}, {min}), {max})",
    "clamp_min": "larger({self}, {min})",
    "clamp_max": "smaller({self}, {max})",
    "where": "{condition} ? {self} : {other}",
    "masked_fill": "{mask} ? {value} : {self}",
    "logical_not": "!{self}",
    "logical_and": "{self} & {other}",
    "logical_or": "{self} | {other}",
    "bitwise_and": "{self} & {other}",
    "bitwise_or": "{self} | {other}",
    "bitwise_xor": "{self} ^ {other}",
    "relu": "{self} < 0 ? 0 : {self}",
    "threshold_backward": "{self} <= {threshold} ? 0 : {grad_output}",
    "leaky_relu": "{self} > 0 ? {self} : {negative_slope} * {self}",
    "leaky_relu_backward": "{self} > 0 ? {grad_output} : {negative_slope} * {grad_output}",
    "sigmoid": "1 / (1 + std::exp(-{self}))",
    "sigmoid_backward": "{grad_output} * {output} * (1 - {output})",
    "tanh_backward": "{grad_output} * (1 - {output} * {output})",
}
POWERS = {
    1: "{self}",
    2: "{self} * {self}",
    3: "{self} * {self} * {self}",
    0.5: FORMULAS["sqrt"],
    -0.5: FORMULAS["rsqrt"],
    -1: FORMULAS["reciprocal"],
}


def formula_of(name: str, arguments: dict[str, Any]) -> str | None:
    if arguments.get("rounding_mode") or arguments.get("decimals"):
        return None
    if name == "pow" and not isinstance(exponent := arguments["exponent"], Tensor):
        return POWERS.get(exponent, FORMULAS[name])
    if name == "clamp" and (arguments["min"] is None or arguments["max"] is None):
        return FORMULAS["clamp_max" if arguments["min"] is None else "clamp_min"]
    if name in ("add", "sub", "rsub") and arguments.get("alpha", 1) == 1:
        return FORMULAS[name].replace("{alpha} * ", "")
    return FORMULAS.get(name)


def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if len({(tensor.ndim, tensor.dtype) for tensor in tensors}) > 1:
        return NotImplemented  # type: ignore[no-any-return]
    shape, lengths = list(tensors[0].shape), [tensor.shape[dim] for tensor in tensors]
    shape[dim] = sum(lengths)
    joined = tensors[0].new_empty(shape)
    for part, tensor in zip(joined.split_with_sizes(lengths, dim), tensors, strict=True):
        part.copy_(tensor)
    return joined


def _backward_of(view: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def spread(gradient: Tensor, sizes: Sequence[int], *where: int) -> Tensor:
        whole = gradient.new_zeros(sizes)
        view(whole, *where).copy_(gradient)
        return whole

    return spread


def _add_product(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return a @ b + bias if beta == alpha == 1 else NotImplemented


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total / (x.numel() // max(total.numel(), 1))


def _variance(x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    total = (x - x.mean(dim, keepdim=True)).pow(2).sum(dim, keepdim)
    count = x.numel() // max(total.numel(), 1)
    return total / max(count - (1 if correction is None else correction), 0)


def _norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, **rest: Any) -> Tensor:
    return (x * x).sum(dim, keepdim, **rest).sqrt() if ord == 2 else NotImplemented


SIMPLER: dict[Any, Callable[..., Any]] = {
    **get_decompositions(
        [
            *(aten._softmax.default, aten._softmax_backward_data.default),
            *(aten._log_softmax.default, aten._log_softmax_backward_data.default),
            *(aten.softplus.default, aten.softplus_backward.default),
            *(aten.silu.default, aten.silu_backward.default),
            *(aten.gelu.default, aten.gelu_backward.default),
            *(aten.logsumexp.default, aten.nan_to_num.default),
        ]
    ),
    aten.cat.default: _cat,
    aten.stack.default: lambda tensors, dim=0: torch.cat([t.unsqueeze(dim) for t in tensors], dim),
    aten.slice_backward.default: _backward_of(aten.slice.Tensor),
    aten.select_backward.default: _backward_of(aten.select.int),
    aten.mm.default: lambda a, b: torch.bmm(a[None], b[None])[0],
    aten.addmm.default: _add_product,
    aten.baddbmm.default: _add_product,
    aten.mean.default: _mean,
    aten.mean.dim: _mean,
    aten.var.correction: _variance,
    aten.linalg_vector_norm.default: _norm,
    aten.scatter_add.default: lambda x, *rest: x.clone().scatter_add_(*rest),
}
