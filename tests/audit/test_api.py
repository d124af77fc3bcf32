"""`/v1/audit`, on a running Protem."""

import csv
import io

import pytest
from starlette.requests import Request

from protem.api.audit import verify_ledger
from protem.domain.errors import Malformed
from tests.support.api import ok, refusal
from tests.support.cast import ADMIN, AUDITOR, ETHAN, MAYA, OPERATOR, OTHER, RESTART, TRIAGE

FIELDS = {"seq", "at", "event", "actor", "subject", "task", "action", "resource", "allow", "reason"}
FIELDS |= {"delegationId", "prevHash", "hash"}


def test_the_ledger_tells_the_arc_and_verifies(api, task):
    api.authz(task)
    d = api.grant(task)
    seq = int(api.authz(task).headers["x-protem-audit-seq"])
    ok(api.revoke(d))

    items = ok(api.get(AUDITOR, "/v1/audit", task=task))["items"]
    assert all(record.keys() >= FIELDS for record in items)
    assert [(r["event"], r["by"], r["allow"], r["reason"]) for r in reversed(items)] == [
        ("decision", None, False, "no_delegation"),
        ("requested", TRIAGE, None, None),
        ("vote", MAYA, None, None),
        ("approved", MAYA, None, None),
        ("decision", None, True, None),
        ("revoked", MAYA, None, "revoked"),
    ]
    [allowed] = ok(api.get(TRIAGE, "/v1/audit", delegationId=d["id"], allow=True))["items"]
    assert (allowed["seq"], allowed["subject"], allowed["spent"]) == (seq, ETHAN, True)
    assert allowed["prevHash"] == ok(api.get(AUDITOR, "/v1/audit", seq=seq - 1))["items"][0]["hash"]
    assert ok(api.get(OTHER, "/v1/audit", task=task))["items"] == []

    page = ok(api.get(MAYA, "/v1/audit", task=task, limit=4))
    rest = ok(api.get(MAYA, "/v1/audit", task=task, limit=4, cursor=page["next"]))
    assert (page["items"] + rest["items"], rest["next"]) == (items, None)

    verdict = ok(api.get(OPERATOR, "/v1/audit/verify"))
    assert (verdict["ok"], verdict["brokenAtSeq"]) == (True, None)
    saved = ok(api.get(AUDITOR, "/v1/audit/checkpoint"))
    assert ok(api.post(AUDITOR, "/v1/audit/verify", **saved))["ok"]


async def test_a_verification_stops_when_its_caller_leaves(site):
    async def hung_up():
        return {"type": "http.disconnect"}

    await site.fill_to(10_000)
    with pytest.raises(Malformed, match="connection closed"):
        await verify_ledger(site.ctx, await site.caller(), Request({"type": "http"}, hung_up))


@pytest.mark.parametrize("path", ["verify", "export", "checkpoint"])
def test_the_whole_ledger_is_for_auditors_and_operators(up, path):
    for who in (TRIAGE, MAYA, ETHAN, ADMIN):
        assert refusal(up.get(who, f"/v1/audit/{path}")) == (403, "lacks_audit_scope")
    assert up.http.get(f"/v1/audit/{path}").status_code == 401


@pytest.mark.parametrize(
    "query",
    [
        {"taks": "INC-1"},
        {"event": "decisions"},
        {"since": "yesterday"},
        {"until": "20270102"},
        {"seq": 2**70},
        {"task": ""},
    ],
)
def test_a_filter_that_cannot_be_read_is_refused(up, query):
    for path in ("/v1/audit", "/v1/audit/export"):
        assert refusal(up.get(AUDITOR, path, **query)) == (422, "invalid_request")


def test_the_ends_of_the_calendar_are_times_like_any_other(api):
    wide = {"since": "0001-01-01T00:00:00+23:00", "until": "9999-12-31T23:59:59-23:00"}
    assert ok(api.get(AUDITOR, "/v1/audit", **wide))["items"]
    assert ok(api.get(AUDITOR, "/v1/audit", since=wide["until"]))["items"] == []


def test_a_spreadsheet_cannot_run_what_a_refused_caller_sent(api, task):
    sent = ["=cmd|' /C calc'!A0", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1", "\t=1", "\r\n=1"]
    sent += ['a","=1', "a\x00\u202eb"]
    for resource in sent:
        assert api.request(task, resource=resource).status_code == 403
    assert len(ok(api.get(AUDITOR, "/v1/audit", task=task, resource=sent[-1]))["items"]) == 1

    response = api.get(AUDITOR, "/v1/audit/export", task=task, format="csv")
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    *rows, last = csv.DictReader(io.StringIO(response.text, newline=""))
    assert [row["resource"] for row in rows] == [
        *(f"'{text}" for text in sent[:6]),
        "⟨U+0009⟩=1",
        "⟨U+000D⟩⟨U+000A⟩=1",
        'a","=1',
        "a⟨U+0000⟩⟨U+202E⟩b",
    ]
    assert {row["action"] for row in rows} == {RESTART["action"]}
    assert last["event"] == "end_of_export"
    assert '"records":10' in last["detail"]
