"""The `protem` command. Each module imports what it needs inside its commands, to start fast."""

import sys

import typer

from protem.cli import audit, delegations, demo, identity, keys, maintenance, serving, signin
from protem.domain.errors import ProtemError
from protem.domain.text import visible

app = typer.Typer(
    help="Lend an AI agent one narrow authority, for minutes, after a named person approved it.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with its variables would show tokens.
    pretty_exceptions_enable=False,
)
for module in (demo, serving, delegations, audit, identity, signin, keys, maintenance):
    app.add_typer(module.app)


def main() -> None:
    try:
        app(prog_name="protem")
    except ProtemError as error:
        print(
            f"Error ({error.code}): {visible(error.message, keep_newlines=True)}", file=sys.stderr
        )
        sys.exit(1)
