"""The command line. Each command imports the rest of hfsweep itself, so that `--help` is quick."""

import gc
import logging
import sys

import typer

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import say
from hfsweep.orchestrator.cli import (
    bench,
    cluster,
    datasets,
    housekeeping,
    init,
    pull,
    score,
    sweeps,
)
from hfsweep.orchestrator.settings import adopt_submitters_settings

app = typer.Typer(
    help="Train VAEs over methods, settings and seeds, score how disentangled they are, and make "
    "the table.\n\nTo begin, try `hfsweep run demo`, or `hfsweep init DATA` for your own "
    "data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(init.app)
app.add_typer(sweeps.app)
app.add_typer(cluster.app)
app.add_typer(pull.app)
app.add_typer(housekeeping.app)
app.add_typer(score.app)
app.add_typer(bench.app)
app.add_typer(datasets.app, name="data")


class _Saying(logging.Handler):
    """Each message once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := self.format(record)) not in self._said and not vars(record).get("is_notice"):
            self._said.add(text)
            say(text)


def main() -> None:
    log = logging.getLogger("hfsweep")
    log.addHandler(_Saying())
    log.setLevel(logging.INFO)
    log.propagate = False
    adopt_submitters_settings()
    try:
        app(prog_name="hfsweep")
    except (InputError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Or Python spends a second on torch's and a large sweep's objects as it exits. Triton
        # would report each of its own as leaked.
        if "triton" not in sys.modules:
            gc.freeze()
