"""Training and evaluation distributions in a spec: correlations, and held-out combinations."""

import logging
from dataclasses import replace

from hfsweep.core.errors import choose
from hfsweep.datasets import Correlation, FactorSpace, Pair, Source, named_correlations
from hfsweep.datasets.factors import Value
from hfsweep.datasets.sampling.correlation import Region
from hfsweep.datasets.sampling.named_correlations import confounded
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.measured import Measured
from hfsweep.orchestrator.spec.document import Item

log = logging.getLogger(__name__)


def settings_in(item: Item, source: Source) -> list[Item]:
    """A list's items, with `all` standing for every named setting of the dataset."""
    every = [replace(item, value=name, text=name) for name in named_correlations(source.describe())]
    return [
        one for each in item.each() for one in (every if each.text.lower() == "all" else [each])
    ]


def read_evaluations(item: Item, source: Source, training: Correlation) -> dict[str, Correlation]:
    """`held-out` is passed over for a setting that holds nothing out."""
    special = {
        "training": training,
        "held-out": Correlation(holdout=training.holdout, removed_part=True),
    }
    found: dict[str, Correlation] = {}
    for each in settings_in(item, source):
        name, distribution = read_distribution(each, source, special)
        if name == "held-out" and not training.holdout:
            continue
        if found.setdefault(name, distribution) != distribution:
            raise each.error(f"two different distributions are named {name!r}")
    if not found:
        raise item.error("a setting has no `holdout`, so name another distribution too")
    return found


def read_distribution(
    item: Item, source: Source, special: dict[str, Correlation] | None = None
) -> tuple[str, Correlation]:
    description = source.describe()
    space, named = description.space, named_correlations(description) | (special or {})
    if not isinstance(item.value, dict):
        text = "none" if item.value is None else item.label()
        with item.blamed():
            name = choose("correlation", text, named)
        return name, named[name]
    entries = item.entries(("name", "like", "pairs", "confounder", "sigma", "floor", "holdout"))
    base = read_distribution(entries["like"], source)[1] if "like" in entries else Correlation()
    pairs = [*base.pairs, *(_pair(each, space) for each in _each(entries, "pairs"))]
    for each in _each(entries, "confounder"):
        pairs += confounded(space, _factor(each, each.label(), space))
    # The authors of any other dataset have put its classes in an order.
    if is_own := isinstance(source.origin, DataFile | Measured) and not description.family:
        for name in sorted({name for pair in pairs for name in pair[:2]}):
            _require_order(item, name, space)
    holdout = [_region(each, space, is_own) for each in _each(entries, "holdout")]
    if not pairs and not holdout:
        raise item.error("a setting needs `pairs`, a `confounder` or a `holdout`")
    widths: dict[str, Item] = {key: entries[key] for key in ("sigma", "floor") if key in entries}
    inherited = base.model_dump(include={"sigma", "floor"} - widths.keys())
    correlation = item.build(Correlation, widths, pairs=pairs, holdout=holdout, **inherited)
    if (
        holdout
        and (removed := correlation.held_out(space, source.factors())).all() == removed.any()
    ):
        raise entries["holdout"].error(f"this removes {'every' if removed.all() else 'no'} row")
    name = entries["name"].label() if "name" in entries else _describe(correlation)
    # `tied` is only a convenience; the other names stand beside published figures.
    if named.get(name, correlation) != correlation and name != "tied":
        raise item.error(f"{name!r} already means another setting; choose another name")
    return name, correlation


def _require_order(item: Item, name: str, space: FactorSpace) -> None:
    if name in space.unordered and name not in space.ranked:
        first, second, *_ = space.values[space.column(name)]
        raise item.error(
            f"the classes of {name} have no order, and this setting needs one; "
            f"give the dataset `order: {{{name}: [{first}, {second}, ...]}}`"
        )


def _each(entries: dict[str, Item], key: str) -> list[Item]:
    return entries[key].each() if key in entries else []


def _factor(item: Item, name: str, space: FactorSpace) -> str:
    with item.blamed():
        return choose("factor", name, space.names)


def _pair(item: Item, space: FactorSpace) -> Pair:
    parts = item.each()
    inverted = len(parts) == 3 and parts[2].text.lower() in ("inverted", "true")
    names = [_factor(part, part.label(), space) for part in parts[:2]]
    if len(parts) != 2 + inverted or names[0] == names[1]:
        raise item.error("a pair is two different factors: [[a, b]], or [[a, b, inverted]]")
    return Pair(names[0], names[1], inverted)


def _region(item: Item, space: FactorSpace, is_own: bool) -> Region:
    rules = {_factor(rule, name, space): rule for name, rule in item.entries().items()}
    return tuple((name, _classes(rule, space, name, is_own)) for name, rule in rules.items())


def _classes(rule: Item, space: FactorSpace, name: str, is_own: bool) -> tuple[int, ...]:
    """From a value, a list of values, or `{min: 1, max: 4}` with both ends included."""
    values = space.values[space.column(name)]
    numbers = {index: value for index, value in enumerate(values) if not isinstance(value, str)}
    if isinstance(rule.value, dict):
        if name in space.ranked:
            ranks = {
                k: _class(end, values, name) for k, end in rule.entries(("min", "max")).items()
            }
            return tuple(range(ranks.get("min", 0), ranks.get("max", len(values) - 1) + 1))
        if is_own:
            _require_order(rule, name, space)
        ends = {key: end.value for key, end in rule.entries(("min", "max")).items()}
        if not numbers or not all(isinstance(end, int | float) for end in ends.values()):
            raise rule.error("`min` and `max` are numbers, for a factor whose values are numbers")
        inside = [i for i, v in numbers.items() if ends.get("min", v) <= v <= ends.get("max", v)]
        if inside and name in space.real:
            half = (numbers[1] - numbers[0]) / 2
            low, high = numbers[inside[0]] - half, numbers[inside[-1]] + half
            log.warning("%s is held out in whole bins: from %.4g to %.4g.", name, low, high)
        return tuple(inside)
    return tuple(sorted({_class(each, values, name) for each in rule.each()}))


def _class(item: Item, values: tuple[Value, ...], name: str) -> int:
    if not isinstance(values[0], str) and item.value in values:
        return values.index(item.value)
    words = list(map(str, values))
    with item.blamed():
        return words.index(choose(f"value of {name}", item.label(), words))


def _describe(correlation: Correlation) -> str:
    parts = [f"{a}-{b}{'-inv' if inverted else ''}" for a, b, inverted in correlation.pairs]
    if parts:
        parts.append(f"sigma {correlation.sigma:g}")
    if correlation.floor:
        parts.append(f"floor {correlation.floor:g}")
    return " ".join(
        parts + [f"without {'-'.join(n for n, _ in region)}" for region in correlation.holdout]
    )
