"""`protem serve` and `protem worker`: one part, until it is told to stop."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from protem import server, worker
from protem.domain.errors import Unavailable
from protem.local.ports import is_free
from protem.operations import setup
from protem.operations.context import Context, open_context
from protem.settings import Settings


def stop_signal() -> asyncio.Event:
    """Set by Ctrl-C, SIGTERM or a terminal that closes, so that what is under way can finish."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def refuse_busy_port(settings: Settings) -> None:
    # Granian would share the port with whatever else has it, and get half of the calls.
    if not is_free(settings.port, settings.host):
        raise Unavailable(
            "port_in_use",
            f"Protem cannot listen on port {settings.port} of {settings.host}. "
            "Stop what is using it, or choose another with --port.",
        )


@asynccontextmanager
async def api(ctx: Context) -> AsyncIterator[None]:
    refuse_busy_port(ctx.settings)
    await setup.check_issuer(ctx, ctx.settings.url)
    async with server.serving(ctx):
        yield


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    async with open_context(settings) as ctx, api(ctx):
        stop = stop_signal()
        ready()
        await stop.wait()


async def work(settings: Settings, ready: Callable[[], None]) -> None:
    async with open_context(settings) as ctx:
        await setup.check_issuer(ctx, settings.public_url)
        async with worker.working(ctx):
            stop = stop_signal()
            ready()
            await stop.wait()
