"""The arc: denied, asked for, approved, allowed, and denied again."""

from tests.support.api import ok, verdict
from tests.support.cast import ETHAN, MAYA, TRIAGE
from tests.support.waiting import eventually


def test_a_call_is_denied_then_approved_then_revoked(api, task):
    first = api.authz(task)
    assert verdict(first) == (401, "no_delegation")
    assert first.headers["x-palonexus-needs-approval"] == "true"
    assert "needs_approval" in first.headers["www-authenticate"]

    d = api.pending(task)
    assert verdict(api.authz(task)) == (401, "pending")
    ok(api.approve(d))
    d = api.show(d, wait=60)
    assert (d["status"], d["approver"], d["onBehalfOf"]) == ("approved", MAYA, ETHAN)

    allowed = api.authz(task)
    assert allowed.status_code == 200
    assert allowed.headers["x-palonexus-subject"] == ETHAN
    assert allowed.headers["x-palonexus-actor"] == TRIAGE
    assert allowed.headers["x-protem-delegation"] == d["id"]

    receipt = ok(api.post(MAYA, "/v1/revoke", vcJti=d["vcJti"]))
    assert (receipt["revoked"], receipt["uses"]) == (True, 1)
    assert verdict(api.authz(task)) == (401, "revoked")
    assert [(r["event"], r.get("allow")) for r in api.ledger(task=task)] == [
        ("decision", False),
        ("requested", None),
        ("decision", False),
        ("vote", None),
        ("approved", None),
        ("decision", True),
        ("revoked", None),
        ("decision", False),
    ]
    assert api.ledger(seq=receipt["auditSeq"])[0]["event"] == "revoked"


def test_the_workflow_records_the_expiry_with_nobody_asking(api, task):
    d = api.grant(task, ttlSeconds=1)
    ended = eventually(lambda: api.ledger(delegationId=d["id"], event="expired"))
    assert [record["reason"] for record in ended] == ["ttl"]
    assert verdict(api.authz(task)) == (401, "expired")
