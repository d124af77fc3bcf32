import pytest

from tests.support.browser import PHONE, accessibility_faults, button, card
from tests.support.cast import AUDITOR, DELETE, SPONSOR2


@pytest.mark.parametrize(
    "device", [{}, PHONE | {"color_scheme": "dark"}], ids=["desktop-light", "phone-dark"]
)
def test_axe_finds_nothing_and_no_page_scrolls_sideways(up, open_page, task, device):
    def check(page):
        assert accessibility_faults(page) == [], page.url
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

    up.grant(task)
    up.authz(task)
    up.deny(up.pending(task, **DELETE))
    wide = DELETE | {"resource": "deployments-api:/deployments/*"}
    d = up.pending(task, **wide, reason="A long\u200b story. " * 60, arguments={"force": True})
    up.approve(d, SPONSOR2, ttlSeconds=60)

    page = open_page("/approvals", **device)
    button(card(page, d), "Narrow").click()
    check(page)
    for path in (f"/approvals/{d['id']}", "/egress", f"/simulate?like={d['id']}"):
        page.goto(path)
        check(page)

    page = open_page(f"/audit?task={task}", AUDITOR, **device)
    check(page)
    page.goto("/audit/verify")
    check(page)
