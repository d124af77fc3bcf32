"""The signin commands."""

import typer

app = typer.Typer()
