"""Deciding in a real browser."""

import json
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.support.browser import PHONE, button, card, wait_until_live
from tests.support.cast import DELETE, ETHAN, MAYA, OPERATOR, SPONSOR2, SRE, TRIAGE

EVERY_DEPLOYMENT = "deployments-api:/deployments/*"


def test_a_card_says_who_wants_what_and_approving_it_releases_the_agent(up, open_page, task):
    d = up.pending(task, arguments={"replicas": 3})
    page = open_page("/", **PHONE)
    request = card(page, d)
    expect(request.get_by_role("heading")).to_have_text(
        "triage-agent wants deployment:restart on deployments-api:/deployments/web "
        "for Ethan Park, for 5 min"
    )
    for shown in (task, "Regulated", "5xx spike", "The agent's claim", '"replicas": 3'):
        expect(request).to_contain_text(shown)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(up.show, d, wait=60)
        button(request, "Approve").tap()
        assert (waiting.result()["status"], waiting.result()["approver"]) == ("approved", MAYA)
    expect(page.locator("#active")).to_contain_text(task)
    expect(page.locator("#toast")).to_contain_text("Approved by Maya Chen")


def test_a_wildcard_is_flagged_beside_what_was_really_used_and_can_be_narrowed(up, open_page, task):
    up.grant(task, resource=EVERY_DEPLOYMENT)
    assert up.authz(task, resource=f"deployments-api:/deployments/{task}").status_code == 200
    d = up.pending(f"{task}-again", resource=EVERY_DEPLOYMENT)
    request = card(open_page("/approvals"), d)
    expect(request).to_contain_text("Wildcard")
    expect(request.locator(".facts")).to_contain_text(f"/deployments/{task}")

    button(request, "Narrow").click()
    request.get_by_label("Only this resource").fill("deployments-api:/deployments/web")
    request.get_by_label("Time").select_option("60")
    request.get_by_label("Calls, at most").fill("2")
    # The main button too must give the narrower terms, since a thumb may go for either.
    button(request, "Approve").click()

    live = up.show(d, wait=60)
    assert (live["resource"], live["ttlSeconds"], live["maxUses"]) == (
        "deployments-api:/deployments/web",
        60,
        2,
    )


def test_widening_is_refused_and_the_typing_stays(up, open_page, task):
    d = up.pending(task, resource=EVERY_DEPLOYMENT)
    page = open_page("/approvals")
    button(card(page, d), "Narrow").click()
    field = card(page, d).get_by_label("Only this resource")
    field.fill("deployments-api:/*")
    button(card(page, d), "Approve with these limits").click()

    expect(page.locator("#toast")).to_contain_text("can only narrow")
    expect(field).to_have_value("deployments-api:/*")
    assert up.show(d)["approvals"] == []


def test_a_fault_in_a_closed_panel_is_shown_when_approve_is_pressed(up, open_page, task):
    d = up.pending(task, maxUses=3)
    request = card(open_page("/approvals"), d)
    button(request, "Narrow").click()
    request.get_by_label("Calls, at most").fill("9")
    button(request, "Narrow").click()
    button(request, "Approve").click()

    expect(request.get_by_label("Calls, at most")).to_be_focused()
    assert up.show(d)["approvals"] == []


def test_two_approvers_each_see_the_others_vote_and_terms(up, open_page, task):
    d = up.pending(task, **DELETE)
    first = card(open_page("/approvals"), d)
    second = card(open_page(f"/approvals/{d['id']}", SPONSOR2), d)
    expect(second).to_contain_text("0 of 2 approvals")

    button(first, "Narrow").click()
    first.get_by_label("Time").select_option("120")
    button(first, "Approve with these limits").click()
    expect(first).to_contain_text(f"Waiting for 1 more approval. Who may: {SPONSOR2} and {SRE}")
    expect(button(first, "Approve")).to_have_count(0)
    expect(second).to_contain_text("Maya Chen approved")
    expect(second.get_by_role("heading")).to_contain_text("for 2 min")

    button(second, "Approve").click()
    live = up.show(d, wait=60)
    assert (live["status"], live["ttlSeconds"], len(live["approvals"])) == ("approved", 120, 2)


def test_a_denial_carries_its_reason_to_the_agent_and_into_history(up, open_page, task):
    d = up.pending(task)
    page = open_page("/approvals")
    button(card(page, d), "Deny").click()
    card(page, d).get_by_label("Reason Optional").fill("Not during the freeze")
    page.keyboard.press("Enter")

    ended = up.show(d, wait=60)
    assert (ended["status"], ended["endNote"]) == ("denied", "Not during the freeze")
    expect(page.locator("#history li").first).to_contain_text(f"Denied {task} · by Maya Chen")


def test_revoking_an_active_credential_denies_the_next_call(up, open_page, task):
    up.grant(task)
    assert up.authz(task).status_code == 200
    page = open_page("/approvals", OPERATOR)
    expect(page.locator("#active")).to_contain_text("1 call")
    button(page.locator("#active"), "Revoke").click()

    expect(page.locator("#toast")).to_contain_text(f"Revoked by {OPERATOR}")
    assert up.authz(task).headers["x-palonexus-deny-reason"] == "revoked"
    page.mouse.move(0, 0)
    expect(page.locator("#active")).to_contain_text("No agent holds a grant")


def test_the_owner_is_told_why_they_may_not_approve_and_who_may(up, open_page, task):
    d = up.pending(task)
    request = card(open_page("/approvals", ETHAN), d)
    expect(request).to_contain_text(f"{ETHAN} does not hold org:agents:approve")
    expect(request).to_contain_text(f"Who may: Maya Chen, {SPONSOR2} and {SRE}")
    expect(button(request, "Approve")).to_have_count(0)

    button(request, "Withdraw").click()
    button(request, "Withdraw this request").click()
    assert up.show(d, wait=60)["endReason"] == "withdrawn"


def test_a_delegations_page_has_its_timeline_evidence_and_workflow(up, open_page, task):
    d = up.grant(task)
    up.authz(task)
    up.revoke(d, reason="Done")
    page = open_page(f"/approvals/{d['id']}")
    expect(page.locator(".timeline b")).to_have_text(["Requested", "Approved", "Used", "Revoked"])
    expect(page.get_by_role("link", name="Temporal")).to_have_attribute(
        "href", f"{up.access.temporal_ui}/namespaces/default/workflows/{d['id']}"
    )
    with page.expect_download() as download:
        page.get_by_role("link", name="evidence").click()
    assert json.loads(download.value.path().read_text())["delegation"]["id"] == d["id"]


def test_approving_and_revoking_need_no_script(up, open_page, task):
    d = up.pending(task)
    page = open_page("/approvals", java_script_enabled=False)
    expect(page.locator("#pulse")).to_contain_text("As of")
    button(card(page, d), "Approve").click()
    assert up.show(d, wait=60)["status"] == "approved"

    page.goto(f"/approvals/{d['id']}")
    button(page, "Revoke").click()
    button(page, "Revoke it now").click()
    expect(page.locator("#outcome")).to_have_text("Revoked by Maya Chen.")


def _scale(up, task, content, **options):
    path = "/proxy/scale_deployment/deployments/web/scale?wait=1"
    headers = {"X-Palonexus-Task": task, "Content-Type": "application/json"}
    return up.send(TRIAGE, "POST", path, headers, content=content, **options)


def test_a_held_call_is_shown_as_sent_and_goes_on_once_approved(up, open_page, task):
    page = open_page("/egress")
    expect(page.locator("#pending")).to_contain_text("No call is held")
    wait_until_live(page)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(_scale, up, task, b'{"replicas": 7}')
        held = page.locator("article", has_text=task)
        for shown in ("POST /deployments/web/scale?wait=1", '{"replicas": 7}', "to answer"):
            expect(held).to_contain_text(shown)
        button(held, "Approve").click()
        assert call.result().status_code == 200
    expect(page.locator("#history li").first).to_contain_text(f"Let through {task}")


def test_a_large_binary_body_is_read_in_parts_before_it_is_answered(up, open_page, task):
    body = b"\xff\x00<img>" + b"x" * (10 * 2**20 - 10) + b"END"
    page = open_page("/egress", **PHONE)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(_scale, up, task, body)
        held = page.locator("article", has_text=task)
        expect(held).to_contain_text("10.0 MiB")
        expect(button(held, "Approve")).to_have_count(0)
        held.get_by_role("link", name="Read it all").tap()

        expect(page.get_by_role("group", name="Body")).to_contain_text(r"\xff⟨U+0000⟩<img>xxx")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        with page.expect_download() as download:
            page.get_by_role("link", name="Download", exact=True).tap()
        assert download.value.path().read_bytes() == body
        page.goto(f"{page.url}?part=160")
        expect(page.get_by_role("group", name="Body")).to_contain_text("xxxEND")

        button(page, "Deny").tap()
        button(page, "Deny this request").tap()
        assert call.result().status_code == 403


def test_what_an_agent_wrote_is_shown_whole_as_text_within_the_screen(up, open_page, task):
    markup = "<img src=x onerror=alert(1)>"
    reason = f"{markup}\u202e" + "W" * 1900 + "\u200bEND"
    resource = f"deployments-api:/deployments/{markup}\u202e" + "w" * 1900
    d = up.pending(
        f"{task}{markup}" + "T" * 200,
        reason=reason,
        resource=resource,
        arguments={markup: "\u2066" + "a" * 58_000 + "LAST"},
    )
    page = open_page("/approvals", **PHONE)
    for path in ("/approvals", f"/approvals/{d['id']}", f"/simulate?like={d['id']}", "/audit"):
        page.goto(path)
        main = page.locator("main")
        expect(main).to_contain_text(resource.replace("\u202e", "⟨U+202E⟩"))
        expect(main.locator("img")).to_have_count(0)
        assert "\u202e" not in main.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.goto(f"/approvals/{d['id']}")
    expect(page.locator(".claim pre")).to_have_text(f"{markup}⟨U+202E⟩{'W' * 1900}⟨U+200B⟩END")
    expect(page.get_by_role("group", name="Arguments")).to_contain_text(f"{'a' * 58_000}LAST")
    button(page, "Approve").tap()
    assert up.show(d, wait=60)["resource"] == resource
