"""Several replicas on one database, and stopping one of them."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx2

from tests.support import wire
from tests.support.api import ok, verdict
from tests.support.cast import MAYA, TRIAGE
from tests.support.waiting import eventually


def long_poll(replica, d):
    connection = wire.connect(replica)
    connection.sendall(wire.head("GET", f"/v1/delegations/{d['id']}?wait=60", replica.auth(TRIAGE)))
    # Sent after the poll, and answered only once the replica has been round its loop.
    replica.show(d)
    connection.settimeout(45)
    return connection


def test_a_long_poll_wakes_when_another_replica_has_the_answer(pair, task):
    d = pair.pending(task)
    with long_poll(pair.other, d) as waiting:
        ok(pair.deny(d))
        assert wire.answer(waiting)[1]["status"] == "denied"


def test_a_revoke_on_one_replica_denies_the_next_call_on_the_other(pair, task):
    d = pair.grant(task)
    assert pair.other.authz(task).status_code == 200
    ok(pair.revoke(d))
    assert verdict(pair.other.authz(task)) == (401, "revoked")


def test_replicas_share_the_uses_of_a_grant(pair, task):
    pair.grant(task, maxUses=3)
    with ThreadPoolExecutor(16) as threads:
        answers = threads.map(lambda replica: replica.authz(task), [pair, pair.other] * 16)
        assert sorted(a.status_code for a in answers) == [200] * 3 + [401] * 29


def is_ready(replica):
    try:
        return httpx2.get(f"{replica.url}/readyz", trust_env=False).status_code == 200
    except httpx2.TransportError:
        return False


def test_sigterm_answers_what_is_under_way_and_then_exits(pair, task):
    # Longer than the test waits, so that leaving is not the work of the timeout.
    leaving = pair.replica(drain_seconds=200)
    d = pair.pending(task)
    body = json.dumps({"id": d["id"]}).encode()
    with wire.connect(leaving) as idle, wire.connect(leaving) as slow:
        idle.sendall(wire.head("GET", "/healthz", {}))
        assert wire.answer(idle)[0] == 200
        headers = pair.auth(MAYA) | {"Content-Length": len(body)}
        slow.sendall(wire.head("POST", "/v1/revoke", headers) + body[:5])
        with long_poll(leaving, d) as waiting:
            leaving.process.child.process.send_signal(signal.SIGTERM)
            status, record = wire.answer(waiting)
            assert (status, record["status"]) == (200, "pending")
        eventually(lambda: not is_ready(leaving))

        slow.sendall(body[5:])
        status, receipt = wire.answer(slow)
        assert (status, receipt["status"]) == (200, "revoked")
        assert leaving.process.child.process.wait(60) == 0
    assert "Traceback" not in leaving.process.output()


def test_a_client_that_never_finishes_cannot_hold_up_the_exit(pair):
    leaving = pair.replica(drain_seconds=0.5)
    with wire.connect(leaving) as stuck:
        stuck.sendall(wire.head("POST", "/v1/revoke", pair.auth(MAYA) | {"Content-Length": 9}))
        ok(leaving.get(MAYA, "/v1/whoami"))
        assert leaving.process.child.stop(25) == 0
