"""Migrating, and refusing a database that Protem cannot keep its promises on."""

import asyncio

import asyncpg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text
from sqlalchemy.ext.asyncio import create_async_engine

from protem.domain.errors import ProtemError
from protem.local.ports import pick_port
from protem.store import ledger, schema
from protem.store.database import Query
from protem.store.opening import migrate, open_database
from tests.store.peer import append, peer
from tests.support.postgres import Postgres


async def refusal_of(opening):
    with pytest.raises(ProtemError) as raised:
        await opening
    assert "\n" not in raised.value.message
    return raised.value


async def test_the_migrations_give_exactly_the_schema(url, store):
    def differences(connection):
        keys = inspect(connection).get_pk_constraint
        for table in schema.metadata.tables.values():
            # Rows are inserted by position, and Alembic compares neither order nor primary keys.
            columns = inspect(connection).get_columns(table.name)
            assert [column["name"] for column in columns] == table.columns.keys()
            assert keys(table.name)["constrained_columns"] == table.primary_key.columns.keys()
        return compare_metadata(MigrationContext.configure(connection), schema.metadata)

    driver = "+aiosqlite:" if url.startswith("sqlite") else "+asyncpg:"
    engine = create_async_engine(url.replace(":", driver, 1))
    async with engine.connect() as connection:
        found = await connection.run_sync(differences)
    await engine.dispose()
    assert found == []


async def test_processes_may_migrate_at_once_and_again(url):
    async with peer(url) as one, peer(url) as two:
        assert await asyncio.gather(one.ask("migrate"), two.ask("migrate")) == ["done", "done"]
        assert await one.ask("append") == "done"
    await migrate(url)
    store = await open_database(url)
    assert (await ledger.read_head(store)).seq == 1
    await store.close()


async def test_a_database_without_a_schema_asks_for_init(url):
    assert "protem init" in (await refusal_of(open_database(url))).message


async def test_a_database_from_a_newer_release_is_refused(url, store):
    async with store.write() as db:
        await db.fetch(Query(text("UPDATE alembic_version SET version_num = '9999'")))
    for opening in (open_database, migrate):
        error = await refusal_of(opening(url))
        assert (error.code, "9999" in error.message) == ("newer_database", True)


async def test_commits_wait_for_the_disk(url, store):
    on_sqlite = url.startswith("sqlite")
    asking = Query(text("PRAGMA synchronous" if on_sqlite else "SHOW synchronous_commit"))
    async with store.write() as db:
        assert (await db.fetch(asking))[0][0] == (2 if on_sqlite else "on")


async def run_as_owner(url, statement):
    connection = await asyncpg.connect(url)
    await connection.execute(statement.format(name=url.rpartition("/")[2]))
    await connection.close()


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ("synchronous_commit = off", "not_durable"),
        ("default_transaction_read_only = on", "read_only"),
    ],
)
async def test_postgresql_that_may_lose_a_commit_is_refused(postgres, setting, code):
    url = postgres.create_database()
    await migrate(url)
    running = await open_database(url)
    await run_as_owner(url, f"ALTER DATABASE {{name}} SET {setting}")
    for opening in (open_database, migrate):
        assert (await refusal_of(opening(url))).code == code
    # Each new connection is checked too.
    assert (await refusal_of(append(running, "T"))).status == 503
    await running.close()


async def test_postgresql_without_fsync_is_refused(tmp_path):
    with Postgres(tmp_path) as server:
        url = server.create_database()
        await run_as_owner(url, "ALTER SYSTEM SET fsync = off")
        server.stop()
        server.start()
        assert "fsync off" in (await refusal_of(migrate(url))).message


async def test_a_user_who_may_not_create_tables_is_told_so(postgres):
    url = postgres.create_database()
    await run_as_owner(url, "CREATE ROLE {name} LOGIN; REVOKE CREATE ON SCHEMA public FROM public")
    as_user = url.replace("postgres@", f"{url.rpartition('/')[2]}@")
    assert "permission denied" in (await refusal_of(migrate(as_user))).message


@pytest.mark.parametrize(
    "bad",
    [
        "mysql://u:hunter2@127.0.0.1:{port}/x",
        "sqlite:///:memory:",
        "postgresql://u:hunter2@127.0.0.1:{port}/x",
        "postgresql://u:hunter2@127.0.0.1:{port}hunter2/x",
        "postgresql://u:hunter2@127.0.0.1:{port}/x?sslmode=perhaps",
    ],
)
async def test_a_bad_url_is_named_without_its_password(bad):
    for opening in (open_database, migrate):
        message = (await refusal_of(opening(bad.format(port=pick_port(0))))).message
        assert "PROTEM_DATABASE_URL" in message
        assert "hunter2" not in message


async def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("notes\n" * 100)
    for opening in (open_database, migrate):
        assert "not a database" in (await refusal_of(opening(f"sqlite:///{file}"))).message
    assert file.read_text() == "notes\n" * 100
    assert str(file) in (await refusal_of(migrate(f"sqlite:///{file}/below.db"))).message
