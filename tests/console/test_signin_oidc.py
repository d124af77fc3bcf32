"""Single sign-on, against npm's `oidc-provider`."""

import re

import httpx2
import pytest

from protem.local.ports import pick_port
from tests.support.api import ok, refusal
from tests.support.browser import accessibility_faults, visitor
from tests.support.cast import ADMIN, MAYA, OPERATOR, SPONSOR2, TRIAGE
from tests.support.node import node_project
from tests.support.sessions import Visitor
from tests.support.stack import Cluster

OIDC_OFF = dict.fromkeys(("oidc_issuer", "oidc_client_id", "oidc_client_secret"), "")


@pytest.fixture(scope="module")
def sso(tmp_path_factory, temporal):
    script, port = node_project() / "oidc-provider.js", pick_port(0)
    settings = {
        "oidc_issuer": f"http://127.0.0.1:{port}",
        "oidc_client_id": "protem",
        "oidc_client_secret": "sesame",
    }
    with Cluster(tmp_path_factory.mktemp("sso"), temporal, **settings) as cluster:
        command = ["node", script, str(port), f"{cluster.url}/signin/oidc/callback"]
        cluster.provider = cluster.process("provider", command, port).start()
        yield cluster


def callback_url(person, login, **tampered):
    """Go through the provider's login, up to where it sends the browser back."""
    asked = httpx2.URL(person.get("/signin/oidc?next=/account").headers["location"])
    form = person.get(asked.copy_merge_params(tampered), follow_redirects=True)
    resume = person.post(form.url, data={"login": login}).headers["location"]
    return httpx2.URL(person.get(resume).headers["location"])


def signed_in(sso, login):
    person = Visitor(sso.url)
    assert person.get(callback_url(person, login)).headers["location"] == "/account"
    return person


def test_a_person_follows_a_notice_signs_in_and_approves(sso, browser, task):
    d = sso.pending(task)
    with visitor(browser, sso.url) as page:
        page.goto(d["approvalUrl"])
        assert not accessibility_faults(page)
        page.get_by_role("link", name="Continue with single sign-on").click()
        page.locator("input[name=login]").fill("Maya.Chen@northstar.example")
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(d["approvalUrl"])
        assert sso.show(d)["status"] == "pending"

        page.get_by_role("button", name="Approve").first.click()
        (vote,) = sso.show(d, wait=60)["approvals"]
        assert vote["approver"] == vote["tokenIssuedBy"] == MAYA
        page.goto("/account")
        assert not accessibility_faults(page)


def test_any_replica_finishes_a_sign_in_and_only_once(sso):
    person, replica = Visitor(sso.url), sso.replica()
    back = callback_url(person, MAYA)
    copycat = Visitor(sso.url, cookies=dict(person.cookies))
    assert person.get(back.copy_with(port=replica.process.port)).status_code == 303
    assert person.name == MAYA
    assert (copycat.get(back).status_code, copycat.name) == (401, None)
    replica.process.stop()


def test_a_wrong_state_is_refused(sso):
    person, victim = Visitor(sso.url), Visitor(sso.url)
    back = callback_url(person, MAYA)
    answers = [person.get(back.copy_set_param("state", "other")), victim.get(back)]
    victim.get("/signin/oidc")
    for answer in (*answers, victim.get(back)):
        assert answer.status_code == 401 and "not begun in this browser" in answer.text
    assert person.name is victim.name is None
    assert person.get(back).status_code == 303


@pytest.mark.parametrize(
    ("login", "tampered", "status", "cause"),
    [
        (MAYA, {"nonce": "other"}, 401, "nonce"),
        (MAYA, {"code_challenge": "A" * 43}, 401, "invalid_grant"),
        (f"audience/{MAYA}", {}, 401, "aud"),
        (f"issuer/{MAYA}", {}, 401, "iss"),
        (f"expired/{MAYA}", {}, 401, "expired"),
        (f"signature/{MAYA}", {}, 401, "bad_signature"),
        ("", {}, 401, "access_denied"),
        (f"unverified/{MAYA}", {}, 403, "has not verified"),
        (MAYA, {"scope": "openid"}, 403, "did not send the claim"),
        ("stranger@northstar.example", {}, 403, "organisation file"),
        (TRIAGE, {}, 403, "organisation file"),
    ],
)
def test_a_faulty_answer_or_an_unknown_person_is_refused(sso, login, tampered, status, cause):
    person = Visitor(sso.url)
    answer = person.get(callback_url(person, login, **tampered))
    assert answer.status_code == status
    assert cause in re.search(r'role="alert">(.*?)</p>', answer.text).group(1)
    assert person.name is None


def test_those_refusals_are_not_for_the_token_being_signed_again(sso):
    assert signed_in(sso, f"resigned/{MAYA}").name == MAYA


def test_a_suspended_person_is_refused(sso):
    ok(sso.post(OPERATOR, "/v1/suspensions", name=SPONSOR2))
    person = Visitor(sso.url)
    assert person.get(callback_url(person, SPONSOR2)).status_code == 403


def test_no_token_link_or_earlier_session_signs_in(sso):
    before = sso.replica(**OIDC_OFF)
    earlier = Visitor(before.url)
    earlier.sign_in(sso.tokens[MAYA])
    link = ok(before.post(ADMIN, "/v1/links", name=MAYA))["url"]
    assert earlier.name == MAYA
    before.process.stop()

    person = Visitor(sso.url, cookies=earlier.cookies.jar)
    assert person.sign_in(sso.tokens[MAYA]).status_code == 409
    assert person.post(link).status_code == 409
    assert person.name is None
    assert refusal(sso.post(ADMIN, "/v1/links", name=MAYA)) == (409, "oidc_only")


def test_only_a_token_from_ones_own_account_page_approves(sso, task):
    d = sso.pending(task)
    sso.issue_token(MAYA)
    assert refusal(sso.approve(d)) == (403, "sign_in_required")

    person = signed_in(sso, MAYA)
    assert person.submit("/account/tokens", label="x", lifetime="forever").status_code == 422
    issued = person.submit("/account/tokens", label="<b>laptop", lifetime="1 day").text
    assert "&lt;b&gt;laptop" in issued
    sso.tokens["own"] = re.search(r"PROTEM_TOKEN=(\S+)", issued).group(1)
    assert sso.tokens["own"] not in person.get("/account").text
    person.submit("/signout")
    assert ok(sso.approve(d, "own"))["approvals"][0]["tokenIssuedBy"] == MAYA

    revoke = f"/account/tokens/{ok(sso.get('own', '/v1/whoami'))['tokenId']}/revoke"
    assert signed_in(sso, OPERATOR).submit(revoke).status_code == 404
    assert signed_in(sso, MAYA).submit(revoke).status_code == 303
    assert sso.get("own", "/v1/whoami").status_code == 401


def test_an_administrator_who_signed_in_still_cannot_approve_as_another(sso, task):
    issued = signed_in(sso, ADMIN).submit("/account/tokens", label="x", lifetime="1 day").text
    sso.tokens["own"] = re.search(r"PROTEM_TOKEN=(\S+)", issued).group(1)
    sso.tokens["borrowed"] = ok(sso.post("own", "/v1/tokens", name=MAYA))["token"]
    assert refusal(sso.approve(sso.pending(task), "borrowed")) == (403, "sign_in_required")


def test_half_a_configuration_is_refused_at_start(sso):
    done = sso.cli("serve", env=sso.env | {"PROTEM_OIDC_CLIENT_ID": ""})
    assert done.returncode == 1 and "PROTEM_OIDC_CLIENT_ID" in done.stderr


def test_a_provider_that_is_down_is_said_to_be(sso):
    person = Visitor(sso.url)
    back = callback_url(person, MAYA)
    sso.provider.kill()
    try:
        answer = person.get(back)
    finally:
        sso.provider.start()
    assert answer.status_code == 503 and "did not answer" in answer.text
