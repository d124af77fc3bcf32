"""The pages over plain HTTP: who sees what, what a form may do, and how errors look."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.api import ok
from tests.support.cast import (
    AUDITOR,
    DELETE,
    ETHAN,
    MAYA,
    OUTSIDER,
    RUNBOOK,
    SPONSOR2,
    SRE,
    TRIAGE,
)
from tests.support.sessions import Visitor
from tests.support.waiting import eventually

PAGES = ["/approvals", "/egress", "/simulate", "/audit"]


@pytest.fixture
def signed_in():
    with ExitStack() as visitors:

        def signed_in(stack, who):
            visitor = visitors.enter_context(Visitor(stack.url))
            visitor.sign_in(stack.tokens[who])
            return visitor

        yield signed_in


def seen_terms(page):
    fields = re.findall(r'name="(seen\.\w+)" value="(.*?)"', page.text)
    return {name: html.unescape(value) for name, value in fields}


def listed(page, section):
    return re.findall(rf'id="{section}:(dlg-\w+)"', page.text)


def test_pages_need_a_session_and_carry_the_security_headers(up, signed_in):
    assert up.http.get("/").headers["location"] == "/approvals"
    maya = signed_in(up, MAYA)
    for path in PAGES:
        assert up.get(MAYA, path).headers["location"].startswith("/signin?next=")
        page = maya.get(path)
        assert page.status_code == 200
        policy = page.headers["content-security-policy"]
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert page.headers["cache-control"] == "no-store"


def test_the_console_is_not_in_the_openapi_document(up):
    paths = ok(up.http.get("/openapi.json"))["paths"]
    assert "/v1/simulate" in paths
    assert not [path for path in paths if path.startswith((*PAGES, "/live", "/assets"))]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/approvals/dlg-none", 404),
        ("/approvals/a%00b", 422),
        ("/approvals?cursor=x", 422),
        ("/approvals?q=%00", 422),
        ("/approvals/dlg-none/approve", 405),
        ("/audit?since=yesterday", 422),
        ("/audit/export?format=xml", 422),
        ("/simulate?person=nobody&scenario=security&action=audit", 422),
        ("/nowhere", 404),
    ],
)
def test_an_error_is_a_page(up, signed_in, path, status):
    page = signed_in(up, AUDITOR).get(path, headers={"Accept": "text/html"})
    assert (page.status_code, page.headers["x-frame-options"]) == (status, "DENY")
    assert 'role="alert"' in page.text


def test_the_api_keeps_its_json_errors_in_a_browser(up):
    answer = up.http.get("/v1/nowhere", headers={"Accept": "text/html"})
    assert answer.json()["error"]["code"] == "not_found"


def test_a_delegation_is_neither_listed_nor_shown_to_who_may_not_see_it(api, signed_in, task):
    # Neither Maya nor the subject holds the action's scope, though she passes both gates.
    d = api.pending(task, onBehalfOf=SRE)
    assert listed(signed_in(api, SRE).get("/approvals"), "pending") == [d["id"]]
    for who in (MAYA, OUTSIDER):
        visitor = signed_in(api, who)
        queue = visitor.get("/approvals", params={"keep": f"pending:{d['id']}"})
        assert task not in queue.text
        assert "<title>Approvals" in queue.text
        for part in ("", "/evidence", "/body"):
            page = visitor.get(f"/approvals/{d['id']}{part}")
            assert (page.status_code, task in page.text) == (404, False)
        assert task not in visitor.submit(f"/approvals/{d['id']}/deny").text
    assert api.show(d)["status"] == "pending"


def test_nobody_approves_for_themselves_by_posting_the_form(up, signed_in, task):
    d = up.pending(task, onBehalfOf=SRE, **RUNBOOK)
    form = seen_terms(signed_in(up, MAYA).get(f"/approvals/{d['id']}"))
    page = signed_in(up, SRE).submit(f"/approvals/{d['id']}/approve", **form, approver=MAYA)
    assert page.status_code == 403
    assert up.show(d)["approvals"] == []


def test_a_form_without_the_csrf_token_does_nothing(up, signed_in, task):
    d, maya = up.pending(task), signed_in(up, MAYA)
    form = seen_terms(maya.get(f"/approvals/{d['id']}"))
    for verb in ("approve", "deny", "revoke"):
        assert maya.post(f"/approvals/{d['id']}/{verb}", data=form).status_code == 403
    assert up.show(d)["status"] == "pending"


@pytest.mark.parametrize("narrower", [{"ttlSeconds": 60}, {"maxUses": 1}])
def test_terms_that_changed_unseen_are_not_approved(up, signed_in, task, narrower):
    d, maya = up.pending(task, **DELETE), signed_in(up, MAYA)
    stale = seen_terms(maya.get(f"/approvals/{d['id']}"))
    up.approve(d, SPONSOR2, **narrower)

    page = maya.submit(f"/approvals/{d['id']}/approve", **stale)
    assert (page.status_code, "terms changed" in page.text) == (409, True)
    assert len(up.show(d)["approvals"]) == 1
    assert maya.submit(f"/approvals/{d['id']}/approve", **seen_terms(page)).status_code == 303
    assert up.show(d, wait=60)["status"] == "approved"


def test_a_late_answer_is_told_what_happened(up, signed_in, task):
    d, maya = up.pending(task), signed_in(up, MAYA)
    form = seen_terms(maya.get(f"/approvals/{d['id']}"))
    up.deny(d, SPONSOR2)
    page = maya.submit(f"/approvals/{d['id']}/approve", **form)
    assert (page.status_code, "already denied" in page.text) == (409, True)


def test_a_long_list_is_counted_paged_and_searched(api, signed_in, task):
    ids = [api.pending(task, resource=f"deployments-api:/d/{n}")["id"] for n in range(27)][::-1]
    other = api.pending(f"{task}-other")
    maya = signed_in(api, MAYA)
    overview = maya.get("/approvals")
    assert "<title>(28) Approvals" in overview.text
    assert listed(overview, "pending") == [other["id"], *ids[:9]]

    first = maya.get("/approvals", params={"show": "pending", "q": task})
    older = maya.get(html.unescape(re.search(r'href="([^"]*)">Older', first.text).group(1)))
    assert listed(first, "pending") + listed(older, "pending") == ids
    assert ">Older" not in older.text

    for id in (ids[0], ids[5], ids[2]):
        api.deny({"id": id})
    history = maya.get("/approvals", params={"show": "history", "q": task})
    assert listed(history, "history") == [ids[2], ids[5], ids[0]]


def test_a_held_call_is_on_egress_and_not_among_the_approvals(api, signed_in, task):
    maya, path = signed_in(api, MAYA), "/proxy/scale_deployment/deployments/web/scale"
    with ThreadPoolExecutor() as pool:
        call = pool.submit(api.send, TRIAGE, "POST", path, {"X-Palonexus-Task": task}, json=[4242])
        [id] = eventually(lambda: listed(maya.get("/egress"), "pending"))
        assert "[4242]" in maya.get(f"/approvals/{id}").text
        assert id not in maya.get("/approvals").text
        maya.submit(f"/approvals/{id}/deny", reason="Too many")
        assert "Too many" in call.result().text


def test_a_long_body_is_left_off_its_card_and_read_in_exact_parts(api, signed_in, task):
    maya, path = signed_in(api, MAYA), "/proxy/scale_deployment/deployments/web/scale"
    parts = ["FIRST".ljust(65535, "a") + "Y", "Zsecond"]
    with ThreadPoolExecutor() as pool:
        headers = {"X-Palonexus-Task": task}
        call = pool.submit(api.send, TRIAGE, "POST", path, headers, content="".join(parts))
        [id] = eventually(lambda: listed(maya.get("/egress"), "pending"))
        queue = maya.get("/egress").text
        pages = [maya.get(f"/approvals/{id}", params={"part": n}).text for n in (1, 2)]
        maya.submit(f"/approvals/{id}/deny")
        assert call.result().status_code == 403
    assert "64.0 KiB" in queue
    assert "FIRST" not in queue
    for part, page in zip(parts, pages, strict=True):
        assert f"<bdi>{part}</bdi>" in page


def test_an_agent_cannot_bury_a_denial_under_requests_that_it_withdraws(api, signed_in, task):
    ok(api.deny(api.pending(f"{task}-denied")))
    for _ in range(10):
        ok(api.revoke(api.pending(task), TRIAGE))
    page = signed_in(api, MAYA).get(f"/approvals/{api.pending(task)['id']}")
    assert re.search(r"recent requests? denied", page.text)


def test_a_person_is_found_by_the_name_on_the_card_and_in_any_case(api, signed_in, task):
    for_ethan, for_sre = api.pending(task), api.pending(task, onBehalfOf=SRE, **RUNBOOK)
    maya = signed_in(api, MAYA)
    for typed, d in (("Ethan park", for_ethan), (ETHAN.upper(), for_ethan), (SRE, for_sre)):
        assert listed(maya.get("/approvals", params={"q": typed}), "pending") == [d["id"]]


def test_a_waiting_request_is_not_kept_among_the_active_or_the_ended(up, signed_in, task):
    id = up.pending(task)["id"]
    page = signed_in(up, MAYA).get(f"/approvals?keep=history:{id}&keep=active:{id}")
    assert listed(page, "pending") == [id]
    assert id not in listed(page, "history") + listed(page, "active")


def test_a_delegation_that_has_ended_is_not_said_to_allow_anything(up, signed_in, task):
    granted, denied, maya = up.grant(task), up.pending(task, **DELETE), signed_in(up, MAYA)
    assert "<dt>Allows</dt>" in maya.get(f"/approvals/{granted['id']}").text
    ok(up.revoke(granted))
    ok(up.deny(denied))
    assert "<dt>Allowed</dt>" in maya.get(f"/approvals/{granted['id']}").text
    assert "<dt>Asked</dt>" in maya.get(f"/approvals/{denied['id']}").text


def test_a_held_path_cannot_pass_for_a_shorter_one_with_a_query(up, signed_in, task):
    maya, path = signed_in(up, MAYA), "/deployments/web%3FdryRun=true%20/scale"
    with ThreadPoolExecutor() as pool:
        headers = {"X-Palonexus-Task": task}
        call = pool.submit(up.send, TRIAGE, "POST", f"/proxy/scale_deployment{path}", headers)
        [id] = eventually(lambda: listed(maya.get("/egress"), "pending"))
        page = maya.get(f"/approvals/{id}").text
        maya.submit(f"/approvals/{id}/deny")
        assert call.result().status_code == 403
    assert f"POST {path}\n" in page
