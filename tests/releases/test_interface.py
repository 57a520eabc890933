"""What a release's user docs showed stays. Add to interface.txt freely; drop a line only with an
upgrade step in the changelog.

`python tests/releases/test_interface.py` prints today's interface.
"""

import inspect
from functools import cached_property
from importlib import import_module
from pathlib import Path

import typer

from hfsweep.core.component import find, installed
from hfsweep.core.hashing import digest
from hfsweep.datasets import Source
from hfsweep.metrics import Metric
from hfsweep.orchestrator.cli import app
from hfsweep.orchestrator.spec.data import OWN_KEYS
from hfsweep.orchestrator.spec.settings import KEYS, Reporting, Resources, Searching
from hfsweep.trainer import VAE, Model, Term, Training

PACKAGES = ("datasets", "metrics", "orchestrator", "trainer")
BUILT_IN_EXAMPLES = ("Dataset", "Description", "Result")
SHOWN_BY_PATH = (
    "datasets.contracts.check_source",
    "datasets.toy_mixture.ToyMixture",
    "metrics.contracts.check_metric",
    "metrics.representation.standardized",
    "trainer.contracts.check_model",
    "trainer.contracts.check_term",
)
SECTIONS = {"train": Training, "resources": Resources, "report": Reporting, "search": Searching}


def commands(command, name):
    yield f"command {name}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        yield f"command {name}: argument {position} {argument.name}"
    for option in (each for each in command.params if each not in arguments):
        yield from (f"command {name}: {flag}" for flag in option.opts)
    for word, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from commands(inner, f"{name} {word}")


def settings(name, cls):
    """Each with its default. Ids leave a component's out, so changing one needs a new revision."""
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


def signature(name, function):
    """A later release may add optional parameters to these."""
    parameters = [each for each in inspect.signature(function).parameters if each != "self"]
    return f"python {name}({', '.join(parameters)})"


def members(cls):
    """With those of a base class that users do not see."""
    bases = [base for base in cls.__bases__ if base.__name__ in ("BaseRecipe", "BaseTrial")]
    return {key: member for each in (*bases, cls) for key, member in vars(each).items()}


def python_names():
    """Those that the reference, the guides and the examples show."""
    for package in PACKAGES:
        module = import_module(f"hfsweep.{package}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{package}.{name}"
            is_called = inspect.isfunction(value) or name in BUILT_IN_EXAMPLES
            yield signature(path, value) if is_called else f"python {path}"
            for key, member in members(value).items() if inspect.isclass(value) else ():
                is_shown = member.__doc__ and not key.startswith(("_", "model_"))
                if is_shown and inspect.isfunction(member):
                    yield signature(f"{path}.{key}", member)
                elif is_shown and isinstance(member, property | cached_property):
                    yield f"python {path}.{key}"
    for path in SHOWN_BY_PATH:
        module, _, name = path.rpartition(".")
        if hasattr(import_module(f"hfsweep.{module}"), name):
            yield f"python {path}"


def interface():
    top = typer.main.get_command(app)
    return {*commands(top, "hfsweep"), *spec_keys(), *stored_weights(), *python_names()}


def is_kept(released, now):
    """As it was, or with further parameters after its own."""
    return any(line == released or line.startswith(released.rstrip(")") + ", ") for line in now)


def test_the_documented_interface_is_kept():
    now, pinned = interface(), Path(__file__).with_name("interface.txt").read_text().splitlines()
    assert [line for line in pinned if not is_kept(line, now)] == [], "these were released"
    assert sorted(now - {*pinned}) == [], "add these to interface.txt"


if __name__ == "__main__":
    print("\n".join(sorted(interface())))
