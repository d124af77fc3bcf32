"""A delegation's evidence: complete, signed, and no use as a credential."""

import asyncio
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from temporalio.client import Client
from temporalio.service import RPCError

from protem.credentials.errors import CredentialError
from protem.credentials.evidence import verify_evidence
from protem.domain import arguments, story
from protem.domain.delegation import HeldRequest
from protem.domain.errors import Conflict, Invalid
from protem.domain.messages.delegations import Approval
from protem.operations import evidence, votes
from tests.audit.site import decision
from tests.support.api import ok, refusal
from tests.support.cast import AUDITOR, DELETE, ETHAN, MAYA, OTHER, SPONSOR2, TRIAGE
from tests.support.stack import Up
from tests.support.waiting import eventually


def fetch(api, d, who=AUDITOR):
    response = api.get(who, f"/v1/delegations/{d['id']}/evidence")
    ok(response)
    return response.content


def verified(api, file):
    return verify_evidence(file, ok(api.http.get("/.well-known/did.json")))


def test_evidence_holds_the_request_votes_credential_uses_and_end(api, task):
    bound = {"replicas": 3, "big": 1e15, "note": "é\u202e"}
    d = api.pending(task, arguments=bound, **DELETE)
    assert refusal(api.approve(d, ETHAN))[0] == 403
    ok(api.approve(d, MAYA, ttlSeconds=200))
    ok(api.approve(d, SPONSOR2, maxUses=5))
    d = api.show(d, wait=60)
    vc = ok(api.get(TRIAGE, f"/v1/delegations/{d['id']}/vc"))["vc"]
    calls = [api.authz(task, digest=arguments.digest(bound), **DELETE) for _ in range(2)]
    api.authz(task, **DELETE)
    assert vc.split(".")[2].encode() not in fetch(api, d, MAYA)
    ok(api.revoke(d, reason="done"))

    told = verified(api, fetch(api, d))
    assert (told.delegation.arguments, told.delegation.reason) == (bound, "5xx spike")
    assert (told.delegation.requested.ttl_seconds, told.delegation.ttl_seconds) == (300, 200)
    assert [(r.event, r.by) for r in told.history] == [
        ("requested", TRIAGE),
        ("vote", MAYA),
        ("vote", SPONSOR2),
        ("approved", SPONSOR2),
        ("revoked", MAYA),
    ]
    assert [r.seq for r in told.uses] == [int(c.headers["x-protem-audit-seq"]) for c in calls]
    assert [r.reason for r in told.others] == ["lacks_approve_scope", "arguments_differ"]
    assert told.credential.claims["credentialSubject"]["approvers"] == [MAYA, SPONSOR2]
    assert told.credential.sha256 == hashlib.sha256(vc.encode()).hexdigest()
    assert not any(told.limits.model_dump().values())
    assert refusal(api.get(OTHER, f"/v1/delegations/{d['id']}/evidence")) == (404, "not_found")


def test_an_edit_is_caught_and_its_place_named(up, task):
    d = up.grant(task, arguments={"replicas": 3})
    for _ in range(3):
        up.authz(task, digest=d["argsDigest"])
    file = fetch(up, d)
    other = json.loads(fetch(up, up.pending(task)))
    edits = {
        "/delegation/arguments was changed": lambda e: e["delegation"]["arguments"].update(n=1),
        "/delegation/reason was removed": lambda e: e["delegation"].pop("reason"),
        "/history/1 was changed": lambda e: e["history"][1].update(by=SPONSOR2),
        "/uses/2 was removed": lambda e: e["uses"].pop(),
        "/uses/0 was changed": lambda e: e["uses"].reverse(),
        "/uses/3 was added": lambda e: e["uses"].append(e["uses"][0]),
        "/uses was changed": lambda e: e.update(uses=dict(enumerate(e["uses"]))),
        "/uses~12 was added": lambda e: e.update({"uses/2": e["uses"].pop()}),
        "/credential/claims was changed": lambda e: e["credential"]["claims"].pop("cnf"),
        "/version was changed": lambda e: e.update(version=2),
        "was changed": lambda e: e.update(signature=other["signature"]),
        "At /signature": lambda e: e.update(signature=e["signature"][:-8] + "A" * 8),
    }
    for place, edit in edits.items():
        document = json.loads(file)
        edit(document)
        with pytest.raises(CredentialError, match=place):
            verified(up, json.dumps(document).encode())
    with pytest.raises(Invalid, match="repeats a key"):
        verified(up, file.replace(b'"uses": 3,', b'"uses": 0, "uses": 3,'))
    assert verified(up, json.dumps(json.loads(file), sort_keys=True).encode()) == verified(up, file)


def test_a_holds_evidence_has_the_request_that_was_held(up, task):
    path, headers = "/proxy/scale_deployment/deployments/web/scale?x=1", {"X-Palonexus-Task": task}
    with ThreadPoolExecutor() as threads:
        call = threads.submit(up.send, TRIAGE, "POST", path, headers, content=b'{"replicas":  3}')
        [d] = eventually(lambda: ok(up.get(MAYA, "/v1/delegations", task=task))["items"])
        ok(up.deny(d))
        assert call.result().status_code == 403
    file = fetch(up, d)
    held = verified(up, file).held_request
    assert (held.method, held.query, held.body) == ("POST", "x=1", '{"replicas":  3}')
    assert up.tokens[TRIAGE].encode() not in file


def test_a_delegation_keeps_its_history_after_temporal_has_dropped_its_workflow(tmp_path, task):
    async def describe(up, d):
        client = await Client.connect(up.access.temporal)
        await client.get_workflow_handle(d["workflowId"]).describe()

    with Up(tmp_path) as up:
        d = up.grant(task, maxUses=1)
        assert up.authz(task).status_code == 200
        eventually(lambda: up.sql("SELECT behind_since FROM delegations") == [(None,)])
        up.up.stop()
        [temporal_db] = up.data_dir.rglob("temporal.db")
        temporal_db.unlink()
        up.start()
        with pytest.raises(RPCError, match="not found"):
            asyncio.run(describe(up, d))

        assert up.show(d)["endReason"] == "used_up"
        told = verified(up, fetch(up, d))
        assert [r.event for r in told.history] == ["requested", "vote", "approved", "expired"]
        assert len(told.uses) == 1
        assert len(ok(up.get(AUDITOR, "/v1/audit", delegationId=d["id"]))["items"]) == 5


async def used(site, times):
    d = await site.request()
    await site.append(decision(delegation_id=d.id, spent=True) for _ in range(times))
    await site.sql("UPDATE uses SET count = :n", n=times)
    return d


async def test_evidence_says_where_its_lists_are_cut(site):
    d = await used(site, evidence.MOST_USES + 1)
    await site.append(decision(delegation_id=d.id, allow=False) for _ in range(2000))
    file = await evidence.evidence(site.ctx, await site.caller(), d.id)
    told = verify_evidence(file, await site.did_document())
    assert (len(told.uses), told.limits.uses_cut_at) == (evidence.MOST_USES,) * 2
    assert (len(told.others), told.limits.others_cut_at) == (evidence.MOST_OTHERS,) * 2
    lines = list(story.tell(told))
    assert {"It was used 5,001 times.", "The file lists only the first 5,000 uses."} < set(lines)


async def test_no_evidence_is_signed_over_changed_or_missing_records(site):
    d, auditor = await used(site, 3), await site.caller()
    await site.sql("DELETE FROM ledger WHERE seq = :n", n=d.ordinal + 2)
    with pytest.raises(Conflict, match="do not add up"):
        await evidence.evidence(site.ctx, auditor, d.id)
    await site.replace(d.ordinal, "5xx spike", "routine")
    with pytest.raises(Conflict, match=f"record {d.ordinal} was changed"):
        await evidence.evidence(site.ctx, auditor, d.id)


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
async def test_no_evidence_is_signed_for_a_request_that_differs_from_its_record(site):
    auditor = await site.caller()
    for column, value in (("arguments", '{"n":300}'), ("reason", "routine"), ("task", "INC-2")):
        d = await site.request(arguments={"n": 3, column: 1e20})
        verify_evidence(await evidence.evidence(site.ctx, auditor, d.id), await site.did_document())
        await site.sql(f"UPDATE delegations SET {column} = :value", value=value)
        with pytest.raises(Conflict, match="do not add up"):
            await evidence.evidence(site.ctx, auditor, d.id)


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE held_requests SET method = 'GET'",
        "UPDATE held_requests SET body = substr(body, 1, 1)",
        "UPDATE delegations SET votes = replace(votes, ':60,', ':30,')",
        "UPDATE delegations SET requested = replace(requested, ':300,', ':90,')",
    ],
)
async def test_no_evidence_is_signed_for_an_edited_hold_or_edited_terms(site, edit):
    auditor = await site.caller()
    d = await site.request(HeldRequest("DELETE", "/deployments/web", "", (), b"{}"), **DELETE)
    await votes.approve(site.ctx, await site.caller(MAYA), d.id, Approval(ttl_seconds=60))
    verify_evidence(await evidence.evidence(site.ctx, auditor, d.id), await site.did_document())
    await site.sql(edit.replace(":", r"\:"))
    with pytest.raises(Conflict, match="do not add up"):
        await evidence.evidence(site.ctx, auditor, d.id)
