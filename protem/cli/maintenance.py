"""The maintenance commands."""

import typer

app = typer.Typer()
