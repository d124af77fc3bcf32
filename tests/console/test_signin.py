"""Signing in with a token or a one-time link."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.api import ok, refusal
from tests.support.browser import PHONE, accessibility_faults, visitor
from tests.support.cast import ADMIN, ETHAN, MAYA, OPERATOR, TRIAGE
from tests.support.sessions import Visitor
from tests.support.stack import Cluster
from tests.support.waiting import eventually

ELSEWHERE = ["//evil.example", "https://evil.example", "/\\evil.example", "/\t/evil.example", "x"]


def signed_in(api, token):
    person = Visitor(api.url)
    assert person.sign_in(token).status_code == 303
    return person


def link_for(api, name, by=ADMIN, **body):
    return ok(api.post(by, "/v1/links", name=name, **body), 201)


@pytest.fixture
def newcomer(api):
    """A person of this test's own, with a token."""
    name, file = f"new-{uuid.uuid4().hex[:8]}@northstar.example", api.organisation()
    file["people"][name] = {}
    ok(api.apply(file))
    api.issue_token(name)
    return name


def test_a_stranger_is_sent_to_sign_in_and_then_back(up):
    person = Visitor(up.url)
    sent = urlsplit(person.get("/account?a=b%26c").headers["location"])
    assert (sent.path, parse_qs(sent.query)) == ("/signin", {"next": ["/account?a=b%26c"]})

    answer = person.sign_in(up.tokens[MAYA], next="/account?a=b%26c")
    assert answer.headers["location"] == "/account?a=b%26c"
    assert person.name == MAYA
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and up.tokens[MAYA] not in cookie


@pytest.mark.parametrize("target", ELSEWHERE)
def test_next_never_leaves_the_site(up, target):
    assert Visitor(up.url).sign_in(up.tokens[MAYA], next=target).headers["location"] == "/approvals"
    assert up.post(ADMIN, "/v1/links", name=MAYA, next=target).status_code == 422


def test_only_people_sign_in(up):
    for token, status in (
        (up.tokens[TRIAGE], 403),
        (up.tokens["service:logs-api"], 403),
        ("", 401),
    ):
        answer = Visitor(up.url).sign_in(token)
        assert (answer.status_code, answer.headers.get("set-cookie")) == (status, None)
    assert refusal(up.post(ADMIN, "/v1/links", name=TRIAGE)) == (403, "not_a_person")


def test_a_session_a_link_and_a_token_cannot_stand_in_for_each_other(up):
    person = signed_in(up, up.tokens[MAYA])
    ((cookie, session),) = person.cookies.items()
    link = link_for(up, MAYA)["url"].rpartition("/")[2]

    assert person.get("/v1/whoami").status_code == 401
    for secret in (session, link):
        bearer = {"Authorization": f"Bearer {secret}"}
        assert up.http.get("/v1/whoami", headers=bearer).status_code == 401
        assert Visitor(up.url).sign_in(secret).status_code == 401
    for secret in (up.tokens[MAYA], link):
        assert Visitor(up.url, cookies={cookie: secret}).name is None
    assert Visitor(up.url).post(f"/signin/link/{up.tokens[MAYA]}").status_code == 401


def test_a_change_needs_this_sessions_csrf_token(up):
    person, other = signed_in(up, up.tokens[MAYA]), signed_in(up, up.tokens[MAYA])
    for form in ({}, {"csrf": other.csrf}, {"csrf": "é"}):
        assert person.post("/signout", data=form).status_code == 403
    assert person.post("/signout", content=b"csrf=%ff").status_code == 400
    assert person.submit("/signout", padding="x" * 70_000).status_code == 413
    assert person.name == MAYA

    stolen = Visitor(up.url, cookies=dict(person.cookies))
    assert person.post("/signout", headers={"X-CSRF-Token": person.csrf}).status_code == 303
    assert (person.name, stolen.name, other.name) == (None, None, MAYA)


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
    ],
)
def test_another_site_cannot_sign_someone_in(up, headers):
    victim, link = Visitor(up.url, headers=headers), link_for(up, MAYA)["url"]
    assert victim.sign_in(up.tokens[MAYA]).status_code == 403
    assert victim.post(link).status_code == 403
    assert not victim.cookies
    assert Visitor(up.url, headers={"Origin": up.url}).post(link).status_code == 303


def test_sessions_and_links_end_with_the_token_behind_them(api, newcomer):
    by_token, by_link = signed_in(api, api.tokens[newcomer]), Visitor(api.url)
    by_link.post(link_for(api, newcomer, by=newcomer)["url"])
    unused = link_for(api, newcomer, by=newcomer)["url"]
    assert by_token.name == by_link.name == newcomer

    id = ok(api.get(newcomer, "/v1/whoami"))["tokenId"]
    assert by_link.submit(f"/account/tokens/{id}/revoke").status_code == 303
    assert by_token.name is by_link.name is None
    assert Visitor(api.url).post(unused).status_code == 401


def test_a_session_never_outlives_its_token(api, newcomer):
    token = ok(api.post(ADMIN, "/v1/tokens", name=newcomer, ttlSeconds=600))
    api.tokens[newcomer] = token["token"]
    signed_in(api, token["token"])
    Visitor(api.url).post(link_for(api, newcomer, by=newcomer)["url"])
    sessions = api.ledger(event="signed_in", by=newcomer)
    ends = [record["detail"]["expiresAt"][:19] for record in sessions]
    assert ends == [token["expiresAt"][:19]] * 2


def test_a_removed_persons_session_ends_and_stays_ended(api, newcomer):
    person, link = signed_in(api, api.tokens[newcomer]), link_for(api, newcomer)["url"]
    file = api.organisation()
    ok(api.apply(file | {"people": {n: p for n, p in file["people"].items() if n != newcomer}}))
    assert person.name is None
    ok(api.apply(file))
    assert person.name is None
    assert Visitor(api.url).post(link).status_code == 401


def test_a_link_gives_no_more_once_its_administrator_is_removed(api, newcomer):
    file = api.organisation()
    file["people"][newcomer] = {"scopes": ["org:admin"]}
    ok(api.apply(file))
    used, unused = (link_for(api, MAYA, by=newcomer)["url"] for _ in range(2))
    person = Visitor(api.url)
    person.post(used)
    assert person.name == MAYA

    del file["people"][newcomer]
    ok(api.apply(file))
    assert person.name is None
    assert person.post(unused).status_code == 401


def test_a_suspended_persons_session_ends_and_stays_ended(api, newcomer):
    person = signed_in(api, api.tokens[newcomer])
    ok(api.post(OPERATOR, "/v1/suspensions", name=newcomer))
    assert person.name is None
    assert Visitor(api.url).sign_in(api.tokens[newcomer]).status_code == 403
    ok(api.send(OPERATOR, "DELETE", f"/v1/suspensions/{newcomer}"))
    assert person.name is None


def test_a_link_is_spent_by_a_post_and_not_by_a_preview(api):
    link = link_for(api, MAYA.upper(), next="/audit?event=vote")["url"]
    preview, person = Visitor(api.url), Visitor(api.url)
    assert "Sign in as Maya Chen" in preview.get(link).text
    assert not preview.cookies

    assert person.post(link).headers["location"] == "/audit?event=vote"
    assert person.name == MAYA
    for again in (preview.get(link), preview.post(link)):
        assert again.status_code == 401 and "has been used" in again.text
    assert f"You are signed in as <b>{MAYA}" in person.get(link).text


def test_a_link_expires_and_can_be_taken_back(up):
    brief, taken_back = link_for(up, MAYA, ttlSeconds=1), link_for(up, MAYA)
    ok(up.send(ADMIN, "DELETE", f"/v1/tokens/{taken_back['id']}"))
    eventually(lambda: Visitor(up.url).get(brief["url"]).status_code == 401)
    assert [Visitor(up.url).post(link["url"]).status_code for link in (brief, taken_back)] == [
        401
    ] * 2
    assert refusal(up.post(ADMIN, "/v1/links", name=MAYA, ttlSeconds=86_401))[1] == "ttl_too_long"


def test_only_an_administrator_makes_a_link_for_someone_else(up):
    for who in (ETHAN, OPERATOR, TRIAGE):
        assert refusal(up.post(who, "/v1/links", name=MAYA)) == (403, "lacks_admin_scope")
    assert refusal(up.post(ADMIN, "/v1/links", name="nobody")) == (404, "unknown_name")
    assert f"did you mean '{MAYA}'?" in up.post(ADMIN, "/v1/links", name="maya.chen").text


def test_nothing_but_oidc_lets_a_person_vouch_for_themselves(api, newcomer):
    person = signed_in(api, api.tokens[newcomer])
    for by in (newcomer, ADMIN):
        Visitor(api.url).post(link_for(api, newcomer, by=by)["url"])
    assert person.submit("/account/tokens", label="mine", lifetime="1 day").status_code == 403
    rows = api.sql(f"SELECT issued_by FROM tokens WHERE name = '{newcomer}'")
    assert rows == [(ADMIN,)] * 6


def test_the_link_command_prints_a_link_alone(up):
    made = up.cli("link", MAYA, "--next", "/account")
    assert Visitor(up.url).post(made.stdout.strip()).headers["location"] == "/account"
    assert json.loads(up.cli("link", MAYA, "--json", who=MAYA).stdout)["name"] == MAYA
    refused = up.cli("link", MAYA, who=ETHAN)
    assert refused.returncode == 1 and "org:admin" in refused.stderr


def test_the_pages_work_on_a_phone(up, browser):
    with visitor(browser, up.url, **PHONE) as page:
        page.goto("/account")
        page.get_by_label("Your token").fill("ptm_wrong")
        page.get_by_role("button", name="Sign in").tap()
        assert "unknown, expired or revoked" in page.get_by_role("alert").inner_text()
        assert not accessibility_faults(page)

        page.goto(link_for(up, MAYA, next="/account")["url"])
        assert not accessibility_faults(page)
        page.get_by_role("button", name="Sign in").tap()
        page.get_by_role("heading", name="Maya Chen", exact=True).wait_for()
        assert not accessibility_faults(page)

        page.get_by_role("button", name="Sign out").tap()
        page.wait_for_url("**/signin")


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, temporal, postgres):
    """Two replicas that take themselves to be behind one HTTPS address."""
    settings = {"database_url": postgres.create_database(), "public_url": "https://protem.example"}
    with Cluster(tmp_path_factory.mktemp("replicas"), temporal, **settings) as cluster:
        yield cluster, cluster.replica()


def test_a_link_works_once_on_two_replicas_and_its_session_on_both(replicas):
    path = urlsplit(link_for(replicas[0], MAYA)["url"]).path
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda replica: replica.http.post(path), replicas * 8))
    assert sorted(answer.status_code for answer in answers) == [303] + [401] * 15

    (cookie,) = (a.headers["set-cookie"] for a in answers if a.status_code == 303)
    assert cookie.startswith("__Host-") and "Secure" in cookie and "Path=/;" in cookie
    here, there = (Visitor(r.url, headers={"Cookie": cookie.partition(";")[0]}) for r in replicas)
    assert there.post("/signout", data={"csrf": here.csrf}).headers["location"] == "/signin"
    assert here.name is None


def test_two_local_protems_keep_their_own_sessions(_shared_up, _shared_on_postgres):
    one = signed_in(_shared_up, _shared_up.tokens[MAYA])
    other = Visitor(_shared_on_postgres.url, cookies=one.cookies.jar)
    other.sign_in(_shared_on_postgres.tokens[ETHAN])
    assert (one.name, other.name) == (MAYA, ETHAN)
    other.submit("/signout")
    assert (one.name, other.name) == (MAYA, None)
