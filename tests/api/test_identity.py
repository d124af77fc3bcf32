"""Tokens, enrolment, and applying the organisation file."""

from protem.credentials.keys import SigningKey
from tests.support.api import ok, refusal, verdict
from tests.support.cast import ADMIN, ETHAN, LOGS, MAYA, OUTSIDER, RUNBOOK, TRIAGE
from tests.support.waiting import eventually


def test_a_token_is_kept_hashed_and_is_refused_once_revoked(api, task):
    made = ok(api.post(ADMIN, "/v1/tokens", name=TRIAGE, label=task), 201)
    api.tokens[task] = made["token"]
    assert api.authz(task, task, actor=TRIAGE, **LOGS).status_code == 200
    assert made["token"] not in str(api.sql("SELECT * FROM tokens") + api.ledger())
    listed = ok(api.get(TRIAGE, "/v1/tokens"))["items"]
    assert {token["name"] for token in listed} == {TRIAGE}
    assert listed[0] == {name: value for name, value in made.items() if name != "token"}

    assert api.send(MAYA, "DELETE", f"/v1/tokens/{made['id']}").status_code == 404
    ok(api.send(ADMIN, "DELETE", f"/v1/tokens/{made['id']}"))
    assert verdict(api.authz(task, task, actor=TRIAGE, **LOGS)) == (401, "unauthenticated")
    assert refusal(api.get(task, "/v1/whoami")) == (401, "unauthenticated")


def test_a_token_expires(api, task):
    api.tokens[task] = ok(api.post(ADMIN, "/v1/tokens", name=TRIAGE, ttlSeconds=1))["token"]
    eventually(lambda: api.authz(task, task, actor=TRIAGE, **LOGS).status_code == 401)
    assert api.get(task, "/v1/whoami").status_code == 401
    forever = api.post(ADMIN, "/v1/tokens", name=TRIAGE, ttlSeconds=10**9)
    assert refusal(forever) == (422, "ttl_too_long")


def test_a_vote_says_who_issued_its_token(api, task):
    api.tokens[task] = ok(api.post(ADMIN, "/v1/tokens", name=MAYA.upper()))["token"]
    [vote] = api.grant(task, approver=task)["approvals"]
    assert (vote["approver"], vote["tokenIssuedBy"]) == (MAYA, ADMIN)


def test_a_person_who_leaves_loses_their_grants_and_their_name_inherits_nothing(api, task):
    name, without, with_them = f"zoë-{task.lower()}", api.organisation(), api.organisation()
    with_them["people"][name] = {"roles": ["sponsor"]}
    ok(api.apply(with_them))
    api.issue_token(name)
    api.grant(task, approver=name)
    assert len(ok(api.apply(without))["ends"]) == 1
    assert verdict(api.authz(task)) == (401, "revoked")
    ok(api.apply(with_them))
    assert refusal(api.get(name, "/v1/whoami")) == (401, "unauthenticated")


def test_an_agent_needs_a_key_for_a_gated_service_and_a_new_key_ends_its_grants(api, task):
    name, file = task.lower(), api.organisation()
    file["agents"][name] = {"owner": ETHAN, "services": ["runbooks-api"]}
    ok(api.apply(file))
    api.issue_token(name)
    assert refusal(api.request(task, name, **RUNBOOK)) == (422, "not_enrolled")

    def enrol(did, who=ADMIN):
        return api.send(who, "PUT", f"/v1/agents/{name}/key", json={"did": did})

    did = SigningKey.generate().did
    assert refusal(enrol(did, name)) == (403, "lacks_admin_scope")
    assert enrol("did:key:z6Mk").status_code == 422
    ok(enrol(did))
    api.grant(task, name, **RUNBOOK)
    assert ok(enrol(did))["revoked"] == 0
    assert ok(enrol(SigningKey.generate().did))["revoked"] == 1


def test_a_file_that_is_refused_changes_nothing(api):
    before, blocked, no_admin = (api.organisation() for _ in range(3))
    blocked["people"][OUTSIDER]["scopes"] = ["org:agents:approve"]
    no_admin["people"]["new@example.com"] = no_admin["people"].pop(ADMIN)
    assert refusal(api.apply(blocked)) == (422, "invalid_organisation")
    assert refusal(api.apply(no_admin)) == (422, "would_lock_out")
    assert refusal(api.apply(before | {"people": {}}, dry_rnu=True)) == (422, "invalid_request")
    assert ok(api.apply(before))["changes"] == []
    assert api.organisation() == before


def test_agents_are_listed_by_name_a_page_at_a_time(up):
    first = ok(up.get(ETHAN, "/v1/agents", limit=2))
    last = ok(up.get(ETHAN, "/v1/agents", limit=2, cursor=first["next"]))
    names = [agent["name"] for agent in first["items"] + last["items"]]
    assert (names, last["next"]) == (["access-broker", "other-agent", TRIAGE], None)
    assert ok(up.get(OUTSIDER, "/v1/agents"))["items"] == []
