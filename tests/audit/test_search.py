"""A search gives what reading every record would, however far the index has got."""

import asyncio
import random
from collections import Counter
from datetime import timedelta

import pytest

from protem.domain import blocks
from protem.domain.errors import Forbidden
from protem.domain.messages.audit import AuditFilter
from protem.domain.record import Record
from protem.operations import audit, indexing
from tests.audit.site import decision, fault
from tests.support.cast import (
    ADMIN,
    AUDITOR,
    BROKER,
    ETHAN,
    LOGS,
    MAYA,
    OPERATOR,
    OTHER,
    OUTSIDER,
    RUNBOOK,
    SRE,
    TRIAGE,
)

ODD = "=x\x00\u202e'%"


async def fill(site):
    """Two full blocks and a tail, over about three hours."""
    chance = random.Random(1)

    def one():
        if chance.random() < 0.002:
            return Record(event="vote", by=MAYA, actor=TRIAGE, subject=SRE, task=ODD, **RUNBOOK)
        allow = chance.random() < 0.9
        return decision(
            actor=OTHER if chance.random() < 0.03 else TRIAGE,
            task=f"INC-{chance.randrange(1500)}",
            allow=allow,
            reason=None if allow else "no_delegation",
        )

    for _ in range(50):
        await site.let_pass(chance.choice([0, 1, 45, 900]))
        await site.append(one() for _ in range(700))
    edges = [blocks.SIZE - 1, blocks.SIZE, 2 * blocks.SIZE - 1, 2 * blocks.SIZE]
    return await site.stored(), edges


async def test_results_are_the_same_with_and_without_the_index(site):
    stored, edges = await fill(site)
    early, late = stored[9000]["at"], stored[33_500]["at"]
    cases = [
        ({"task": "INC-7"}, lambda r: r.get("task") == "INC-7"),
        ({"task": ODD}, lambda r: r.get("task") == ODD),
        ({"task": "none such"}, lambda r: False),
        ({"actor": OTHER, "allow": False}, lambda r: r.get("actor") == OTHER and "reason" in r),
        ({"person": f" {MAYA.upper()} "}, lambda r: MAYA in (r.get("by"), r.get("subject"))),
        ({"action": "runbooks:read"}, lambda r: r.get("action") == "runbook:read"),
        ({"event": "vote", "allow": True}, lambda r: False),
        (
            {"reason": "no_delegation", "since": early, "until": late},
            lambda r: "reason" in r and early <= r["at"] < late,
        ),
        ({"since": late}, lambda r: r["at"] >= late),
        *(({"seq": n, "spent": False}, lambda r, n=n: r["seq"] == n) for n in edges),
    ]

    async def compare():
        for filters, fits in cases:
            expected = [record["seq"] for record in reversed(stored) if fits(record)]
            assert await site.places(**filters) == expected, filters
        assert len(await site.export(task=ODD)) == 2 + sum(r.get("task") == ODD for r in stored)

        filters = AuditFilter(actor=OTHER, since=early + timedelta(milliseconds=1))
        chart = await audit.decisions_over_time(site.ctx, await site.caller(), filters)
        width = chart[1].start - chart[0].start
        counts = Counter(
            ((r["at"] - chart[0].start) // width, r["allow"])
            for r in stored
            if r.get("actor") == OTHER and r["at"] > early and "allow" in r
        )
        assert sum(bucket.allowed + bucket.denied for bucket in chart) == counts.total() > 500
        for n, bucket in enumerate(chart):
            assert (bucket.allowed, bucket.denied) == (counts[n, True], counts[n, False])

    await compare()
    await asyncio.gather(*(indexing.catch_up(site.ctx.store) for _ in range(3)))
    assert len(await site.sql("SELECT * FROM ledger_blocks")) == 2
    await compare()


async def test_a_block_that_a_worker_left_half_written_is_finished(site):
    await site.fill_to(blocks.SIZE + 5)
    await indexing.catch_up(site.ctx.store)
    everything = "SELECT block, term, offsets FROM ledger_terms ORDER BY term"
    whole = await site.sql(everything)

    await site.sql("DELETE FROM ledger_blocks")
    await site.sql("DELETE FROM ledger_terms WHERE term > 0")
    assert await site.places(task="INC-77") == [77]
    await indexing.catch_up(site.ctx.store)
    assert await site.sql(everything) == whole


async def test_damage_neither_stops_a_search_nor_passes_for_a_record(site):
    await site.fill_to(blocks.SIZE + 5)
    await site.replace(8195, '"at":"', '"at":"never')
    await site.replace(8196, '{"v"', "[" * 5000)
    if not site.ctx.settings.database_url:
        await site.sql(
            "UPDATE ledger SET record = CAST(x'ff00' AS TEXT), hash = 7 WHERE seq = 8197"
        )
    await indexing.catch_up(site.ctx.store)
    await site.replace(50, "INC-50", "INC-other")

    page = await site.search(cursor=8197, limit=3, since="2020-01-01")
    assert [record.event for record in page.items] == ["damaged", "damaged", "decision"]
    assert (await site.search(seq=8197)).model_dump_json()
    assert await site.places(task="INC-8195") == await site.places(task="INC-50") == []
    assert await site.places(task="INC-8198") == [8198]
    assert sum(b'"damaged"' in line for line in await site.export("csv")) >= 2
    assert fault(await site.verify()) == ("changed", 50)


async def test_each_caller_sees_only_what_concerns_them(site):
    records = {
        "restart": decision(),
        "runbook for sre": decision(subject=SRE, **RUNBOOK),
        # Neither Maya nor the subject holds this action's scope, so she could not approve it.
        "logs for sre": decision(subject=SRE, **LOGS),
        "other agent": decision(actor=OTHER, **RUNBOOK),
        "outsider's try": Record(event="decision", actor=OUTSIDER, allow=False, task="INC-1"),
        "applied": Record(event="organisation_applied", by=ADMIN, task="INC-1"),
    }
    last = await site.append(records.values())
    names = dict(enumerate(records, last - len(records) + 1))
    of_triage = {"restart", "runbook for sre", "logs for sre"}
    expected = {
        AUDITOR: set(records),
        OPERATOR: set(records),
        TRIAGE: of_triage,
        BROKER: of_triage,
        OTHER: {"other agent"},
        ETHAN: of_triage | {"other agent"},
        SRE: of_triage | {"other agent"},
        MAYA: {"restart", "runbook for sre", "other agent"},
        OUTSIDER: {"outsider's try"},
        ADMIN: {"applied"},
        "service:runbooks-api": set(),
    }
    for _ in ("in the tail", "in the index"):
        for who, seen in expected.items():
            assert {names[n] for n in await site.places(who, task="INC-1", limit=2)} == seen, who
        await site.fill_to(blocks.SIZE)
        await indexing.catch_up(site.ctx.store)
    with pytest.raises(Forbidden):
        await audit.decisions_over_time(site.ctx, await site.caller(MAYA), AuditFilter())


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
async def test_paging_goes_on_past_a_long_run_of_hidden_records(site):
    first = await site.append([decision()])
    await site.append(decision(subject=SRE, **LOGS) for _ in range(25_000))
    assert await site.places(MAYA, task="INC-1") == [first]
