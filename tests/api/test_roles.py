"""Each route refuses each role that should not have it."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from protem.credentials.keys import SigningKey
from tests.support.api import new_task, ok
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
    RESTART,
    RUNBOOK,
    SPONSOR2,
    TRIAGE,
)
from tests.support.waiting import eventually

GATE = "service:runbooks-api"
AGENTS = {TRIAGE, BROKER, OTHER}
EVERYONE = {*AGENTS, ETHAN, MAYA, AUDITOR, OPERATOR, OUTSIDER, ADMIN, GATE}
OVERSEERS = {AUDITOR, OPERATOR}
CONCERNED = {TRIAGE, BROKER, ETHAN, MAYA, *OVERSEERS}
PUBLIC = {"GET /.well-known/did.json", "GET /status/{list}", "GET /healthz", "GET /readyz"}

CALL = {"actor": TRIAGE, "task": "INC-1", **LOGS}
SEEN = {"method": "GET", "path": "/runbooks/db-failover", "digest": "0" * 64}
FORWARDED = {"X-Forwarded-Method": "GET", "X-Forwarded-Uri": "/logs/web"}
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def route(name, may, path=None, **options):
    """`<pending>`, `<live>`, `<held>` and `<token>` in a path or body stand for a fresh one."""
    return pytest.param(name, may, path or name.split()[1], options, id=name)


ROUTES = [
    route("POST /authz", {TRIAGE}),
    route("POST /authz/forward/{service}", {TRIAGE}, "/authz/forward/logs-api", headers=FORWARDED),
    route("POST /proxy/{service}/{path}", {TRIAGE}, "/proxy/access-broker/invoke", json={}),
    route("POST /mcp/{service}", {TRIAGE}, "/mcp/tickets-mcp", json=LIST_TOOLS),
    route(
        "POST /v1/delegations/request",
        {TRIAGE, BROKER},
        json={"actorName": TRIAGE, "task": "INC-1", "reason": "why", **RESTART},
    ),
    route("GET /v1/delegations", EVERYONE),
    route("GET /v1/delegations/check", CONCERNED - {MAYA}, params=CALL),
    route("GET /v1/delegations/{id}", CONCERNED, "/v1/delegations/<pending>"),
    route("POST /v1/delegations/{id}/approve", {MAYA}, "/v1/delegations/<pending>/approve"),
    route("POST /v1/delegations/{id}/deny", {MAYA}, "/v1/delegations/<pending>/deny"),
    route("GET /v1/delegations/{id}/vc", {TRIAGE, BROKER}, "/v1/delegations/<live>/vc"),
    route("GET /v1/delegations/{id}/evidence", CONCERNED, "/v1/delegations/<live>/evidence"),
    route("POST /v1/revoke", {TRIAGE, ETHAN, MAYA, OPERATOR}, json={"id": "<live>"}),
    route("POST /v1/revocation/cascade", {OPERATOR}, json={"actor": TRIAGE}),
    route("GET /v1/egress/requests", EVERYONE),
    route("GET /v1/egress/requests/{id}", CONCERNED, "/v1/egress/requests/<held>"),
    route("POST /v1/egress/requests/{id}/approve", {MAYA}, "/v1/egress/requests/<held>/approve"),
    route("POST /v1/egress/requests/{id}/deny", {MAYA}, "/v1/egress/requests/<held>/deny"),
    route("POST /v1/presentations/verify", {GATE}, json={"vc": "", "proof": "", "request": SEEN}),
    route("POST /v1/simulate", {MAYA, *OVERSEERS}, json=CALL),
    route("GET /v1/audit", EVERYONE),
    route("GET /v1/audit/verify", OVERSEERS),
    route("POST /v1/audit/verify", OVERSEERS, json={"checkpoint": "<checkpoint>"}),
    route("GET /v1/audit/checkpoint", OVERSEERS),
    route("GET /v1/audit/export", OVERSEERS),
    route("GET /metrics", OVERSEERS),
    route("GET /v1/whoami", EVERYONE),
    route("POST /v1/tokens", {ADMIN}, json={"name": MAYA}),
    route("GET /v1/tokens", {ADMIN}, params={"name": SPONSOR2}),
    route("DELETE /v1/tokens/{id}", {ADMIN}, "/v1/tokens/<token>"),
    route("POST /v1/links", {ADMIN}, json={"name": SPONSOR2}),
    route("GET /v1/agents", EVERYONE),
    route("PUT /v1/agents/{name}/key", {ADMIN}, "/v1/agents/<spare>/key", json={"did": "<did>"}),
    route("POST /v1/suspensions", {OPERATOR, ADMIN}, json={"name": "<spare>"}),
    route("DELETE /v1/suspensions/{name}", {OPERATOR, ADMIN}, "/v1/suspensions/<spare>"),
    route("GET /v1/organisation", {ADMIN, AUDITOR}),
    route("PUT /v1/organisation", {ADMIN}, content=b"version: 1"),
    route(
        "POST /v1/threads/lease",
        AGENTS,
        json={"graph": "g", "thread": "t", "holder": "h", "seconds": 0},
    ),
    route("GET /v1/threads/due", AGENTS, params={"graph": "g"}),
    route("POST /v1/calls/claim", {TRIAGE}, json=CALL | {"callId": "<task>"}),
    route("GET /v1/services/{id}", {TRIAGE, OTHER}, "/v1/services/runbooks-api"),
]


@pytest.fixture
def fresh(up, task):
    def held():
        headers = {"X-Palonexus-Task": task}
        path = "/proxy/scale_deployment/deployments/web/scale"
        thread.submit(up.send, TRIAGE, "POST", path, headers, json={"replicas": 2})
        return eventually(lambda: ok(up.get(MAYA, "/v1/egress/requests", task=task))["items"])[0]

    def spare():
        file = up.organisation()
        file["agents"][task] = {"owner": ETHAN}
        ok(up.apply(file))
        return task

    with ThreadPoolExecutor(1) as thread:
        yield {
            "pending": lambda: up.pending(task)["id"],
            "live": lambda: up.grant(task, **RUNBOOK)["id"],
            "held": lambda: held()["id"],
            "token": lambda: ok(up.post(ADMIN, "/v1/tokens", name=SPONSOR2))["id"],
            "checkpoint": lambda: ok(up.get(AUDITOR, "/v1/audit/checkpoint"))["checkpoint"],
            "did": lambda: SigningKey.generate().did,
            "task": new_task,
            "spare": spare,
        }
        ok(up.post(TRIAGE, "/v1/revocation/cascade", task=task))


@pytest.mark.parametrize(("name", "may", "path", "options"), ROUTES)
def test_a_route_is_refused_to_everyone_else(up, task, fresh, name, may, path, options):
    def filled(value):
        if isinstance(value, dict):
            return {key: filled(member) for key, member in value.items()}
        return re.sub(r"<(\w+)>", lambda m: fresh[m[1]](), value) if type(value) is str else value

    path, options = filled(path), filled(options)
    headers = up.authz_headers(task, actor=None, **LOGS) | options.pop("headers", {})
    headers["Accept"] = "application/json, text/event-stream"
    del headers["Authorization"]

    def send(authorization):
        return up.http.request(name.split()[0], path, headers=headers | authorization, **options)

    for authorization in ({}, {"Authorization": "Bearer ptm_unknown"}):
        assert send(authorization).status_code == 401
    refusals = {who: send(up.auth(who)) for who in EVERYONE - may}
    assert {
        who: r.status_code for who, r in refusals.items() if r.status_code not in (403, 404)
    } == {}
    # Those who may are not stopped in the same way, so the refusals were about the caller.
    codes = {answer.json()["error"]["code"] for answer in refusals.values()} | {"unauthenticated"}
    for who in sorted(may):
        answer = send(up.auth(who))
        assert answer.status_code < 500, answer.text
        assert not any(f'"code": "{code}"' in answer.text[:80] for code in codes), (
            who,
            answer.text,
        )


def test_no_route_is_left_out(up):
    paths = ok(up.http.get("/openapi.json"))["paths"]
    served = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert served == PUBLIC | {case.id for case in ROUTES}
    page = up.http.get("/docs").text
    for path, operations in paths.items():
        assert f"<code>{path}</code>" in page
        assert all(operation["description"] for operation in operations.values())
