"""The keys commands."""

import typer

app = typer.Typer()
