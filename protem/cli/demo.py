"""`protem demo`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    interactive: Annotated[
        bool, typer.Option("--interactive", help="Wait for you to approve, in the console.")
    ] = False,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER:NAME",
            help="A chat model that LangChain knows, for both agents.",
            show_default="a script",
        ),
    ] = None,
) -> None:
    """Watch an agent borrow authority, use it and lose it."""
    from protem.demo import run

    run(interactive=interactive, model=model)
