"""What reaches the upstream."""

import gzip

import pytest

from tests.proxy.mock import SECRET, status_on
from tests.support.api import ok, refusal, verdict
from tests.support.cast import ETHAN, OTHER, SRE, TRIAGE
from tests.support.waiting import eventually

JSON = {"Content-Type": "application/json"}


def test_a_live_grant_skips_the_hold_and_is_spent(agent, mock):
    grant = agent.grant(maxUses=1)
    assert agent.call().headers["x-protem-delegation"] == grant["id"]
    assert agent.holds() == []
    agent.hold()
    assert len(mock.calls) == 1


def test_a_path_that_could_be_read_two_ways_is_refused(agent, mock):
    agent.grant()
    for rest in ("../keys", "%2e%2e/keys", "a%2Fb", "a//b", "a;b", "a%5Cb", "%252e", "%ff", "a/"):
        assert verdict(agent.call(f"/things/{rest}")) == (403, "invalid_resource"), rest
    assert mock.calls == []


def test_the_path_forwarded_is_the_path_checked(agent, mock):
    agent.grant("mock:/things/db/*")
    assert status_on(agent.open("/things/%64b/%3Fa%23é?q=é&r=%zz")) == 200
    assert mock.calls[0].target == "/base/things/db/%3Fa%23%C3%A9?q=%C3%A9&r=%zz"
    hold, _ = agent.hold("/things/db-secrets/x")
    assert hold["resource"] == "mock:/things/db-secrets/x"
    assert len(mock.calls) == 1


def test_a_call_that_no_approval_would_help_is_refused_before_its_body(agent, mock):
    for path, headers, expected in [
        ("/keys", {}, (403, "unknown_action")),
        ("/proxy/nowhere/a", {}, (403, "unknown_service")),
        ("/proxy/logs-api/logs/web", {}, (403, "wrong_enforcement_point")),
        ("/proxy/tickets-mcp/mcp", {}, (403, "wrong_enforcement_point")),
        ("/proxy/mock", {}, (400, "invalid_path")),
        ("/things/a", agent.api.auth(OTHER), (403, "not_allowlisted")),
        ("/things/a", agent.api.auth(ETHAN), (403, "actor_mismatch")),
        ("/things/a", {"X-Palonexus-Actor": OTHER}, (403, "actor_mismatch")),
        ("/things/a", {"Authorization": "Bearer wrong"}, (401, "unauthenticated")),
        ("/things/a", {"X-Palonexus-Task": ""}, (400, "missing_header")),
        ("/things/a", {"X-HTTP-Method-Override": "DELETE"}, (400, "method_override")),
        ("/things/a?x=1&%5Fmethod=DELETE", {}, (400, "method_override")),
    ]:
        assert verdict(agent.call(path, headers=headers)) == expected
        # A server that began to read would first answer 100.
        unsent = headers | {"Content-Length": 1000, "Expect": "100-continue"}
        assert status_on(agent.open(path, unsent)) == expected[0]
    assert mock.calls == agent.holds() == []


def test_the_upstream_gets_its_secret_and_verified_names_but_no_claim_of_the_agent(agent, mock):
    grant = agent.grant()
    forged = [
        *("Cookie", "X-Palonexus-Subject", "X_Palonexus_Actor", "X-Protem-Delegation", "Forwarded"),
        *("X-Forwarded-For", "X-Original-URL", "Proxy-Authorization", "Keep-Alive", "X-Hop"),
    ]
    headers = dict.fromkeys(forged, "forged") | {
        "Connection": "X-Hop, Authorization, X-Palonexus-Actor",
        "Agent-Proof": "mine",
    }
    answer = agent.call(headers=headers)
    got = mock.calls[0].headers
    assert "forged" not in str(got)
    assert agent.api.tokens[TRIAGE] not in str(got)
    assert got.get_all("authorization") == [f"Bearer {SECRET}"]
    names = [got[f"x-palonexus-{name}"] for name in ("actor", "subject", "task")]
    assert names == [TRIAGE, ETHAN, agent.task]
    assert got["x-protem-delegation"] == grant["id"]
    assert got["x-protem-audit-seq"] == answer.headers["x-protem-audit-seq"]
    assert (got["agent-proof"], got["host"]) == ("mine", mock.url.removeprefix("http://"))


def test_a_grant_serves_only_its_subject(agent, mock):
    agent.grant()
    hold, _ = agent.hold(headers={"X-Palonexus-On-Behalf-Of": "SRE@corp"})
    assert (hold["onBehalfOf"], mock.calls) == (SRE, [])


def test_a_secret_in_another_header_replaces_the_agents_and_is_read_at_each_use(up, agent_of, mock):
    secret = {"file": str(mock.secret_file), "header": "X-Api-Key"}
    agent = agent_of(up, dataClass="internal", upstream={"url": mock.url, "secret": secret})
    agent.call(headers={"X-Api-Key": "forged", "X_Api_Key": "forged"})
    mock.secret_file.write_text("rotated")
    agent.call()
    assert [seen.headers.get_all("x-api-key") for seen in mock.calls] == [[SECRET], ["rotated"]]
    assert "forged" not in str(mock.calls[0].headers)
    assert mock.calls[0].headers["authorization"] is None


def test_nothing_is_sent_without_a_usable_secret(agent, mock):
    agent.grant()
    for text in (f"{SECRET}\nmore", "", None):
        mock.secret_file.unlink() if text is None else mock.secret_file.write_text(text)
        answer = agent.call()
        assert refusal(answer) == (502, "upstream_secret_unavailable")
        assert SECRET not in answer.text
        assert str(mock.secret_file) not in answer.text
    assert mock.calls == []
    assert SECRET not in agent.api.up.output()
    assert agent.outcomes() == [("upstream_secret_unavailable", None)] * 3


def test_a_grant_bound_to_arguments_lets_only_those_through(agent, mock):
    agent.grant(arguments={"replicas": 3, "dry": True})
    approved = b'{"dry": true,\n"replicas": 3}'
    assert agent.call(headers=JSON, content=approved).status_code == 200
    agent.hold(json={"replicas": 300, "dry": True})
    agent.hold("/things/a?replicas=300", headers=JSON, content=approved)
    agent.hold(headers={"Content-Type": "text/plain"}, content=approved)
    agent.hold(headers=JSON, content=b'{"replicas": 300, "dry": true, "replicas": 3}')
    for headers in ({"Content-Encoding": "br"}, {"Content-Type": "application/json;charset=cp037"}):
        assert refusal(agent.call(headers=headers, content=approved)) == (415, "encoded_body")
    assert [seen.body for seen in mock.calls] == [approved]


@pytest.mark.parametrize("body", [b'{"n":', b"[]", b'{"n": NaN}', b" " * 70_000 + b'{"n": 1}'])
def test_a_body_that_cannot_be_read_is_never_taken_for_no_arguments(agent, mock, body):
    agent.grant(arguments={})
    agent.hold(headers=JSON, content=body)
    assert mock.calls == []


def test_arguments_approved_as_json_are_not_sent_as_a_form(agent, mock):
    agent.grant(arguments={"note": "&replicas=300&"})
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    agent.call(headers=form, content=b'{"note": "&replicas=300&"}')
    assert mock.calls[0].headers.get_all("content-type") == ["application/json"]


def test_arguments_that_arrive_late_still_find_their_grant(agent):
    agent.grant(arguments={"n": 1})
    connection = agent.open(headers={"Content-Length": 8}, body=b'{"n"')
    eventually(lambda: agent.api.ledger(task=agent.task, reason="arguments_differ"))
    connection.sendall(b": 1}")
    assert status_on(connection) == 200


def test_a_grant_without_arguments_takes_any_body_as_it_is(agent, mock):
    agent.grant()
    packed = gzip.compress(b"{}")
    assert agent.call(headers={"Content-Encoding": "gzip"}, content=packed).status_code == 200
    large = b"x" * (11 * 2**20)
    for content in (large, iter([large])):
        assert agent.call(content=content).status_code == 200
    assert mock.calls[0].body == packed
    assert [seen.size for seen in mock.calls[1:]] == [len(large)] * 2


def test_a_service_with_its_own_gate_passes_on_the_allowlist_alone(up, agent_of, mock):
    agent = agent_of(up, enforcedBy="resource", upstream={"url": mock.url})
    mock.answer = lambda to: to.reply(401, [("WWW-Authenticate", 'AgentProof nonce="1"')])
    answer = agent.call()
    assert (answer.status_code, answer.headers["www-authenticate"]) == (401, 'AgentProof nonce="1"')
    assert mock.calls[0].headers["authorization"] is None
    assert ok(up.get(TRIAGE, "/v1/delegations", task=agent.task))["items"] == []

    mock.register(up, enforcedBy="resource", upstream=None)
    assert verdict(agent.call()) == (403, "wrong_enforcement_point")
