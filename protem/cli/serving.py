"""The commands that run Protem: `up`, `init`, `serve` and `worker`."""

from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from protem.settings import Settings

app = typer.Typer()

_T = TypeVar("_T")

DataDir = Annotated[
    Path | None,
    typer.Option(help="Where Protem keeps its files.", show_default="PROTEM_DATA_DIR, or .protem"),
]
Port = Annotated[int | None, typer.Option(help="The API's port.", show_default="9191")]
Sample = Annotated[bool, typer.Option("--sample", help="Use the sample organisation.")]


def load_settings(**overrides: Any) -> "Settings":
    from protem.local import logs
    from protem.settings import Settings

    settings = Settings.load(**overrides)
    logs.configure(settings)
    return settings


def run(main: Coroutine[Any, Any, _T]) -> _T:
    import uvloop

    return uvloop.run(main)


@app.command()
def up(
    sample: Sample = False,
    org: Annotated[
        Path | None,
        typer.Option(help="Apply this organisation file.", exists=True, dir_okay=False),
    ] = None,
    data_dir: DataDir = None,
    port: Port = None,
) -> None:
    """Run Temporal, the worker and the API on this machine."""
    from protem.local import parts, up, welcome

    settings = load_settings(data_dir=data_dir, port=port)
    org_file = org.read_bytes() if org else None

    async def main() -> None:
        async with up.running(
            settings, with_sample=sample, org_file=org_file, progress=typer.echo
        ) as ctx:
            stop = parts.stop_signal()
            typer.echo(await welcome.text(ctx, with_sample=sample))
            await stop.wait()

    run(main())


@app.command()
def init(sample: Sample = False, data_dir: DataDir = None) -> None:
    """Prepare the database, Temporal, the key and an admin."""
    from protem.local.initialise import initialised, sample_url_of
    from protem.sample import UPSTREAMS_URL

    settings = load_settings(data_dir=data_dir)
    sample_url = (sample_url_of(settings.data_dir) or UPSTREAMS_URL) if sample else None

    async def main() -> None:
        async with initialised(settings, sample_url=sample_url):
            typer.echo(
                f"Protem is ready to run. The administrator's token is in "
                f"{settings.data_dir / 'access.json'}.\nNext: protem serve, and protem worker."
            )

    run(main())


@app.command()
def serve(port: Port = None, data_dir: DataDir = None) -> None:
    """Run the API, the console and the proxies."""
    import logging

    from protem.local import parts

    settings = load_settings(data_dir=data_dir, port=port)
    log = logging.getLogger("protem")
    run(parts.serve(settings, lambda: log.info("Serving at %s", settings.local_url)))


@app.command()
def worker(data_dir: DataDir = None) -> None:
    """Run the delegations' workflows."""
    import logging

    from protem.local import parts

    settings = load_settings(data_dir=data_dir)
    log = logging.getLogger("protem")
    run(parts.work(settings, lambda: log.info("Working for %s", settings.temporal_address)))
