"""Opening a database, and bringing its schema up to date."""

import fcntl
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from sqlalchemy import Connection, column, create_engine, select, table
from sqlalchemy.exc import DBAPIError

from protem.domain.errors import Invalid, Unavailable
from protem.store.database import Database, Query
from protem.store.sqlite import SQLite, lock_path

_MIGRATIONS = Path(__file__).parent / "migrations"
# Each migration's file is named `<revision>_<what it does>.py`.
_REVISIONS = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
_VERSION = Query(select(column("version_num")).select_from(table("alembic_version")))
_MIGRATION_LOCK = int.from_bytes(b"protem")


def sqlite_path(url: str) -> Path | None:
    """The file of a SQLite URL, or None for a PostgreSQL one."""
    if url.startswith(("postgresql://", "postgres://")):
        return None
    if url.startswith("sqlite:///") and ":memory:" not in url:
        return Path(url.removeprefix("sqlite:///")).absolute()
    raise Invalid(
        "invalid_setting", "PROTEM_DATABASE_URL must be sqlite:///<file> or postgresql://…"
    )


def _postgres() -> ModuleType:
    try:
        from protem.store import postgres
    except ModuleNotFoundError:
        raise Invalid(
            "missing_extra", "PostgreSQL needs Protem's `postgres` extra. Install it with that."
        ) from None
    return postgres


async def open_database(url: str) -> Database:
    """The database, if `migrate` has made it the shape that this release expects."""
    path = sqlite_path(url)
    database: Database
    if path is None:
        (await _connect(url)).terminate()
        database = _postgres().PostgreSQL(url)
    else:
        try:
            database = SQLite(path)
        except sqlite3.Error as error:
            raise _not_ready(f"{path}: {error}") from None
    try:
        try:
            found = [row[0] for row in await database.fetch(_VERSION)]
        except Unavailable:
            raise _not_ready("it has no Protem tables") from None
        _refuse_newer(found[0] if found else None)
        if found != _REVISIONS[-1:]:
            raise _not_ready("its schema is older than this release")
    except BaseException:
        await database.close()
        raise
    return database


async def migrate(url: str) -> None:
    """Create or upgrade the schema. Several processes may do so at once."""
    path = sqlite_path(url)
    if path is not None:
        return _migrate_sqlite(path)
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine("postgresql+asyncpg://", async_creator=lambda: _connect(url))
    try:
        async with engine.begin() as connection:
            await connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            await connection.run_sync(_upgrade)
    finally:
        await engine.dispose()


async def _connect(url: str) -> Any:
    connect: Callable[[str], Any] = _postgres().connect
    try:
        return await connect(url)
    except Invalid:
        raise
    except Exception as error:
        raise Unavailable(
            "store_unavailable",
            f"PostgreSQL cannot be reached ({error or 'no answer'}). Check PROTEM_DATABASE_URL.",
        ) from None


def _migrate_sqlite(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(path, isolation_level=None))
    with open(os.open(lock_path(path), os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with engine.begin() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                # The driver would not open a transaction for DDL by itself.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                _upgrade(connection)
        except DBAPIError as error:
            raise Unavailable(
                "store_unavailable", f"{path} cannot be used: {error.orig}."
            ) from None
        finally:
            engine.dispose()


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.runtime.migration import MigrationContext

    _refuse_newer(MigrationContext.configure(connection).get_current_revision())
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _refuse_newer(revision: str | None) -> None:
    if revision is not None and revision not in _REVISIONS:
        raise Invalid(
            "newer_database",
            f"The database has schema {revision}, from a newer release of Protem than this one "
            f"({_REVISIONS[-1]}). Upgrade Protem.",
        )


def _not_ready(cause: str) -> Invalid:
    return Invalid("not_initialised", f"The database is not ready ({cause}). Run `protem init`.")
