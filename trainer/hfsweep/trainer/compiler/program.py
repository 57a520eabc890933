"""A traced step, ready to run on the tensors of any member."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from hfsweep.trainer.compiler.cpp import source_of
from hfsweep.trainer.compiler.fusion import fuse
from hfsweep.trainer.compiler.graph import Buffer, Call, Loop, Operation, Product, View
from hfsweep.trainer.compiler.library import Library
from hfsweep.trainer.compiler.rules import ON_ARRAYS
from hfsweep.trainer.compiler.tracing import Trace, Untraceable


class Program:
    def __init__(self, trace: Trace) -> None:
        self._names, self._operations = trace.names, fuse(trace.operations)
        self.calls = [each for each in self._operations if isinstance(each, Call)]
        parts: list[list[Loop | Product]] = [[]]
        for operation in self._operations:
            if isinstance(operation, Call):
                parts.append([])
            else:
                parts[-1].append(operation)
        self._buffers = list(dict.fromkeys(b for each in self._operations for b in _buffers(each)))
        self._places = {buffer: place for place, buffer in enumerate(self._buffers)}
        self.source = source_of(parts, self._places)

    @cached_property
    def library(self) -> Library:
        return Library(self.source)

    def does_the_same_as(self, other: "Program") -> bool:
        return self.source == other.source and self._settings() == other._settings()

    def _settings(self) -> list[object]:
        """What the source leaves out: its constants, and the arguments of its calls."""
        constants = [b.outside for b in self._buffers if b not in self._names]
        leaves = tree_leaves([(call.operation, call.arguments) for call in self.calls])
        return [
            *(_bytes_of(each).numpy().tobytes() for each in constants if each is not None),
            *((v.offset, v.shape, v.strides) if isinstance(v, View) else repr(v) for v in leaves),
        ]

    def bound_to(self, tensors: Mapping[str, Tensor]) -> Callable[[int], None]:
        """A function that takes so many steps on these, in place of the traced tensors of those names."""
        memory = dict(self._scratch)
        for buffer in self._buffers:
            if (traced := buffer.outside) is None:
                continue
            if (name := self._names.get(buffer)) is None:
                memory[buffer] = _bytes_of(traced)
            elif _layout(own := tensors[name]) == _layout(traced):
                start = own.storage_offset() - traced.storage_offset()
                memory[buffer] = _bytes_of(own)[start * own.itemsize :]
            else:
                raise Untraceable(f"{name} has another layout in a pack than alone")
        table = (ctypes.c_void_p * len(memory))(*(memory[b].data_ptr() for b in self._buffers))
        work: list[Callable[[], object]] = [partial(self._parts[0], table)]
        for call, part in zip(self.calls, self._parts[1:], strict=True):
            work += [_bound(call, memory), partial(part, table)]

        def run(steps: int, _held: object = memory) -> None:
            for _ in range(steps):
                for part in work:
                    if part():
                        raise IndexError("an index is out of range")

        return run

    @cached_property
    def _parts(self) -> list[Any]:
        library = self.library.load()
        parts = [library[f"part_{number}"] for number in range(len(self.calls) + 1)]
        for part in parts:
            part.restype = ctypes.c_bool
        return parts

    @cached_property
    def _scratch(self) -> dict[Buffer, Tensor]:
        """Members take turns in it. A buffer gets the memory of one that has ended, which is in the cache."""
        last = {buffer: each for each in self._operations for buffer in _buffers(each)}
        memory, free = dict[Buffer, Tensor](), defaultdict[int, list[Tensor]](list)
        for operation in self._operations:
            own = [buffer for buffer in _buffers(operation) if buffer.outside is None]
            for buffer in own:
                if buffer not in memory:
                    ended = free[buffer.nbytes] or [torch.empty(buffer.nbytes, dtype=torch.uint8)]
                    memory[buffer] = ended.pop()
            for buffer in own:
                if last[buffer] is operation:
                    free[buffer.nbytes].append(memory[buffer])
        return memory


def _buffers(operation: Operation) -> list[Buffer]:
    return list(dict.fromkeys(view.buffer for view in [*operation.writes(), *operation.reads()]))


def _bytes_of(tensor: Tensor) -> Tensor:
    """Its whole storage."""
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


def _layout(tensor: Tensor) -> object:
    strides = [stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True) if n > 1]
    return tensor.dtype, tensor.shape, strides


def _bound(call: Call, memory: Mapping[Buffer, Tensor]) -> Callable[[], None]:
    def tensor_of(view: View) -> Tensor:
        start = memory[view.buffer]
        offset = start.storage_offset() // view.dtype.itemsize + view.offset
        empty = torch.empty(0, dtype=view.dtype)
        return empty.set_(start.untyped_storage(), offset, view.shape, view.strides)

    arguments, places = tree_map_only(View, tensor_of, (call.arguments, call.results))
    by_name = {each.name for each in call.operation._schema.arguments if each.kwarg_only}
    args = [value for name, value in arguments.items() if name not in by_name]
    kwargs = {name: value for name, value in arguments.items() if name in by_name}
    if function := ON_ARRAYS.get(call.operation):
        out, *arrays = (tensor.numpy() for tensor in (*places, *args))
        return lambda: np.copyto(out, function(*arrays))

    def run() -> None:
        results = call.operation(*args, **kwargs)
        results = [results] if isinstance(results, Tensor) else tree_leaves(results)
        for place, result in zip(places, results, strict=True):
            if place is not None:
                place.copy_(result)

    return run
