"""The API under the gate: leases on threads, and the list of those that are due."""

from tests.support.api import ok, refusal
from tests.support.cast import MAYA, OTHER, RUNBOOK, TRIAGE


def lease(api, task, holder, who=TRIAGE, **body):
    body = {"graph": task, "thread": "t", "holder": holder, "seconds": 300, **body}
    return api.post(who, "/v1/threads/lease", **body)


def due(api, task, who=TRIAGE, **params):
    return ok(api.get(who, "/v1/threads/due", graph=task, **params))["items"]


def pause_for(d):
    return [{"callId": "c", "delegationId": d["id"], "checkpoint": "1"}]


def test_a_lease_has_one_holder_until_it_is_let_go_or_lapses(api, task):
    held = [ok(lease(api, task, holder))["held"] for holder in "aba"]
    assert held == [True, False, True]
    assert not ok(lease(api, task, "b", seconds=0))["held"]
    assert ok(lease(api, task, "b", who=OTHER))["held"]
    ok(lease(api, task, "a", seconds=0.2))
    assert ok(lease(api, task, "b", wait=60))["held"]


def test_a_thread_is_due_once_it_is_decided_and_free(api, task):
    d = api.pending(task)
    ok(lease(api, task, "a", paused=pause_for(d), seconds=0))
    assert due(api, task) == []
    ok(lease(api, task, "a"))
    ok(api.deny(d))
    assert due(api, task) == []
    ok(lease(api, task, "a", seconds=0))
    assert due(api, task) == [{"thread": "t", "checkpoint": "1"}]
    assert due(api, task, OTHER) == []
    ok(lease(api, task, "a", seconds=0, answered=["c"]))
    assert due(api, task) == []


def test_a_request_is_withdrawn_when_the_last_thread_that_waits_for_it_leaves(api, task):
    d = api.pending(task)
    for thread in "tu":
        ok(lease(api, task, "a", thread=thread, paused=pause_for(d)))
    for thread, status in ("t", "pending"), ("u", "revoked"):
        ok(lease(api, task, "a", thread=thread, abandoned=["c"]))
        assert api.show(d)["status"] == status


def many_pauses(d, first):
    return [
        {"callId": f"c{n}", "delegationId": d["id"], "checkpoint": "1"}
        for n in range(first, first + 500)
    ]


def test_a_thread_has_a_thousand_paused_calls_at_most(api, task):
    d = api.pending(task)
    for first in (0, 500, 500):
        ok(lease(api, task, "a", paused=many_pauses(d, first)))
    assert refusal(lease(api, task, "a", paused=pause_for(d))) == (422, "too_many_paused")
    ok(lease(api, task, "a", paused=pause_for(d), answered=["c0"]))


def test_an_agents_oldest_paused_calls_make_room_and_no_other_agents_do(api, task):
    ours, theirs = api.pending(task), api.pending(task, OTHER, **RUNBOOK)
    ok(lease(api, task, "a", paused=pause_for(ours)))
    ok(lease(api, task, "a", OTHER, paused=pause_for(theirs)))
    for graph in range(21):
        ok(lease(api, f"{task}-{graph}", "a", OTHER, paused=many_pauses(theirs, 0), seconds=0))
    counted = f"SELECT count(*) FROM paused_calls WHERE delegation_id = '{theirs['id']}'"
    assert api.sql(counted)[0][0] == 10_000
    assert ok(lease(api, task, "a", OTHER))["pauses"] == []
    assert len(ok(lease(api, task, "a"))["pauses"]) == 1


def test_a_thread_waits_only_for_its_own_agents_delegations(api, task):
    d = api.pending(task)
    assert refusal(lease(api, task, "a", OTHER, paused=pause_for(d))) == (404, "not_found")
    assert refusal(lease(api, task, "a", MAYA)) == (403, "actor_mismatch")
