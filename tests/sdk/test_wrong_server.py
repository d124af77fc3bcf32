"""The client and the agent's proof, when what answers is not what was meant, or nothing does."""

import traceback
from contextlib import contextmanager

import httpx2
import pytest
from starlette.requests import Request
from starlette.responses import Response

from protem import Client, ProofAuth, Unavailable
from protem.credentials.challenge import challenge
from protem.domain.errors import Invalid, TooMany, Unauthenticated
from protem.local.ports import pick_port
from tests.credentials import samples
from tests.sdk.support import serving
from tests.support.cast import RESTART

TOKEN = "a-secret-token"
CHALLENGE = Response(None, 401, {"WWW-Authenticate": challenge("v1.0.0.0")})


@contextmanager
def answering(answer):
    """A server that answers with `answer(request)`. Gives its URL and the requests so far."""
    seen = []

    async def app(scope, receive, send):
        seen.append(Request(scope))
        await answer(seen[-1])(scope, receive, send)

    with serving(app) as url:
        yield url, seen


def proving(base_url):
    given = {"identity": samples.AGENT, "credential": samples.CREDENTIAL}
    auth = ProofAuth("runbooks-api", base_url, exec_state=samples.STATE, **given)
    return httpx2.Client(auth=auth, trust_env=False, follow_redirects=True, timeout=60)


@pytest.mark.parametrize("status", [200, 204, 307, 401, 404, 502])
def test_another_servers_answer_allows_nothing_and_is_not_retried_or_followed(status):
    headers = {"Location": "/elsewhere", "Set-Cookie": "session=1"}
    with answering(lambda _: Response(None, status, headers)) as (url, seen):
        work = Client(url, TOKEN).task("INC-1", actor="triage-agent")
        for ask in (work.authorize, work.check):
            with pytest.raises(Unavailable):
                ask(**RESTART)
    assert [request.url.path for request in seen] == ["/authz", "/v1/delegations/check"]
    assert "cookie" not in seen[1].headers


def test_too_many_says_when_to_come_back():
    body = b'{"error": {"code": "rate_limited", "message": "Slow down."}}'
    with (
        answering(lambda _: Response(body, 429, {"Retry-After": "7"})) as (url, _),
        pytest.raises(TooMany) as raised,
    ):
        Client(url, TOKEN).task("INC-1").authorize(**RESTART)
    assert raised.value.retry_after == 7


def test_an_outage_is_unavailable_and_shows_no_token():
    agent = Client(f"http://127.0.0.1:{pick_port(0)}", TOKEN)
    with pytest.raises(Unavailable) as raised:
        agent.task("INC-1").authorize(**RESTART)
    shown = [*traceback.format_exception(raised.value), repr(agent), repr(vars(agent.task("t")))]
    assert TOKEN not in "".join(shown)
    with pytest.raises(Unavailable):
        agent.wait("dlg-0", timeout=0.1)


def test_a_task_that_cannot_be_ended_says_so_without_hiding_the_first_error():
    agent = Client(f"http://127.0.0.1:{pick_port(0)}", TOKEN)
    with pytest.raises(Unavailable), agent.task("INC-1"):
        pass
    with pytest.raises(KeyError, match="could not be ended"), agent.task("INC-1"):
        raise KeyError


@pytest.mark.parametrize(
    ("url", "token", "error"),
    [
        (TOKEN, "http://127.0.0.1", Invalid),
        (f"http://me:{TOKEN}@127.0.0.1", TOKEN, Invalid),
        ("http://127.0.0.1", f"{TOKEN}\nX: y", Unauthenticated),
        ("http://127.0.0.1", "", Unauthenticated),
    ],
)
def test_a_bad_address_or_token_is_refused_at_once_and_not_echoed(monkeypatch, url, token, error):
    monkeypatch.setenv("PROTEM_TOKEN", "not-a-stand-in-for-an-empty-one")
    with pytest.raises(error) as raised:
        Client(url, token)
    assert TOKEN not in repr(raised.value)


def test_a_proxy_in_the_environment_is_not_sent_the_token_in_clear(monkeypatch):
    with answering(lambda _: Response()) as (proxy, seen):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(Unavailable):
            Client(f"http://127.0.0.1:{pick_port(0)}", TOKEN).whoami()
    assert seen == []


def test_a_tasks_http_client_takes_the_token_to_its_service_behind_the_proxy_only():
    with answering(lambda _: Response()) as (url, seen):
        http = Client(url, TOKEN).task("INC-é").proxy("runbooks-api")
        http.get("/runbooks/a")
        for elsewhere in (f"{url}/other", "../other/x", f"{url}/proxy/runbooks-api-2/x"):
            with pytest.raises(Invalid):
                http.get(elsewhere)
    assert [request.url.path for request in seen] == ["/proxy/runbooks-api/runbooks/a"]
    assert (b"x-palonexus-task", "INC-é".encode()) in seen[0].headers.raw


def test_nothing_is_signed_for_another_address_or_after_a_redirect():
    def answer(request):
        moved = request.url.path == "/service/moved"
        return Response(None, 307, {"Location": "/other"}) if moved else CHALLENGE

    with answering(answer) as (url, seen), proving(f"{url}/service") as http:
        for path in ("/other", "/service-2/x", "/service/moved"):
            assert http.get(url + path).status_code == 401
    assert not any("agent-credential" in request.headers for request in seen)


def test_a_gate_that_only_ever_challenges_is_answered_twice():
    with answering(lambda _: CHALLENGE) as (url, seen), proving(url) as http:
        assert http.get(f"{url}/x").status_code == 401
    assert ["agent-proof" in request.headers for request in seen] == [False, True, True]
