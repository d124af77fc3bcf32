"""Opening a database, and bringing its schema up to date."""

import asyncio
import fcntl
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import Any

from sqlalchemy import Connection, column, create_engine, select, table
from sqlalchemy.exc import DBAPIError

from protem.domain.errors import Invalid, Unavailable
from protem.store import restoring
from protem.store.database import Database, Query
from protem.store.sqlite import SQLite, lock_path

_MIGRATIONS = Path(__file__).parent / "migrations"
# Each migration's file is named `<revision>_<what it does>.py`.
_REVISIONS = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
_VERSION = Query(select(column("version_num")).select_from(table("alembic_version")))
_MIGRATION_LOCK = int.from_bytes(b"protem")
_SQLITE_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"
_POSTGRES_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = ANY(current_schemas(false))"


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


async def tables_of(url: str) -> set[str]:
    """It also shows that the database can be reached, and is fit for use."""
    path = sqlite_path(url)
    if path is None:
        db = await connect(url)
        try:
            return {row[0] for row in await db.fetch(_POSTGRES_TABLES)}
        finally:
            db.terminate()
    if not path.exists():
        raise _not_ready(f"there is no {path}")
    try:
        with closing(sqlite3.connect(path)) as file:
            return {row[0] for row in file.execute(_SQLITE_TABLES)}
    except sqlite3.Error as error:
        raise _unusable(path, error) from None


async def refuse_empty(url: str) -> set[str]:
    """The tables, if Protem's are among them."""
    tables = await tables_of(url)
    if "head" in tables:
        return tables
    if restoring.MARK in tables:
        raise Invalid(
            "unfinished_restore",
            "A restore into this database stopped before it had any data. "
            "Run `protem restore` again, with the backup's file.",
        )
    raise _not_ready("it has no Protem tables")


async def open_database(url: str, *, marked: bool = False) -> Database:
    """The database, if `migrate` has made it the shape that this release expects.

    Only a restore may open one that is `marked` as a copy.
    """
    if restoring.MARK in await refuse_empty(url) and not marked:
        raise restoring.unfinished()
    path = sqlite_path(url)
    try:
        database: Database = SQLite(path) if path else _postgres().PostgreSQL(url)
    except (OSError, sqlite3.Error) as error:
        raise _unusable(path, error) from None
    try:
        found = [row[0] for row in await database.fetch(_VERSION)]
        _refuse_newer(found[0] if found else None)
        if found != _REVISIONS[-1:]:
            raise _not_ready("its schema is older than this release")
    except BaseException:
        await database.close()
        raise
    return database


async def migrate(url: str, *, marked: bool = False) -> None:
    """Create or upgrade the schema. Several processes may do so at once."""
    path = sqlite_path(url)
    if marked or (path is None and restoring.MARK in await tables_of(url)):
        # New tables must not take the place of those that a restore has yet to bring.
        await refuse_empty(url)
    try:
        await (asyncio.to_thread(_migrate_sqlite, path) if path else _migrate_postgres(url))
    except (OSError, DBAPIError) as error:
        raise _unusable(path, getattr(error, "orig", error)) from None


async def _migrate_postgres(url: str) -> None:
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine("postgresql+asyncpg://", async_creator=lambda: connect(url))
    try:
        async with engine.begin() as connection:
            # A migration may pause, and must not be taken for a frozen replica.
            await connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            await connection.exec_driver_sql("SET LOCAL application_name = 'protem migration'")
            await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            await connection.run_sync(_upgrade)
    finally:
        await engine.dispose()


async def connect(url: str) -> Any:
    """One bare connection to PostgreSQL."""
    open_one: Callable[[str], Any] = _postgres().connect
    try:
        return await open_one(url)
    except Invalid:
        raise
    except ValueError:
        # The driver's message quotes the URL, which may hold a password.
        raise Invalid(
            "invalid_setting",
            "PROTEM_DATABASE_URL cannot be read. Write it as postgresql://user:password@host/name, "
            "with the password percent-encoded.",
        ) from None
    except Exception as error:
        raise Unavailable(
            "store_unavailable",
            f"PostgreSQL cannot be reached ({_first_line(error)}). Check PROTEM_DATABASE_URL.",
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


def _unusable(path: Path | None, error: BaseException) -> Unavailable:
    return Unavailable(
        "store_unavailable", f"{path or 'The database'} cannot be used: {_first_line(error)}."
    )


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0] or "no answer"
