"""`/authz`: its headers, its reasons, and its limits."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from protem.domain.arguments import digest
from tests.support.api import ok, refusal, verdict
from tests.support.cast import (
    ADMIN,
    BROKER,
    ETHAN,
    LOGS,
    MAYA,
    OTHER,
    RESTART,
    RUNBOOK,
    SRE,
    TRIAGE,
)
from tests.support.stack import Cluster


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ({"actor": OTHER}, "actor_mismatch"),
        ({"who": MAYA}, "actor_mismatch"),
        ({"who": "service:deployments-api", "actor": TRIAGE}, "actor_mismatch"),
        ({"subject": MAYA}, "subject_not_allowed"),
        ({"subject": "nobody@example.com"}, "subject_not_allowed"),
        ({"service": "payroll"}, "unknown_service"),
        ({"kind": "agent"}, "unknown_service"),
        ({"action": "logs:read"}, "unknown_action"),
        ({"who": OTHER}, "not_allowlisted"),
        ({"who": BROKER, **RUNBOOK}, "not_allowlisted"),
        ({"service": "deployments-api", "resource": "logs-api:/logs/web"}, "invalid_resource"),
        ({"resource": "deployments-api:/deployments/%2e%2e/keys"}, "invalid_resource"),
    ],
)
def test_what_no_approval_would_help_is_403_and_on_record(up, task, call, reason):
    answer = up.authz(task, **call)
    assert verdict(answer) == refusal(answer) == (403, reason)
    assert "x-palonexus-needs-approval" not in answer.headers
    [record] = up.ledger(seq=int(answer.headers["x-protem-audit-seq"]))
    assert (record["allow"], record["reason"]) == (False, reason)
    assert record["actor"] == call.get("who", TRIAGE)


def test_a_subject_outside_the_scenario_is_refused(up, task):
    file = up.organisation()
    file["agents"][TRIAGE]["actsFor"].append(ADMIN)
    ok(up.apply(file))
    assert verdict(up.authz(task, subject=ADMIN)) == (
        403,
        "outside_scenario_domain:devops-incident",
    )


def test_an_internal_call_needs_a_grant_only_if_someone_behind_it_lacks_the_scope(api, task):
    allowed = api.authz(task, **LOGS)
    assert (allowed.status_code, allowed.headers["x-palonexus-subject"]) == (200, ETHAN)
    assert "x-protem-delegation" not in allowed.headers
    assert verdict(api.authz(task, subject=SRE, **LOGS)) == (401, "no_delegation")

    file = api.organisation()
    file["people"][SRE]["scopes"] = ["logs:read"]
    ok(api.apply(file))
    assert api.authz(task, subject=SRE, **LOGS).status_code == 200
    file["people"][ETHAN]["scopes"] = ["deployments:*"]
    ok(api.apply(file))
    assert verdict(api.authz(task, subject=SRE, **LOGS)) == (401, "no_delegation")


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer ptm_unknown", "Basic YTpi"])
def test_a_bad_token_is_401_with_no_call_for_approval_and_no_record(up, task, authorization):
    headers = up.authz_headers(task) | {"Authorization": authorization}
    answer = up.http.get("/authz", headers={k: v for k, v in headers.items() if v})
    assert verdict(answer) == (401, "unauthenticated")
    assert "x-palonexus-needs-approval" not in answer.headers
    assert up.ledger(task=task) == []


@pytest.mark.parametrize("method", ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"])
def test_any_method_is_answered_and_the_query_is_ignored(up, task, method):
    headers = up.authz_headers(task, **LOGS)
    assert up.http.request(method, "/authz?actor=x", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ({"action": None}, (400, "missing_header")),
        ({"action": ""}, (400, "missing_header")),
        ({"digest": "abc"}, (400, "invalid_header")),
        ({"digest": ""}, (400, "missing_header")),
        ({"call_id": ""}, (400, "missing_header")),
        ({"subject": ""}, (400, "missing_header")),
        ({"call_id": "a\tb"}, (400, "invalid_header")),
        ({"call_id": "x" * 257}, (431, "too_large")),
        ({"resource": "logs-api:/" + "x" * 2039}, (431, "too_large")),
    ],
)
def test_a_malformed_call_is_refused(up, task, call, expected):
    assert verdict(up.authz(task, **LOGS | call)) == expected


def test_a_repeated_header_is_malformed_even_with_one_value(up, task):
    headers = list(up.authz_headers(task, **LOGS).items())
    for repeated in headers:
        assert verdict(up.http.get("/authz", headers=[*headers, repeated])) == (
            400,
            "repeated_header",
        )
    others = [("Accept", "a/b"), ("Accept", "c/d")]
    assert up.http.get("/authz", headers=headers + others).status_code == 200


def test_an_alias_a_name_in_capitals_and_an_encoded_resource_are_the_same_call(api, task):
    resource = "runbooks-api:/runbooks/café 1"
    d = api.grant(task, action="runbooks:read", resource=resource, onBehalfOf=" SRE@Corp ")
    assert (d["action"], d["onBehalfOf"]) == ("runbook:read", SRE)
    for spelled in (resource, "runbooks-api:/runbooks/caf%C3%A9%201"):
        answer = api.authz(task, action="runbook:read", resource=spelled, subject="Sre@CORP")
        assert (answer.status_code, answer.headers["x-palonexus-subject"]) == (200, SRE)


def test_a_glob_covers_whole_segments_below_it_and_no_way_out(api, task):
    api.grant(task, **RUNBOOK | {"resource": "runbooks-api:/runbooks/db/*"})

    def call(path):
        return verdict(api.authz(task, **RUNBOOK | {"resource": f"runbooks-api:{path}"}))

    assert call("/runbooks/db/x") == call("/runbooks/db/x/y") == (200, None)
    assert call("/runbooks/db") == call("/runbooks/db-secrets/x") == (401, "no_delegation")
    for path in ("/runbooks/db/../keys", "/runbooks/db/%2e%2e/keys", "/runbooks/db/"):
        assert call(path) == (403, "invalid_resource")


def test_a_grant_fits_its_arguments_in_any_order_and_no_others(api, task):
    api.grant(task, arguments={"replicas": 3, "zone": "a"})
    more = digest({"replicas": 300, "zone": "a"})
    assert verdict(api.authz(task, digest=more)) == (401, "arguments_differ")
    assert api.authz(task, digest=digest({"zone": "a", "replicas": 3})).status_code == 200


def test_a_call_id_is_allowed_once_and_only_an_allow_claims_it(api, task):
    assert verdict(api.authz(task, call_id=task)) == (401, "no_delegation")
    d = api.grant(task, maxUses=2)
    with ThreadPoolExecutor(20) as threads:
        verdicts = Counter(threads.map(lambda _: verdict(api.authz(task, call_id=task)), range(20)))
    assert verdicts == {(200, None): 1, (403, "call_already_claimed"): 19}
    assert api.show(d)["uses"] == 1
    # The id is the actor's own.
    api.grant(task, OTHER, **RUNBOOK)
    assert api.authz(task, OTHER, call_id=task, **RUNBOOK).status_code == 200


def test_200_calls_at_once_on_a_grant_of_5_uses_give_5_allows(api, task):
    api.grant(task, maxUses=5)
    with ThreadPoolExecutor(200) as threads:
        verdicts = Counter(threads.map(lambda _: verdict(api.authz(task)), range(200)))
    assert verdicts == {(200, None): 5, (401, "used_up"): 195}


def test_only_the_point_where_a_service_is_enforced_spends_a_use(api, task):
    gated, own = api.grant(task, maxUses=1, **RUNBOOK), api.grant(task, maxUses=1)
    asked = {"actor": TRIAGE, "task": task, "action": own["action"], "resource": own["resource"]}
    for _ in range(2):
        assert api.authz(task, **RUNBOOK).status_code == 200
        checked = ok(api.get(TRIAGE, "/v1/delegations/check", **asked))
        assert [checked[k] for k in ("ok", "vcJti", "notAfter")] == [
            True,
            own["vcJti"],
            own["notAfter"],
        ]
    assert (api.show(gated)["uses"], api.show(own)["uses"]) == (0, 0)
    assert api.authz(task).status_code == 200
    checked = ok(api.get(BROKER, "/v1/delegations/check", **asked))
    assert (checked["ok"], checked["reason"]) == (False, "used_up")
    assert refusal(api.get(OTHER, "/v1/delegations/check", **asked)) == (403, "actor_mismatch")


def test_of_two_grants_the_narrower_is_spent_and_either_allows(api, task):
    wide = api.grant(task, resource="deployments-api:/deployments/*")
    once = api.grant(task, maxUses=1)
    used = [api.authz(task).headers["x-protem-delegation"] for _ in range(2)]
    assert used == [once["id"], wide["id"]]


def test_a_live_grant_is_not_lost_behind_many_ended_requests(api, task):
    d = api.grant(task)
    for _ in range(105):
        ok(api.revoke(api.pending(task, resource="deployments-api:/deployments/db"), TRIAGE))
    assert api.authz(task).headers["x-protem-delegation"] == d["id"]


def test_a_check_counts_once_against_the_rate(tmp_path, temporal, task):
    with Cluster(tmp_path, temporal, rate_limit=4) as cluster:
        asked = {"actor": TRIAGE, "task": task, **RESTART}
        for _ in range(4):
            ok(cluster.get(TRIAGE, "/v1/delegations/check", **asked))
