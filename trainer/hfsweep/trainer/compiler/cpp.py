"""Fused operations as C++. Between two calls of torch stands one function, `part_N`."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

from hfsweep.trainer.compiler.graph import Buffer, Loop, Product, Value, View
from hfsweep.trainer.compiler.rules import TYPES

COMBINED = {"": "{1}", "sum": "{0} + {1}", "max": "larger({0}, {1})", "min": "smaller({0}, {1})"}


def source_of(parts: Sequence[Sequence[Loop | Product]], places: Mapping[Buffer, int]) -> str:
    """Each part takes a table of addresses, in which a buffer has that place.

    It gives true if an index was out of range.
    """
    kernels: dict[str, str] = {}  # equal loops are compiled once
    functions = []
    for number, part in enumerate(parts):
        calls = []
        for operation in part:
            views = [*operation.writes(), *operation.reads()]
            pointers = list(dict.fromkeys((view.buffer, TYPES[view.dtype]) for view in views))
            names = {pointer: f"p{place}" for place, pointer in enumerate(pointers)}
            declared = ", ".join(f"{kind} *{name}" for (_, kind), name in names.items())
            starts = {view: names[view.buffer, TYPES[view.dtype]] for view in views}
            write = _loop if isinstance(operation, Loop) else _product
            body = "\n".join(write(operation, starts))  # type: ignore[arg-type]
            name = kernels.setdefault(f"({declared}) {{\n{body}\n}}", f"kernel_{len(kernels)}")
            given = ", ".join(f"({kind} *)table[{places[buffer]}]" for buffer, kind in pointers)
            calls.append(f"{name}({given});")
        lines = ["out_of_range = false;", *calls, "return out_of_range;"]
        functions += [f'extern "C" bool part_{number}(void **table) {{', *lines, "}"]
    defined = [f"__attribute__((noinline)) static void {n}{code}" for code, n in kernels.items()]
    return "\n".join([(files(__package__) / "prelude.h").read_text(), *defined, *functions, ""])


def _product(product: Product, starts: Mapping[View, str]) -> list[str]:
    views = out, left, right = product.out, product.left, product.right
    sizes = ", ".join(
        map(str, [*out.shape[1:], left.shape[2], *left.strides[1:], *right.strides[1:]])
    )
    steps = [view.strides[0] if out.shape[0] > 1 else 0 for view in views]
    given = ", ".join(
        f"{starts[view]} + {view.offset} + i * {step}"
        for view, step in zip(views, steps, strict=True)
    )
    return [f"for (int64_t i = 0; i < {out.shape[0]}; i++) product<{sizes}>({given});"]


def _loop(original: Loop, starts: Mapping[View, str]) -> list[str]:
    pointers = {(view.buffer, view.dtype): name for view, name in starts.items()}
    views = [original.out, *original.reads()]
    loop = original.in_order_of(max(views, key=lambda view: view.size))
    shape, out, kind = loop.out.shape, loop.out, TYPES[loop.out.dtype]

    def address(view: View) -> str:
        moves = [f" + i{axis} * {stride}" for axis, stride in enumerate(view.strides) if stride]
        return f"({pointers[view.buffer, view.dtype]} + {view.offset}{''.join(moves)})"

    # Each value is computed in the outermost loop that knows its indices.
    levels: list[list[str]] = [[] for _ in range(len(shape) + 1)]
    names, depths, known = dict[Value, str](), dict[Value, int](), dict[str, str]()
    for part in loop.parts():
        if isinstance(part, View):
            depths[part] = max(
                (a + 1 for a, stride in enumerate(part.strides) if stride), default=0
            )
            code = address(part) if part.is_address else f"*{address(part)}"
        else:
            depths[part] = max((depths[each] for each in part.arguments), default=0)
            code = part.code.format(*(names[each] for each in part.arguments))
            code = f"{TYPES[part.dtype]}({code})"
        if code not in known:
            known[code] = f"v{len(known)}"
            levels[depths[part]].append(f"const auto {known[code]} = {code};")
        names[part] = known[code]

    value, target = names[loop.value], f"{address(out)}[{names[loop.shift] if loop.shift else 0}]"
    pragma, after = "" if loop.shift else "#pragma omp simd", []
    if loop.combine and shape and not out.strides[-1] and not loop.shift:
        # A vector maximum drops NaN, so whether there was one is summed beside it.
        start = {"sum": "0", "max": "-INFINITY", "min": "INFINITY"}[loop.combine]
        levels[-2].append(f"{kind} total = {start}, broken = 0;")
        if loop.combine == "sum":
            pragma += " reduction(+:total)"
            levels[-1].append(f"total += {value};")
        else:
            pragma += f" reduction({loop.combine}:total) reduction(+:broken)"
            sign = ">" if loop.combine == "max" else "<"
            levels[-1].append(f"total = {value} {sign} total ? {value} : total;")
            levels[-1].append(f"broken += {value} != {value} ? {value} : 0;")
        after = [f"{target} = {COMBINED[loop.combine].format(target, 'total + broken')};"]
    else:
        levels[-1].append(f"{target} = {COMBINED[loop.combine].format(target, value)};")
    lines = levels[0]
    for axis, n in enumerate(shape):
        if axis == len(shape) - 1:
            lines.append(pragma)
        lines += [f"for (int64_t i{axis} = 0; i{axis} < {n}; i{axis}++) {{", *levels[axis + 1]]
    return [*lines, "}", *after, "}" * (len(shape) - 1)] if shape else lines
