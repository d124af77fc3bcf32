"""The delegations commands."""

import typer

app = typer.Typer()
