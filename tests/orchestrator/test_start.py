"""What a command imports, which decides how soon it answers."""

import subprocess
import sys
from pathlib import Path

import typer

from hfsweep.orchestrator.cli import app
from support.sweeps import SMALL

SCRIPT = """
import sys
from contextlib import suppress
from hfsweep.orchestrator.cli import main
for arguments in sys.argv[1:]:
    sys.argv[1:] = arguments.split()
    with suppress(SystemExit):
        main()
print(*sys.modules)
"""


def imported_by(*commands):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *commands], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr, {*done.stdout.splitlines()[-1].split()}


def every_help(command, words=()):
    yield " ".join([*words, "--help"])
    for word, inner in getattr(command, "commands", {}).items():
        yield from every_help(inner, (*words, word))


def test_help_imports_nothing_beneath_the_command_line():
    commands = list(every_help(typer.main.get_command(app)))
    output, modules = imported_by(*commands)
    assert output.count("Usage: hfsweep") == len(commands) > 20
    assert not modules & {"numpy", "rich", "hfsweep.datasets"}


def test_looking_at_the_store_imports_no_reader_of_data():
    output, modules = imported_by("status", "ls")
    assert "last run" in output
    assert not modules & {"pyarrow", "h5py", "PIL", "pandas", "torch", "ray", "mlflow"}


def test_a_plan_imports_nothing_that_draws_or_tracks():
    Path("spec.yaml").write_text(SMALL)
    output, modules = imported_by("plan spec.yaml --set data=toy-mixture --set model=dense")
    assert "4 trials" in output
    assert not modules & {"matplotlib", "jinja2", "sklearn", "optuna", "ray", "mlflow"}
