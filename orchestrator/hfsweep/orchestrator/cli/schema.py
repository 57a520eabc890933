"""The spec's JSON Schema. It is for editors, so it has the usual spelling of each key only."""

from typing import Any, get_args

from pydantic import BaseModel

from hfsweep.core.component import Component, find, installed
from hfsweep.datasets import Correlation, Source
from hfsweep.datasets.sources.derived import Subsetting
from hfsweep.datasets.sources.files import DataFile
from hfsweep.datasets.sources.splits import Splitting
from hfsweep.metrics import Metric
from hfsweep.orchestrator.spec.grids import Around
from hfsweep.orchestrator.spec.settings import (
    FIT_ON,
    Defaulting,
    Reporting,
    Resources,
    Searching,
    Tuning,
)
from hfsweep.trainer import Model, Term, Training
from hfsweep.trainer.covariates import Receiver
from hfsweep.trainer.features.source import Featuring

Schema = dict[str, Any]
SECTIONS: dict[str, type[BaseModel]] = {
    "train": Training,
    "resources": Resources,
    "report": Reporting,
    "search": Searching,
}
TEXT: Schema = {"type": "string"}
PLUGIN: Schema = {"type": "string", "pattern": ":"}
ENDS: Schema = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
SPACED: Schema = ENDS | {"minItems": 3, "maxItems": 3}


def components() -> dict[type[Component], dict[str, type[Any]]]:
    found: dict[type[Component], dict[str, type[Any]]] = {}
    for base in (Source, Model, Term, Metric):
        found[base] = {name: find(base, name) for name in sorted(installed(base.group))}
    found[Source]["a path"] = DataFile
    return found


def spec_schema() -> Schema:
    datasets, models, terms, metrics = components().values()
    train = _object(_settings(Training, axes=True))
    model_name = _any(_names(models), PLUGIN)
    model = _any(model_name, _merged(models, {"type": _one_or_list(model_name)}, axes=True))
    files = _one_or_list(TEXT)
    outside = {
        "codes": _said(
            _any(files, {"type": "object", "additionalProperties": files}),
            "A file of codes for the dataset's rows; a list of files are its seeds.",
        ),
        "array": _said(TEXT, "The array of codes in that file, such as obsm/X_vae."),
        "encoder": _said(
            files,
            "pca, ica, raw, untrained, factors, or module:function that gives a torch module.",
        ),
    }
    given = _said(
        _any(_one_or_list(TEXT), _object(dict.fromkeys(get_args(Receiver), _one_or_list(TEXT)))),
        "Known columns for the decoder to see; or {decoder: [...], prior: [...], terms: [...]}.",
    )
    own = {"model": model, "train": train, "given": given}
    grid = _object(_each_with_settings(terms, axes=True) | own | outside, plugins=True)
    metric = _any(_names(metrics), PLUGIN, _object(_each_with_settings(metrics), plugins=True))
    distribution = _one_or_list(_any(TEXT, _correlation(), {"type": "null"}))
    entry = {
        "dataset": _said(
            _any(_names(datasets), TEXT), "A dataset's name, a path, or module:Class."
        ),
        "name": {"description": "Its label in the table."},
        **_settings(Subsetting),
        **_settings(Splitting),
        **_settings(Featuring),
        "correlation": _said(distribution, "The training distributions."),
        "evaluate_on": _said(
            distribution, "The distributions to score on; the table shows the first."
        ),
        "fit_on": _said(
            {"enum": list(FIT_ON)},
            "The distribution that metrics are fitted on. Default: `training` for `held-out`, "
            "and else `evaluated`.",
        ),
    }
    resources = _settings(Resources)
    for key in ("gpu", "pack_size"):
        resources[key] = _said(
            _any(resources[key], {"const": "auto"}), resources[key]["description"]
        )
    methods = {"type": "object", "additionalProperties": _one_or_list(_any(grid, {"type": "null"}))}
    keys = {
        "sweep": {"description": "Its name, and its MLflow experiment's."},
        "seeds": _said(
            _one_or_list({"type": "integer", "minimum": 0}),
            "The seeds that the table shows: a count, or a list.",
        ),
        **_settings(Tuning),
        **_settings(Defaulting),
        "data": _said(_one_or_list(_any(TEXT, _merged(datasets, entry))), "The datasets."),
        "methods": _said(_one_or_list(_any(TEXT, methods)), "Labels, each with a grid of terms."),
        "model": _said(model, "The encoder and decoder. Default: one that fits the data."),
        "train": _said(train, "How each model is trained."),
        "metrics": _said(_one_or_list(metric), "What is scored."),
        "evaluate_on": entry["evaluate_on"],
        "fit_on": entry["fit_on"],
        "resources": _said(_object(resources), "What a pack needs."),
        "report": _said(_object(_settings(Reporting)), "What the table shows."),
        "search": _said(
            _object(_settings(Searching) | {"metric": metric}), "How ranges are searched."
        ),
        "extends": _said(TEXT, "Another spec, whose keys these replace."),
        "tuned_on": _said(
            TEXT, "A finished sweep. Each cell keeps only the configuration that it chose."
        ),
        "cpu_sized": _said({"type": "boolean"}, "A small rehearsal on stand-in data."),
    }
    required = _any({"required": ["sweep", "data", "methods"]}, {"required": ["extends"]})
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "hfsweep spec"}
    return head | _object(keys) | required


def _settings(cls: type[BaseModel], axes: bool = False) -> dict[str, Schema]:
    """With `axes`, a setting may also be a list of values, or a range to search."""
    fields: dict[str, Schema] = cls.model_json_schema().get("properties", {})
    if not axes:
        return fields
    ranges = _object(
        {"uniform": ENDS, "loguniform": ENDS, "linspace": SPACED, "logspace": SPACED}
        | _settings(Around)
    ) | {"type": "object"}
    return {
        name: _said(_any(_one_or_list(field), ranges), field.get("description", ""))
        for name, field in fields.items()
    }


def _each_with_settings(classes: dict[str, type[Any]], axes: bool = False) -> dict[str, Schema]:
    return {
        name: _said(_object(_settings(cls, axes)), (cls.__doc__ or "").partition("\n\n")[0])
        for name, cls in classes.items()
    }


def _merged(classes: dict[str, type[Any]], own: dict[str, Schema], axes: bool = False) -> Schema:
    """Any of these classes' settings; a plug-in may have others."""
    forms: dict[str, list[Schema]] = {}
    for fields in (own, *(_settings(cls, axes) for cls in classes.values())):
        for name, field in fields.items():
            forms.setdefault(name, []).append(field)
    merged = {
        name: _said(_any(*each), each[0].get("description", "")) for name, each in forms.items()
    }
    merged.pop("path", None)
    return {"type": "object", "properties": merged}


def _correlation() -> Schema:
    own = {name: _settings(Correlation)[name] for name in ("sigma", "floor")}
    described = {
        "name": "Its label in the table.",
        "like": "A named setting to start from.",
        "pairs": "Factors that are tied: [[a, b]], or [[a, b, inverted]].",
        "confounder": "A factor that is tied to every other.",
        "holdout": "Combinations that training never draws.",
    }
    return _object(own | {name: {"description": text} for name, text in described.items()})


def _object(properties: dict[str, Schema], plugins: bool = False) -> Schema:
    closed = {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
    return closed | {"patternProperties": {":": {}}} if plugins else closed


def _names(classes: dict[str, type[Any]]) -> Schema:
    return {"enum": [name for name, cls in classes.items() if cls is not DataFile]}


def _any(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _one_or_list(form: Schema) -> Schema:
    return _any(form, {"type": "array", "items": form, "minItems": 1})


def _said(form: Schema, description: str) -> Schema:
    return form | {"description": description}
