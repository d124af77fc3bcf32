import base64
import json
import subprocess

import httpx2
import pytest

from protem import sample
from protem.local.initialise import sample_url_of
from tests.proxy.mock import SECRET, Agent, status_on
from tests.support.api import ok, refusal, verdict
from tests.support.cast import AUDITOR, ETHAN, MAYA, OTHER, SPONSOR2, SRE, TRIAGE
from tests.support.programs import need
from tests.support.snippets import blocks
from tests.support.waiting import eventually

SCALE = "/proxy/scale_deployment/deployments/web/scale"


def test_an_approved_call_is_forwarded_once_as_it_was_shown(api, agent_of, mock):
    agent = agent_of(api)
    body = '{"replicas":  3, "note": "é"}'
    headers = {"If-Match": "v7", "X-Protem-Reason": "5xx spike"}
    hold, answer = agent.hold("/things/a%20b?dry=0&x=%2F", headers=headers, content=body)
    shown = [hold[name] for name in ("method", "path", "query", "body", "reason", "maxUses")]
    assert shown == ["POST", "/things/a b", "dry=0&x=%2F", body, "5xx spike", 1]
    assert mock.calls == []

    ok(agent.approve(hold))
    assert (answer.result().status_code, answer.result().text) == (200, "done")
    assert refusal(agent.approve(hold, SPONSOR2)) == (409, "already_decided")
    [seen] = mock.calls
    assert (seen.target, seen.body) == ("/base/things/a%20b?dry=0&x=%2F", body.encode())
    assert ["if-match", "v7"] in hold["headers"]
    assert all(seen.headers[name] == value for name, value in hold["headers"])
    assert api.show(hold)["endReason"] == "used_up"
    assert agent.outcomes() == [(None, 200)]
    assert SECRET not in json.dumps([api.ledger(task=agent.task), agent.holds()])


def test_the_queue_is_listed_approved_and_denied_with_curl(up, task):
    def curl(path, *more):
        token = f"Authorization: Bearer {up.tokens[SRE]}"
        command = [need("curl"), "-s", "--noproxy", "*", "-H", token, *more, up.url + path]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    agent = Agent(up, task)
    first, allowed = agent.hold(SCALE, json={"replicas": 3})
    second, denied = agent.hold(SCALE, json={"replicas": 300})
    assert [h["id"] for h in curl("/v1/egress/requests")["items"][:2]] == [
        second["id"],
        first["id"],
    ]
    curl(f"/v1/egress/requests/{first['id']}/approve", "-XPOST", "-d", '{"approver":"sre@corp"}')
    body = '{"approver":"sre@corp","reason":"too many"}'
    curl(f"/v1/egress/requests/{second['id']}/deny", "-XPOST", "-d", body)

    done = {"deployment": "web", "replicas": 3, "actor": TRIAGE, "subject": ETHAN, "task": task}
    assert ok(allowed.result()) == done
    assert verdict(denied.result()) == (403, "denied")
    assert "too many" in denied.result().json()["error"]["message"]

    url = f"{sample_url_of(up.data_dir)}/scale_deployment/calls"
    assert httpx2.get(url, trust_env=False).status_code == 401
    secret = sample.secret_file(up.data_dir, "scale_deployment").read_text()
    calls = ok(httpx2.get(url, headers={"Authorization": f"Bearer {secret}"}, trust_env=False))
    assert [call for call in calls if call["task"] == task] == [done]


def test_the_manuals_example_works(up):
    call, answer = (
        block.replace("localhost:9191", up.url).replace(".protem", str(up.data_dir))
        for block in blocks("docs/proxy.md", "sh")
    )
    need("curl"), need("jq")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash"], env=up.env | {"no_proxy": "*"}, **pipes) as shell:
        print(call, file=shell.stdin, flush=True)
        eventually(lambda: Agent(up, "INC-42").holds(status="pending"))
        printed, _ = shell.communicate(answer)
    assert '{"deployment":"web","replicas":3,' in printed


def test_a_denied_call_is_not_forwarded_or_held_again_at_once(agent, mock):
    hold, answer = agent.hold()
    ok(agent.deny(hold))
    assert verdict(answer.result()) == (403, "denied")
    assert "x-protem-upstream" not in answer.result().headers
    assert refusal(agent.call()) == (429, "recently_denied")
    assert mock.calls == []


def test_the_one_rule_says_who_may_answer_a_hold(agent, mock):
    hold, _ = agent.hold(headers={"X-Palonexus-On-Behalf-Of": SRE})
    for answer in (agent.approve, agent.deny):
        assert refusal(answer(hold, SRE)) == (403, "self_approval")
        assert refusal(answer(hold, TRIAGE)) == (403, "lacks_approve_scope")
        assert refusal(answer(hold, AUDITOR)) == (403, "outside_scenario_domain:devops-incident")
        assert refusal(answer(hold, approver=SPONSOR2)) == (403, "approver_mismatch")
    assert ok(agent.api.get(OTHER, "/v1/egress/requests", task=agent.task))["items"] == []
    assert agent.api.get(OTHER, f"/v1/egress/requests/{hold['id']}").status_code == 404
    assert mock.calls == []


def test_the_queue_takes_only_holds(agent):
    d = agent.api.pending(agent.task)
    assert agent.holds() == []
    assert refusal(agent.approve(d)) == refusal(agent.deny(d)) == (404, "not_found")
    assert agent.api.show(d)["status"] == "pending"


def test_a_hold_waits_for_as_many_approvers_as_its_action_takes(up, agent_of, mock):
    agent = agent_of(up, action={"approvers": 2, "maxTtlSeconds": 60})
    hold, answer = agent.hold()
    assert (ok(agent.approve(hold))["status"], hold["ttlSeconds"]) == ("pending", 60)
    assert mock.calls == []
    ok(agent.approve(hold, SPONSOR2))
    assert answer.result().status_code == 200


def test_identical_calls_are_held_and_released_apart(agent, mock):
    first, waiting = agent.hold(json={"n": 1})
    second, released = agent.hold(json={"n": 1})
    ok(agent.approve(second))
    assert released.result().headers["x-protem-delegation"] == second["id"]
    assert [h["id"] for h in agent.holds(status="pending")] == [first["id"]]
    ok(agent.api.revoke(first))
    assert verdict(waiting.result()) == (403, "revoked")
    assert len(mock.calls) == 1


def test_a_hang_up_withdraws_the_hold_and_a_late_approval_sends_nothing(api, agent_of, mock):
    agent = agent_of(api)
    connection = agent.open(headers={"Content-Length": 2}, body=b"{}")
    hold = agent.next_hold()
    connection.close()
    eventually(lambda: not agent.holds(status="pending"))
    assert refusal(agent.approve(hold)) == (409, "already_decided")
    assert [(h["endReason"], h["body"]) for h in agent.holds()] == [("withdrawn", "{}")]
    assert mock.calls == []


def test_a_large_request_that_nobody_answered_is_not_kept(api, agent_of):
    agent = agent_of(api)
    connection = agent.open(headers={"Content-Length": 100_000}, body=b"x" * 100_000)
    assert agent.next_hold()["bodyBytes"] == 100_000
    connection.close()
    [hold] = eventually(lambda: agent.holds(status="revoked"))
    assert (hold["method"], hold["body"]) == (None, None)


def test_a_list_shows_the_start_of_a_long_body_and_the_hold_shows_it_all(api, agent_of, mock):
    agent = agent_of(api)
    text = "€" * 100_000
    hold, answer = agent.hold(content=iter([text.encode()]))
    assert (hold["bodyTruncated"], hold["bodyBytes"]) == (True, 300_000)
    assert hold["body"] == "€" * (16 * 1024 // 3)
    whole = ok(api.get(MAYA, f"/v1/egress/requests/{hold['id']}"))
    assert (whole["bodyTruncated"], whole["body"]) == (False, text)
    ok(agent.approve(hold))
    assert answer.result().status_code == 200
    assert mock.calls[0].body == text.encode()

    binary, _ = agent.hold(content=b"\xff\x00")
    assert (binary["body"], base64.b64decode(binary["bodyBase64"])) == (None, b"\xff\x00")


def test_a_page_of_large_holds_ends_early_and_loses_none(agent):
    for _ in range(25):
        agent.open(headers={"Content-Length": 16_000}, body=b"\x01" * 16_000)
    api, wanted = agent.api, {"task": agent.task}
    eventually(lambda: len(ok(api.get(MAYA, "/v1/delegations", **wanted))["items"]) == 25)
    first = ok(api.get(MAYA, "/v1/egress/requests", **wanted))
    rest = agent.holds(cursor=first["next"])
    assert rest
    assert len({hold["id"] for hold in first["items"] + rest}) == 25


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/things/*", {}, 403),
        ("/things/%2A", {}, 403),
        ("/things/a", {"Content-Length": 11 * 2**20}, 413),
        ("/things/a", {"Content-Length": 99_999, "Content-Encoding": "gzip"}, 415),
        ("/things/a", {"Content-Length": 99_999, "Content-Type": "text/x; charset=utf-7"}, 415),
        ("/things/a", {"X-Padding": "x" * 20_000}, 431),
    ],
)
def test_what_an_approver_could_not_read_is_refused_before_its_body(agent, path, headers, status):
    assert status_on(agent.open(path, headers)) == status
    assert agent.holds() == []


def test_a_call_id_is_allowed_once_even_if_both_holds_are_approved(agent, mock):
    held = [agent.hold(headers={"X-Protem-Call-Id": agent.task}) for _ in range(2)]
    answers = []
    for hold, answer in held:
        ok(agent.approve(hold))
        answers.append(verdict(answer.result()))
    assert answers == [(200, None), (403, "call_already_claimed")]
    eventually(lambda: not agent.holds(status="approved"))
    assert len(mock.calls) == 1
