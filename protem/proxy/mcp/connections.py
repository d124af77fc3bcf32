"""Connections to upstream MCP servers. None is ever shared between agents or subjects."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from protem.domain.organisation import Service
from protem.domain.text import visible
from protem.proxy.masking import Mask
from protem.proxy.upstream import UpstreamFailed, read_secret, secret_headers
from protem.settings import Settings

log = logging.getLogger(__name__)

_IDLE_SECONDS = 300

# The library gives the command a process group of its own. `cat` relays its input, and so learns
# when our end of the pipe closes, which the kernel does however we die. Whichever side ends first
# takes the group with it. A command that has stopped reading can block `cat`, hence the first line.
_TETHER = """
{ while kill -0 $PPID; do sleep 1; done; kill -s KILL 0; } >/dev/null 2>&1 &
{ cat; exec >&-; sleep 1; kill -s KILL 0; } | { "$@"; kill -s KILL 0; }
"""

# Built on import, which is off the event loop.
_TLS = httpx2.create_ssl_context()


class _Process:
    """A running command. A task of its own holds it, since it outlasts the call that started it."""

    def __init__(self, launch: StdioServerParameters, places: asyncio.Semaphore) -> None:
        self.launch = launch
        self.retired = False
        self.idle_since: float | None = None
        self.task = asyncio.create_task(self._run(places))
        self._client: asyncio.Future[Client] = asyncio.Future()
        self._users = 0
        self._stopping: asyncio.TimerHandle | None = None

    async def _run(self, places: asyncio.Semaphore) -> None:
        async with places, Client(self.launch, cache=None, validate_tool_results=False) as client:
            self._client.set_result(client)
            await asyncio.Future()

    @asynccontextmanager
    async def used(self) -> AsyncIterator[Client]:
        if self._stopping:
            self._stopping.cancel()
        self._users += 1
        self.idle_since = None
        try:
            either: list[asyncio.Future[Any]] = [self._client, self.task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self.task.done():
                self.task.result()
            yield self._client.result()
        except asyncio.CancelledError:
            # A command may ignore a cancellation. Ending it is the only sure way to cut its call.
            self.retired = True
            raise
        finally:
            self._users -= 1
            self._stop_when_unused()

    def retire(self) -> None:
        self.retired = True
        self._stop_when_unused()

    def _stop_when_unused(self) -> None:
        if self._users:
            return
        self.idle_since = time.monotonic()
        if self._stopping:
            self._stopping.cancel()
        delay = 0 if self.retired else _IDLE_SECONDS
        self._stopping = asyncio.get_running_loop().call_later(delay, self.stop)

    def stop(self) -> None:
        self.retired = True
        # A second cancellation would interrupt the library while it ends the command.
        if not self.task.cancelling():
            self.task.cancel()

    async def answers(self) -> bool:
        """It may have died since its last call, and a call cannot safely be sent twice."""
        if self._client.done() and not self.task.done():
            async with self.used() as client:
                try:
                    await client.list_tools()
                except ConnectionClosedError:
                    return False
        return not self.retired and not self.task.done()


class Connections:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._current: dict[tuple[str, str, str], _Process] = {}
        self._running: set[_Process] = set()
        self._places = asyncio.Semaphore(settings.max_mcp_processes)

    @asynccontextmanager
    async def open(
        self, service: Service, actor: str, subject: str, identity: dict[bytes, bytes]
    ) -> AsyncIterator[tuple[Client, Mask]]:
        """A client, and the mask for what it is told. Any failure is an `UpstreamFailed`."""
        secret, connected = read_secret(self._settings, service), False
        mask = Mask(secret)
        try:
            async with self._client(service, secret, (actor, subject), identity) as client:
                connected = True
                yield client, mask
        except Exception as error:
            raise _failure(service.name, error, mask, connected) from None

    @asynccontextmanager
    async def _client(
        self,
        service: Service,
        secret: str | None,
        who: tuple[str, str],
        identity: dict[bytes, bytes],
    ) -> AsyncIterator[Client]:
        upstream = service.upstream
        assert upstream is not None
        if upstream.url:
            # One for each call, so that no cookie or session carries over to another.
            headers = identity | secret_headers(service, secret)
            http = httpx2.AsyncClient(headers=headers, verify=_TLS, trust_env=False, timeout=None)
            transport = streamable_http_client(upstream.url, http_client=http)
            async with http, Client(transport, cache=None, validate_tool_results=False) as client:
                yield client
            return
        variable = upstream.secret.variable if upstream.secret else None
        launch = StdioServerParameters(
            command="/bin/sh",
            args=["-c", _TETHER, "protem", *upstream.command],
            # The library adds only HOME, LOGNAME, PATH, SHELL, TERM and USER.
            env={variable: secret} if variable and secret else {},
        )
        try:
            process = await self._process((service.name, *who), launch)
            async with process.used() as client:
                yield client
        finally:
            self._make_room()

    async def _process(self, key: tuple[str, str, str], launch: StdioServerParameters) -> _Process:
        while known := self._current.get(key):
            if known.launch == launch and not known.retired and await known.answers():
                return known
            known.retire()
            # Another call may have replaced it while this one waited for its answer.
            if self._current.get(key) is known:
                del self._current[key]
        process = self._current[key] = _Process(launch, self._places)
        self._running.add(process)
        process.task.add_done_callback(lambda _: self._running.discard(process))
        self._make_room()
        return process

    def _make_room(self) -> None:
        """For each command that waits for a place, ends the one that has been idle longest."""
        busy = sum(p.idle_since is None for p in self._running)
        idle = [p for p in self._running if p.idle_since is not None and not p.retired]
        idle.sort(key=lambda p: p.idle_since or 0, reverse=True)
        for process in idle[max(self._settings.max_mcp_processes - busy, 0) :]:
            process.retire()

    async def aclose(self) -> None:
        for process in self._running:
            process.stop()
        await asyncio.gather(*(p.task for p in self._running), return_exceptions=True)


def _failure(service: str, error: Exception, mask: Mask, connected: bool) -> UpstreamFailed:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    said = mask.text(str(error))
    # Once connected, an error may quote the call's arguments or its result.
    cause = "" if connected else f": {visible(said[:500])}"
    log.warning("%s failed: %s%s", service, type(error).__name__, cause)
    if not connected:
        return UpstreamFailed(
            "upstream_unreachable",
            f"{service} cannot be reached or turned Protem away, so nothing was run. "
            "An administrator can check its address or command, and its secret.",
        )
    answered = isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
    what = f"answered with an error: {said}" if answered else "gave no valid answer"
    return UpstreamFailed(
        "upstream_failed", f"{service} {what}. It may have acted, so check before you repeat."
    )
