"""nginx, Caddy and Traefik, each on its file from deploy/gateways."""

import json
from urllib.parse import unquote

from protem.domain.arguments import digest
from tests.support.api import ok, verdict
from tests.support.cast import ETHAN, MAYA, OTHER, SRE, TRIAGE

RESTART_WEB = "/deployments/web/restart"
RESTART_DB = "/deployments/db/restart"


def identity(request):
    return sorted(h for h in request["headers"] if "palonexus" in h[0] or "protem" in h[0])


def test_deny_approve_allow_revoke_deny(gateway, up, task, reached):
    denied = gateway.call(task)
    assert verdict(denied) == (401, "no_delegation")
    assert denied.headers["x-palonexus-needs-approval"] == "true"
    assert "needs_approval" in denied.headers["www-authenticate"]
    assert json.loads(denied.text)["error"]["code"] == "no_delegation"
    assert reached == []

    d = up.grant(task)
    assert gateway.call(task, f"{RESTART_WEB}?grace=5%20s").status_code == 200
    [request] = reached
    assert (request["method"], request["body"]) == ("POST", "{}")
    assert request["uri"] == f"{RESTART_WEB}?grace=5%20s"
    [record] = up.ledger(task=task, allow=True, via="gateway")
    assert identity(request) == [
        ("x-palonexus-actor", TRIAGE),
        ("x-palonexus-subject", ETHAN),
        ("x-protem-audit-seq", str(record["seq"])),
        ("x-protem-delegation", d["id"]),
    ]
    assert up.tokens[TRIAGE] not in json.dumps(request)

    ok(up.revoke(d))
    assert verdict(gateway.call(task)) == (401, "revoked")
    assert len(reached) == 1


def test_each_refusal_keeps_its_status_and_reason(gateway, up, task, reached):
    anonymous = gateway.call(task, who=None)
    assert verdict(anonymous) == (401, "unauthenticated")
    assert "x-palonexus-needs-approval" not in anonymous.headers
    assert verdict(gateway.call(None)) == (400, "missing_header")
    assert verdict(gateway.call("x" * 300)) == (431, "too_large")
    assert verdict(gateway.call(task, who=OTHER)) == (403, "not_allowlisted")
    assert verdict(gateway.call(task, method="GET")) == (403, "unknown_action")
    twice = gateway.call(task, RESTART_WEB, "X-Palonexus-Task: other")
    assert verdict(twice) == (400, "repeated_header")
    assert reached == []


def test_forged_headers_do_not_change_what_is_checked(gateway, up, task, reached):
    up.grant(task)
    forged = [
        f"X-Forwarded-Uri: {RESTART_WEB}",
        "X-Forwarded-Method: POST",
        f"X_Forwarded_Uri: {RESTART_WEB}",
        "X-Forwarded-Prefix: /deployments/web",
        "X-Palonexus-Service: logs-api",
        "X-Palonexus-Action: deployment:restart",
        "X-Palonexus-Resource: deployments-api:/deployments/web",
    ]
    unapproved = (401, "no_delegation")
    assert verdict(gateway.call(task, RESTART_DB, *forged)) == unapproved
    assert verdict(gateway.call(task, "/deployments/web", *forged, method="DELETE")) == unapproved
    dropped = "Connection: X-Forwarded-Uri, X-Forwarded-Method"
    assert verdict(gateway.call(task, RESTART_DB, dropped, *forged)) == unapproved
    posing = gateway.call(task, RESTART_WEB, f"X-Palonexus-Actor: {TRIAGE}", who=OTHER)
    assert verdict(posing) == (403, "not_allowlisted")
    for_maya = gateway.call(task, RESTART_WEB, f"X-Palonexus-On-Behalf-Of: {MAYA}")
    assert verdict(for_maya) == (403, "subject_not_allowed")
    assert reached == []


def test_forged_headers_never_reach_the_service(gateway, up, task, reached):
    # With no grant, Protem's answer has no X-Protem-Delegation to overwrite the forged one.
    file = up.organisation()
    file["services"]["deployments-api"]["dataClass"] = "internal"
    ok(up.apply(file))
    names = [
        *(f"X-Palonexus-{name}" for name in ("Actor", "Subject", "Service", "Action", "Resource")),
        *(f"X-Protem-{name}" for name in ("Delegation", "Audit-Seq", "Args-Digest", "Call-Id")),
        *(f"X-Forwarded-{name}" for name in ("Uri", "Method", "Prefix", "Host", "For", "Proto")),
        *("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"),
        *("X-Original-URL", "X-Rewrite-URL", "Forwarded"),
    ]
    mixed = ["X-Palonexus_Actor", "X-Original_URL", "X-Forwarded_Uri"]
    spellings = [*names, *(name.replace("-", "_") for name in names), *mixed]
    forged = [f"{name}: forged" for name in spellings]
    dropped = "Connection: X-Palonexus-Actor, X-Palonexus-Subject"

    assert gateway.call(task, RESTART_WEB, *forged).status_code == 200
    assert gateway.call(task, RESTART_WEB, dropped).status_code == 200
    for request in reached:
        assert [name for name, value in request["headers"] if "forged" in value] == []
        actor, subject, (last, _) = identity(request)
        assert (actor[1], subject[1], last) == (TRIAGE, ETHAN, "x-protem-audit-seq")


def test_an_agent_may_name_a_subject_that_it_acts_for(gateway, up, task, reached):
    file = up.organisation()
    file["people"][SRE]["scopes"] = ["deployments:write"]
    ok(up.apply(file))
    up.grant(task, onBehalfOf=SRE)
    assert verdict(gateway.call(task)) == (401, "no_delegation")
    assert gateway.call(task, RESTART_WEB, f"X-Palonexus-On-Behalf-Of: {SRE}").status_code == 200
    assert ("x-palonexus-subject", SRE) in identity(reached[0])


def test_a_grant_bound_to_arguments_never_passes(gateway, up, task, reached):
    up.grant(task, arguments={})
    answer = gateway.call(task, RESTART_WEB, f"X-Protem-Args-Digest: {digest({})}")
    assert verdict(answer) == (401, "arguments_differ")
    assert reached == []


AMBIGUOUS = [
    "/deployments/web/../db/restart",
    "/deployments/db/../web/restart",
    "/deployments/web/restart/../../../keys",
    "/deployments/%2e%2e/restart",
    "/deployments/../restart",
    "/deployments/./restart",
    "/deployments//restart",
    "//deployments/web/restart",
    "/deployments/web%2F..%2F..%2Fkeys/restart",
    "/deployments/web%252Fx/restart",
    "/deployments/web%5C..%5Ckeys/restart",
    "/deployments/web\\..\\keys/restart",
    "/deployments/..;/restart",
    "/deployments/web#/restart",
    "/deployments/web%00/restart",
    "/deployments/web%0d%0aX-Palonexus-Actor:x/restart",
    "/deployments/%c0%ae%c0%ae/restart",
    "/deployments/wéb/restart",
    "/deployments/w%65b/restart",
    "/deployments/web%3F/restart",
    "/deployments/{env.HOME}/restart",
    "/keys?/deployments/web/restart",
    "/.protem",
    "http://elsewhere.example/deployments/web/restart",
]


def test_whatever_path_is_forwarded_is_the_one_that_was_checked(gateway, up, task, reached):
    up.grant(task, resource="deployments-api:/deployments/*")
    for uri in AMBIGUOUS:
        gateway.call(task, uri)
    checked = [r["resource"].partition(":")[2] for r in up.ledger(task=task, allow=True)]
    assert "/deployments/web" in checked
    assert [unquote(request["uri"]) for request in reached] == [f"{r}/restart" for r in checked]
    assert not [r["uri"] for r in reached if set(r["uri"]) & set("#\\;?") or ".." in r["uri"]]


def test_with_protem_down_it_denies(gateway_without_protem, up, task, reached):
    up.grant(task)
    assert gateway_without_protem.call(task).status_code in (500, 502, 503)
    assert reached == []
