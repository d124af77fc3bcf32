"""`/authz` beside OPA, in alternating rounds under the same wrk."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from bench import workload
from bench.opa import opa
from bench.wrk import Load, Round
from tests.support.stack import Stack

_CONNECTIONS = 64


def fsync_ms(folder: Path) -> float:
    times = []
    with (folder / "fsync").open("wb", buffering=0) as file:
        for _ in range(300):
            file.write(bytes(4096))
            start = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def checked_round(stack: Stack, load: Load, seconds: int, connections: int = _CONNECTIONS) -> Round:
    """One in ten must be refused, and the ledger must grow by the number of answers."""
    before = stack.sql("SELECT seq FROM head")[0][0]
    result = load.run(seconds, connections)
    time.sleep(0.3)
    grew = stack.sql("SELECT seq FROM head")[0][0] - before
    # The calls that were under way when wrk stopped are recorded, and not counted by it.
    assert 0 <= grew - result.answers <= connections, (grew, result)
    assert abs(result.refused / result.answers - 0.1) < (0.002 if grew > 20_000 else 0.04), result
    return result


def report(name: str, rounds: list[Round]) -> float:
    rates = [r.rate for r in rounds]
    p50, p99 = (statistics.median(getattr(r, p) for r in rounds) for p in ("p50_ms", "p99_ms"))
    print(
        f"{name:<28}{statistics.median(rates):>8,.0f}/s ({min(rates):,.0f} to {max(rates):,.0f})"
        f"   p50 {p50:.2f} ms   p99 {p99:.2f} ms",
        flush=True,
    )
    return statistics.median(rates)


def first_uses(stack: Stack, calls: list[workload.Call]) -> list[float]:
    """Each grant's first call, one at a time. It waits for the workflow's answer."""
    times = []
    for call in {call.task: call for call in calls if call.allowed}.values():
        start = time.perf_counter()
        assert stack.http.post("/authz", headers=call.headers(stack)).status_code == 200
        times.append((time.perf_counter() - start) * 1000)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--always", action="store_true", help="PROTEM_WORKFLOW_QUERY=always")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()
    query = "always" if options.always else None

    with (
        tempfile.TemporaryDirectory() as scratch,
        workload.protem(
            Path(scratch, "protem"), postgres=options.postgres, workflow_query=query
        ) as stack,
    ):
        print(f"fsync of 4 KiB: {fsync_ms(stack.folder):.3f} ms")
        workload.add_agents(stack)
        grants = workload.make_grants(stack)
        calls = workload.calls_for(grants)
        first = statistics.quantiles(first_uses(stack, calls), n=100)
        print(f"A grant's first use: p50 {first[49]:.1f} ms, p99 {first[98]:.1f} ms")
        workload.check_verdicts(stack, calls[:1000] if options.always else calls)
        ours = workload.load_on(stack, calls)
        with opa(Path(scratch), stack.tokens, grants, calls) as theirs:
            for connections, count in ((_CONNECTIONS, options.rounds), (1, 3)):
                pairs = [
                    (
                        checked_round(stack, ours, options.seconds, connections),
                        theirs.run(options.seconds, connections),
                    )
                    for _ in range(count)
                ]
                rate = report(f"Protem, connections: {connections}", [pair[0] for pair in pairs])
                peer = report(f"OPA, connections: {connections}", [pair[1] for pair in pairs])
                print(f"Protem / OPA: {rate / peer:.2f}")


if __name__ == "__main__":
    main()
