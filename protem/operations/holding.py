"""Keeping holds true to their connections: a hold is open only while its caller waits."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice

from protem.domain.delegation import Delegation, HeldRequest
from protem.domain.errors import Unavailable
from protem.domain.messages.delegations import DelegationRequest
from protem.domain.organisation import PROTEM
from protem.operations import requests
from protem.operations.context import Caller, Context
from protem.store import delegations

log = logging.getLogger(__name__)

_TURN_SECONDS = 2
_ENDED_AT_ONCE = 50


class Holder:
    """This replica's holds."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        # Decisions queue for the same lock, and must not find a crowd of holds ahead of them.
        self._opening = asyncio.Semaphore(2)
        self._waiting: dict[str, int] = {}
        self._left: dict[str, str] = {}
        self._work = asyncio.Event()

    @asynccontextmanager
    async def hold(
        self, caller: Caller, asked: DelegationRequest, held: HeldRequest, digest: str
    ) -> AsyncIterator[Delegation]:
        """A new hold. If it is still open when the block ends, it is withdrawn."""
        async with self._opening:
            d, _ = await requests.request(self._ctx, caller, asked, held=held, held_digest=digest)
        self._waiting[d.id] = d.ordinal
        try:
            yield d
        finally:
            self._leave(d.id)

    def _leave(self, id: str) -> None:
        self._waiting.pop(id, None)
        draining = self._ctx.changes.draining
        self._left[id] = "Protem shut down." if draining else "Its caller is no longer waiting."
        self._work.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        keeping = asyncio.create_task(self._keep())
        try:
            yield
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])
            for id in list(self._waiting):
                self._leave(id)
            with suppress(Unavailable):
                await self._end_those_left()

    async def _keep(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TURN_SECONDS):
                    await self._work.wait()
            self._work.clear()
            try:
                await self._end_those_left()
            except Exception as error:
                log.warning("Holds could not be kept up, and will be tried again: %r", error)

    async def _end_those_left(self) -> None:
        while some := dict(islice(self._left.items(), _ENDED_AT_ONCE)):
            async with self._ctx.change() as change:
                for d in await delegations.get_many(change.db, list(some)):
                    d = await change.expire_if_due(d)
                    # A used-up hold is left alone, since its call may still be streaming.
                    if d.is_open:
                        await change.revoke(d, PROTEM, some[d.id])
            for id in some:
                del self._left[id]
            await asyncio.sleep(0)
