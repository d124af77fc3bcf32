"""The audit commands."""

import typer

app = typer.Typer()
