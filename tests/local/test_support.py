"""The test support that other tests' verdicts rest on."""

import os
import signal

import asyncpg
import pytest

from tests.support.postgres import Postgres
from tests.support.programs import need


@pytest.mark.parametrize(("no_skip", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_a_missing_program_is_named(monkeypatch, no_skip, outcome):
    monkeypatch.setenv("PROTEM_TEST_NO_SKIP", no_skip)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="no-such") as raised:
        need("no-such-program")
    assert raised.type is outcome.Exception


async def test_postgres_keeps_commits_across_a_kill_and_leaves_no_process(tmp_path):
    with Postgres(tmp_path) as postgres:
        url = postgres.create_database()
        connection = await asyncpg.connect(url)
        await connection.execute("CREATE TABLE kept AS SELECT 7 AS n")
        assert await connection.fetchval("SELECT pg_backend_pid()") in postgres.pids()
        postgres.kill()
        connection.terminate()

        postgres.start()
        connection = await asyncpg.connect(url)
        assert await connection.fetchval("SELECT n FROM kept") == 7
        assert await connection.fetchval("SHOW fsync") == "on"
        pids = postgres.pids()
        os.kill(pids[0], signal.SIGSTOP)
    connection.terminate()
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
