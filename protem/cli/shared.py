"""What the commands for people share: finding Protem, and printing safely."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from protem.domain.errors import Invalid
from protem.domain.text import person_name, visible

if TYPE_CHECKING:
    from pydantic import BaseModel

    from protem.sdk.client import Client

As = Annotated[
    str | None,
    typer.Option("--as", metavar="NAME", help="Use this name's token from access.json."),
]
DataDir = Annotated[
    Path | None,
    typer.Option(help="The folder with access.json.", show_default="PROTEM_DATA_DIR, or .protem"),
]
Limit = Annotated[int, typer.Option(help="How many.")]
Cursor = Annotated[int | None, typer.Option(help="Go on from an earlier list.")]
Json = Annotated[bool, typer.Option("--json", help="Print the API's JSON.")]


def client(as_name: str | None, data_dir: Path | None) -> "Client":
    """By `PROTEM_URL` and `PROTEM_TOKEN`, else by the local `access.json`."""
    from protem.local import access
    from protem.sdk.client import Client

    url, token = os.environ.get("PROTEM_URL"), os.environ.get("PROTEM_TOKEN")
    if url and token and not as_name and not data_dir:
        return Client(url, token)
    folder = data_dir or Path(os.environ.get("PROTEM_DATA_DIR") or access.DEFAULT_DATA_DIR)
    local = access.read(folder)
    if local is None:
        raise Invalid(
            "not_configured",
            f"There is no {folder / 'access.json'}. Set PROTEM_URL and PROTEM_TOKEN, "
            "or name the folder of a local Protem with --data-dir.",
        )
    if url and url.rstrip("/").replace("//localhost:", "//127.0.0.1:") != local.url:
        # Either guess could send a token, or a `revoke --all`, to the wrong server.
        raise Invalid(
            "not_configured",
            f"PROTEM_URL is not the Protem of {folder / 'access.json'}. "
            "Set PROTEM_TOKEN too and leave out --as and --data-dir, or unset PROTEM_URL.",
        )
    if token and not as_name:
        return Client(local.url, token)
    return Client(local.url, local.tokens[_holder(list(local.tokens), as_name)])


def _holder(names: list[str], typed: str | None) -> str:
    """The first is the administrator. A person may be named by what comes before their `@`."""
    matches = [name for name in names if typed is None or name in (typed, person_name(typed))][:1]
    matches = matches or [name for name in names if name.startswith(f"{person_name(typed or '')}@")]
    if len(matches) != 1:
        raise Invalid(
            "unknown_name", f"access.json has tokens for {', '.join(names)}. Give --as one of them."
        )
    return matches[0]


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line in which nothing can move the cursor, hide text or pass for another line."""
    typer.echo(visible(text), err=err)


def say_if_more(cursor: str | None) -> None:
    if cursor:
        say(f"There are more: --cursor {cursor}", err=True)


def print_json(value: "BaseModel | Any") -> None:
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json", by_alias=True)
    # Escaped to ASCII, which a terminal cannot take for a command.
    typer.echo(json.dumps(value, indent=2).replace("\x7f", "\\u007f"))


def answer(value: "BaseModel", as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(sentence)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns. Nothing is cut short or wrapped, so ids can be copied and lines searched."""
    from rich.cells import cell_len

    lines = [[visible("-" if cell is None else str(cell)) for cell in row] for row in rows]
    lines.insert(0, [heading.upper() for heading in headings])
    # One very long value must not push every other row's columns off the screen.
    widths = [min(48, max(map(cell_len, column))) for column in zip(*lines, strict=True)]
    typer.echo(
        "\n".join(
            "  ".join(
                c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True)
            ).rstrip()
            for line in lines
        )
    )
