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
    # Rich's help takes twice as long to start, and shows each flag as if it took a value.
    rich_markup_mode=None,
    # A traceback with its variables would show tokens.
    pretty_exceptions_enable=False,
)
for module in (demo, serving, keys, maintenance, delegations, audit, identity, signin):
    app.add_typer(module.app)


def main() -> None:
    try:
        app(prog_name="protem")
    except ProtemError as error:
        _fail(error.code, error.message)
    except UnicodeEncodeError as error:
        cause = f"{error.object[error.start]!a} cannot be written in {error.encoding}"
        _fail("invalid_text", f"{cause}. Use UTF-8 for the arguments and the terminal.")
    except OSError as error:
        if not error.strerror:
            raise
        _fail("system_error", f"{error}. Put that right, and run the command again.")


def _fail(code: str, message: str) -> None:
    print(f"Error ({code}): {visible(message, keep_newlines=True)}", file=sys.stderr)
    sys.exit(1)
