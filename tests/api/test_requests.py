"""Asking for a delegation, and reading it back."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import new_task, ok, refusal
from tests.support.cast import (
    ADMIN,
    AUDITOR,
    BROKER,
    ETHAN,
    MAYA,
    OPERATOR,
    OTHER,
    OUTSIDER,
    RESTART,
    RUNBOOK,
    SPONSOR2,
    SRE,
    TRIAGE,
)


def nested(levels):
    return {"a": nested(levels - 1)} if levels > 1 else {}


def send_raw(api, task, extra, headers=None):
    body = json.dumps({"actorName": TRIAGE, "task": task, "reason": "r", **RESTART})[:-1] + extra
    return api.send(TRIAGE, "POST", "/v1/delegations/request", headers, content=body)


def test_a_request_has_the_documented_defaults(api, task):
    d = api.pending(task)
    expected = {"status": "pending", "onBehalfOf": ETHAN, "ttlSeconds": 300, "maxUses": None}
    expected |= {"approvals": [], "approver": None, "vcJti": None, "notAfter": None, "uses": 0}
    assert expected.items() <= d.items()
    assert d["approvalUrl"] == f"{api.url}/approvals/{d['id']}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"actorName": OTHER}, (403, "actor_mismatch")),
        ({"who": ETHAN, "actorName": TRIAGE}, (403, "actor_mismatch")),
        ({"who": BROKER, "actorName": OTHER, **RUNBOOK}, (403, "actor_mismatch")),
        ({"onBehalfOf": MAYA}, (403, "subject_not_allowed")),
        ({"resource": "payroll:/salaries"}, (403, "unknown_service")),
        ({"resource": "/deployments/web"}, (403, "invalid_resource")),
        ({"resource": "deployments-api:/deployments/../*"}, (403, "invalid_resource")),
        ({"resource": "deployments-api:/deployments/%2A"}, (403, "invalid_resource")),
        ({"ttlSeconds": 3601}, (422, "ttl_too_long")),
        ({"ttlSeconds": 0}, (422, "invalid_request")),
        ({"ttlSeconds": True}, (422, "invalid_request")),
        ({"maxUses": 0}, (422, "invalid_request")),
        ({"maxuses": 1}, (422, "invalid_request")),
        ({"reason": "x" * 2001}, (422, "too_long")),
        ({"reason": "a\x00b"}, (422, "invalid_request")),
        ({"reason": " \n"}, (422, "invalid_request")),
        ({"idempotencyKey": "x" * 257}, (422, "too_long")),
        ({"arguments": []}, (422, "invalid_request")),
        ({"arguments": nested(33)}, (422, "invalid_arguments")),
        ({"arguments": {"n": 2**53}}, (422, "invalid_arguments")),
        ({"arguments": {"text": "x" * 70_000}}, (413, "too_large")),
    ],
)
def test_a_request_that_breaks_a_rule_opens_nothing(up, task, body, expected):
    assert refusal(up.request(task, **body)) == expected
    assert up.ledger(task=task, event="requested") == []
    assert len(up.ledger(task=task, event="request_refused")) == (expected[0] == 403)


@pytest.mark.parametrize(
    "extra",
    [
        ', "arguments": {"n":',
        ', "arguments": {"n": NaN}}',
        ', "arguments": {"n": 1e999}}',
        ', "arguments": {"n": 1, "n": 300}}',
        ', "arguments": {"n": "\\ud800"}}',
        ', "arguments": {"\\ud800": 1}}',
        ', "idempotencyKey": "\\ud800"}',
        ', "arguments": ' + "[" * 30_000 + "]" * 30_000 + "}",
    ],
    ids=lambda extra: extra[:40],
)
def test_arguments_that_cannot_be_read_are_never_taken_for_none(up, task, extra):
    assert send_raw(up, task, extra).status_code == 422
    assert up.ledger(task=task) == []


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_a_json_body_is_read_whatever_its_content_type(up, task, content_type):
    assert (
        send_raw(up, task, "}", content_type and {"Content-Type": content_type}).status_code == 201
    )


def test_text_and_arguments_at_the_limits_come_back_whole(api, task):
    reason = "\u202e<img onerror=x>\u200b'; --\n".ljust(2000, "é")
    resource = "deployments-api:/".ljust(2048, "ü")
    arguments = {"deep": nested(31), "nul": "\x00", "n": 1.5}
    d = api.grant(task.ljust(256, "字"), reason=reason, resource=resource, arguments=arguments)
    assert [d[k] for k in ("status", "reason", "resource", "arguments")] == [
        "approved",
        reason,
        resource,
        arguments,
    ]


def test_identical_requests_merge_and_the_rest_meet_the_cap(api, task):
    with ThreadPoolExecutor(10) as threads:
        answers = list(threads.map(lambda n: api.request(task, reason=f"try {n}"), range(100)))
    assert sorted(answer.status_code for answer in answers) == [200] * 99 + [201]
    assert len({answer.json()["id"] for answer in answers}) == 1

    others = [api.request(new_task()) for _ in range(52)]
    assert [answer.status_code for answer in others] == [201] * 49 + [429] * 3
    assert refusal(others[-1]) == (429, "too_many_pending")
    assert int(others[-1].headers["retry-after"]) > 0
    assert api.request(task).status_code == 200
    assert api.request(task, OTHER, **RUNBOOK).status_code == 201


def test_asking_again_straight_after_a_denial_is_429(api, task):
    ok(api.deny(api.pending(task), reason="not now"))
    for again in (api.request(task), api.request(task, reason="please", ttlSeconds=299)):
        assert refusal(again) == (429, "recently_denied")
        assert 0 < int(again.headers["retry-after"]) <= 60
    assert api.request(task, resource="deployments-api:/deployments/db").status_code == 201


def test_an_idempotency_key_finds_its_delegation_in_any_status(api, task):
    d = api.pending(task, idempotencyKey=task)
    assert ok(api.request(task, idempotencyKey=f"{task}-merged"), 200)["id"] == d["id"]
    ok(api.deny(d))
    for key in (task, f"{task}-merged"):
        again = ok(api.request(task, idempotencyKey=key), 200)
        assert (again["id"], again["status"]) == (d["id"], "denied")
    reused = api.request(task, idempotencyKey=task, **RUNBOOK)
    assert refusal(reused) == (422, "idempotency_key_reused")
    assert api.request(task, OTHER, idempotencyKey=task, **RUNBOOK).status_code == 201


def test_each_caller_sees_only_what_concerns_them(api, task):
    mine = api.pending(task)
    for_sre = api.pending(task, BROKER, actorName=TRIAGE, onBehalfOf=SRE)
    theirs = api.pending(task, OTHER, **RUNBOOK)
    everything = [theirs, for_sre, mine]
    sees = {
        TRIAGE: [for_sre, mine],
        BROKER: [for_sre, mine],
        OTHER: [theirs],
        ETHAN: everything,
        # Neither she nor sre@corp holds deployments:write, so she could not approve that one.
        MAYA: [theirs, mine],
        SRE: everything,
        OPERATOR: everything,
        AUDITOR: everything,
        ADMIN: [],
        OUTSIDER: [],
        "service:deployments-api": [],
    }
    for who, visible in sees.items():
        assert ok(api.get(who, "/v1/delegations", task=task)) == {"items": visible, "next": None}
        for d in everything:
            status = api.get(who, f"/v1/delegations/{d['id']}").status_code
            assert status == (200 if d in visible else 404), who


def test_a_list_is_filtered_and_paged_newest_first(api, task):
    made = [api.pending(task, resource=f"deployments-api:/deployments/{n}") for n in range(5)]
    ok(api.deny(made[1], SPONSOR2))
    runbook = api.grant(task, **RUNBOOK)

    def ids(**filters):
        found, cursor = [], {}
        while cursor is not None:
            page = ok(api.get(MAYA, "/v1/delegations", task=task, limit=2, **filters, **cursor))
            found += [d["id"] for d in page["items"]]
            cursor = page["next"] and {"cursor": page["next"]}
        return found

    assert ids() == [d["id"] for d in (runbook, *reversed(made))]
    assert ids(status="pending") == [made[n]["id"] for n in (4, 3, 2, 0)]
    assert ids(approver=SPONSOR2.upper()) == [made[1]["id"]]
    assert ids(resource="deployments-api:/deployments/%32") == [made[2]["id"]]
    assert ids(action="runbooks:read") == ids(vcJti=runbook["vcJti"]) == [runbook["id"]]
    assert refusal(api.get(MAYA, "/v1/delegations", stauts="pending")) == (422, "invalid_request")
    assert refusal(api.get(MAYA, "/v1/delegations", resource="a:/%00")) == (422, "invalid_request")


def test_a_long_poll_answers_when_the_request_is_decided(api, task):
    d = api.pending(task)
    assert api.show(d, wait=0.05)["status"] == "pending"
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(api.show, d, wait=60)
        ok(api.deny(d, reason="use the replica"))
        denied = waiting.result(30)
    assert [denied[k] for k in ("status", "approver", "endNote")] == [
        "denied",
        MAYA,
        "use the replica",
    ]
    assert api.get(TRIAGE, f"/v1/delegations/{d['id']}", wait=61).status_code == 422


def test_the_credential_goes_to_its_holder_or_broker_while_it_is_live(api, task):
    d = api.pending(task)
    path = f"/v1/delegations/{d['id']}/vc"
    assert refusal(api.get(TRIAGE, path)) == (409, "not_live")
    ok(api.approve(d))
    api.show(d, wait=60)
    assert ok(api.get(TRIAGE, path)) == ok(api.get(BROKER, path))
    assert refusal(api.get(MAYA, path)) == (403, "not_holder")
    assert refusal(api.get(OTHER, path)) == (404, "not_found")
    ok(api.revoke(d))
    assert refusal(api.get(TRIAGE, path)) == (409, "not_live")


def test_an_answer_that_leaves_the_body_unread_says_that_the_connection_closes(up, task):
    for _ in range(20):
        assert up.http.post("/v1/revoke", json={"id": task}).headers["connection"] == "close"
    assert "connection" not in up.post(TRIAGE, "/v1/revoke", id=task).headers
