"""The sample's `runbooks-api`, with its real gate and a real Protem behind it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from protem import Expired, Forbidden, NeedsApproval, Revoked, SigningKey
from protem.credentials.credential import mint, verify_genuine, verify_offline
from protem.credentials.issuer import Issuer
from protem.credentials.nonces import NONCE_LIFETIME, mint_nonce, nonce_key
from protem.domain.errors import Conflict, NotFound
from protem.sample.runbook_tool import read_runbook, resource_for
from protem.sample.runbooks_api import RUNBOOKS
from tests.credentials import samples
from tests.sdk.support import GATE, PATH, Holder, client, key_of, refused
from tests.support.cast import ETHAN, MAYA, OTHER, RUNBOOK, TRIAGE
from tests.support.node import run_node
from tests.support.waiting import eventually

EVERY_RUNBOOK = "runbooks-api:/runbooks/*"


def now():
    return time.time_ns() // 10**6


def last_decision(stack):
    return stack.ledger(event="decision", via="resource")[-1]


def document(stack):
    return stack.http.get("/.well-known/did.json").json()


def terms_of(holder):
    return verify_genuine(holder.vc, document(holder.stack)).capability


def test_the_holder_reads_the_runbook_and_it_is_spent_and_recorded(api, task):
    holder = Holder(api, task, maxUses=1)
    assert read_runbook(holder.context, "db-failover", holder.url) == RUNBOOKS["db-failover"]
    expected = {
        "by": GATE,
        "actor": TRIAGE,
        "subject": ETHAN,
        "task": task,
        **RUNBOOK,
        "allow": True,
        "spent": True,
        "delegationId": holder.grant["id"],
    }
    record = last_decision(api)
    assert expected.items() <= record.items()
    assert record["detail"]["ticketSource"] == "incy"
    with pytest.raises(Expired) as raised:
        read_runbook(holder.context, "db-failover", holder.url)
    assert raised.value.code == "used_up"


def test_through_the_proxy_one_read_is_one_use(up, task):
    holder = Holder(up, task, resource=EVERY_RUNBOOK)
    via = client(up).task(task)
    assert read_runbook(holder.context, "cache-flush", via) == RUNBOOKS["cache-flush"]
    assert holder.uses == 1
    with pytest.raises(NotFound):
        read_runbook(holder.context, "basculé 🔥?#+:", via)
    assert last_decision(up)["resource"] == "runbooks-api:/runbooks/basculé 🔥?#+:"
    up.revoke(holder.grant)
    with pytest.raises(Revoked):
        read_runbook(holder.context, "cache-flush", via)


def test_no_cache_may_keep_a_challenge_or_a_runbook(up, task):
    holder = Holder(up, task)
    answers = [(r.status_code, r.headers["cache-control"]) for r in (holder.get(), holder.read())]
    assert answers == [(401, "no-store"), (200, "no-store")]


def test_a_grant_and_a_token_are_not_enough_without_the_proof(up, task):
    holder = Holder(up, task)
    headers = up.authz_headers(task, **RUNBOOK) | {"Agent-Credential": holder.vc}
    assert refused(holder.get(headers=headers)) == (401, "proof_required")


def test_a_stolen_credential_is_refused_and_not_recorded_as_its_holders_call(up, task):
    holder = Holder(up, task)
    with pytest.raises(Forbidden) as raised:
        read_runbook(replace(holder.context, identity=key_of(up, OTHER)), "db-failover", holder.url)
    record = last_decision(up)
    assert raised.value.code == record["reason"] == "wrong_holder"
    assert record["actor"] == GATE
    assert record.keys().isdisjoint({"subject", "task", "delegationId"})
    assert record["detail"]["vcJti"] == holder.grant["vcJti"]


def test_each_fault_of_the_holder_is_refused_and_recorded_with_its_own_reason(up, task):
    holder = Holder(up, task)
    faults = {
        "wrong_audience": {"audience": "logs-api"},
        "wrong_ticket": {"active_ticket_id": "INC-999"},
        "wrong_scope": {"scope_in_use": "logs:read"},
        "wrong_ticket_source": {"ticketSource": "pager"},
        "wrong_resource": {"path": "/runbooks/cache-flush"},
    }
    for reason, fault in faults.items():
        assert refused(holder.read(**fault)) == (403, reason)
        record = last_decision(up)
        assert (record["reason"], record["actor"], record["task"]) == (reason, TRIAGE, task)
    assert refused(holder.get(f"{PATH}?all=1", holder.answer())) == (403, "wrong_request")
    assert holder.uses == 0
    assert holder.read(scope_in_use="runbooks:read").status_code == 200


def test_a_forged_credential_is_refused_and_none_of_its_claims_are_recorded(up, task):
    holder = Holder(up, task)
    forgeries = {
        "unsupported_algorithm": samples.unsigned(holder.vc),
        "foreign_issuer": mint(samples.FOREIGNER, terms_of(holder)),
        "unknown_key": mint(Issuer(up.url, SigningKey.generate()), terms_of(holder)),
        "bad_signature": samples.with_payload(holder.vc, validUntil="2099-01-01T00:00:00Z"),
        "malformed_token": "nonsense",
    }
    for reason, vc in forgeries.items():
        assert refused(holder.read(vc=vc)) == (403, reason)
        record = last_decision(up)
        assert record["reason"] == reason
        for claim in (TRIAGE, ETHAN, task, holder.grant["id"], holder.grant["vcJti"]):
            assert claim not in json.dumps(record)


def test_even_the_issuers_key_cannot_move_a_grant_to_another_holder_or_runbook(up, task):
    holder, thief = Holder(up, task), SigningKey.generate()
    issuer = Issuer(up.url, SigningKey.load(up.data_dir / "issuer.jwk"))
    moved = mint(issuer, replace(terms_of(holder), holder_did=thief.did))
    assert refused(holder.read(vc=moved, key=thief)) == (403, "key_replaced")
    wider = mint(issuer, replace(terms_of(holder), resource=EVERY_RUNBOOK))
    assert refused(holder.read("/runbooks/cache-flush", vc=wider)) == (401, "no_delegation")


def test_an_answer_passes_once_however_many_send_it_together(api, task):
    holder = Holder(api, task)
    answer = holder.answer()
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: holder.get(headers=answer), range(8)))
    assert [refused(r) for r in responses if r.status_code != 200] == [(403, "replayed")] * 7
    assert holder.uses == 1


def test_spent_nonces_are_pruned_once_they_are_long_expired(api, task):
    api.sql(f"INSERT INTO spent_nonces VALUES ('old {task}', 1), ('recent {task}', {now() - 1})")
    assert Holder(api, task).read().status_code == 200
    kept = api.sql(f"SELECT nonce FROM spent_nonces WHERE nonce LIKE '% {task}'")
    assert kept == [(f"recent {task}",)]


def test_a_late_or_made_up_nonce_gets_a_new_challenge(up, task):
    holder = Holder(up, task)
    stale = {
        "nonce_expired": mint_nonce(nonce_key(up.tokens[GATE]), now() - NONCE_LIFETIME - 1000),
        "invalid_nonce": mint_nonce(nonce_key(up.tokens[TRIAGE]), now()),
    }
    for reason, nonce in stale.items():
        response = holder.read(nonce=nonce)
        assert refused(response) == (401, reason)
        assert 'AgentProof nonce="' in response.headers["www-authenticate"]


def test_a_revoked_credential_is_refused_though_another_grant_covers_the_call(up, task):
    holder = Holder(up, task)
    up.grant(task, action="runbook:read", resource=EVERY_RUNBOOK)
    answer = holder.answer()
    up.revoke(holder.grant)
    response = holder.get(headers=answer)
    assert refused(response) == (401, "revoked")
    assert response.headers["x-palonexus-needs-approval"] == "true"


def test_an_expired_credential_is_refused(up, task):
    for seconds in (2, 8, 32):
        # On a slow machine, a short grant ends before its credential has been fetched.
        with suppress(Conflict):
            holder = Holder(up, task, ttlSeconds=seconds)
            break
    eventually(lambda: up.show(holder.grant)["status"] == "expired")
    with pytest.raises(Expired) as raised:
        read_runbook(holder.context, "db-failover", holder.url)
    assert raised.value.code == last_decision(up)["reason"] == "expired"


@pytest.mark.parametrize("name", ["%2e%2e", "a%3Bb", "a%5Cb", "a%2541", "%ff", "a%00"])
def test_a_path_that_servers_read_differently_is_refused_under_a_glob(up, task, name):
    holder = Holder(up, task, resource=EVERY_RUNBOOK)
    assert refused(holder.read(f"/runbooks/{name}")) == (403, "invalid_resource")


@pytest.mark.parametrize("name", ["*", "..", "../x", "a/b", "", "%2A", "a%41", "a\n", "a;b"])
def test_a_name_cannot_become_a_glob_or_another_resource(name):
    with pytest.raises(Forbidden) as raised:
        resource_for(name)
    assert raised.value.code == "invalid_resource"


def test_the_tool_asks_for_approval_where_it_has_no_credential(up, task):
    holder = Holder(up, task)
    with pytest.raises(NeedsApproval):
        read_runbook(holder.context, "cache-flush", holder.url)
    assert holder.vc not in repr(holder.context)


@pytest.mark.parametrize("who", [TRIAGE, MAYA, "service:logs-api"])
def test_only_the_service_itself_may_post_a_presentation(up, who):
    request = {"method": "GET", "path": PATH, "digest": "0" * 64}
    body = {"vc": "a", "proof": "b", "request": request, "service": "runbooks-api"}
    response = up.post(who, "/v1/presentations/verify", **body)
    assert (response.status_code, response.json()["error"]["code"]) == (403, "not_the_service")


def test_stock_libraries_and_ours_read_a_served_credentials_bit_before_and_after_a_revoke(up, task):
    holder = Holder(up, task)
    list_url = samples.payload_of(holder.vc)["credentialStatus"]["statusListCredential"]

    def by_npm(status):
        given = {"credential": holder.vc, "didDocument": document(up), "statusList": status}
        return json.loads(run_node("verify-credential.js", stdin=json.dumps(given)))["revoked"]

    before = up.http.get(list_url).text
    assert verify_offline(holder.vc, document(up), before, now()).credential.capability.task == task
    up.revoke(holder.grant)
    after = up.http.get(list_url).text
    assert samples.refusal(verify_offline, holder.vc, document(up), after, now()) == "revoked"
    assert (by_npm(before), by_npm(after)) == (False, True)
