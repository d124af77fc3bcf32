"""The calls that Protem and OPA are both asked: 1,000 live grants, nine in ten calls allowed."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.wrk import Load, raw_request
from protem.local.temporal_server import EmbeddedTemporal
from tests.support.api import Api, ok
from tests.support.cast import ETHAN
from tests.support.postgres import Postgres
from tests.support.programs import need
from tests.support.stack import Cluster, Stack, Up
from tests.support.waiting import eventually

SERVICE, ACTION = "deployments-api", "deployment:restart"
AGENTS = [f"bench-agent-{n}" for n in range(100)]


@dataclass(frozen=True)
class Call:
    actor: str
    task: str
    resource: str
    allowed: bool

    def headers(self, api: Api) -> dict[str, str]:
        return api.auth(self.actor) | {
            "X-Palonexus-Actor": self.actor,
            "X-Palonexus-On-Behalf-Of": ETHAN,
            "X-Palonexus-Task": self.task,
            "X-Palonexus-Service": SERVICE,
            "X-Palonexus-Target-Kind": "tool",
            "X-Palonexus-Action": ACTION,
            "X-Palonexus-Resource": self.resource,
        }


@contextmanager
def protem(folder: Path, *, postgres: bool = False, **settings: object) -> Iterator[Stack]:
    """`protem up`, or `serve` and `worker` on PostgreSQL. Settings are the defaults."""
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        if postgres:
            url = stack.enter_context(Postgres(folder)).create_database()
            temporal = EmbeddedTemporal(Path(need("temporal")), folder, port=0, ui_port=None)
            server: Stack = Cluster(
                folder, stack.enter_context(temporal), database_url=url, **settings
            )
        else:
            server = Up(folder, **settings)
        stack.enter_context(server)
        if isinstance(server, Cluster):
            server.serve_upstreams()
        yield server


def add_agents(api: Api) -> None:
    """Enough of them that no token reaches the default rate limit."""
    file = api.organisation()
    file["agents"] |= {name: {"owner": ETHAN, "services": [SERVICE]} for name in AGENTS}
    ok(api.apply(file))
    for name in AGENTS:
        api.issue_token(name)


def make_grants(api: Api, count: int = 1000) -> list[dict[str, Any]]:
    """Asked for and approved through the API. Every fourth is a glob."""
    batch = time.time_ns()

    def grant(n: int) -> dict[str, Any]:
        resource = f"{SERVICE}:/deployments/" + ("*" if n % 4 == 0 else f"web-{n}")
        agent, task = AGENTS[n % len(AGENTS)], f"INC-{batch}-{n}"
        made: dict[str, Any] = api.grant(task, agent, resource=resource, ttlSeconds=3600)
        assert made["status"] == "approved", made
        return made

    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(grant, range(count)))


def wait_for_workflows(stack: Stack) -> None:
    eventually(lambda: not stack.sql("SELECT 1 FROM delegations WHERE behind_since > 0"), 600)


def calls_for(grants: list[dict[str, Any]]) -> list[Call]:
    """Ten for each grant, shuffled. The tenth names a resource that the grant does not cover."""
    calls = [
        Call(d["actorName"], d["task"], d["resource"].replace("*", f"api-{n}"), True)
        if n
        else Call(d["actorName"], d["task"], f"{SERVICE}:/clusters/{d['id']}", False)
        for d in grants
        for n in range(10)
    ]
    random.Random(1).shuffle(calls)
    return calls


def load_on(stack: Stack, calls: list[Call]) -> Load:
    requests = [raw_request("/authz", call.headers(stack)) for call in calls]
    return Load(stack.url, requests, stack.folder / "requests")


def check_verdicts(api: Api, calls: list[Call]) -> None:
    def status(call: Call) -> int:
        return int(api.http.post("/authz", headers=call.headers(api)).status_code)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(status, calls)) == [200 if c.allowed else 401 for c in calls]
