"""Runs a step once on real tensors, and writes down what it did.

Memory is followed as torch lays it out, so views and operations in place need no rules.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from string import Formatter
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from hfsweep.trainer.compiler.graph import (
    Buffer,
    Call,
    Formula,
    Loop,
    Operation,
    Product,
    Shape,
    Value,
    View,
)
from hfsweep.trainer.compiler.rules import SIMPLER, TESTS, TYPES, aten, formula_of

READING = {"numpy", "tolist", "item", "data_ptr", "__array__", "__dlpack__"}
EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
REDUCTIONS = {"sum": ("sum", 0), "amax": ("max", -math.inf), "amin": ("min", math.inf)}


class Untraceable(Exception):
    """The next step might do something else than the traced one did. The message says why."""


@dataclass
class Trace:
    operations: list[Operation]
    names: dict[Buffer, str]  # of the step's own tensors; any other outside buffer is a constant


def trace(step: Callable[[], None], tensors: Mapping[str, Tensor]) -> Trace:
    """`tensors` are all that the step may change."""
    recorder = _Recorder()
    names = {recorder.view(tensor).buffer: name for name, tensor in tensors.items()}
    with _NoReading(), recorder:
        step()
    recorder.numbers.outside = torch.tensor(recorder.values, dtype=torch.float64)
    written = {view.buffer for each in recorder.operations for view in each.writes()}
    if any(buffer.outside is not None for buffer in written - names.keys()):
        raise Untraceable("it changes a tensor that is neither a parameter nor a saved buffer")
    return Trace(recorder.operations, names)


class _NoReading(TorchFunctionMode):
    """These ways to a tensor's values pass the recorder by."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "")) in READING:
            raise Untraceable(f"it reads a tensor's values with `{name}`")
        return func(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations: list[Operation] = []
        # Python's numbers are read from memory, so that another rate or length is the same code.
        self.numbers, self.values = Buffer(0), list[float]()
        self._buffers: dict[torch.UntypedStorage, Buffer] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch takes a second to import its own compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.data_dependent_output in func.tags:
            raise Untraceable("it reads a tensor's value, with `item` or in an `if`")
        with self:
            if (result := SIMPLER.get(func, func.decompose)(*args, **kwargs)) is not NotImplemented:
                return result
        schema = func._schema.arguments
        given = {each.name: each.default_value for each in schema}
        given |= dict(zip(given, args, strict=False)) | kwargs
        if torch.Tag.dynamic_output_shape in func.tags and not _indexes_by_number(func, given):
            raise Untraceable(f"the shape that {func} gives depends on a tensor's values")
        views = tree_map_only(Tensor, self.view, given)
        result = func(*args, **kwargs)
        changed = [each.name for each in schema if each.alias_info and each.alias_info.is_write]
        new = [self._fresh(leaf) for leaf in tree_leaves(result)]
        name = func.overloadpacket.__name__.removesuffix("_")
        if not (changed or any(new)) or torch.Tag.inplace_view in func.tags or name in EMPTY:
            return result
        if func.namespace == "aten" and self._lower(name, given, views, result):
            return result
        if not _tensors(given) and torch.Tag.nondeterministic_seeded not in func.tags:
            for tensor in _tensors(result):  # such as `arange`, which is computed once
                self.operations.append(Loop(self.view(tensor), self.view(tensor.clone())))
            return result
        passed = {each: views[each] for each in [*list(given)[: len(args)], *kwargs]}
        self.operations.append(Call(func, passed, new, tree_leaves([views[n] for n in changed])))
        return result

    def view(self, tensor: Tensor) -> View:
        storage = tensor.untyped_storage()
        buffer = self._buffers.setdefault(storage, Buffer(storage.nbytes(), tensor.detach()))
        offset = int(tensor.storage_offset())
        return View(buffer, tensor.dtype, offset, tuple(tensor.shape), tensor.stride())

    def _fresh(self, result: object) -> View | None:
        if not isinstance(result, Tensor) or result.untyped_storage() in self._buffers:
            return None
        self._buffers[result.untyped_storage()] = Buffer(result.untyped_storage().nbytes())
        return self.view(result)

    def _number(self, value: float) -> View:
        self.values.append(float(value))
        return View(self.numbers, torch.float64, len(self.values) - 1, (), ())

    def _lower(self, name: str, given: dict[str, Any], views: dict[str, Any], result: Any) -> bool:
        """Records it as loops or a product, if there is a rule for it."""
        tensors = _tensors([given, result])
        if not isinstance(result, Tensor) or any(t.dtype not in TYPES for t in tensors):
            return False
        if any(not tensor.numel() for tensor in tensors):
            return False
        out = self.view(result)
        if code := formula_of(name, given):
            return self._map(code, name in TESTS, given, views, result)
        if name in REDUCTIONS and result.is_floating_point() and given["self"].ndim:
            self._reduce(name, views["self"], given.get("dim"), out)
        elif name == "bmm" and out.dtype == torch.float32 and result.is_contiguous():
            self.operations.append(Product(out, views["self"], views["mat2"]))
        elif name == "index" and len(views["indices"]) == 1 and views["indices"][0]:
            source, (index,) = views["self"], views["indices"]
            spread = _inserted(index, len(index.shape), len(source.shape) - 1)
            self._gather(out, _inserted(source, 1, len(index.shape) - 1), 0, spread)
        elif name in ("gather", "index_select", "scatter_add", "index_copy") and result.ndim:
            dim, index = given["dim"] % result.ndim, views["index"]
            if name.startswith("index"):
                index = _inserted(index, len(index.shape), result.ndim - dim - 1)
            if name in ("gather", "index_select"):
                self._gather(out, views["self"], dim, index)
            elif result is given["self"]:
                self._scatter(out, dim, index, views, adds=name == "scatter_add")
            else:
                return False
        else:
            return False
        return True

    def _map(
        self, code: str, is_test: bool, given: dict[str, Any], views: dict[str, Any], result: Tensor
    ) -> bool:
        names = list(dict.fromkeys(name for _, name, _, _ in Formatter().parse(code) if name))
        if any(not isinstance(given.get(name), Tensor | int | float) for name in names):
            return False
        if any(isinstance(given[name], int) and abs(given[name]) > 2**53 for name in names):
            return False
        dtype, shape = result.dtype, tuple(result.shape)
        if is_test:
            dtype = torch.result_type(given["self"], given.get("other", given["self"]))
        if "pow" in code and not dtype.is_floating_point:
            return False
        arguments = []
        for name in names:
            view = views[name] if isinstance(views[name], View) else self._number(views[name])
            is_mask = name in ("condition", "mask")
            arguments.append(_cast(view.expand(shape), torch.bool if is_mask else dtype))
        code = code.format(**{name: f"{{{place}}}" for place, name in enumerate(names)})
        out = self.view(result)
        if out.is_whole and out.buffer.outside is None:  # each buffer then has one formula
            self._buffers[result.untyped_storage()] = Buffer(out.buffer.nbytes)
        value = Formula(code, result.dtype, tuple(arguments))
        self.operations.append(Loop(self.view(result).expand(shape), value))
        return True

    def _reduce(self, name: str, source: View, dims: list[int] | None, out: View) -> None:
        rank, (combine, start) = len(source.shape), REDUCTIONS[name]
        self.operations.append(Loop(out, _cast(self._number(start).expand(out.shape), out.dtype)))
        if len(out.shape) < rank:
            for dim in sorted(dim % rank for dim in dims or range(rank)):
                out = _inserted(out, dim, 1)
        value = _cast(source.expand(source.shape), out.dtype)
        self.operations.append(Loop(out.expand(source.shape), value, combine))  # type: ignore[arg-type]

    def _gather(self, out: View, source: View, dim: int, index: View) -> None:
        start, shift = self._indexed(source, dim, index, out.shape)
        value = Formula("{0}[{1}]", out.dtype, (replace(start, is_address=True), shift))
        self.operations.append(Loop(out, value))

    def _scatter(self, out: View, dim: int, index: View, views: dict[str, Any], adds: bool) -> None:
        shape = index.shape if adds else views["source"].shape
        start, shift = self._indexed(out, dim, index, shape)
        value = views["src" if adds else "source"].expand(shape)
        self.operations.append(Loop(start, value, "sum" if adds else "", shift))

    def _indexed(self, view: View, dim: int, index: View, shape: Shape) -> tuple[View, Formula]:
        """The view at the start of that axis, and how far along it `index` points."""
        start = replace(view, strides=(*view.strides[:dim], 0, *view.strides[dim + 1 :]))
        length = self._number(view.shape[dim]).expand(shape)
        code = f"within({{0}}, {{1}}) * {view.strides[dim]}"
        return start.expand(shape), Formula(code, torch.int64, (index.expand(shape), length))


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _indexes_by_number(func: Any, given: dict[str, Any]) -> bool:
    return func is aten.index.Tensor and all(
        index.dtype not in (torch.bool, torch.uint8) for index in _tensors(given["indices"])
    )


def _cast(view: View, dtype: torch.dtype) -> Value:
    return view if view.dtype == dtype else Formula("{0}", dtype, (view,))


def _inserted(view: View, dim: int, count: int) -> View:
    """With that many axes of length 1 before `dim`."""
    shape, strides = view.shape, view.strides
    return replace(
        view,
        shape=(*shape[:dim], *[1] * count, *shape[dim:]),
        strides=(*strides[:dim], *[0] * count, *strides[dim:]),
    )
