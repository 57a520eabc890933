"""Vectors for numba. Its own vectorised loops keep their values in memory, and these in registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

WIDTH = 64


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))  # type: ignore[no-untyped-call]


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, context.get_value_type(Lanes(kind.dtype)).as_pointer())


@intrinsic
def _load(typing: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, *arguments), align=4, typ=vector)

    return Lanes(array.dtype)(array, types.int64), generate


@intrinsic
def _store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.int64, lanes), generate


def _operation(emit: Callable[..., Any]) -> Any:
    """A function of a tuple of vectors and numbers. A number stands in every lane."""

    def define(typing: Any, operands: Any) -> Any:
        result = Lanes(getattr(operands[0], "dtype", operands[0]))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector, index = context.get_value_type(result), ir.IntType(32)

            def spread(number: Any) -> Any:
                first = builder.insert_element(vector(None), number, index(0))
                return builder.shuffle_vector(first, first, ir.VectorType(index, WIDTH)(None))

            values = [builder.extract_value(arguments[0], i) for i in range(len(operands))]
            return emit(builder, *(v if v.type == vector else spread(v) for v in values))

        return result(operands), generate

    return intrinsic(define)


def _squared_distance(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(difference := builder.fsub(a, b), difference)


load: Any = _load
store: Any = _store
spread = _operation(lambda builder, a: a)
add = _operation(lambda builder, a, b: builder.fadd(a, b))
squared_distance = _operation(_squared_distance)
smaller = _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
larger = _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
if_less = _operation(
    lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered("<", a, b), yes, no)
)
