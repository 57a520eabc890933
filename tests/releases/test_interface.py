"""What a release made public stays. Add to interface.txt freely, but never change or drop a line.

`python tests/releases/test_interface.py` prints today's interface.
"""

import inspect
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel

from hfsweep.core.component import find, installed
from hfsweep.core.hashing import digest
from hfsweep.datasets import Source
from hfsweep.metrics import Metric
from hfsweep.orchestrator.cli import app
from hfsweep.orchestrator.spec.data import OWN_KEYS
from hfsweep.orchestrator.spec.extends import KEYS
from hfsweep.orchestrator.spec.search import Searching
from hfsweep.orchestrator.spec.sweep import Reporting, Resources
from hfsweep.trainer import VAE, Model, Term, Training

PACKAGES = ("datasets", "metrics", "orchestrator", "trainer")
SECTIONS = {"train": Training, "resources": Resources, "report": Reporting, "search": Searching}


def commands(command, name):
    yield f"command {name}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        yield f"command {name}: argument {position} {argument.name}"
    for option in (each for each in command.params if each not in arguments):
        yield from (f"command {name}: {flag}" for flag in option.opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def settings(name, cls):
    """With their defaults, which trial ids leave out."""
    return (f"{name}.{key} = {field.default}" for key, field in cls.model_fields.items())


def spec_keys():
    yield from (f"spec {key}" for key in (*KEYS, *(f"data.{key}" for key in OWN_KEYS)))
    for section, cls in SECTIONS.items():
        yield from settings(f"spec {section}", cls)
    for base in (Source, Model, Term, Metric):
        for name in installed(base.group):
            yield f"{base.group} {name}"
            yield from settings(f"{base.group} {name}", find(base, name))


def stored_weights():
    for name in installed(Model.group):
        for size in (size for size in (32, 64) if find(Model, name)().fits((size, size, 3))):
            state = VAE(find(Model, name)(), (size, size, 3)).state_dict()
            yield f"weights {name} {size}: {digest({k: t.shape for k, t in state.items()})}"


def parameters(name, function):
    yield f"python {name}"
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self":
            place = "keyword" if each.kind is each.KEYWORD_ONLY else position
            optional = "" if each.default is each.empty else ", optional"
            yield f"python {name}: {each.name} ({place}{optional})"


def python_names():
    for package in PACKAGES:
        module = import_module(f"hfsweep.{package}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{package}.{name}"
            yield f"python {path}"
            is_class = inspect.isclass(value)
            if inspect.isfunction(value) or (
                is_class and not issubclass(value, BaseModel | Exception)
            ):
                yield from parameters(path, value)
            for key, member in vars(value).items() if is_class else ():
                if inspect.isfunction(member) and not key.startswith("_"):
                    yield from parameters(f"{path}.{key}", member)
    for package in ("datasets", "metrics", "trainer"):
        module = import_module(f"hfsweep.{package}.contracts")
        for name in (name for name in vars(module) if name.startswith("check_")):
            if getattr(module, name).__module__ == module.__name__:
                yield from parameters(f"{package}.contracts.{name}", getattr(module, name))


def interface():
    top = typer.main.get_command(app)
    return {*commands(top, "hfsweep"), *spec_keys(), *stored_weights(), *python_names()}


def test_the_public_interface_is_the_pinned_one():
    pinned, now = (
        set(Path(__file__).with_name("interface.txt").read_text().splitlines()),
        interface(),
    )
    assert sorted(pinned - now) == [], "these were released"
    assert sorted(now - pinned) == [], "add these to interface.txt"


if __name__ == "__main__":
    print("\n".join(sorted(interface())))
