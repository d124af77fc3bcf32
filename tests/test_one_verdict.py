"""One set of scenarios gets the same verdicts from every surface, on both databases.

Three services declare the same action, and differ only in where they are enforced.
"""

from dataclasses import dataclass, field

import pytest

from protem.domain.arguments import digest
from protem.sdk.client import Client
from tests.conftest import _left_clean
from tests.mcp.clients import post, reply, tool_call
from tests.support.api import new_task, ok
from tests.support.cast import ETHAN, MAYA, OPERATOR, OTHER, SRE, TRIAGE
from tests.support.stack import Cluster
from tests.support.waiting import eventually

SERVICES = ("by-caller", "by-proxy", "by-mcp")
ACTION = "close_ticket"
ARGUMENTS = {"id": "7", "replicas": 3}
ALLOW = ("allow", None)


def ask(reason):
    return ("needs approval", reason)


def refuse(reason):
    return ("refuse", reason)


def verdict_of(allow, needs_approval, reason):
    return ALLOW if allow else ask(reason) if needs_approval else refuse(reason)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def _protem(request, tmp_path_factory, temporal):
    settings = {"mcp_hold_seconds": 0, "egress_approval_timeout": 0.01}
    if request.param == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").create_database()
    with Cluster(tmp_path_factory.mktemp("one-verdict"), temporal, **settings) as cluster:
        cluster.serve_upstreams()
        file = cluster.organisation()
        services = file["services"]
        action = {"scope": "deployments:write", "scenario": "devops-incident"}
        route = {"method": "POST", "path": "/deployments/web/scale", "resource": f"/tools/{ACTION}"}
        routed = {"actions": {ACTION: action | {"routes": [route]}}}
        services["by-caller"] = services["deployments-api"] | routed
        services["by-proxy"] = services["scale_deployment"] | routed
        services["by-mcp"] = services["tickets-mcp"] | {"actions": {ACTION: action}}
        file["agents"][TRIAGE]["services"] += SERVICES
        ok(cluster.apply(file))
        yield cluster


@pytest.fixture
def protem(_protem):
    yield from _left_clean(_protem)


@dataclass
class Attempt:
    """One call to one service, and the ways to ask about it."""

    api: Cluster
    service: str
    task: str = field(default_factory=new_task)
    who: str = TRIAGE
    subject: str = ETHAN
    action: str = ACTION

    @property
    def named(self):
        return {"action": self.action, "resource": f"{self.service}:/tools/{self.action}"}

    @property
    def headers(self):
        return {"X-Palonexus-Task": self.task, "X-Palonexus-On-Behalf-Of": self.subject}

    @property
    def path(self):
        return "/deployments/web/scale" if self.action == ACTION else f"/{self.action}"

    def pending(self, **terms):
        return self.api.pending(self.task, **self.named | terms)

    def grant(self, task=None, **terms):
        return self.api.grant(task or self.task, **self.named | terms)

    def simulator(self):
        call = {"actor": self.who, "task": self.task, "onBehalfOf": self.subject, **self.named}
        said = ok(self.api.post(OPERATOR, "/v1/simulate", **call, arguments=ARGUMENTS))
        return verdict_of(said["allow"], said["needsApproval"], said["reason"])

    def sdk(self):
        with Client(self.api.url, self.api.tokens[self.who]) as client:
            task = client.task(self.task, self.subject, self.who)
            said = task.check(**self.named, arguments=ARGUMENTS)
        return verdict_of(said.allow, said.needs_human_approval, said.reason)

    def authz(self):
        call = {"subject": self.subject, "digest": digest(ARGUMENTS), **self.named}
        return self._in_headers(self.api.authz(self.task, self.who, **call))

    def gateway(self):
        headers = self.headers | {"X-Forwarded-Method": "POST", "X-Forwarded-Uri": self.path}
        path = f"/authz/forward/{self.service}"
        return self._in_headers(self.api.send(self.who, "GET", path, headers))

    def proxy(self):
        before, path = len(self._decisions()), f"/proxy/{self.service}{self.path}"
        answer = self.api.send(self.who, "POST", path, self.headers, json=ARGUMENTS)
        held = "x-protem-delegation" in answer.headers
        return verdict_of(answer.is_success, held, self._decisions()[before].get("reason"))

    def mcp(self):
        before, message = len(self._decisions()), tool_call(self.action, ARGUMENTS)
        answer = post(self.api, self.task, message, self.service, self.who, self.headers)
        result = reply(answer)["result"]
        asked = result["_meta"]["protem/decision"].get("needsApproval")
        return verdict_of(not result["isError"], asked, self._decisions()[before].get("reason"))

    def _decisions(self):
        """The proxies answer a missing grant by asking for one. The ledger has the first reason."""
        return self.api.ledger(task=self.task, event="decision")

    def _in_headers(self, answer):
        asked = "x-palonexus-needs-approval" in answer.headers
        return verdict_of(answer.is_success, asked, answer.headers.get("x-palonexus-deny-reason"))

    def enforcers(self):
        return {
            "by-caller": [self.authz, self.gateway],
            "by-proxy": [self.proxy],
            "by-mcp": [self.mcp],
        }[self.service]


def verdicts(api, arrange):
    """By surface. Those that spend nothing and open nothing are asked first."""
    found = {}
    for service in SERVICES:
        attempt = Attempt(api, service)
        arrange(attempt)
        for surface in (attempt.simulator, attempt.sdk, *attempt.enforcers()):
            found[service, surface.__name__] = surface()
    assert len(found) == 10
    return found


def assert_all(found, expected):
    assert found == dict.fromkeys(found, expected)


def used_up(a):
    a.grant(maxUses=1)
    assert a.enforcers()[0]() == ALLOW


def expired(a):
    d = a.grant(ttlSeconds=1)
    eventually(lambda: a.api.show(d)["status"] == "expired")


SCENARIOS = {
    "nobody asked": (lambda a: None, ask("no_delegation")),
    "pending": (Attempt.pending, ask("pending")),
    "approved": (Attempt.grant, ALLOW),
    "approved by a pattern": (lambda a: a.grant(resource=f"{a.service}:/tools/*"), ALLOW),
    "denied": (lambda a: ok(a.api.deny(a.pending())), ask("denied")),
    "revoked": (lambda a: ok(a.api.revoke(a.grant())), ask("revoked")),
    "expired": (expired, ask("expired")),
    "used up": (used_up, ask("used_up")),
    "another task": (lambda a: a.grant(new_task()), ask("no_delegation")),
    "another resource": (lambda a: a.grant(resource=f"{a.service}:/x"), ask("no_delegation")),
    "another subject": (lambda a: (a.grant(), setattr(a, "subject", SRE)), ask("no_delegation")),
    "other arguments": (lambda a: a.grant(arguments={"id": "8"}), ask("arguments_differ")),
    "unlisted subject": (lambda a: setattr(a, "subject", MAYA), refuse("subject_not_allowed")),
    "unlisted agent": (lambda a: setattr(a, "who", OTHER), refuse("not_allowlisted")),
    "unknown action": (lambda a: setattr(a, "action", "get_ticket"), refuse("unknown_action")),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_surface_gives_the_same_verdict(protem, name):
    arrange, expected = SCENARIOS[name]
    assert_all(verdicts(protem, arrange), expected)


@pytest.mark.parametrize(
    ("scopes", "expected"),
    [
        (["deployments:write"], ALLOW),
        (["logs:read"], ask("no_delegation")),
        ([], refuse("outside_scenario_domain:devops-incident")),
    ],
)
def test_an_internal_service_follows_the_owners_scopes_everywhere(protem, scopes, expected):
    file = protem.organisation()
    file["people"][ETHAN]["scopes"] = scopes
    for service in SERVICES:
        file["services"][service]["dataClass"] = "internal"
    ok(protem.apply(file))
    assert_all(verdicts(protem, lambda a: None), expected)


def test_a_suspended_agent_is_refused_everywhere(protem):
    ok(protem.post(OPERATOR, "/v1/suspensions", name=TRIAGE))
    try:
        assert_all(verdicts(protem, lambda a: None), refuse("suspended"))
    finally:
        ok(protem.send(OPERATOR, "DELETE", f"/v1/suspensions/{TRIAGE}"))


def test_a_grant_bound_to_arguments_passes_wherever_they_are_seen(protem):
    found = verdicts(protem, lambda a: a.grant(arguments=dict(reversed(ARGUMENTS.items()))))
    assert found.pop(("by-caller", "gateway")) == ask("arguments_differ")
    assert_all(found, ALLOW)
