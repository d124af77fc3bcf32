"""Holds and streams when time runs out, or a part of Protem stops."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

from tests.proxy.mock import SECRET, Agent, assert_cut, begun, endless, status_on
from tests.support.api import ok, refusal, verdict
from tests.support.stack import Cluster
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, temporal, postgres):
    folder = tmp_path_factory.mktemp("outages")
    database = postgres.create_database()
    with Cluster(folder, temporal, database_url=database, MOCK_SECRET=SECRET) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def strict(cluster):
    """A replica with little patience and little room."""
    return cluster.replica(
        egress_approval_timeout=1,
        upstream_timeout_seconds=1,
        max_held_body_bytes=1000,
    )


def test_a_hold_that_nobody_answers_is_a_403(cluster, strict, agent_of, mock):
    agent = agent_of(strict)
    assert verdict(agent.call()) == (403, "expired")
    [hold] = agent.holds()
    assert hold["endReason"] == "unanswered"
    assert refusal(agent.approve(hold)) == (409, "already_decided")
    assert mock.calls == []


def test_a_body_that_stalls_or_outgrows_the_limit_is_not_held(strict, agent_of):
    agent = agent_of(strict)
    assert status_on(agent.open(headers={"Content-Length": 9}, body=b"x")) == 400
    assert refusal(agent.call(content=iter([b"x" * 1001]))) == (413, "too_large")
    assert agent.holds() == []


def test_a_silent_upstream_is_a_504(strict, agent_of, mock):
    agent = agent_of(strict, dataClass="internal")
    mock.answer = lambda to: to.wait_for_hang_up()
    assert refusal(agent.call()) == (504, "upstream_timeout")


def test_an_approval_is_not_lost_to_the_rate_limit(cluster, agent_of, mock):
    watcher, slow = agent_of(cluster), cluster.replica(rate_limit=1)
    with closing(Agent(slow, watcher.task)) as agent, ThreadPoolExecutor() as pool:
        answer = pool.submit(agent.call)
        hold = watcher.next_hold()
        eventually(lambda: slow.authz(agent.task).status_code == 429)
        approval = pool.submit(watcher.approve, hold)
        while not answer.done():
            slow.authz(agent.task)
    ok(approval.result())
    assert (answer.result().status_code, len(mock.calls)) == (200, 1)
    slow.process.kill()


def test_a_secret_is_read_from_the_environment(cluster, agent_of, mock):
    for name, status in (("MOCK_SECRET", 200), ("MOCK_UNSET", 502)):
        upstream = {"url": mock.url, "secret": {"env": name}}
        agent = agent_of(cluster, dataClass="internal", upstream=upstream)
        assert agent.call().status_code == status
    assert [seen.headers["authorization"] for seen in mock.calls] == [f"Bearer {SECRET}"]


def test_another_replica_releases_a_hold_and_cuts_its_stream(cluster, strict, agent_of, mock):
    agent = agent_of(cluster)
    mock.answer = endless
    hold, answer = agent.hold()
    ok(Agent(strict, agent.task).approve(hold))
    eventually(agent.outcomes)
    ok(strict.revoke(hold))
    with pytest.raises(httpx2.RemoteProtocolError):
        answer.result()
    assert agent.outcomes() == [(None, 200), ("revoked", 200)]


def test_a_hold_that_is_approved_as_its_caller_leaves_is_ended(cluster, agent_of, mock):
    agent = agent_of(cluster)
    connection = agent.open()
    hold = agent.next_hold()
    cluster.worker.freeze()
    try:
        assert agent.approve(hold).status_code == 202
        connection.close()
        eventually(lambda: cluster.show(hold)["status"] == "revoked")
    finally:
        cluster.worker.thaw()
    assert mock.calls == []


def test_a_stream_is_cut_when_its_grant_cannot_be_read(cluster, agent_of, mock):
    agent = agent_of(cluster)
    agent.grant()
    mock.answer = endless
    with agent.stream() as answer:
        pieces = begun(answer)
        cluster.sql("ALTER TABLE uses RENAME TO unreadable")
        try:
            assert_cut(pieces, mock)
        finally:
            cluster.sql("ALTER TABLE unreadable RENAME TO uses")


def test_a_shutdown_withdraws_holds(cluster, agent_of, mock):
    agent = agent_of(cluster)
    hold, answer = agent.hold()
    cluster.server.stop()
    try:
        assert refusal(answer.result()) == (503, "shutting_down")
        [record] = cluster.ledger(event="revoked", delegationId=hold["id"])
        assert (record["reason"], record["detail"]["note"]) == ("withdrawn", "Protem shut down.")
    finally:
        cluster.server.start()
    assert mock.calls == []


def test_a_restart_after_a_kill_leaves_no_hold_to_approve(cluster, agent_of, mock):
    agent = agent_of(cluster)
    agent.open()
    hold = agent.next_hold()
    eventually(lambda: cluster.sql("SELECT * FROM hold_leases"))
    cluster.server.kill()
    cluster.server.start()
    assert refusal(agent.approve(hold)) == (409, "already_decided")
    assert mock.calls == []


def test_the_holds_of_a_killed_replica_are_withdrawn_and_no_others(cluster, agent_of, mock, task):
    agent = agent_of(cluster)
    kept, answer = agent.hold()
    doomed = cluster.replica()
    with closing(Agent(doomed, task)) as lost:
        lost.open(), lost.open()
        eventually(lambda: len(cluster.sql("SELECT * FROM hold_leases")) == 3)
        doomed.process.kill()
    # As if it had been killed between opening the newest and taking its lease.
    cluster.sql("DELETE FROM hold_leases WHERE ordinal = (SELECT max(ordinal) FROM hold_leases)")
    eventually(lambda: len(agent.holds(endReason="withdrawn")) == 2)
    ok(agent.approve(kept))
    assert (answer.result().status_code, len(mock.calls)) == (200, 1)
    eventually(lambda: not cluster.sql("SELECT * FROM hold_leases"))
