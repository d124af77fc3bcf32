"""The sample's two agents, talking over HTTP through the proxy."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx2
import pytest

from protem import Client, Forbidden, SigningKey, sample
from protem.local.initialise import sample_url_of
from protem.sample import triage_agent
from protem.sample.runbook_tool import read_runbook
from protem.sample.scripted_model import ScriptedModel
from tests.support.api import ok, refusal, verdict
from tests.support.cast import BROKER, ETHAN, MAYA, OTHER, RUNBOOK, TRIAGE
from tests.support.waiting import eventually


def key(up, agent):
    return SigningKey.load(sample.agent_key_file(up.data_dir, agent))


@pytest.fixture
def escalated(up, task):
    """The incident, the broker's pending request, and the triage agent's work."""
    with Client(up.url, up.tokens[TRIAGE]) as client, ThreadPoolExecutor() as pool:
        incident = triage_agent.Incident(client.task(task), key(up, TRIAGE))
        model = ScriptedModel(script=triage_agent.script)
        working = pool.submit(triage_agent.triage, model, incident, "Slow. Runbook: cache-flush")
        try:
            [d] = eventually(lambda: ok(up.get(MAYA, "/v1/delegations", task=task))["items"], 120)
            yield incident, d, working
        finally:
            incident.control.request_drain()


def test_the_plan_comes_from_the_runbook_and_every_hop_is_in_the_ledger(up, task, escalated):
    incident, d, working = escalated
    assert (d["requester"], d["actorName"], d["onBehalfOf"]) == (BROKER, TRIAGE, ETHAN)
    ok(up.approve(d))
    messages = working.result(120)
    assert "2. Flush one shard at a time" in messages[-1].text
    [credential] = incident.credentials.values()
    assert credential not in str(messages)
    hops = [
        (r["via"], r["action"], r["allow"], r["subject"])
        for r in up.ledger(task=task, event="decision")
    ]
    assert list(dict.fromkeys(hops)) == [
        ("authz", "runbook:read", False, ETHAN),
        ("proxy", "agent:invoke", True, ETHAN),
        ("authz", "runbook:read", True, ETHAN),
        ("proxy", "runbook:read", True, ETHAN),
        ("resource", "runbook:read", True, ETHAN),
    ]


def test_a_denied_agent_plans_nothing(up, escalated):
    incident, d, working = escalated
    ok(up.deny(d, reason="Page the DBA."))
    last = working.result(120)[-1].text
    assert "no plan" in last
    assert "Page the DBA." in last
    assert incident.credentials == {}


def test_the_broker_cannot_use_the_credential_that_it_fetched(up, task, escalated):
    incident, d, working = escalated
    ok(up.approve(d))
    working.result(120)
    vc = ok(up.get(BROKER, f"/v1/delegations/{d['id']}/vc"))["vc"]
    its = replace(incident.runbooks, identity=key(up, BROKER), delegation_vcs={d["resource"]: vc})
    with pytest.raises(Forbidden) as refused:
        read_runbook(its, "cache-flush", f"{sample_url_of(up.data_dir)}/runbooks-api")
    assert refused.value.code == "wrong_holder"
    call = {"action": d["action"], "resource": d["resource"]}
    assert verdict(up.authz(task, BROKER, actor=TRIAGE, **call)) == (403, "actor_mismatch")


def test_the_broker_asks_for_no_agent_that_it_does_not_serve(up, task):
    file = up.organisation()
    file["agents"][OTHER]["services"].append(BROKER)
    ok(up.apply(file))
    body = {**RUNBOOK, "reason": "Curious.", "idempotencyKey": task}
    headers = {"X-Palonexus-Task": task}
    asked = up.send(OTHER, "POST", f"/proxy/{BROKER}/invoke", headers, json=body)
    assert refusal(asked) == (403, "actor_mismatch")
    assert [r["by"] for r in up.ledger(task=task, event="request_refused")] == [BROKER]

    direct = f"{sample_url_of(up.data_dir)}/{BROKER}/invoke"
    headers |= {"X-Palonexus-Actor": TRIAGE, "X-Palonexus-Subject": ETHAN}
    assert httpx2.post(direct, json=body, headers=headers, trust_env=False).status_code == 401
    assert up.ledger(task=task, event="requested") == []
