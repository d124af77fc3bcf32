"""SQLite, called on the event loop: a hop to a thread costs more than these queries do."""

import asyncio
import fcntl
import json
import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import Table
from sqlalchemy.dialects import sqlite

from protem.store import bell
from protem.store.database import PATIENCE_SECONDS, Query, Row, Writer, unavailable

log = logging.getLogger(__name__)

_DIALECT = sqlite.dialect()
_ROWS_PER_INSERT = 64


def lock_path(path: Path) -> Path:
    return path.with_name(path.name + "-lock")


class _Connection:
    def __init__(self, path: Path) -> None:
        self.raw = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", uri=True, isolation_level=None, cached_statements=512
        )
        self.raw.execute("PRAGMA synchronous = FULL")
        # On macOS a plain fsync leaves the data in the drive's cache.
        self.raw.execute("PRAGMA fullfsync = ON")
        self.raw.execute("PRAGMA busy_timeout = 1000")
        self.raw.execute("PRAGMA journal_size_limit = 67108864")
        self.rang = False

    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self.raw.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            log.error("SQLite failed: %s", error)
            raise unavailable() from error

    async def fetch(self, query: Query, /, **params: Any) -> Sequence[Row]:
        sql, values = query.bind(_DIALECT, params)
        return self.run(sql, [json.dumps(v) if type(v) is list else v for v in values])

    async def insert(self, table: Table, rows: Sequence[Row]) -> None:
        # One statement for many rows: executemany gives up the GIL for each of them.
        row = f"({','.join('?' * len(table.columns))})"
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            some = rows[start : start + _ROWS_PER_INSERT]
            sql = f"INSERT INTO {table.name} VALUES {','.join([row] * len(some))}"
            self.run(sql, list(chain.from_iterable(some)))

    async def ring(self) -> None:
        self.rang = True


class _FileLock:
    """Queues writers across processes. SQLite's own lock is polled, which starves some."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._waiter: asyncio.Future[None] | None = None
        self._wanted = False

    async def acquire(self) -> None:
        if self._waiter is None:
            try:
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                loop = asyncio.get_running_loop()
                self._waiter = loop.run_in_executor(None, fcntl.flock, self._fd, fcntl.LOCK_EX)
                self._waiter.add_done_callback(self._release_if_abandoned)
        # A thread cannot be cancelled, so it goes on waiting for whoever asks next.
        waiter, self._wanted = self._waiter, True
        try:
            await asyncio.shield(waiter)
        except BaseException:
            self._wanted = False
            if waiter.done():
                self._release_if_abandoned(waiter)
            raise
        self._waiter = None

    def _release_if_abandoned(self, waiter: asyncio.Future[None]) -> None:
        if not self._wanted and self._waiter is waiter:
            self._waiter = None
            self.release()

    def release(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._fd)


class SQLite:
    def __init__(self, path: Path) -> None:
        self._reader = _Connection(path)
        self._writer = _Connection(path)
        self._turn = asyncio.Lock()
        self._file_lock = _FileLock(lock_path(path))
        self._bells = path.with_name(path.name + "-bells")

    async def fetch(self, query: Query, /, **params: Any) -> Sequence[Row]:
        return await self._reader.fetch(query, **params)

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Writer]:
        db = self._writer
        await self._lock()
        try:
            db.rang = False
            db.run("BEGIN IMMEDIATE")
            yield db
            db.run("COMMIT")
        finally:
            try:
                if db.raw.in_transaction:
                    db.run("ROLLBACK")
            finally:
                self._file_lock.release()
                self._turn.release()
        if db.rang:
            bell.ring(self._bells)

    async def _lock(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._turn.acquire()
                try:
                    await self._file_lock.acquire()
                except BaseException:
                    self._turn.release()
                    raise
        except TimeoutError:
            log.error("SQLite's write lock was not free within %g s", PATIENCE_SECONDS)
            raise unavailable() from None

    def listen(self, wake: Callable[[], None]) -> AbstractAsyncContextManager[None]:
        return bell.listen(self._bells, wake)

    async def close(self) -> None:
        self._reader.raw.close()
        self._writer.raw.close()
        self._file_lock.close()
