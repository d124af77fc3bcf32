"""Waking whoever waits for a delegation, as soon as any replica or worker has changed it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from protem.domain.errors import Unavailable
from protem.store import ledger, progress
from protem.store.database import Database

# The store rings on each change. This only covers a ring that was lost with its process.
_LOOK_ANYWAY_SECONDS = 0.5
_MOST_IDS = 1000


class Changes:
    def __init__(self, store: Database) -> None:
        self._store = store
        self._rung = asyncio.Event()
        self._watchers: defaultdict[str | None, set[asyncio.Event]] = defaultdict(set)
        self.draining = False
        """Set when the process is shutting down. Whoever waits should answer and leave."""

    @contextmanager
    def watch(self, id: str | None = None) -> Iterator[asyncio.Event]:
        """An event that is set when that delegation, or any, may have changed.

        Clear it before reading the store, and wait on it after, so that no change is missed.
        """
        event = asyncio.Event()
        self._watchers[id].add(event)
        try:
            yield event
        finally:
            self._watchers[id].discard(event)
            if not self._watchers[id]:
                del self._watchers[id]

    def drain(self) -> None:
        self.draining = True
        self._wake(self._watchers)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._store.listen(self._rung.set):
            following = asyncio.create_task(self._follow((await ledger.read_head(self._store)).seq))
            try:
                yield
            finally:
                following.cancel()

    async def _follow(self, seen: int) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_ANYWAY_SECONDS):
                    await self._rung.wait()
            self._rung.clear()
            with suppress(Unavailable):
                newest = (await ledger.read_head(self._store)).seq
                if ids := await progress.changed_after(self._store, seen, _MOST_IDS):
                    self._wake(self._watchers if len(ids) == _MOST_IDS else [*ids, None])
                seen = newest

    def _wake(self, ids: Iterable[str | None]) -> None:
        for id in ids:
            for event in self._watchers.get(id, ()):
                event.set()
