"""The `methods` of a spec: grids over the settings of terms, model and training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple, cast, get_origin

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat

from hfsweep.core.component import Config, find, installed
from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.spec.defaults import Defaults, Settings
from hfsweep.orchestrator.spec.document import Item
from hfsweep.orchestrator.spec.search import Range, Space
from hfsweep.trainer import Model, Term, Training
from hfsweep.trainer.terms.gaussian import Gaussian

SPACES, MOST_SPACED = ("logspace", "linspace"), 10_000
RUNGS, MOST_RUNGS = 5, 20  # of a growing grid, to each side of its centre
METHOD_KEYS = ("model", "train", "given")  # beside its terms


def _spaced(item: Item, whole: bool) -> list[Item]:
    """Rounded to six figures, so that ids do not hang on the last bit, and equal those of a plain list."""
    forms = item.entries(SPACES)
    given = [each.value for form in forms.values() for each in form.each()]
    are_numbers = all(type(each) in (int, float) and math.isfinite(each) for each in given)
    if len(forms) > 1 or len(given) != 3 or not are_numbers:
        raise item.error("write {logspace: [first, last, count]}, or the same with linspace")
    first, last, count = given
    if count != int(count) or not 2 <= count <= MOST_SPACED:
        raise item.error(f"the count must be a whole number from 2 to {MOST_SPACED:,}, not {count}")
    if "logspace" in forms and not (min(first, last) > 0 or max(first, last) < 0):
        raise item.error("a logspace cannot reach or cross zero")
    if "logspace" in forms:
        values = np.geomspace(first, last, int(count))
    else:
        values = np.linspace(first, last, int(count))
        values[abs(values) < 1e-12 * abs(last - first)] = 0
    rounded = (round(value) if whole else float(f"{value:.6g}") for value in values.tolist())
    return [replace(item, value=value, text=str(value)) for value in dict.fromkeys(rounded)]


class Around(Config):
    """An axis of a grid that grows until its winner lies inside."""

    around: PositiveFloat = Field(description="The first value. One to each side is tried too.")
    factor: float | None = Field(
        None, gt=1, description="Between two values. Default: 4, or 2 for whole numbers."
    )
    limits: tuple[PositiveFloat, PositiveFloat] | None = Field(
        None, description="The lowest and highest value to try. Default: five values to each side."
    )


def _ladder(item: Item, whole: bool) -> dict[float, int]:
    """Each value with its rung, from the centre outwards. So a tie goes to the inner one."""
    asked = item.build(Around)
    factor, (low, high) = asked.factor or (2 if whole else 4), asked.limits or (0, math.inf)
    if not low <= asked.around <= high:
        raise item.error(f"{asked.around:g} is not within the limits {low:g} and {high:g}")
    sides: list[list[float]] = []
    for sign in (-1, 1):
        exact = [asked.around * factor ** (sign * n) for n in range(MOST_RUNGS + 2)]
        values = dict.fromkeys(round(each) if whole else float(f"{each:.6g}") for each in exact)
        sides.append([each for each in values if each and low <= each <= high])
    if asked.limits and max(map(len, sides)) > MOST_RUNGS + 1:
        raise item.error(f"the limits are over {MOST_RUNGS} values away; raise `factor`")
    rungs = {
        value: sign * n
        for sign, side in zip((-1, 1), sides, strict=True)
        for n, value in enumerate(side[: None if asked.limits else RUNGS + 1])
    }
    return dict(sorted(rungs.items(), key=lambda pair: abs(pair[1])))


@dataclass(frozen=True)
class Axes:
    """The values to try for each setting of one class."""

    cls: type[BaseModel]
    item: Item
    values: dict[str, list[Item]]
    ladders: dict[str, dict[float, int]] = field(default_factory=dict)  # of the axes that grow

    @classmethod
    def read(cls, target: type[BaseModel], item: Item, entries: dict[str, Item]) -> "Axes":
        ladders: dict[str, dict[float, int]] = {}

        def axis(key: str, given: Item) -> list[Item]:
            forms = (
                {form.lower() for form in given.value} if isinstance(given.value, dict) else set()
            )
            whole = target.model_fields[key].annotation is int
            if forms & {*SPACES}:
                return _spaced(given, whole)
            if "around" in forms:
                ladders[key] = _ladder(given, whole)
                return [replace(given, value=value, text=str(value)) for value in ladders[key]]
            if get_origin(target.model_fields[key].annotation) not in (tuple, list):
                return given.each()
            # A setting that is itself a list takes a list of lists as its axis.
            nested = (
                isinstance(given.value, list)
                and given.value
                and isinstance(given.value[0].value, list)
            )
            return given.each() if nested else [given]

        return cls(target, item, {key: axis(key, given) for key, given in entries.items()}, ladders)

    def count(self) -> int:
        return math.prod(map(len, self.values.values()))

    def expand(self) -> list[Any]:
        """A growing axis ends where its setting does."""
        built = []
        for values in product(*self.values.values()):
            point = dict(zip(self.values, values, strict=True))
            try:
                built.append(self.item.build(self.cls, point))
            except InputError:
                if not any(ladder[point[key].value] for key, ladder in self.ladders.items()):
                    raise
        return built

    def place_of(self, prefix: str, built: object) -> dict[str, int]:
        return {
            f"{prefix}.{key}": rungs[getattr(built, key)] for key, rungs in self.ladders.items()
        }

    def space(self, prefix: str) -> Space:
        """The settings that a search would vary."""
        space: Space = {}
        for key, (first, *others) in self.values.items():
            if any(isinstance(item.value, dict) for item in (first, *others)):
                space[f"{prefix}.{key}"] = self._range(key, first, others)
            elif others:
                space[f"{prefix}.{key}"] = [item.plain() for item in (first, *others)]
        return space

    def _range(self, key: str, item: Item, others: list[Item]) -> Range:
        forms = {} if others else item.entries(("uniform", "loguniform", "around", *SPACES))
        ends = [end.value for form in forms.values() for end in form.each()]
        numbers = (
            len(forms) == 1 and len(ends) == 2 and all(type(end) in (int, float) for end in ends)
        )
        if not numbers or not (0 if "loguniform" in forms else -math.inf) < ends[0] < ends[1]:
            raise item.error(
                "a range is {uniform: [low, high]}, or {loguniform: [low, high]} above 0"
            )
        return Range(
            ends[0], ends[1], "loguniform" in forms, self.cls.model_fields[key].annotation is int
        )

    def at(self, prefix: str, point: dict[str, Any]) -> "Axes":
        values = dict(self.values)
        for key, items in self.values.items():
            if (name := f"{prefix}.{key}") in point:
                values[key] = [replace(items[0], value=point[name])]
        return replace(self, values=values)


class Point(NamedTuple):
    model: Model
    train: Training
    terms: tuple[Term, ...]
    model_item: Item
    item: Item
    term_items: dict[str, Item]
    labels_item: Item
    given: Item | None
    place: dict[str, int]


@dataclass(frozen=True)
class Grid:
    models: list[Axes]  # one for each model type
    train: Axes
    terms: dict[str, Axes]
    item: Item
    warmup: float = 0  # the share of the steps, where the spec gives no `warmup_steps`
    given: Item | None = None

    def space(self) -> Space:
        """Empty unless a setting is a range; then every list is searched too."""
        parts = {"model": self.models[0], "train": self.train} | self.terms
        space = {
            name: axis
            for prefix, axes in parts.items()
            for name, axis in axes.space(prefix).items()
        }
        if not any(isinstance(axis, Range) for axis in space.values()):
            return {}
        if len(self.models) > 1 or "train.steps" in space:
            raise self.item.error("a search takes one model type and one number of steps")
        if any(axes.ladders for axes in parts.values()):
            raise self.item.error("a grid cannot grow within a search; write a range for `around`")
        return space

    def at(self, point: dict[str, Any]) -> Point:
        terms = {name: axes.at(name, point) for name, axes in self.terms.items()}
        model, train = self.models[0].at("model", point), self.train.at("train", point)
        return next(replace(self, models=[model], train=train, terms=terms).expand())

    def count(self) -> int:
        rest = math.prod(axes.count() for axes in (self.train, *self.terms.values()))
        return sum(axes.count() for axes in self.models) * rest

    def expand(self) -> Iterator[Point]:
        trainings = self.train.expand()
        if "warmup_steps" not in self.train.values:
            trainings = [
                each.model_copy(update={"warmup_steps": int(self.warmup * each.steps)})
                for each in trainings
            ]
        objectives = list(product(*(t.expand() for t in self.terms.values())))
        for train in trainings:
            if max(train.keep_steps, default=0) > train.steps:
                kept = self.train.values["keep_steps"][0]
                raise kept.error(f"training ends at step {train.steps:,}")
            if train.warmup_steps > train.steps:
                raise self.train.values["warmup_steps"][0].error(
                    f"training ends at step {train.steps:,}"
                )
        labels = self.train.values.get("labels", [self.item])[0]
        term_items = {name: axes.item for name, axes in self.terms.items()}
        for axes in self.models:
            for model, train, terms in product(axes.expand(), trainings, objectives):
                place = axes.place_of("model", model) | self.train.place_of("train", train)
                for (name, of_term), term in zip(self.terms.items(), terms, strict=True):
                    place |= of_term.place_of(name, term)
                items = axes.item, self.item, term_items, labels, self.given
                yield Point(model, train, terms, *items, place)


def read_grid(item: Item, top: dict[str, Item], defaults: Defaults) -> Grid:
    """A method's `model` and `train` override those in `top`, the spec, and these the `defaults`."""
    own: dict[str, Item] = {}
    terms: dict[str, Axes] = {}
    for key, given in item.entries().items():
        with given.blamed():
            name = (
                key if ":" in key else choose("term", key, [*installed(Term.group), *METHOD_KEYS])
            )
            cls = None if name in METHOD_KEYS else find(Term, name)
        if name in own or (cls and cls.short_name() in terms):
            raise given.error(f"duplicate key {name!r}")
        if cls:
            entries = given.entries(cls.model_fields, f"parameter of {cls.short_name()}")
            terms[cls.short_name()] = Axes.read(cls, given, entries)
        else:
            own[name] = given
    replacing = [name for name, axes in terms.items() if getattr(axes.cls, "reconstructs", False)]
    if len(replacing) > 1:
        raise item.error(f"{' and '.join(replacing)} are both reconstruction terms; keep one")
    if defaults.sigma and not replacing:
        terms[Gaussian.short_name()] = Axes(Gaussian, item, {})
    terms = {
        name: _filled(axes, defaults.of_term(cast(type[Term], axes.cls), replacing))
        for name, axes in terms.items()
    }
    train = _as_items(defaults.train, item)
    for layer in (top, own):
        train |= layer["train"].entries(Training.model_fields) if "train" in layer else {}
    usual = [getattr(axes.cls, "usual_model", "") for axes in terms.values()]
    layers = [Item(name, name, item.file, item.line, "model") for name in usual if name]
    layers = [*filter(None, [top.get("model"), *layers, own.get("model")])]
    models = read_models(layers, item, defaults)
    training = Axes.read(Training, item, train)
    return Grid(models, training, terms, item, defaults.warmup, own.get("given"))


def _as_items(settings: Settings, at: Item) -> dict[str, Item]:
    return {key: replace(at, value=value, text=str(value), key=key) for key, value in settings}


def _filled(term: Axes, settings: Settings) -> Axes:
    """A plug-in's `sigma` or `gamma` may mean anything, so it is left alone."""
    own = _as_items(settings, term.item) if cast(Term, term.cls).built_in() else {}
    given = {key: [each] for key, each in own.items() if key in term.cls.model_fields}
    return replace(term, values=given | term.values)


def read_models(layers: list[Item], method: Item, defaults: Defaults) -> list[Axes]:
    """Later layers override earlier ones, and these the `defaults`."""
    default = Item(defaults.model_type, defaults.model_type, method.file, method.line, "model")
    entries: dict[str, Item] = {}
    for at, layer in enumerate(layers):  # a bare name stands for `{type: name}`
        given = layer.entries() if isinstance(layer.value, dict | None) else {"type": layer}
        given = {key.lower(): value for key, value in given.items()}
        if at and "type" in given:  # the sweep's settings hold where this type has them
            with given["type"].blamed():
                known = [find(Model, each.text).model_fields for each in given["type"].each()]
            entries = {key: each for key, each in entries.items() if all(key in f for f in known)}
        entries |= given
    types = entries.pop("type", default)
    settings, models = Item(entries, "", types.file, types.line, "model"), []
    for named in types.each():
        with named.blamed():
            cls = find(Model, named.text)
        given = _as_items(defaults.of_model(cls), default)
        keys = ["type", *(key for key in cls.model_fields if key != "additions")]
        models.append(Axes.read(cls, named, given | settings.entries(keys)))
    return models
