"""Approving, narrowing and denying."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.api import ok, refusal, verdict
from tests.support.cast import DELETE, MAYA, RUNBOOK, SPONSOR2, SRE, TRIAGE
from tests.support.stack import Cluster
from tests.support.waiting import eventually

GLOB = "deployments-api:/deployments/*"
WEB = "deployments-api:/deployments/web"


def test_nobody_lends_what_neither_they_nor_the_subject_holds(api, task):
    d = api.pending(task, onBehalfOf=SRE)
    assert refusal(api.approve(d)) == (403, "exceeds_authority")
    [record] = api.ledger(delegationId=d["id"], event="vote_refused")
    assert (record["by"], record["reason"]) == (MAYA, "exceeds_authority")
    assert api.grant(task, onBehalfOf=SRE, **RUNBOOK)["status"] == "approved"


def test_an_approval_needs_no_body_and_a_named_approver_may_be_in_any_case(up, task):
    first, second = up.pending(task), up.pending(task, **RUNBOOK)
    ok(up.send(MAYA, "POST", f"/v1/delegations/{first['id']}/approve"))
    ok(up.approve(second, approver=f" {MAYA.upper()} "))
    assert {up.show(d, wait=60)["approver"] for d in (first, second)} == {MAYA}
    assert refusal(up.approve(first)) == refusal(up.deny(first)) == (409, "already_decided")


def test_the_agent_reads_what_it_asked_for_and_the_less_that_it_got(api, task):
    d = api.pending(task, resource=GLOB, ttlSeconds=600)
    ok(api.approve(d, resource=WEB, ttlSeconds=120, maxUses=1))
    d = api.show(d, wait=60)
    assert d["requested"] == {"resource": GLOB, "ttlSeconds": 600, "maxUses": None}
    assert (d["resource"], d["ttlSeconds"], d["maxUses"]) == (WEB, 120, 1)
    other = api.authz(task, resource="deployments-api:/deployments/db")
    assert verdict(other) == (401, "no_delegation")
    assert [api.authz(task).status_code for _ in range(2)] == [200, 401]


@pytest.mark.parametrize(
    "wider",
    [
        {"resource": "deployments-api:/*"},
        {"resource": "deployments-api:/deployments"},
        {"resource": "deployments-api:/deployments/../keys"},
        {"resource": "logs-api:/deployments/web"},
        {"ttlSeconds": 301},
        {"maxUses": 4},
    ],
)
def test_an_approval_never_widens(up, task, wider):
    d = up.pending(task, resource=GLOB, maxUses=3)
    assert up.approve(d, **wider).status_code == 422
    assert up.show(d) == d


def test_two_approvers_are_two_people_and_the_narrowest_terms_are_minted(api, task):
    d = api.pending(task, **DELETE | {"resource": GLOB})
    once = ok(api.approve(d, ttlSeconds=100), 200)
    assert (once["status"], len(once["approvals"]), once["approvalsRequired"]) == ("pending", 1, 2)
    assert ok(api.approve(d, ttlSeconds=50), 200) == once
    assert verdict(api.authz(task, **DELETE)) == (401, "pending")
    assert refusal(api.approve(d, SPONSOR2, ttlSeconds=101)) == (422, "wider_than_requested")

    ok(api.approve(d, SPONSOR2, resource=WEB))
    d = api.show(d, wait=60)
    assert (d["status"], d["resource"], d["ttlSeconds"]) == ("approved", WEB, 100)
    assert [vote["approver"] for vote in d["approvals"]] == [MAYA, SPONSOR2]
    assert api.authz(task, **DELETE).status_code == 200


@pytest.mark.parametrize("denier", [MAYA, SPONSOR2])
def test_one_denial_ends_a_request_that_has_a_vote(api, task, denier):
    d = ok(api.approve(api.pending(task, **DELETE)))
    assert ok(api.deny(d, denier))["status"] == "denied"
    assert refusal(api.approve(d, SRE)) == (409, "already_decided")


def test_a_grant_is_live_for_its_whole_time_however_long_it_waited(up, task):
    d = up.pending(task, ttlSeconds=2)
    waited = datetime.fromisoformat(d["createdAt"]) + timedelta(seconds=3)
    eventually(lambda: datetime.now(UTC) > waited)
    d = ok(up.approve(d))
    voted = datetime.fromisoformat(d["approvals"][0]["at"])
    assert voted > waited
    assert datetime.fromisoformat(d["notAfter"]) - voted == timedelta(seconds=2)


def test_one_person_voting_twice_is_one_vote_and_the_request_goes_unanswered(
    tmp_path, temporal, task
):
    with Cluster(tmp_path, temporal, pending_seconds=4) as cluster:
        d = cluster.pending(task, **DELETE)
        ok(cluster.approve(d))
        ok(cluster.approve(d))
        eventually(lambda: cluster.ledger(delegationId=d["id"], event="expired"))
        d = cluster.show(d)
        assert (d["status"], d["endReason"], len(d["approvals"])) == ("expired", "unanswered", 1)
        assert refusal(cluster.approve(d, SPONSOR2)) == (409, "already_decided")
        assert verdict(cluster.authz(task, TRIAGE, **DELETE)) == (401, "expired")


def test_a_query_that_would_be_dropped_or_misread_is_refused(up, task):
    d = up.pending(task)
    check = f"check?actor={TRIAGE}&task={task}&action={d['action']}&resource={WEB}"
    for method, target, expected in (
        ("POST", f"/{d['id']}/approve?maxUses=1", (422, "invalid_request")),
        ("GET", f"/{d['id']}?wiat=30", (422, "invalid_request")),
        ("GET", f"?task={task}&task=another", (422, "invalid_request")),
        ("GET", f"/{check}%FF", (400, "invalid_query")),
    ):
        assert refusal(up.send(MAYA, method, f"/v1/delegations{target}")) == expected
    assert up.show(d, wait=0)["approvals"] == []
