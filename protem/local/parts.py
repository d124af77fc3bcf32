"""`protem serve` and `protem worker`: one part, until it is told to stop."""

import asyncio
import resource
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from protem import server, tls, worker
from protem.domain.errors import Invalid, Unavailable
from protem.local import metrics_port
from protem.local.ports import is_free
from protem.operations import setup, tracing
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


def _allow_many_connections() -> None:
    """At the usual soft limit of 1,024 open files, idle clients would shut out `/authz`."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS refuses a soft limit above one of its own, which it does not report as the hard one.
    for wanted in (hard, 10_240):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


@asynccontextmanager
async def api(ctx: Context) -> AsyncIterator[None]:
    settings = ctx.settings
    refuse_busy_port(settings)
    tls.check_pair("PROTEM_TLS", settings.tls_cert_file, settings.tls_key_file)
    tracing.start()
    await setup.check_issuer(ctx, settings.url)
    _allow_many_connections()
    async with server.serving(ctx), metrics_port.exposed(ctx):
        yield


async def serve(settings: Settings, ready: Callable[[], None]) -> None:
    if settings.port == 0:
        raise Invalid("invalid_setting", "`protem serve` needs a port from 1 to 65535.")
    async with open_context(settings) as ctx, api(ctx):
        stop = stop_signal()
        ready()
        await stop.wait()


async def work(settings: Settings, ready: Callable[[], None]) -> None:
    async with open_context(settings) as ctx:
        await setup.check_issuer(ctx, settings.public_url)
        async with metrics_port.exposed(ctx), worker.working(ctx):
            stop = stop_signal()
            ready()
            await stop.wait()
