"""`protem keys`: the issuer's signing key."""

from pathlib import Path
from typing import Annotated

import typer

from protem.cli.serving import DataDir, load_settings, run

app = typer.Typer()
keys = typer.Typer(help="Replace the issuer's signing key.", no_args_is_help=True)
app.add_typer(keys, name="keys")


@keys.command()
def rotate(
    new_key: Annotated[
        Path | None,
        typer.Option(
            help="For a mounted secret: publish the key in this file, which is made if it is "
            "missing, and leave the key file alone.",
            dir_okay=False,
        ),
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Sign with a new key from now on. What earlier keys signed still verifies."""
    from protem.local.locks import exclusive
    from protem.operations import rotation
    from protem.operations.context import open_context

    settings = load_settings(data_dir=data_dir)

    async def main() -> None:
        async with open_context(settings) as ctx:
            if new_key:
                key = await rotation.publish(ctx, new_key)
                then = f"Each server and worker signs with it once its key file matches {new_key}."
            else:
                await rotation.check_replaceable(ctx)
                lock = settings.key_file.with_name(f"{settings.key_file.name}.lock")
                with exclusive(lock, patience=30, refusal="Another rotation is still running."):
                    key = await rotation.rotate(ctx)
                then = f"Servers and workers that read {settings.key_file} now sign with it."
        typer.echo(f"The issuer's newest key is {key.key_id}.\n{then}")

    run(main())
