"""The client against a real Protem. `Client` and `AsyncClient` pass the same story."""

import asyncio
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import protem
from protem import AsyncClient, Client, Denied, Expired, Forbidden, NeedsApproval, Revoked
from protem.domain.errors import Conflict, Invalid, NotFound, Unauthenticated
from protem.domain.messages.identity import NewToken
from tests.sdk.support import client
from tests.support.cast import ADMIN, BROKER, ETHAN, LOGS, MAYA, OPERATOR, RESTART, SRE, TRIAGE
from tests.support.stack import Cluster
from tests.support.waiting import eventually


async def done(result):
    return await result if inspect.isawaitable(result) else result


def granted(up, work, **terms):
    asked = work.request_delegation(**{**RESTART, "reason": "5xx spike", **terms})
    maya = client(up, MAYA)
    maya.approve(asked.id)
    return maya.wait(asked.id)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_deny_ask_approve_allow_revoke_deny(up, task, kind):
    agent, maya = kind(up.url, up.tokens[TRIAGE]), kind(up.url, up.tokens[MAYA])
    work = agent.task(task)
    before = await done(work.authorize(**RESTART))
    assert (bool(before), before.needs_human_approval) == (False, True)
    with pytest.raises(NeedsApproval):
        before.require()

    asked = await done(work.request_delegation(**RESTART, reason="5xx spike", ttl_seconds=600))
    assert (await done(agent.wait(asked.id, timeout=0.1))).status == "pending"
    await done(maya.approve(asked.id, ttl_seconds=500))
    grant = await done(agent.wait(asked.id))
    assert (grant.status, grant.ttl_seconds) == ("approved", 500)

    allowed = (await done(work.authorize(**RESTART))).require()
    assert (allowed.subject, allowed.delegation_id) == (ETHAN, grant.id)
    assert up.ledger(seq=allowed.audit_seq)[0]["allow"] is True

    assert (await done(maya.revoke(vc_jti=grant.vc_jti))).uses == 1
    with pytest.raises(Revoked):
        (await done(work.authorize(**RESTART))).require()


def test_only_authorize_spends_a_use(up, task):
    work = client(up).task(task)
    granted(up, work, max_uses=1)
    assert work.check(**RESTART)
    assert work.check(**RESTART)
    assert work.authorize(**RESTART)
    with pytest.raises(Expired):
        work.check(**RESTART).require()


def test_a_call_that_needs_no_grant_passes_both_checks(up, task):
    work = client(up).task(task)
    for decision in (work.check(**LOGS), work.authorize(**LOGS, call_id=task)):
        assert (decision.allow, decision.reason, decision.delegation_id) == (True, None, None)
    assert work.authorize(**LOGS, call_id=task).reason == "call_already_claimed"


def test_a_denial_and_what_no_approval_would_help_are_told_apart(up, task):
    work = client(up).task(task)
    client(up, MAYA).deny(work.request_delegation(**RESTART, reason="x").id, reason="No.")
    with pytest.raises(Denied):
        work.authorize(**RESTART).require()
    impostor = client(up).task(task, actor=BROKER)
    for decision in (impostor.check(**RESTART), impostor.authorize(**RESTART)):
        with pytest.raises(Forbidden) as raised:
            decision.require()
        assert raised.value.code == "actor_mismatch"


def test_a_grant_fits_only_its_arguments(up, task):
    work = client(up).task(task)
    granted(up, work, arguments={"replicas": 3, "zone": None})
    assert work.authorize(**RESTART, arguments={"zone": None, "replicas": 3})
    for other in ({"replicas": 300, "zone": None}, {"replicas": 3}, {}, None):
        assert work.authorize(**RESTART, arguments=other).reason == "arguments_differ"


@pytest.mark.parametrize("arguments", [{"n": float("nan")}, {"n": 2**60}, {"n": {1}}, []])
def test_arguments_with_no_exact_json_form_are_refused(up, task, arguments):
    work = client(up).task(task)
    with pytest.raises(Invalid):
        work.request_delegation(**RESTART, reason="x", arguments=arguments)
    with pytest.raises(Invalid):
        work.authorize(**LOGS, arguments=arguments)


def test_names_and_resources_survive_headers(up, task):
    work = client(up).task(f"{task} été 🔥", on_behalf_of=ETHAN.upper())
    call = {"action": "deployment:restart", "resource": "deployments-api:/deployments/wéb 東京 "}
    granted(up, work, **call)
    assert work.check(**call)
    assert work.authorize(**call)
    assert not work.authorize(call["action"], call["resource"].rstrip())
    assert (
        work.authorize(call["action"], call["resource"] + "\r\nX: y").reason == "invalid_resource"
    )
    with pytest.raises(Invalid, match="task"):
        client(up).task("a\r\nX: y").authorize(**call)


def test_the_subject_is_the_one_named(up, task):
    asked = (
        client(up)
        .task(task, on_behalf_of=SRE)
        .request_delegation("runbook:read", "runbooks-api:/runbooks/db-failover", reason="x")
    )
    assert asked.on_behalf_of == SRE


def test_leaving_a_task_ends_its_grants_and_requests_even_after_an_error(up, task):
    agent = client(up)
    elsewhere = granted(up, agent.task(f"{task}-other"))
    with pytest.raises(ZeroDivisionError), agent.task(task) as work:
        granted(up, work)
        work.request_delegation("deployment:delete", RESTART["resource"], reason="x")
        raise ZeroDivisionError
    assert [d.status for d in agent.list(task=task).items] == ["revoked", "revoked"]
    assert agent.get(elsewhere.id).status == "approved"


async def test_a_broker_leaving_a_task_ends_only_what_it_asked_for(up, task):
    own = up.pending(task, action="deployment:delete")
    async with AsyncClient(up.url, up.tokens[BROKER]) as broker:
        async with broker.task(task, actor=TRIAGE) as work:
            asked = await work.request_delegation(**RESTART, reason="x")
        assert (await broker.get(asked.id)).status == "revoked"
    assert up.show(own)["status"] == "pending"


def test_an_operator_leaving_a_task_does_not_end_other_peoples_grants(up, task):
    asked = up.pending(task)
    with client(up, OPERATOR).task(task, actor=TRIAGE) as work:
        assert work.check(**RESTART).reason == "pending"
    assert up.show(asked)["status"] == "pending"


async def test_a_held_call_that_a_person_denies_is_denied(up, task):
    maya = AsyncClient(up.url, up.tokens[MAYA])
    async with AsyncClient(up.url, up.tokens[TRIAGE]).task(task).proxy("scale_deployment") as http:
        call = asyncio.create_task(http.post("/deployments/web/scale", json={"replicas": 3}))
        held = await asyncio.to_thread(eventually, lambda: client(up).list(task=task).items)
        await maya.deny(held[0].id)
        with pytest.raises(Denied):
            protem.raise_for_refusal(await call)


def test_lists_page_and_cascade(up, task):
    ids = [up.pending(task, resource=f"deployments-api:/deployments/{n}")["id"] for n in "abc"]
    operator = client(up, OPERATOR)
    first = operator.list(task=task, limit=2)
    rest = operator.list(task=task, cursor=first.next)
    assert [d.id for d in first.items + rest.items] == ids[::-1]
    with pytest.raises(Invalid, match="taks"):
        operator.list(taks=task)
    with pytest.raises(Invalid, match="exactly one"):
        operator.cascade()
    assert operator.cascade(task=task).revoked == 3


def test_the_general_calls_raise_the_same_errors(up, task):
    issue = {"method": "POST", "path": "/v1/tokens", "answer": NewToken, "json": {"name": TRIAGE}}
    assert Client(up.url, client(up, ADMIN).call(**issue).token).whoami().name == TRIAGE
    with pytest.raises(Forbidden):
        client(up).call(**issue)
    with client(up).stream("GET", "/v1/whoami") as response:
        assert TRIAGE in "".join(response.iter_text())
    with pytest.raises(NotFound), client(up).stream("GET", "/v1/delegations/dlg-0"):
        pass
    with pytest.raises(Conflict):
        client(up).credential(up.pending(task)["id"])
    with pytest.raises(Unauthenticated):
        Client(up.url, "wrong").task(task).authorize(**LOGS)


@pytest.mark.parametrize("id", ["", "..", "../tokens", "dlg-0/approve?"])
def test_an_id_cannot_name_another_endpoint(up, id):
    with pytest.raises(NotFound, match="Check its id"):
        client(up, MAYA).deny(id)


def test_an_async_client_serves_one_event_loop_after_another(up):
    agent = AsyncClient(up.url, up.tokens[TRIAGE])
    assert [asyncio.run(agent.whoami()).name for _ in range(2)] == [TRIAGE, TRIAGE]


def test_a_wait_outlasts_a_killed_server(tmp_path, temporal, task, caplog):
    with Cluster(tmp_path, temporal) as cluster, ThreadPoolExecutor() as pool:
        asked = cluster.pending(task)
        waiting = pool.submit(client(cluster).wait, asked["id"], 200)
        cluster.server.kill()
        eventually(lambda: "Still waiting" in caplog.text)
        cluster.server.start()
        cluster.approve(asked)
        assert waiting.result().status == "approved"


def test_every_public_name_loads_and_none_loads_the_server():
    script = """
import sys, protem
assert not {"httpx2", "pydantic"} & set(sys.modules)
protem.Client, protem.ProofAuth
assert "fastapi" not in sys.modules
from protem import *
print(*sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    server = {"temporalio", "sqlalchemy", "granian", "protem.settings", "protem.operations"}
    assert server.isdisjoint(ran.stdout.split())
    assert not hasattr(protem, "Clent")
