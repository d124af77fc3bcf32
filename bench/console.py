"""How long the console's pages take with 100,000 delegations, 500 pending and 10,000 people."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from bench import workload
from protem.store import schema
from tests.support.api import ok
from tests.support.cast import AUDITOR, ETHAN, MAYA, OUTSIDER
from tests.support.sessions import Visitor
from tests.support.stack import Stack


def add_people(stack: Stack, count: int) -> None:
    """All are approvers of another scenario, the worst case for saying who may approve."""
    file = stack.organisation()
    scopes = ["org:agents:approve", "security:review"]
    file["people"] |= {f"a{n}@northstar.example": {"scopes": scopes} for n in range(count)}
    ok(stack.apply(file))


def add_history(stack: Stack, count: int) -> None:
    """Copies of one real revoked grant, at places before the ledger's first."""
    d = stack.grant("INC-old")
    ok(stack.revoke(d))
    differs = {
        "ordinal": "-n",
        "changed_seq": "-n",
        "id": "'dlg-old-' || n",
        "vc_jti": "'urn:old:' || n",
        "actor": f"'bench-agent-' || (n % {len(workload.AGENTS)})",
        "task": "'INC-old-' || n",
    } | dict.fromkeys(("status_slot", "match_key", "behind_since"), "NULL")
    columns = [column.name for column in schema.delegations.c]
    numbers = f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"
    stack.sql(
        f"{numbers} INSERT INTO delegations ({', '.join(columns)}) "
        f"SELECT {', '.join(differs.get(name, name) for name in columns)} "
        f"FROM s, delegations WHERE id = '{d['id']}'"
    )
    stack.sql(f"{numbers} INSERT INTO uses SELECT -n, 0, NULL FROM s")
    if stack.database_url:
        stack.sql("ANALYZE")


def add_pending(stack: Stack, count: int) -> list[dict[str, Any]]:
    resource = f"{workload.SERVICE}:/deployments/"
    return [
        stack.pending(
            f"INC-{n}",
            workload.AGENTS[n % len(workload.AGENTS)],
            resource=resource + ("*" if n % 4 == 0 else f"web-{n}"),
        )
        for n in range(count)
    ]


def report(stack: Stack, id: str) -> None:
    lists = ["", "?show=pending", "?show=history", "?q=bench-agent-7", f"/{id}"]
    paths = [*(f"/approvals{rest}" for rest in lists), "/egress", "/simulate?tab=live", "/audit"]
    people = (MAYA, ETHAN, AUDITOR, OUTSIDER)
    print(f"{'median of 9, in ms':32}", *(f"{who.partition('@')[0]:>11}" for who in people))
    for path in paths:
        print(f"{path:32}", *(f"{median_ms(stack, who, path):11.0f}" for who in people))


def median_ms(stack: Stack, who: str, path: str) -> float:
    with Visitor(stack.url) as visitor:
        visitor.sign_in(stack.tokens[who])
        took = []
        for _ in range(9):
            start = time.perf_counter()
            assert visitor.get(path).status_code in (200, 403, 404)
            took.append(time.perf_counter() - start)
    return 1000 * statistics.median(took)


def fill(stack: Stack) -> list[dict[str, Any]]:
    workload.add_agents(stack)
    add_people(stack, 10_000)
    add_history(stack, 100_000)
    workload.make_grants(stack, 50)
    return add_pending(stack, 500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    postgres = parser.parse_args().postgres
    with (
        tempfile.TemporaryDirectory() as folder,
        workload.protem(Path(folder), postgres=postgres) as stack,
    ):
        report(stack, fill(stack)[0]["id"])


if __name__ == "__main__":
    main()
