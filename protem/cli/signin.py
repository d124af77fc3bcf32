"""`protem link`."""

from typing import Annotated

import typer

from protem.cli.shared import As, DataDir, Json, client, print_json, say

app = typer.Typer()


@app.command()
def link(
    name: Annotated[str, typer.Argument(help="The person whom it signs in.")],
    page: Annotated[
        str | None,
        typer.Option("--next", help="The page to land on.", show_default="/approvals"),
    ] = None,
    ttl: Annotated[
        int | None,
        typer.Option(metavar="SECONDS", help="How long it can be used.", show_default="3600"),
    ] = None,
    as_name: As = None,
    data_dir: DataDir = None,
    json: Json = False,
) -> None:
    """Print a link that signs a person in to the console, once."""
    from protem.domain.messages.sessions import Link

    with client(as_name, data_dir) as protem:
        body = {"name": name, "next": page, "ttlSeconds": ttl}
        made = protem.call("POST", "/v1/links", answer=Link, json=body)
    if json:
        print_json(made)
    else:
        say(made.url)
        say(f"It signs {made.name} in once, until {made.expires_at:%Y-%m-%d %H:%M} UTC.", err=True)
