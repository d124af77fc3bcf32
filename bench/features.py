"""Each feature through each interface, one call at a time. Every answer is checked."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from bench.workload import AGENTS, SERVICE, wait_for_workflows
from protem import Client, SigningKey, sample
from protem.local.initialise import sample_url_of
from protem.sample.runbook_tool import RunbookContext, read_runbook
from tests.mcp import clients as mcp
from tests.support.api import new_task, ok
from tests.support.cast import (
    ADMIN,
    AUDITOR,
    ETHAN,
    LOGS,
    MAYA,
    OPERATOR,
    OUTSIDER,
    RESTART,
    RUNBOOK,
    TRIAGE,
)
from tests.support.sessions import Visitor
from tests.support.stack import Stack

SCALE = {"action": "deployment:scale", "resource": "scale_deployment:/deployments/web"}


class Timings(dict[str, float]):
    """The median of each, in milliseconds."""

    def time(
        self,
        name: str,
        act: Callable[..., Any],
        given: Callable[[], Any] | None = None,
        times: int = 15,
    ) -> None:
        """What `given` makes, untimed, is passed to `act`."""
        taken = []
        for _ in range(times):
            arguments = [given()] if given else []
            start = time.perf_counter()
            result = act(*arguments)
            taken.append((time.perf_counter() - start) * 1000)
            assert getattr(result, "status_code", 200) < 300, (name, result.text)
            assert getattr(result, "returncode", 0) == 0, (name, result.stderr)
        self[name] = statistics.median(taken)

    def add_slowest(self, name: str, each: "Timings") -> None:
        worst = max(each, key=each.__getitem__)
        print(f"  {name}: {worst}", file=sys.stderr)
        self[name] = each[worst]


def measure(api: Stack) -> Timings:
    timings = Timings()
    for part in (_changes, _enforcing_points, _lists, _audit, _pages, _commands):
        part(api, timings)
        ok(api.post(OPERATOR, "/v1/revocation/cascade", task="BENCH"))
        wait_for_workflows(api)
    return timings


def _request(api: Stack) -> Any:
    return api.pending("BENCH", resource=f"deployments-api:/deployments/{new_task()}")


def _changes(api: Stack, timings: Timings) -> None:
    def grant() -> Any:
        return ok(api.approve(_request(api)), 200)

    def twenty() -> None:
        for _ in range(20):
            grant()

    def edited() -> Any:
        file = api.organisation()
        file["people"][OUTSIDER]["displayName"] = new_task()
        return file

    def cascade(_: None) -> None:
        assert ok(api.post(OPERATOR, "/v1/revocation/cascade", task="BENCH"))["revoked"] >= 20

    timings.time("HTTP request", partial(_request, api))
    timings.time("HTTP approve, until live", api.approve, partial(_request, api))
    timings.time("HTTP deny", api.deny, partial(_request, api))
    timings.time("HTTP revoke", api.revoke, grant)
    timings.time("HTTP cascade of 20", cascade, twenty, times=3)
    timings.time("HTTP apply", api.apply, edited, times=3)
    call = {"actor": TRIAGE, "task": "BENCH", **RESTART}
    timings.time("HTTP simulate", lambda: api.post(MAYA, "/v1/simulate", **call))


def _enforcing_points(api: Stack, timings: Timings) -> None:
    runbook = api.grant("BENCH", **RUNBOOK)
    api.grant("BENCH"), api.grant("BENCH", **SCALE)
    task = {"X-Palonexus-Task": "BENCH"}
    forwarded = task | {"X-Forwarded-Method": "POST", "X-Forwarded-Uri": "/deployments/web/restart"}
    scale = "/proxy/scale_deployment/deployments/web/scale"
    timings.time("HTTP /authz", lambda: api.authz("BENCH"))
    timings.time(
        "HTTP /authz/forward",
        lambda: api.send(TRIAGE, "GET", "/authz/forward/deployments-api", forwarded),
    )
    timings.time("Proxy", lambda: api.send(TRIAGE, "POST", scale, task, json={"replicas": 3}))
    timings.time(
        "MCP tool", lambda: mcp.call(api, "BENCH", "get_ticket", {"id": "T-1"})["structuredContent"]
    )
    with Client(api.url, api.tokens[TRIAGE]) as client:
        work = client.task("BENCH")
        timings.time("SDK check", lambda: work.check(**RESTART).require())
        timings.time("SDK authorize", lambda: work.authorize(**RESTART).require())
        timings.time(
            "SDK request",
            lambda: work.request_delegation(
                LOGS["action"], f"logs-api:/{new_task()}", reason="why"
            ),
        )
        state = {"active_ticket_id": "BENCH", "task": "BENCH", "ticketSource": "incy"}
        context = RunbookContext(
            SigningKey.load(sample.agent_key_file(api.data_dir, TRIAGE)),
            {runbook["resource"]: client.credential(runbook["id"])},
            state | {"scope_in_use": "runbook:read"},
        )
        url = f"{sample_url_of(api.data_dir)}/runbooks-api"
        timings.time("Gate, both steps", lambda: read_runbook(context, "db-failover", url))


def _slowest(api: Stack, timings: Timings, name: str, path: str, *asked: dict[str, str]) -> None:
    """The slowest of several filters, as each kind of viewer."""
    each = Timings()
    for who in (TRIAGE, ETHAN, MAYA, AUDITOR, OUTSIDER):
        for filters in asked:
            each.time(f"{who} {filters}", partial(api.get, who, path, **filters), times=3)
    timings.add_slowest(name, each)


def _lists(api: Stack, timings: Timings) -> None:
    timings.time("HTTP list", lambda: api.get(MAYA, "/v1/delegations"))
    filters = [{}, {"status": "pending"}, {"status": "denied"}, {"endReason": "used_up"}]
    filters += [{"task": "OLD-7"}, {"approver": MAYA}, {"onBehalfOf": ETHAN, "status": "approved"}]
    filters += [{"resource": "deployments-api:/none"}, {"service": "runbooks-api"}]
    _slowest(api, timings, "HTTP list, slowest filter", "/v1/delegations", *filters)
    timings.time("HTTP held requests", lambda: api.get(MAYA, "/v1/egress/requests"))
    timings.time("HTTP status list", lambda: api.http.get("/status/0"))
    timings.time("HTTP metrics", lambda: api.get(OPERATOR, "/metrics"))


def _audit(api: Stack, timings: Timings) -> None:
    d = api.grant("BENCH")
    timings.time("HTTP audit search", lambda: api.get(AUDITOR, "/v1/audit", task="OLD-7"))
    filters = [{}, {"task": "OLD-7"}, {"person": MAYA}, {"actor": "agent-11"}, {"allow": "false"}]
    filters += [
        {"event": "restored"},
        {"resource": "deployments-api:/none"},
        {"until": "2020-01-01"},
    ]
    filters += [{"actor": TRIAGE, "event": "denied"}, {"delegationId": d["id"]}]
    # Each half is common, and no record has both.
    filters += [{"allow": "true", "reason": "pending"}]
    _slowest(api, timings, "HTTP audit search, slowest filter", "/v1/audit", *filters)
    timings.time("HTTP evidence", lambda: api.get(MAYA, f"/v1/delegations/{d['id']}/evidence"))
    timings.time("HTTP checkpoint", lambda: api.get(AUDITOR, "/v1/audit/checkpoint"))


def _pages(api: Stack, timings: Timings) -> None:
    """With 500 requests waiting, as the slowest kind of viewer."""
    waiting = [
        api.pending(
            "BENCH", AGENTS[n % 100], resource=f"{SERVICE}:/deployments/{n}" + "/*" * (n % 4 == 0)
        )
        for n in range(500)
    ]
    wait_for_workflows(api)
    pages = {
        "/approvals": ["", "?show=pending", "?show=history", f"?q={AGENTS[7]}"],
        "/approvals/{id}": [""],
        "/egress": [""],
        "/simulate": ["", "?tab=live"],
        "/audit": ["", f"?actor={TRIAGE}&allow=false", "?task=OLD-7"],
    }
    for page, queries in pages.items():
        each = Timings()
        for who in (MAYA, AUDITOR) if page == "/simulate" else (MAYA, ETHAN, AUDITOR):
            with Visitor(api.url) as browser:
                browser.sign_in(api.tokens[who])
                for query in queries:
                    get = partial(browser.get, page.format(id=waiting[0]["id"]) + query)
                    each.time(f"{who} {query}", get, times=5)
        timings.add_slowest(f"Page {page}", each)


def _commands(api: Stack, timings: Timings) -> None:
    def on_a_request(command: str) -> None:
        def run(d: Any) -> Any:
            return api.cli(command, d["id"], who=MAYA)

        timings.time(f"protem {command}", run, partial(_request, api), times=3)

    python = partial(subprocess.run, [sys.executable, "-c", "import protem"])
    timings.time("import protem", python, times=7)
    timings.time("protem --help", partial(api.cli, "--help"), times=7)
    for command in ("show", "approve", "deny", "revoke"):
        on_a_request(command)
    file = api.folder / "organisation.yaml"
    file.write_text(api.cli("organisation").stdout)
    timings.time("protem apply --dry-run", partial(api.cli, "apply", file, "--dry-run"), times=3)
    for who, command in (
        (MAYA, "list"),
        (AUDITOR, "audit"),
        (ADMIN, "token list"),
        (ADMIN, "agent list"),
    ):
        timings.time(f"protem {command}", partial(api.cli, *command.split(), who=who), times=3)
