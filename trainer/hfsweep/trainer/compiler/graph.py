"""A traced step: loops, matrix products and calls of torch, over strided views of buffers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    nbytes: int
    outside: Tensor | None = None  # whose storage it is, if it outlives the step


@dataclass(frozen=True)
class View:
    buffer: Buffer
    dtype: torch.dtype
    offset: int
    shape: Shape
    strides: Shape
    is_address: bool = False  # in a formula it is a pointer, to which an index is added

    @property
    def size(self) -> int:
        """How many different elements it reaches."""
        return math.prod(n for n, stride in zip(self.shape, self.strides, strict=True) if stride)

    @property
    def is_whole(self) -> bool:
        return self.size * self.dtype.itemsize == self.buffer.nbytes

    def expand(self, shape: Shape) -> "View":
        own = (stride if n > 1 else 0 for n, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - len(self.shape)), *own))


@dataclass(eq=False)
class Formula:
    code: str  # in C++, with {0}, {1} and so on for the arguments
    dtype: torch.dtype
    arguments: tuple["Formula | View", ...]


Value = Formula | View


def parts_of(*values: Value) -> list[Value]:
    """Each part once, and after its arguments."""
    found: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in found:
            for argument in value.arguments if isinstance(value, Formula) else ():
                visit(argument)
            found[value] = None

    for value in values:
        visit(value)
    return list(found)


def substituted(value: Value, change: Callable[[View], Value]) -> Value:
    new: dict[Value, Value] = {}
    for part in parts_of(value):
        if isinstance(part, View):
            new[part] = change(part)
        else:
            new[part] = replace(part, arguments=tuple(new[each] for each in part.arguments))
    return new[value]


@dataclass(eq=False)
class Loop:
    """For each index of `out`'s shape, `out[index + shift] = value`. All its views have that shape."""

    out: View
    value: Value
    combine: Literal["", "sum", "max", "min"] = ""  # with what `out` holds
    shift: Value | None = None

    def parts(self) -> list[Value]:
        return parts_of(self.value, *filter(None, [self.shift]))

    def reads(self) -> list[View]:
        return [part for part in self.parts() if isinstance(part, View)]

    def writes(self) -> list[View]:
        return [self.out]

    def with_reads(self, change: Callable[[View], Value]) -> "Loop":
        shift = self.shift and substituted(self.shift, change)
        return replace(self, value=substituted(self.value, change), shift=shift)

    def in_order_of(self, leader: View) -> "Loop":
        """The same work along `leader`'s memory, with as few axes as its views allow."""
        views, shape = [self.out, *self.reads()], self.out.shape
        axes = [axis for axis, n in enumerate(shape) if n > 1]
        merged: list[tuple[int, int]] = []  # the length, and the axis that has its strides
        for axis in sorted(axes, key=lambda axis: -(leader.strides[axis] or math.inf)):
            n = shape[axis]
            if merged and all(v.strides[merged[-1][1]] == n * v.strides[axis] for v in views):
                n *= merged.pop()[0]
            merged.append((n, axis))

        def change(view: View) -> View:
            strides = tuple(view.strides[axis] for _, axis in merged)
            return replace(view, shape=tuple(n for n, _ in merged), strides=strides)

        return replace(self.with_reads(change), out=change(self.out))


@dataclass(eq=False)
class Product:
    """Of matrices in float32, with a first axis over several."""

    out: View
    left: View
    right: View

    def reads(self) -> list[View]:
        return [self.left, self.right]

    def writes(self) -> list[View]:
        return [self.out]


@dataclass(eq=False)
class Call:
    """An operation that is left to torch. Views stand for its tensors."""

    operation: Any
    arguments: dict[str, Any]
    results: list[View | None]  # None where torch gives no new tensor
    changed: list[View]

    def reads(self) -> list[View]:
        return list(_views(self.arguments))

    def writes(self) -> list[View]:
        return [*_views(self.results), *self.changed]


Operation = Loop | Product | Call


def _views(tree: Any) -> Iterator[View]:
    return (leaf for leaf in tree_leaves(tree) if isinstance(leaf, View))
