"""Pages keep themselves up to date, without getting in the reader's way."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.api import Api, ok
from tests.support.browser import PHONE, button, card, wait_until_live
from tests.support.cast import ADMIN, DELETE, MAYA, SPONSOR2


def place(control):
    return pytest.approx(control.bounding_box(), abs=1)


def test_a_new_request_appears_without_a_reload(up, open_page, task):
    page = open_page("/approvals")
    expect(page.locator("#pending")).to_contain_text("Nothing is waiting")
    page.evaluate("window.sameDocument = true")
    d = up.pending(task)

    expect(card(page, d)).to_be_in_viewport()
    expect(page).to_have_title("(1) Approvals · Protem")
    up.revoke(d)
    expect(card(page, d)).to_have_count(0)
    assert page.evaluate("window.sameDocument")


def test_an_update_keeps_typing_focus_and_the_caret(up, open_page, task):
    d = up.pending(task, **DELETE)
    page = open_page("/approvals")
    button(card(page, d), "Deny").click()
    reason = card(page, d).get_by_label("Reason Optional")
    reason.fill("Not now")
    reason.press("Home")

    up.approve(d, SPONSOR2, ttlSeconds=60)
    expect(card(page, up.pending(f"{task}-new"))).to_be_attached()
    expect(card(page, d)).to_contain_text("1 of 2 approvals")
    page.keyboard.type("No. ")
    expect(reason).to_have_value("No. Not now")

    up.deny(d, SPONSOR2)
    expect(card(page, d)).to_contain_text(f"Denied by {SPONSOR2}")
    expect(reason).to_have_value("No. Not now")
    expect(reason).to_be_focused()
    expect(button(card(page, d), "Deny this request")).to_be_disabled()


@pytest.mark.parametrize("device", [{}, PHONE], ids=["mouse", "finger"])
def test_an_update_does_not_move_the_button_at_hand(up, open_page, task, device):
    d = up.pending(task, **DELETE)
    page = open_page("/approvals", **device)
    approve = button(card(page, d), "Approve")
    if not device:
        approve.hover()
    before = place(approve)

    newer = up.pending(f"{task}-new")
    expect(card(page, newer)).to_be_attached()
    assert approve.bounding_box() == before
    expect(page.locator("#arrivals")).to_have_text("↑ 1 new")

    up.approve(d, SPONSOR2, ttlSeconds=60)
    expect(card(page, d)).to_contain_text("Narrowed")
    assert approve.bounding_box() == before

    up.deny(newer)
    expect(page.locator("#history")).to_contain_text(f"{task}-new")
    assert approve.bounding_box() == before


def test_the_next_card_does_not_slide_under_the_pointer(up, open_page, task):
    below, above = up.pending(task), up.pending(f"{task}-new")
    page = open_page("/approvals")
    button(card(page, above), "Approve").hover()
    before = place(button(card(page, below), "Approve"))

    up.deny(above, SPONSOR2)
    expect(card(page, above)).to_contain_text(f"Denied by {SPONSOR2}")
    assert button(card(page, below), "Approve").bounding_box() == before

    page.mouse.move(0, 0)
    expect(card(page, above)).to_have_count(0)


def test_a_button_that_has_just_appeared_ignores_a_click(up, open_page, task):
    page = open_page("/approvals")
    page.evaluate(
        """new MutationObserver((_, observer) => {
            const approve = document.querySelector("button.first");
            if (!approve) return;
            observer.disconnect();
            approve.click();
            window.sent = approve.form.ariaBusy === "true";
        }).observe(document.body, {childList: true, subtree: true})"""
    )
    expect(card(page, up.pending(task))).to_be_visible()
    assert page.evaluate("window.sent") is False


def test_a_countdown_goes_by_the_servers_clock(up, open_page, task):
    up.grant(task, ttlSeconds=600)
    page = open_page("/audit")
    page.clock.set_system_time("2040-01-01")
    page.goto("/approvals")
    wait_until_live(page)
    left = page.locator("#active time")
    expect(left).not_to_have_text(left.inner_text())
    expect(left).to_have_text(re.compile(r"^[5-9]:\d\d$"))


def test_a_lost_connection_is_shown_and_the_page_catches_up(up, open_page, task):
    page = open_page("/approvals")
    wait_until_live(page)
    page.context.set_offline(True)
    expect(page.get_by_text("Connection lost")).to_be_visible()
    expect(page.locator("#pulse")).to_have_text("Not live")

    d = up.pending(task)
    page.context.set_offline(False)
    expect(card(page, d)).to_be_visible()
    expect(page.get_by_text("Connection lost")).to_be_hidden()


def test_more_tabs_than_a_browser_has_connections_all_stay_live(up, open_page, task):
    tabs = [open_page("/approvals")]
    for _ in range(7):
        tabs.append(tabs[0].context.new_page())
        tabs[-1].goto("/approvals")
    wait_until_live(tabs[-1])
    tabs.pop().close()

    d = up.pending(task)
    for tab in tabs:
        expect(card(tab, d)).to_be_visible()


def test_an_open_page_leaves_when_its_session_ends(up, open_page):
    token = ok(up.post(ADMIN, "/v1/tokens", name=MAYA))
    page = open_page("/approvals", on=Api(up.url, {MAYA: token["token"]}))
    wait_until_live(page)
    ok(up.send(ADMIN, "DELETE", f"/v1/tokens/{token['id']}"))
    page.wait_for_url("**/signin?**")
