"""`protem up`: Temporal, the worker and the API on one machine, with their state in one folder."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlsplit

from protem import sample, worker
from protem.credentials.dids import did_web
from protem.domain import orgfile
from protem.domain.errors import Invalid, ProtemError, Unavailable
from protem.local import parts
from protem.local.initialise import initialised, sample_url_of
from protem.local.ports import LOOPBACK, pick_port
from protem.local.temporal_binary import find_temporal
from protem.local.temporal_server import EmbeddedTemporal, lock_folder
from protem.local.tether import Tethered
from protem.operations.context import Context
from protem.settings import Settings

log = logging.getLogger(__name__)

_USUAL_PORT = 9191


@asynccontextmanager
async def running(
    settings: Settings,
    *,
    with_sample: bool = False,
    org_file: bytes | None = None,
    progress: Callable[[str], None] = log.info,
) -> AsyncIterator[Context]:
    """Everything, once a delegation can complete. `ctx.settings` has the ports that were taken."""
    if with_sample and org_file is not None:
        raise Invalid("sample_and_org", "Give --sample or --org, not both.")
    # What can be refused at once is refused before anything is started.
    if org_file is not None:
        orgfile.parse(org_file)
    did_web(settings.url)
    async with AsyncExitStack() as stack:
        stack.enter_context(lock_folder(settings.data_dir))
        parts.refuse_busy_port(settings)
        port = settings.port or pick_port(0, settings.host)

        temporal = EmbeddedTemporal(find_temporal(progress), settings.data_dir)
        stack.callback(temporal.stop)
        await _start(temporal)
        stack.callback(asyncio.create_task(_keep_running(temporal)).cancel)
        settings = settings.model_copy(update={"port": port, **_embedded(temporal)})

        sample_url = _sample_url(settings) if with_sample else None
        ctx = await stack.enter_async_context(
            initialised(settings, org_file=org_file, sample_url=sample_url)
        )
        await stack.enter_async_context(worker.working(ctx))
        if sample_url:
            await stack.enter_async_context(sample_upstreams(settings, sample_url))
        await ctx.workflows.wait_for_worker()
        await stack.enter_async_context(parts.api(ctx))
        yield ctx


def _embedded(temporal: EmbeddedTemporal) -> dict[str, object]:
    """Settings meant for another Temporal server must not be used on this one."""
    defaults = {
        name: field.default
        for name, field in Settings.model_fields.items()
        if name.startswith("temporal_")
    }
    return defaults | {"temporal_address": temporal.address, "temporal_ui_url": temporal.ui_url}


async def _start(temporal: EmbeddedTemporal) -> None:
    starting = asyncio.create_task(asyncio.to_thread(temporal.start))
    try:
        await asyncio.shield(starting)
    except asyncio.CancelledError:
        # Ctrl-C cannot end the thread, which would take a stop for a crash and start another.
        await asyncio.gather(starting, return_exceptions=True)
        raise


async def _keep_running(temporal: EmbeddedTemporal) -> None:
    while True:
        await asyncio.sleep(1)
        if temporal.pid is None:
            log.warning("Temporal has stopped, and is being started again")
            try:
                await asyncio.to_thread(temporal.start)
            except ProtemError as error:
                log.error("%s", error)


def _sample_url(settings: Settings) -> str:
    # The usual port goes with the usual API port, so that two that start at once do not share it.
    usual = sample.UPSTREAMS_URL if settings.port == _USUAL_PORT else ""
    preferred = urlsplit(sample_url_of(settings.data_dir) or usual).port or 0
    return f"http://{LOOPBACK}:{pick_port(0 if preferred == settings.port else preferred)}"


@asynccontextmanager
async def sample_upstreams(settings: Settings, url: str) -> AsyncIterator[None]:
    """In a process of their own, as real ones would be."""
    port = urlsplit(url).port
    command = [sys.executable, "-P", "-m", "protem.sample.upstreams"]
    with Tethered([*command, settings.data_dir.absolute(), str(port)]) as child:
        while child.running:
            try:
                _, connection = await asyncio.open_connection(LOOPBACK, port)
            except OSError:
                await asyncio.sleep(0.02)
            else:
                connection.close()
                break
        else:
            raise Unavailable("sample_not_started", "The sample's upstreams did not start.")
        yield
