"""PostgreSQL, through asyncpg."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any

import asyncpg
from sqlalchemy import Table
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

from protem.domain.errors import Invalid, Unavailable
from protem.store.database import PATIENCE_SECONDS, Query, Row, Writer, unavailable

log = logging.getLogger(__name__)

_DIALECT = PGDialect_asyncpg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_CHANNEL = "protem"
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_SESSION = {
    "application_name": "protem",
    # A replica that freezes while it holds the ledger's head must not stop the others.
    "idle_in_transaction_session_timeout": "4s",
    # Each statement must see what was committed while it waited for the head.
    "default_transaction_isolation": "read committed",
    "jit": "off",
}
# Setting `synchronous_commit` to itself keeps it for this session, whatever is reloaded later.
_FITNESS = """
SELECT current_setting('fsync') AS fsync,
    set_config('synchronous_commit', current_setting('synchronous_commit'), false)
        AS synchronous_commit,
    current_setting('server_encoding') AS encoding,
    current_setting('transaction_read_only') AS read_only
"""
# PostgreSQL's own timeout misses a client that froze in the middle of a statement.
_END_THE_FROZEN = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = current_user AND application_name = 'protem'
    AND backend_xid IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
    AND state_change < now() - interval '6 seconds'
"""


async def connect(url: str) -> asyncpg.Connection:
    """A connection on which a commit is known to be durable."""
    raw = await asyncpg.connect(url, timeout=PATIENCE_SECONDS, server_settings=_SESSION)
    try:
        _refuse_unfit(await raw.fetchrow(_FITNESS, timeout=PATIENCE_SECONDS))
    except BaseException:
        raw.terminate()
        raise
    return raw


def _refuse_unfit(found: asyncpg.Record) -> None:
    for setting in ("fsync", "synchronous_commit"):
        if found[setting] == "off":
            raise Invalid(
                "not_durable",
                f"PostgreSQL has {setting} off, so a crash could lose an answered decision "
                f"or undo a revoke. Turn {setting} on.",
            )
    if found["encoding"] != "UTF8":
        raise Invalid("not_utf8", "Protem needs a database with the encoding UTF8.")
    if found["read_only"] == "on":
        raise Invalid(
            "read_only", "This database is read-only. Point PROTEM_DATABASE_URL at the primary."
        )


@cache
def _insert_sql(table: Table) -> str:
    arrays = (f"${n}::{c.type.compile(_DIALECT)}[]" for n, c in enumerate(table.columns, 1))
    return f"INSERT INTO {table.name} SELECT * FROM unnest({', '.join(arrays)})"


class _Connection:
    """Connects when first used. After any failure it is dropped rather than trusted."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.raw: asyncpg.Connection | None = None

    async def run(self, sql: str, values: Sequence[Any] = (), *, fresh: bool = False) -> Any:
        """Only a `fresh` statement may reconnect: a transaction must not go on without BEGIN."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                if fresh and (self.raw is None or self.raw.is_closed()):
                    self.raw = await connect(self._url)
                if self.raw is None:
                    raise unavailable()
                return await self.raw.fetch(sql, *values)
        except BaseException as error:
            self.drop()
            if not isinstance(error, (*_FAILURES, Invalid)):
                raise
            # Only the first line, as PostgreSQL's detail quotes the row.
            log.error("PostgreSQL failed: %s", str(error).partition("\n")[0] or "no answer")
            raise unavailable() from None

    async def fetch(self, query: Query, /, **params: Any) -> Sequence[Row]:
        rows: Sequence[Row] = await self.run(*query.bind(_DIALECT, params))
        return rows

    async def insert(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            await self.run(_insert_sql(table), list(zip(*rows, strict=True)))

    async def ring(self) -> None:
        await self.run(f"NOTIFY {_CHANNEL}")

    def drop(self) -> None:
        if self.raw is not None:
            self.raw.terminate()
            self.raw = None


class _Pool:
    def __init__(self, url: str, size: int) -> None:
        self._idle = [_Connection(url) for _ in range(size)]
        self._free = asyncio.Semaphore(size)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[_Connection]:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            raise unavailable() from None
        db = self._idle.pop()
        try:
            yield db
        finally:
            self._idle.append(db)
            self._free.release()

    def close(self) -> None:
        for db in self._idle:
            db.drop()


class PostgreSQL:
    def __init__(self, url: str) -> None:
        self._url = url
        self._readers = _Pool(url, 8)
        # Writers take turns at the head anyway, so one connection serves them all.
        self._writers = _Pool(url, 1)

    async def fetch(self, query: Query, /, **params: Any) -> Sequence[Row]:
        async with self._readers.borrow() as db:
            rows: Sequence[Row] = await db.run(*query.bind(_DIALECT, params), fresh=True)
            return rows

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Writer]:
        async with self._writers.borrow() as db:
            await db.run("BEGIN", fresh=True)
            try:
                yield db
            except BaseException:
                with suppress(Unavailable):
                    await db.run("ROLLBACK")
                raise
            await db.run("COMMIT")

    @asynccontextmanager
    async def listen(self, wake: Callable[[], None]) -> AsyncIterator[None]:
        listening = asyncio.create_task(self._keep_listening(wake))
        try:
            yield
        finally:
            listening.cancel()

    async def _keep_listening(self, wake: Callable[[], None]) -> None:
        """Its heartbeat also frees the ledger's head from a replica that has frozen."""
        db = _Connection(self._url)
        try:
            while True:
                with suppress(Unavailable, *_FAILURES):
                    before = db.raw
                    await db.run(_END_THE_FROZEN, fresh=True)
                    if db.raw is not None and db.raw is not before:
                        await db.raw.add_listener(_CHANNEL, lambda *_: wake())
                        wake()
                await asyncio.sleep(1)
        finally:
            db.drop()

    async def close(self) -> None:
        self._readers.close()
        self._writers.close()
