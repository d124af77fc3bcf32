"""The ledger's transaction, on each kind of database, beside other processes."""

import asyncio
import json
import signal
from contextlib import suppress
from hashlib import sha256

import pytest
from sqlalchemy import select

from protem.domain.errors import Unavailable
from protem.domain.record import Record
from protem.store import ledger, schema
from protem.store.database import Query
from protem.store.opening import migrate, open_database
from tests.store.peer import append, peer
from tests.support.disk import full_disk
from tests.support.postgres import Postgres


async def tasks_in_chain(store):
    """Each record's task, once the chain has been found unbroken up to its head."""
    rows = await store.fetch(Query(select(schema.ledger).order_by(schema.ledger.c.seq)))
    before, records = "0" * 64, [json.loads(row[1]) for row in rows]
    for place, ((seq, text, stored), record) in enumerate(zip(rows, records, strict=True), 1):
        assert (seq, record["seq"], record["prevHash"]) == (place, place, before)
        before = sha256(text.encode()).hexdigest()
        assert stored == before
    assert (await ledger.read_head(store))[:2] == (len(rows), before)
    return [record["task"] for record in records]


async def append_when_possible(store, task):
    async with asyncio.timeout(60):
        while True:
            with suppress(Unavailable):
                return await append(store, task)
            await asyncio.sleep(0.05)


async def test_text_comes_back_as_it_was_hashed(store):
    tasks = ["'; DROP TABLE head; --", "nul\0", "\u202e🙂é", "$1 ? %s :name", "x" * 100_000]
    async with ledger.transaction(store) as tx:
        for task in tasks * 30:
            tx.append(Record(event="decision", task=task))
    assert await tasks_in_chain(store) == tasks * 30


async def test_a_transaction_is_unseen_until_it_commits_and_gone_if_it_fails(store):
    names = Query(select(schema.suspensions))
    with pytest.raises(ZeroDivisionError):
        async with ledger.transaction(store) as tx:
            tx.append(Record(event="decision", task="lost"))
            await tx.db.insert(schema.suspensions, [("someone",)])
            assert (len(await tx.db.fetch(names)), len(await store.fetch(names))) == (1, 0)
            raise ZeroDivisionError
    await append(store, "kept")
    assert (await tasks_in_chain(store), len(await store.fetch(names))) == (["kept"], 0)


async def test_writers_that_are_cancelled_at_any_point_leave_the_chain_whole(store):
    for turns in range(60):
        writers = [asyncio.create_task(append(store, "maybe")) for _ in range(3)]
        for _ in range(turns):
            await asyncio.sleep(0)
        for writer in writers:
            writer.cancel()
        await asyncio.wait(writers)
        await append(store, "surely")
    assert (await tasks_in_chain(store)).count("surely") == 60


async def test_two_replicas_append_one_chain(url, store):
    async with peer(url) as other:
        assert await other.ask("append") == "done"
        ours = (append(store, "ours", 50) for _ in range(4))
        assert (await asyncio.gather(other.ask("append 199"), *ours))[0] == "done"
    assert sorted(await tasks_in_chain(store)) == ["ours"] * 200 + ["peer"] * 200


async def test_a_ring_in_one_process_wakes_another(url, store):
    woken = asyncio.Event()
    async with peer(url) as other, store.listen(woken.set), asyncio.timeout(60):
        # More than once, since a listener is also woken when it has connected.
        for _ in range(3):
            woken.clear()
            assert await other.ask("ring") == "done"
            await woken.wait()


async def test_a_holder_that_is_killed_frees_the_head_and_leaves_nothing(url, store):
    async with peer(url) as other:
        assert await other.ask("freeze") == "holding"
        waiting = asyncio.create_task(append_when_possible(store, "ours"))
    await waiting
    assert await tasks_in_chain(store) == ["ours"]


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
@pytest.mark.parametrize("where", ["between-statements", "mid-statement"])
async def test_on_postgresql_a_frozen_holder_loses_the_head(url, store, where):
    async with peer(url) as other, store.listen(lambda: None):
        assert await other.ask(f"freeze {where}") == "holding"
        await append_when_possible(store, "ours")
        other.send_signal(signal.SIGCONT)
        assert await other.hear() == "unavailable"
        assert await other.ask("append") == "done"
    assert await tasks_in_chain(store) == ["ours", "peer"]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_on_sqlite_a_frozen_holder_makes_others_refuse_until_it_thaws(url, store):
    async with peer(url) as other:
        assert await other.ask("freeze") == "holding"
        with pytest.raises(Unavailable):
            await append(store, "refused")
        assert await tasks_in_chain(store) == []
        other.send_signal(signal.SIGCONT)
        assert await other.hear() == "done"
        # The wait that was given up must not keep the lock for itself.
        assert await other.ask("append") == "done"
    await append(store, "ours")
    assert await tasks_in_chain(store) == ["frozen", "peer", "ours"]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_on_sqlite_a_full_disk_refuses_writes_until_there_is_room(url, store):
    async with peer(url) as other:
        commands = ["append", "limit 0", "append", "limit -1", "append"]
        outcomes = [await other.ask(command) for command in commands]
    assert outcomes == ["done", "done", "unavailable", "done", "done"]
    assert await tasks_in_chain(store) == ["peer", "peer"]


async def test_on_postgresql_a_full_disk_and_a_crash_lose_nothing_that_was_answered(tmp_path):
    with Postgres(tmp_path) as server:
        url = server.create_database()
        await migrate(url)
        store, woken = await open_database(url), asyncio.Event()
        async with store.listen(woken.set):
            await append(store, "before")
            with full_disk(server.pids), pytest.raises(Unavailable):
                await append(store, "refused")
            server.kill()
            woken.clear()
            server.start()
            await append_when_possible(store, "after")
            # What was rung while it was away is lost, so coming back is a wake-up too.
            await asyncio.wait_for(woken.wait(), 60)
        assert await tasks_in_chain(store) == ["before", "after"]
        await store.close()
