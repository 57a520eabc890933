"""Commands that measure: anyone's codes, and this machine."""

import typer

app = typer.Typer()
