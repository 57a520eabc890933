"""Runs each page's examples in order, in one folder, with the training shrunk."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import typer
from jsonschema import Draft202012Validator

from hfsweep.orchestrator.cli import app
from hfsweep.orchestrator.cli.schema import spec_schema
from hfsweep.orchestrator.driver.run import Driver
from hfsweep.orchestrator.spec.cpu_sized import SAMPLES, STAND_INS
from hfsweep.orchestrator.spec.document import locate, parse
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.manual import examples_in
from support.readers_files import FILES
from support.sweeps import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND_LINE = typer.main.get_command(app)
STEPS = 4


def ends(value):
    """Each numeric axis keeps its first and last value, and nothing lasts over `STEPS` steps."""
    if isinstance(value, list):
        is_axis = all(isinstance(each, int | float) for each in value)
        return value[:: max(1, len(value) - 1)] if is_axis else [ends(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "around" in value:
        return value["around"]
    if spaced := value.get("logspace") or value.get("linspace"):
        return spaced[:2]
    small = {key: ends(inner) for key, inner in value.items()}
    return small | {key: STEPS for key in ("steps", "warmup_steps") if small.get(key)}


def shrunk(spec, overrides=()):
    """Checks the spec at its full size, and gives a sweep that takes a second."""
    sweep = load_spec(spec, overrides)
    full = sweep.document
    changes = {
        "seeds": min(2, len(sweep.seeds)),
        "methods": ends(full["methods"]),
        "train": ends(full.get("train") or {}) | {"steps": STEPS, "batch_size": 16},
        "metrics": {
            metric.reference(): metric.model_dump(mode="json", exclude_defaults=True) | SAMPLES
            for metric in sweep.metrics
        },
        "resources": {"gpu": 0},
        "report.figures": False,
    }
    if "keep_steps" in changes["train"]:
        changes["train"]["keep_steps"] = [2]
    if sweep.report.selection == "tuning-seeds" and not sweep.report.rules:
        changes["tuning_seeds"] = 1
    if sweep.searches:
        changes["search"] = {"budget": 2, "finalists": 1}
    for at, entry in enumerate(full["data"]):
        if (name := STAND_INS.get(entry["dataset"], entry["dataset"])) in STAND_INS.values():
            full["data"][at] = entry | {"dataset": name, "size": 32}
            changes |= {"data": full["data"], "model": {"type": "dense", "layers": 0}}
    return load_spec(spec, [*overrides, *(f"{k}={json.dumps(v)}" for k, v in changes.items())])


def in_process(tuner, options, display):
    return Driver(tuner, replace(options, in_process=True), display)


class Reader:
    """Does what a page says."""

    def __init__(self):
        self.names, self.spec = {"__name__": "__main__"}, {}

    def follow(self, example, later):
        if example.file:
            Path(example.file).write_text(example.text, "utf-8")
        if example.language == "sh":
            for line in example.commands:
                self.type(line)
        elif example.language == "python":
            exec(example.text, {"__name__": "saved"} if example.file else self.names)
        else:
            assert example.language == "yaml"
            keys = parse(example.text, "example").plain()
            self.spec = (
                self.spec | {"sweep": f"line-{example.line}"} | keys
                if "sweep" not in keys
                else keys
            )
            if not example.file or f"hfsweep run {example.file}" not in later:
                Path("example.yaml").write_text(json.dumps(self.spec))
                command("run", "example.yaml")

    def type(self, line):
        words = shlex.split(line, comments=True) if line.startswith("hfsweep ") else []
        if words and not {"|", ">", "&&"} & {*words}:
            command(*words[1:])
        else:
            path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
            subprocess.run(
                ["bash", "-eo", "pipefail", "-c", line], env=os.environ | path, check=True
            )


def pages_with(is_wanted):
    return [
        pytest.param(page, id=page.stem) for page in PAGES if any(map(is_wanted, examples_in(page)))
    ]


@pytest.mark.parametrize("page", pages_with(lambda example: not example.why_not_run))
@pytest.mark.usefixtures("no_mlflow")
def test_a_pages_examples_run(page, monkeypatch):
    examples = [each for each in examples_in(page) if not each.why_not_run]
    text = "".join(example.text for example in examples)
    monkeypatch.setattr("hfsweep.orchestrator.api.load_spec", shrunk)
    monkeypatch.setattr("hfsweep.orchestrator.driver.run.Driver", in_process)
    for folder in ("examples", "sweeps"):
        shutil.copytree(ROOT / folder, folder)
    for name, make in FILES.items():
        if name in text:
            make(Path(name))
    reader = Reader()
    for at, example in enumerate(examples, 1):
        print(f"{page.name}, line {example.line}")
        reader.follow(example, "".join(later.text for later in examples[at:]))


def check_arguments(words):
    """Against the real command line. A command may be named without the arguments that it needs."""
    found = COMMAND_LINE
    while words and hasattr(found, "commands") and not words[0].startswith("-"):
        found, words = found.commands[words[0]], words[1:]
    options = {"--help", *(flag for each in found.params for flag in each.opts)}
    assert {word.split("=")[0] for word in words if word.startswith("--")} <= options, words
    return found, words


@pytest.mark.parametrize("page", pages_with(lambda example: example.why_not_run))
def test_the_examples_that_are_not_run_are_well_formed(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for example in (each for each in examples_in(page) if each.why_not_run):
        if example.language == "python":
            compile(example.text, page.name, "exec")
        elif example.language == "yaml":
            schema = spec_schema() | {"required": []}
            Draft202012Validator(schema).validate(parse(example.text, page.name).plain())
        else:
            subprocess.run(["bash", "-n"], input=example.text, text=True, check=True)
            for line in example.commands:
                check_command(shlex.split(line.replace("ray submit", "hfsweep submit"), True))


def check_command(words):
    for word in words:
        if re.match(r"(benchmarks|docker|examples|sweeps)/\w", word):
            assert Path(word).exists()
    if words[0] == "make":
        subprocess.run(["make", "--dry-run", words[1]], check=True, capture_output=True)
    elif words[0] == "hfsweep":
        found, arguments = check_arguments(words[1:])
        given = found.make_context("hfsweep", arguments).params
        if "." not in (spec := given.get("spec", ".")):
            locate(spec)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_in_a_pages_sentences_exist(page):
    for line in re.findall(r"`hfsweep ([^`\n]+)`", page.read_text("utf-8")):
        check_arguments(line.replace("[", "").replace("]", "").split())
