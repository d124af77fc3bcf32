"""Keeping holds true to their connections: a hold is open only while its caller waits.

A replica ends its own holds. For when it cannot, it keeps a lease on each, and any replica
withdraws a hold whose lease has run out.
"""

import asyncio
import logging
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice

from protem.domain.delegation import Delegation, HeldRequest
from protem.domain.errors import Unavailable
from protem.domain.messages.delegations import DelegationRequest
from protem.domain.organisation import PROTEM
from protem.operations import requests
from protem.operations.context import Caller, Context
from protem.store import delegations, holds

log = logging.getLogger(__name__)

_RENEW_SECONDS = 2
_LEASE_MS = 10_000
_ENDED_AT_ONCE = 10


class Holder:
    """This replica's holds."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._replica = f"{socket.gethostname()} {ctx.settings.local_url}"
        # Decisions queue for the same lock, and must not find a crowd of holds ahead of them.
        self._opening = asyncio.Lock()
        self._waiting: dict[str, int] = {}
        self._unleased: set[str] = set()
        self._left: dict[str, str] = {}
        """Holds that nobody waits on, each with the note that it is withdrawn with."""
        self._work = asyncio.Event()

    @asynccontextmanager
    async def hold(
        self, caller: Caller, asked: DelegationRequest, held: HeldRequest, digest: str
    ) -> AsyncIterator[Delegation]:
        """A new hold. If it is still open when the block ends, it is withdrawn."""
        async with self._opening:
            d, _ = await requests.request(self._ctx, caller, asked, held=held, held_digest=digest)
            self._waiting[d.id] = d.ordinal
            self._unleased.add(d.id)
            self._work.set()
            # SQLite never gives up the event loop by itself.
            await asyncio.sleep(0)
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
        # Whatever had this address before is gone, so its leases need not be waited out.
        await self._find_lapsed(gone=self._replica)
        await self._end_those_left()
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
        renew_at = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RENEW_SECONDS):
                    await self._work.wait()
            self._work.clear()
            try:
                if time.monotonic() >= renew_at:
                    renew_at = time.monotonic() + _RENEW_SECONDS
                    self._unleased.update(self._waiting)
                    await self._find_lapsed()
                await self._lease()
                # A few at a time, so that a crowd that hangs up delays no decision or lease.
                await self._end_some()
            except Unavailable:
                pass  # The store has logged its failure, and the next turn does this work again.
            except Exception:
                log.exception("Holds could not be kept up")

    async def _lease(self) -> None:
        ids, self._unleased = self._unleased, set()
        if ordinals := [self._waiting[id] for id in ids if id in self._waiting]:
            async with self._ctx.change() as change:
                await holds.lease(change.db, ordinals, self._replica, change.now + _LEASE_MS)

    async def _find_lapsed(self, gone: str | None = None) -> None:
        store, now = self._ctx.store, (await self._ctx.view()).now
        lapsed = await holds.lapsed(store, now, gone)
        for id in lapsed + await holds.never_leased(store, now - _LEASE_MS):
            if id not in self._waiting:
                self._left.setdefault(id, "The server that held it has stopped.")

    async def _end_those_left(self) -> None:
        while self._left:
            await self._end_some()

    async def _end_some(self) -> None:
        ctx, notes = self._ctx, dict(islice(self._left.items(), _ENDED_AT_ONCE))
        if not notes:
            return
        async with ctx.change() as change:
            found = await delegations.get_many(change.db, list(notes))
            for d in found:
                d = await change.expire_if_due(d)
                # A used-up hold is left alone, since its call may still be streaming.
                if d.is_open:
                    await change.revoke(d, PROTEM, notes[d.id])
            await holds.release(change.db, (d.ordinal for d in found))
            # Otherwise an agent could fill the disk with no person ever involved.
            unanswered = (d.ordinal for d in found if not d.votes and d.status != "denied")
            await holds.discard_larger(change.db, unanswered, ctx.settings.max_body_bytes)
        for id in notes:
            del self._left[id]
        if self._left:
            self._work.set()
        await asyncio.sleep(0)
