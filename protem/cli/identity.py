"""The identity commands."""

import typer

app = typer.Typer()
