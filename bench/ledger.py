"""Search, chart, verify and export on a large ledger, and what the last two cost `/authz`."""

import argparse
import asyncio
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from bench import workload
from protem.domain import blocks
from protem.domain.messages.audit import AuditFilter
from protem.domain.record import Record
from protem.operations import audit, identity, indexing
from protem.operations.context import Context, open_context
from protem.settings import Settings
from protem.store import ledger
from tests.support.api import ok
from tests.support.cast import AUDITOR, ETHAN, MAYA, OTHER
from tests.support.stack import Stack
from tests.support.waiting import eventually


def decision(chance: random.Random, seq: int) -> Record:
    """Of one of 1,000 grants, a fiftieth of which are replaced in each 1,000 records."""
    grant, allow = seq // 50 + chance.randrange(1000), chance.random() < 0.9
    return Record(
        event="decision",
        actor=workload.AGENTS[grant % len(workload.AGENTS)],
        subject=ETHAN,
        task=f"INC-{grant}",
        action=workload.ACTION,
        resource=f"{workload.SERVICE}:/deployments/web-{grant}",
        allow=allow,
        reason=None if allow else "no_delegation",
        delegation_id=f"dlg-{grant:016x}" if allow else None,
        via="authz",
        spent=allow,
    )


async def fill(ctx: Context, size: int) -> None:
    """It ends just short of a full block, which leaves the longest tail for a search to read."""
    chance, size = random.Random(1), (size // blocks.SIZE + 1) * blocks.SIZE - 100
    while (seq := (await ctx.view()).seq) < size:
        records = [decision(chance, n) for n in range(seq, min(seq + 5000, size))]
        async with ledger.transaction(ctx.store) as tx:
            for record in records:
                tx.append(record)


async def index_cost(ctx: Context) -> None:
    async def no_rest() -> None: ...

    start = time.process_time()
    list((await indexing.read_block(ctx.store, 1, no_rest)).terms())
    print(f"Indexing: {(time.process_time() - start) / blocks.SIZE * 1e6:.1f} µs of CPU a record")


async def charts(ctx: Context, token: str) -> None:
    caller = await identity.authenticate(ctx, token.encode())
    for filters in ({}, {"actor": workload.AGENTS[7]}):
        times = []
        for _ in range(5):
            start = time.perf_counter()
            await audit.decisions_over_time(ctx, caller, AuditFilter.model_validate(filters))
            times.append(time.perf_counter() - start)
        print(f"{statistics.median(times) * 1000:>6.0f} ms  chart {filters}")


def in_process(stack: Stack, work: Callable[[Context], Awaitable[None]]) -> None:
    async def main() -> None:
        settings = Settings.load(data_dir=stack.data_dir, database_url=stack.database_url)
        async with open_context(settings) as ctx:
            await work(ctx)

    asyncio.run(main())


def searches(stack: Stack, early: str) -> None:
    cases: list[tuple[str, dict[str, Any]]] = [
        (AUDITOR, {}),
        (AUDITOR, {"task": "INC-1000"}),
        (AUDITOR, {"task": "no such task"}),
        (AUDITOR, {"actor": workload.AGENTS[7], "allow": False}),
        (AUDITOR, {"allow": True, "reason": "no_delegation"}),
        (AUDITOR, {"actor": workload.AGENTS[7], "reason": "no_delegation", "spent": True}),
        (AUDITOR, {"person": MAYA, "until": early}),
        (ETHAN, {"task": "INC-1000"}),
        (MAYA, {}),
        (OTHER, {}),
    ]
    for who, filters in cases:
        times = []
        for _ in range(5):
            response = stack.get(who, "/v1/audit", **filters)
            times.append(response.elapsed.total_seconds())
        found = len(ok(response)["items"])
        print(f"{statistics.median(times) * 1000:>6.0f} ms  {who} {filters}: {found} found")


def read_all(stack: Stack, path: str, stop: threading.Event) -> None:
    with stack.http.stream("GET", path, headers=stack.auth(AUDITOR), timeout=None) as response:
        assert response.status_code == 200
        for _ in response.iter_raw():
            if stop.is_set():
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as scratch,
        workload.protem(Path(scratch, "protem"), postgres=options.postgres) as stack,
    ):
        workload.add_agents(stack)
        calls = workload.calls_for(workload.make_grants(stack, 100))
        workload.check_verdicts(stack, calls)
        early = datetime.now(UTC).isoformat()
        in_process(stack, partial(fill, size=options.records))
        size = stack.sql("SELECT seq FROM head")[0][0]
        eventually(
            lambda: len(stack.sql("SELECT 1 FROM ledger_blocks")) == size // blocks.SIZE, 600
        )
        print(f"{size:,} records")
        in_process(stack, index_cost)
        searches(stack, early)
        in_process(stack, partial(charts, token=stack.tokens[AUDITOR]))

        paths = ["/v1/audit/export", "/v1/audit/export?format=csv", "/v1/audit/verify"]
        for path in paths:
            start = time.perf_counter()
            read_all(stack, path, threading.Event())
            print(f"{size / (time.perf_counter() - start):>9,.0f} records a second  {path}")
        start = time.perf_counter()
        assert stack.cli("audit", "verify", who=AUDITOR, timeout=None).returncode == 0
        print(
            f"{size / (time.perf_counter() - start):>9,.0f} records a second  protem audit verify"
        )

        load = workload.load_on(stack, calls)
        for path in paths:
            alone = load.run(options.seconds)
            stop = threading.Event()
            reader = threading.Thread(target=read_all, args=(stack, path, stop))
            reader.start()
            beside = load.run(options.seconds)
            lasted = reader.is_alive()
            stop.set()
            reader.join()
            print(
                f"/authz keeps {beside.rate / alone.rate:.0%} of {alone.rate:,.0f}/s, "
                f"p99 {beside.p99_ms:.0f} ms, beside {path}{'' if lasted else ' (it ended early)'}"
            )


if __name__ == "__main__":
    main()
