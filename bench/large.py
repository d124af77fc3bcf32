"""A new store beside one with 100,000 delegations, 5 million records and 10,000 people."""

import argparse
import asyncio
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import features, history, workload
from bench.authz import checked_round, report
from bench.memory import resident_mib, sampling
from bench.wrk import Load, finish
from protem.settings import Settings
from tests.support.api import ok
from tests.support.cast import AUDITOR
from tests.support.stack import Stack

PARTS = ("features", "ledger", "authz")


def fill(up: Stack, delegations: int) -> None:
    ok(up.apply(history.add_people(up.organisation())))
    settings = Settings.load(
        data_dir=up.data_dir, database_url=up.database_url, port=up.env["PROTEM_PORT"]
    )
    asyncio.run(history.fill(settings, delegations))


def compare_features(new: Stack, large: Stack) -> None:
    on_new, on_large = features.measure(new), features.measure(large)
    print(f"{'Median, ms':<40}{'new':>8}{'large':>8}")
    for name, milliseconds in on_new.items():
        print(f"{name:<40}{milliseconds:>8.1f}{on_large[name]:>8.1f}", flush=True)


def verify(up: Stack) -> None:
    answer = up.http.get("/v1/audit/verify", headers=up.auth(AUDITOR), timeout=3600)
    assert ok(answer)["ok"]


def export(up: Stack, format: str, seconds: float = 3600) -> None:
    path, give_up = f"/v1/audit/export?format={format}", time.monotonic() + seconds
    with up.http.stream("GET", path, headers=up.auth(AUDITOR)) as answer:
        for _ in answer.raise_for_status().iter_raw():
            if time.monotonic() > give_up:
                return


def read_whole_ledger(up: Stack) -> None:
    def by_the_cli() -> None:
        done = up.cli("audit", "verify", who=AUDITOR, timeout=3600)
        assert done.returncode == 0, done.stderr

    size = up.sql("SELECT seq FROM head")[0][0]
    for name, read in (
        ("Verify on the server", lambda: verify(up)),
        ("Export as JSON Lines", lambda: export(up, "jsonl")),
        ("Export as CSV", lambda: export(up, "csv")),
        ("protem audit verify", by_the_cli),
    ):
        start = time.monotonic()
        with sampling(lambda: resident_mib(up), 0.5) as memory:
            read()
        print(
            f"{name}: {size:,} records in {time.monotonic() - start:.1f} s; "
            f"the server had {memory[0]:.0f} MiB before and {max(memory):.0f} at most",
            flush=True,
        )


def loaded(up: Stack) -> Load:
    calls = workload.calls_for(workload.make_grants(up))
    workload.check_verdicts(up, calls)
    return workload.load_on(up, calls)


def revoke_under_load(up: Stack, load: Load) -> None:
    spare, taken = workload.make_grants(up, 200), []
    wrk = load.start(15)
    time.sleep(1)
    for d in spare:
        start = time.perf_counter()
        ok(up.revoke(d))
        taken.append((time.perf_counter() - start) * 1000)
        time.sleep(0.03)
    assert wrk.poll() is None, "the load ended before the revokes did"
    cuts = statistics.quantiles(taken, n=100)
    print(
        f"Revoke at {finish(wrk).rate:,.0f} calls/s: p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms"
    )


def compare_authz(new: Stack, large: Stack) -> None:
    on_new, on_large = loaded(new), loaded(large)
    pairs = [(checked_round(new, on_new, 4), checked_round(large, on_large, 4)) for _ in range(5)]
    new_rate = report("/authz, new store", [pair[0] for pair in pairs])
    rate = report("/authz, large store", [pair[1] for pair in pairs])
    print(f"Large / new: {rate / new_rate:.2f}")
    revoke_under_load(large, on_large)
    with ThreadPoolExecutor(1) as thread:
        for name, read in (
            ("export", lambda: export(large, "jsonl", 12)),
            ("verify", lambda: verify(large)),
        ):
            reading = thread.submit(read)
            beside = report(f"/authz during {name}", [checked_round(large, on_large, 8)])
            assert not reading.done(), f"the {name} ended before the load did"
            print(f"  of its rate without: {beside / rate:.2f}")
            reading.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delegations", type=int, default=100_000)
    parser.add_argument("--only", choices=PARTS, action="append")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--postgres", action="store_true")
    where.add_argument("--keep", type=Path, help="A folder to keep the large store in, for reuse.")
    options = parser.parse_args()
    parts = options.only or PARTS

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch, "large")
        is_filled = (folder / "data").exists()
        with (
            workload.protem(Path(scratch, "new"), postgres=options.postgres) as new,
            workload.protem(folder, postgres=options.postgres) as large,
        ):
            workload.add_agents(new)
            workload.add_agents(large)
            if not is_filled:
                fill(large, options.delegations)
            if "features" in parts:
                compare_features(new, large)
            if "ledger" in parts:
                read_whole_ledger(large)
            if "authz" in parts:
                compare_authz(new, large)


if __name__ == "__main__":
    main()
