"""The simulator gives the real answer, and changes nothing."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from protem.domain.arguments import digest
from tests.support.api import ok, refusal
from tests.support.cast import (
    ADMIN,
    AUDITOR,
    ETHAN,
    LOGS,
    MAYA,
    OPERATOR,
    OTHER,
    OUTSIDER,
    RESTART,
    SRE,
    TRIAGE,
)
from tests.support.snippets import blocks
from tests.support.stack import Cluster

SCENARIO = "devops-incident"


def dry_run(api, task, who=OPERATOR, **call):
    body = {"actor": TRIAGE, "task": task, **RESTART, **call}
    return api.send(who, "POST", "/v1/simulate", json=body)


def preview(api, person, action, scenario=SCENARIO):
    return api.post(MAYA, "/v1/simulate", person=person, scenario=scenario, action=action)


def results(simulation):
    return {step["name"]: step["result"] for step in simulation["steps"]}


def failed_at(simulation):
    return [name for name, result in results(simulation).items() if result == "failed"]


def test_a_dry_run_agrees_with_authz_through_a_delegations_life(api, task):
    def reason():
        simulated = ok(dry_run(api, task, MAYA))
        real = api.authz(task)
        assert simulated["allow"] == (real.status_code == 200)
        assert simulated["reason"] == real.headers.get("x-palonexus-deny-reason")
        assert simulated["needsApproval"] == ("x-palonexus-needs-approval" in real.headers)
        assert failed_at(simulated) == ([] if simulated["allow"] else ["grant"])
        return simulated["reason"]

    assert reason() == "no_delegation"
    d = api.pending(task, maxUses=1)
    assert reason() == "pending"
    api.approve(d)
    api.show(d, wait=60)
    assert reason() is None
    assert reason() == "used_up"


def test_a_dry_run_spends_opens_and_records_nothing(api, task):
    d = api.grant(task, maxUses=1)
    before = api.ledger(task=task)
    for _ in range(3):
        allowed = ok(dry_run(api, task, callId=task))
        assert (allowed["allow"], allowed["delegationId"]) == (True, d["id"])
        assert set(results(allowed).values()) == {"passed"}
    scale = {"action": "deployment:scale", "resource": "scale_deployment:/deployments/web"}
    assert "would hold" in ok(dry_run(api, task, **scale))["message"]

    assert api.ledger(task=task) == before
    assert api.authz(task, call_id=task).status_code == 200
    assert failed_at(ok(dry_run(api, task, callId=task))) == ["call_id"]


@pytest.mark.parametrize(
    ("call", "step"),
    [
        ({"subject": OUTSIDER}, "subject"),
        ({"resource": "nowhere:/x"}, "service"),
        ({"who": OTHER}, "allowlist"),
        ({"action": "deployment:paint"}, "action"),
        ({"resource": "deployments-api:/deployments/%2e%2e/keys"}, "resource"),
    ],
)
def test_a_refusal_is_that_of_authz_and_ends_the_steps(up, task, call, step):
    real = up.authz(task, **call).headers["x-palonexus-deny-reason"]
    names = {"who": "actor", "subject": "onBehalfOf"}
    simulated = ok(dry_run(up, task, **{names.get(k, k): value for k, value in call.items()}))

    assert (simulated["allow"], simulated["reason"]) == (False, real)
    told = list(results(simulated).values())
    place = list(results(simulated)).index(step)
    assert told == ["passed"] * place + ["failed"] + ["skipped"] * (len(told) - place - 1)


def test_a_call_that_needs_no_grant_skips_those_steps(up, task):
    simulated = ok(dry_run(up, task, **LOGS))
    assert simulated["allow"]
    assert (results(simulated)["grant"], results(simulated)["workflow"]) == ("skipped", "skipped")


def test_each_enforcing_point_sees_what_it_really_would(up, task):
    up.grant(task, arguments={"replicas": 3})
    route = {"action": None, "resource": None, "service": "deployments-api", "method": "post"}

    def reason(**call):
        return ok(dry_run(up, task, **call))["reason"]

    assert reason(arguments={"replicas": 3}) is None
    assert reason(argsDigest=digest({"replicas": 3})) is None
    assert reason(arguments={"replicas": 300}) == "arguments_differ"
    at_gateway = route | {"path": "/deployments/web/restart", "arguments": {"replicas": 3}}
    assert reason(**at_gateway) == "arguments_differ"
    assert reason(via="proxy") == "wrong_enforcement_point"

    bad_path = results(ok(dry_run(up, task, **route, path="/deployments/../restart")))
    assert (bad_path["resource"], bad_path["action"]) == ("failed", "skipped")


@pytest.mark.parametrize(
    ("action", "resource", "via"),
    [
        ("runbooks:read", "runbooks-api:/runbooks/db-failover", "resource"),
        ("close_ticket", "tickets-mcp:/tools/close_ticket", "mcp"),
        ("deployment:scale", "scale_deployment:/deployments/web", "proxy"),
    ],
)
def test_a_call_is_run_where_its_service_is_enforced(up, task, action, resource, via):
    up.grant(task, action=action, resource=resource, arguments={})
    simulated = ok(dry_run(up, task, action=action, resource=resource))
    assert (simulated["via"], simulated["allow"]) == (via, True)


def test_a_grant_whose_workflow_cannot_answer_is_refused_as_by_authz(tmp_path, temporal, task):
    with Cluster(tmp_path, temporal) as cluster, ThreadPoolExecutor() as pool:
        cluster.grant(task)
        cluster.worker.kill()
        real = pool.submit(cluster.authz, task)
        simulated = ok(dry_run(cluster, task))
        assert simulated["reason"] == real.result().headers["x-palonexus-deny-reason"]
    assert (simulated["allow"], failed_at(simulated)) == (False, ["workflow"])


def test_an_approver_learns_nothing_of_delegations_that_they_may_not_see(up, task):
    assert refusal(dry_run(up, task, MAYA, onBehalfOf=SRE)) == (403, "may_not_see")
    assert ok(dry_run(up, task, AUDITOR, onBehalfOf=SRE))["reason"] == "no_delegation"


@pytest.mark.parametrize("who", [TRIAGE, ETHAN, ADMIN, OUTSIDER])
def test_it_is_for_approvers_operators_and_auditors(up, task, who):
    assert refusal(dry_run(up, task, who)) == (403, "may_not_simulate")


@pytest.mark.parametrize(
    ("person", "action", "reason"),
    [
        (MAYA.upper(), "approve", None),
        (AUDITOR, "approve", f"outside_scenario_domain:{SCENARIO}"),
        (OUTSIDER, "approve", "lacks_approve_scope"),
        (ETHAN, "request", None),
        (MAYA, "request", "subject_not_allowed"),
        (OPERATOR, "operate", None),
        (MAYA, "operate", "lacks_operate_scope"),
        (AUDITOR, "audit", None),
        (ADMIN, "audit", "lacks_audit_scope"),
    ],
)
def test_a_preview_is_a_hint_of_a_persons_authority(up, person, action, reason):
    found = ok(preview(up, person, action))
    assert (found["hint"], found["allow"], found["reason"]) == (True, reason is None, reason)
    assert len(failed_at(found)) == (0 if reason is None else 1)


def test_the_manuals_examples_are_answered(up):
    [examples] = blocks("docs/approvers.md", "sh", "/v1/simulate")
    bodies = re.findall(r"-d '(.*?)'", examples, re.DOTALL)
    reasons = [ok(up.send(MAYA, "POST", "/v1/simulate", content=body))["reason"] for body in bodies]
    assert reasons[1:] == [f"outside_scenario_domain:{SCENARIO}"]


def test_bad_questions_are_refused_with_their_cause(up, task):
    assert refusal(preview(up, "nobody", "approve")) == (422, "unknown_name")
    assert refusal(preview(up, MAYA, "approve", "cooking")) == (422, "unknown_scenario")
    assert refusal(preview(up, MAYA, "rule")) == (422, "invalid_request")
    assert refusal(dry_run(up, task, resource=None)) == (422, "invalid_request")
    assert refusal(dry_run(up, task, arguments={"n": 2**60})) == (422, "invalid_arguments")
    assert refusal(dry_run(up, "T" * 257)) == (422, "too_long")
    assert refusal(up.send(MAYA, "POST", "/v1/simulate", json=[])) == (422, "invalid_request")
