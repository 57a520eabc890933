"""Fewer passes over memory: a loop's formula moves into the loops that read its result."""

import math
from collections import defaultdict
from dataclasses import replace

from hfsweep.trainer.compiler.graph import (
    Buffer,
    Call,
    Formula,
    Loop,
    Operation,
    Value,
    View,
    substituted,
)

CHEAP = 2  # operations of a formula that is computed again, rather than stored
LONGEST = 100  # parts of one formula


def fuse(operations: list[Operation]) -> list[Operation]:
    operations = _needed(operations)
    readers: dict[Buffer, set[int]] = defaultdict(set)
    writers: dict[Buffer, set[int]] = defaultdict(set)
    for place, operation in enumerate(operations):
        for view in operation.reads():
            readers[view.buffer].add(place)
        for view in operation.writes():
            writers[view.buffer].add(place)
    kept = []
    for place in range(len(operations)):
        loop = operations[place]
        if isinstance(loop, Loop) and _defines(loop) and writers[loop.out.buffer] == {place}:
            later = {at: operations[at] for at in readers[loop.out.buffer]}
            changes = [at for view in loop.reads() for at in writers[view.buffer]]
            is_current = not any(place < at < max(later) for at in changes)
            if is_current and (fused := _inlined(loop.in_order_of(loop.out), later)):
                for at, reader in fused.items():
                    operations[at] = reader
                continue
        kept.append(loop)
    return kept


def _needed(operations: list[Operation]) -> list[Operation]:
    read, kept = set[Buffer](), []
    for operation in reversed(operations):
        buffers = [view.buffer for view in operation.writes()]
        if isinstance(operation, Call) or any(b in read or b.outside is not None for b in buffers):
            read |= {view.buffer for view in operation.reads()}
            kept.append(operation)
    return kept[::-1]


def _defines(loop: Loop) -> bool:
    is_plain = not (loop.combine or loop.shift)
    return is_plain and loop.out.is_whole and loop.out.buffer.outside is None


def _inlined(loop: Loop, readers: dict[int, Operation]) -> dict[int, Loop] | None:
    """The readers with the loop's formula in them, if that is right and is less work."""
    uses = [v for each in readers.values() for v in each.reads() if v.buffer is loop.out.buffer]
    formulas = [part.code for part in loop.parts() if isinstance(part, Formula)]
    is_once = len(uses) == 1 and (math.prod(uses[0].shape) <= loop.out.size or loop.out.size == 1)
    is_cheap = (
        sum(code != "{0}" for code in formulas) <= CHEAP
        and not any("std::" in code or "/" in code or "[" in code for code in formulas)
        and sum(view.size for view in loop.reads() if view.size > 1) <= loop.out.size / 4
    )
    values = {view: value for view in uses if (value := _value_at(view, loop))}
    if not (is_once or is_cheap) or len(values) < len({*uses}) or len(formulas) > LONGEST:
        return None
    fused = {}
    for at, reader in readers.items():
        if not isinstance(reader, Loop):
            return None
        fused[at] = new = reader.with_reads(lambda view: values.get(view, view))
        for view in new.reads():  # a loop may read what it writes only element by element
            if view.buffer is new.out.buffer and (view != new.out or new.combine or new.shift):
                return None
    return fused


def _value_at(use: View, loop: Loop) -> Value | None:
    """The loop's formula in a reader's indices, if each of these runs along one of the loop's axes."""
    if use.is_address or use.dtype != loop.out.dtype:
        return None
    shape, strides = loop.out.shape, loop.out.strides
    first = [use.offset // stride % n for n, stride in zip(shape, strides, strict=True)]
    last, moves = list(first), list[tuple[int, int]]()
    for n, stride in zip(use.shape, use.strides, strict=True):
        axis = next((axis for axis, own in enumerate(strides) if own <= stride), None)
        if axis is None or n == 1:
            moves.append((0, 0))
            continue
        steps, rest = divmod(stride, strides[axis])
        last[axis] += steps * (n - 1)
        if rest or last[axis] >= shape[axis]:
            return None
        moves.append((axis, steps))

    def moved(view: View) -> View:
        offset = view.offset + sum(i * s for i, s in zip(first, view.strides, strict=True))
        strides = tuple(steps and steps * view.strides[axis] for axis, steps in moves)
        return replace(view, offset=offset, shape=use.shape, strides=strides)

    return substituted(loop.value, moved)
