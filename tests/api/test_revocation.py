"""Revoking, cascading, and what ends by itself when authority goes."""

import time

import pytest

from protem.credentials.credential import verify_credential, verify_offline
from protem.credentials.errors import CredentialError
from tests.support.api import new_task, ok, refusal, verdict
from tests.support.cast import (
    ADMIN,
    AUDITOR,
    BROKER,
    DELETE,
    ETHAN,
    MAYA,
    OPERATOR,
    OTHER,
    OUTSIDER,
    RUNBOOK,
    SPONSOR2,
    SRE,
    TRIAGE,
)

CASCADE = "/v1/revocation/cascade"


def ending(api, d):
    d = ok(api.get(OPERATOR, f"/v1/delegations/{d['id']}"))
    return d["status"], d["endReason"]


def test_who_may_revoke(up, task):
    d = up.pending(task, onBehalfOf=SRE, **RUNBOOK)
    for who in (OTHER, BROKER, ETHAN, AUDITOR, ADMIN, OUTSIDER, "service:runbooks-api"):
        assert refusal(up.revoke(d, who)) == (403, "may_not_revoke")
    ok(up.revoke(d, TRIAGE))
    for who in (TRIAGE, BROKER, SRE, SPONSOR2, OPERATOR):
        d = up.pending(task, BROKER, actorName=TRIAGE, onBehalfOf=SRE, **RUNBOOK)
        ok(up.revoke(d, who))
        assert ending(up, d) == ("revoked", "withdrawn")


def test_a_receipt_says_how_often_and_when_last_and_is_the_same_when_repeated(api, task):
    d = api.grant(task)
    for _ in range(3):
        assert api.authz(task).status_code == 200
    receipt = ok(api.revoke(d, reason="done"))
    assert (receipt["uses"], receipt["vcJti"]) == (3, d["vcJti"])
    assert receipt["lastAllowedAt"][:19] == api.ledger(task=task, allow=True)[-1]["at"][:19]
    assert ok(api.post(OPERATOR, "/v1/revoke", vcJti=d["vcJti"])) == receipt
    [record] = api.ledger(task=task, event="revoked")
    assert (record["seq"], record["by"]) == (receipt["auditSeq"], MAYA)
    assert refusal(api.post(MAYA, "/v1/revoke", id="dlg-none")) == (404, "not_found")
    assert refusal(api.post(MAYA, "/v1/revoke")) == (422, "invalid_request")


def test_the_status_list_shows_a_revoke_at_once(api, task):
    kept, revoked = api.grant(new_task()), api.grant(task)
    document = ok(api.http.get("/.well-known/did.json"))

    def verify(vc):
        now = time.time_ns() // 1_000_000
        status_list = api.http.get(verify_credential(vc, document, now).status_list_url)
        assert status_list.headers["content-type"] == "application/vc+jwt"
        return verify_offline(vc, document, status_list.text, now).credential.capability

    vcs = [ok(api.get(TRIAGE, f"/v1/delegations/{d['id']}/vc"))["vc"] for d in (kept, revoked)]
    assert (verify(vcs[1]).jti, verify(vcs[1]).approvers) == (revoked["vcJti"], (MAYA,))
    ok(api.revoke(revoked))
    with pytest.raises(CredentialError, match="revoked"):
        verify(vcs[1])
    assert verify(vcs[0]).holder_did.startswith("did:key:")
    assert api.http.get("/status/7").status_code == 404


@pytest.mark.parametrize(
    ("by", "ends"),
    [
        ("task", {"live", "pending", "other's"}),
        ({"actor": OTHER}, {"other's"}),
        ({"subject": "SRE@corp"}, {"sre's"}),
        ({"approver": SPONSOR2}, {"pending", "sre's"}),
        ({"all": True}, {"live", "pending", "other's", "sre's"}),
    ],
)
def test_a_cascade_ends_what_it_names_and_nothing_else(api, task, by, ends):
    made = {
        "live": api.grant(task),
        "pending": ok(api.approve(api.pending(task, **DELETE), SPONSOR2)),
        "other's": api.grant(task, OTHER, **RUNBOOK),
        "sre's": api.grant(new_task(), approver=SPONSOR2, onBehalfOf=SRE, **RUNBOOK),
    }
    body = {"task": task} if by == "task" else by
    assert ok(api.post(OPERATOR, CASCADE, **body)) == {"revoked": len(ends)}
    assert {name for name, d in made.items() if ending(api, d) == ("revoked", "cascade")} == ends
    assert ok(api.post(OPERATOR, CASCADE, **body)) == {"revoked": 0}


def test_an_agent_cascades_only_its_own_and_only_in_a_task(up, task):
    mine, theirs = up.grant(task), up.grant(task, OTHER, **RUNBOOK)
    for who, body in ((TRIAGE, {"all": True}), (TRIAGE, {"actor": OTHER}), (MAYA, {"task": task})):
        assert refusal(up.post(who, CASCADE, **body)) == (403, "lacks_operate_scope")
    for body in ({}, {"all": False}, {"task": task, "all": True}):
        assert up.post(OPERATOR, CASCADE, **body).status_code == 422
    assert ok(up.post(TRIAGE, CASCADE, task=task)) == {"revoked": 1}
    assert (ending(up, mine)[0], ending(up, theirs)[0]) == ("revoked", "approved")


@pytest.mark.parametrize("name", [TRIAGE, BROKER, ETHAN, SRE, MAYA])
def test_suspending_anyone_behind_a_grant_ends_it_for_good(api, task, name):
    d = api.grant(task, BROKER, actorName=TRIAGE, onBehalfOf=SRE, **RUNBOOK)
    assert refusal(api.post(SPONSOR2, "/v1/suspensions", name=name)) == (403, "lacks_operate_scope")
    try:
        assert ok(api.post(OPERATOR, "/v1/suspensions", name=name))["revoked"] == 1
        expected = (401, "revoked") if name in (BROKER, MAYA) else (403, "suspended")
        assert verdict(api.authz(task, subject=SRE, **RUNBOOK)) == expected
        assert refusal(api.get(name, "/v1/delegations")) == (403, "suspended")
    finally:
        ok(api.send(OPERATOR, "DELETE", f"/v1/suspensions/{name}"))
    assert verdict(api.authz(task, subject=SRE, **RUNBOOK)) == (401, "revoked")
    assert ending(api, d) == ("revoked", "cascade")


def _action(file):
    return file["services"]["deployments-api"]["actions"]["deployment:restart"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda file: file["people"][MAYA].update(roles=[]),
        lambda file: file["people"][ETHAN].update(scopes=["logs:read"]),
        lambda file: file["agents"][TRIAGE]["services"].remove("deployments-api"),
        lambda file: file["agents"][TRIAGE].update(owner=SPONSOR2),
        lambda file: _action(file).update(approvers=2),
        lambda file: _action(file).update(maxTtlSeconds=60),
    ],
    ids=["approver", "subject", "allowlist", "owner", "quorum", "ttl"],
)
def test_a_file_that_takes_authority_away_ends_the_grant_and_a_dry_run_says_so(api, task, edit):
    d, kept = api.grant(task), api.grant(task, OTHER, approver=SPONSOR2, **RUNBOOK)
    before, file = api.organisation(), api.organisation()
    edit(file)
    plan = ok(api.apply(file, dryRun=True))
    assert [end["delegation"]["id"] for end in plan["ends"]] == [d["id"]]
    assert api.organisation() == before
    assert api.authz(task).status_code == 200

    assert ok(api.apply(file))["changes"] == plan["changes"] != []
    assert (ending(api, d), ending(api, kept)) == (("revoked", "cascade"), ("approved", None))
    ok(api.apply(before))
    assert verdict(api.authz(task)) == (401, "revoked")
