"""What comes back from the upstream, and how a running call ends."""

import gzip
import json
import threading
from urllib.parse import quote

import httpx2
import pytest

from tests.proxy.mock import SECRET, assert_cut, begun, endless, status_on
from tests.support.api import ok, refusal, verdict
from tests.support.cast import ADMIN, TRIAGE
from tests.support.waiting import eventually

CHUNKED = {"Transfer-Encoding": "chunked"}


def test_an_upstream_cannot_speak_as_protem_or_act_on_its_origin(agent, mock):
    agent.grant()
    forged = ("X-Palonexus-Deny-Reason", "X-Protem-Upstream", "X-Protem-Audit-Seq", "Set-Cookie")
    forged += ("Content-Security-Policy", "Clear-Site-Data", "Cache-Control", "X-Hop")
    headers = [(name, "forged") for name in forged]
    headers += [("Connection", "X-Hop"), ("Link", "<a>"), ("Link", "<b>")]
    headers += [("X-Echo", f"Bearer {SECRET}"), ("Location", f"/?key={quote(SECRET, safe='')}")]
    mock.answer = lambda to: to.reply(403, headers, b"<script>")
    answer = agent.call()
    assert (answer.status_code, answer.text) == (403, "<script>")
    assert not any("forged" in value or "s3cret" in value for value in answer.headers.values())
    assert answer.headers["x-protem-upstream"] == "mock"
    assert answer.headers["content-security-policy"].startswith("sandbox;")
    assert answer.headers.get_list("link") == ["<a>", "<b>"]
    assert agent.outcomes() == [(None, 403)]


def test_a_secret_that_the_upstream_echoes_is_masked(agent, mock):
    said = json.dumps({"error": f"bad key {SECRET}"}).encode()
    masked = {"error": f"bad key {'*' * len(SECRET)}"}

    def a_byte_at_a_time(to):
        to.reply(body=None)
        for at in range(len(said) + 1):
            to.piece(said[at : at + 1])

    agent.grant()
    for mock.answer in (
        lambda to: to.reply(401, body=said),
        lambda to: to.reply(401, [("Content-Encoding", "gzip")], gzip.compress(said)),
        a_byte_at_a_time,
    ):
        assert agent.call(headers={"Accept-Encoding": "br"}).json() == masked
    assert mock.calls[0].headers.get_all("accept-encoding") == ["identity"]
    mock.answer = lambda to: to.reply(200, [("Content-Encoding", "compress")], said)
    assert refusal(agent.call()) == (502, "upstream_failed")


def test_no_redirect_is_followed_and_no_cookie_kept(agent, mock):
    agent.grant()
    mock.answer = lambda to: to.reply(307, [("Location", mock.url), ("Set-Cookie", "a=b")])
    assert [agent.call().headers["location"] for _ in range(2)] == [mock.url] * 2
    assert [seen.headers["cookie"] for seen in mock.calls] == [None, None]


def test_compressed_and_empty_answers_arrive(agent, mock):
    agent.grant()
    mock.answer = lambda to: to.reply(200, [("Content-Encoding", "gzip")], gzip.compress(b"hi"))
    assert agent.call().text == "hi"
    mock.answer = lambda to: to.reply()
    assert agent.call(method="HEAD").headers["content-length"] == "4"
    for status in (200, 204, 304):
        mock.answer = lambda to, status=status: to.reply(status, body=b"")
        assert agent.call(method="GET").status_code == status
    assert agent.outcomes() == [(None, status) for status in (200, 200, 200, 204, 304)]


def test_a_chunked_answer_arrives_whole(agent, mock):
    def in_pieces(to):
        to.reply(body=None)
        for piece in (b"one", b"two" * 100_000, b""):
            to.piece(piece)

    agent.grant()
    mock.answer = in_pieces
    assert agent.call().content == b"one" + b"two" * 100_000
    assert agent.outcomes() == [(None, 200)]


def test_a_failing_upstream_is_a_502_and_is_not_asked_twice(agent, mock):
    def babble(to):
        to.wfile.write(f"{SECRET}\r\n\r\n".encode())
        drop(to)

    def drop(to):
        to.close_connection = True

    agent.grant()
    assert agent.call().status_code == 200
    for mock.answer in (drop, babble):
        answer = agent.call()
        assert refusal(answer) == (502, "upstream_failed")
        assert "x-protem-upstream" not in answer.headers
        assert SECRET not in answer.text + agent.api.up.output()
    assert len(mock.calls) == 3
    mock.server_close()
    assert refusal(agent.call()) == (502, "upstream_unreachable")
    assert agent.outcomes()[-1] == ("upstream_unreachable", None)


def test_an_answer_that_breaks_off_does_not_look_complete(agent, mock):
    seen_first = threading.Event()

    def break_off(to):
        to.reply(body=None)
        to.piece(b"first")
        seen_first.wait(45)
        to.close_connection = True

    agent.grant()
    mock.answer = break_off
    with agent.stream() as answer:
        pieces = begun(answer)
        seen_first.set()
        assert_cut(pieces, mock)
    assert agent.outcomes() == [(None, 200), ("upstream_failed", 200)]


@pytest.mark.parametrize("uses", [None, 1])
def test_a_revoke_cuts_a_running_stream_even_of_a_used_up_grant(api, agent_of, mock, uses):
    agent = agent_of(api)
    grant = agent.grant(maxUses=uses)
    mock.answer = endless
    with agent.stream() as answer:
        pieces = begun(answer)
        ok(api.revoke(grant))
        assert_cut(pieces, mock)
    assert agent.outcomes() == [(None, 200), ("revoked", 200)]


def test_expiry_cuts_a_running_stream(agent, mock):
    mock.answer = endless
    hold, answer = agent.hold()
    ok(agent.approve(hold, ttlSeconds=4))
    with pytest.raises(httpx2.RemoteProtocolError):
        answer.result()
    assert agent.outcomes() == [(None, 200), ("expired", 200)]


def test_a_stream_that_needed_no_grant_is_cut_with_its_token(up, agent_of, mock):
    agent = agent_of(up, dataClass="internal")
    token = ok(up.post(ADMIN, "/v1/tokens", name=TRIAGE))
    agent.headers["Authorization"] = f"Bearer {token['token']}"
    mock.answer = endless
    with agent.stream() as answer:
        pieces = begun(answer)
        ok(up.send(ADMIN, "DELETE", f"/v1/tokens/{token['id']}"))
        assert_cut(pieces, mock)


def test_a_revoke_before_the_answer_is_a_403(agent, mock):
    mock.answer = lambda to: to.wait_for_hang_up()
    hold, answer = agent.hold()
    ok(agent.approve(hold))
    eventually(lambda: mock.calls)
    ok(agent.api.revoke(hold))
    assert verdict(answer.result()) == (403, "revoked")
    assert "may have acted" in answer.result().text


def test_a_caller_who_leaves_ends_the_upstreams_stream(agent, mock):
    agent.grant()
    mock.answer = endless
    with agent.stream() as answer:
        next(answer.iter_raw())
    assert mock.ended.wait(45)
    eventually(lambda: agent.outcomes() == [(None, 200), ("caller_gone", 200)])


def test_an_upload_flows_before_it_ends(agent, mock):
    agent.grant()
    connection = agent.open(headers=CHUNKED, body=b"3\r\none\r\n")
    eventually(lambda: mock.calls and mock.calls[0].body == b"one")
    connection.sendall(b"3\r\ntwo\r\n0\r\n\r\n")
    assert (status_on(connection), mock.calls[0].body) == (200, b"onetwo")


@pytest.mark.parametrize("how", ["revoke", "hang up"])
def test_an_upload_that_is_cut_does_not_look_complete_upstream(agent, mock, how):
    grant = agent.grant()
    connection = agent.open(headers=CHUNKED, body=b"20000\r\n%b\r\n" % (b"x" * 0x20000))
    eventually(lambda: mock.calls)
    agent.api.revoke(grant) if how == "revoke" else connection.close()
    assert mock.ended.wait(45)
    assert not mock.calls[0].whole
