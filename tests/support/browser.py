"""Debian's Chromium, driven by Playwright, and axe-core."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.node import node_project
from tests.support.programs import need

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 900}}

_PATIENCE_MS = 45_000
expect.set_options(timeout=_PATIENCE_MS)


@contextmanager
def chromium():
    """A browser. Keep it to a module: while it is open, this thread cannot run an async test."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"))
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visitor(browser, url, **options):
    """A page with cookies of its own. A script error or a breach of the CSP fails the test."""
    faults = []
    with browser.new_context(base_url=url, **(DESKTOP | options)) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.on("weberror", lambda fault: faults.append(str(fault.error)))
        context.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield context.new_page()
    assert not faults


def sign_in(page, token):
    page.goto("/signin")
    field = page.locator("input[name=token]")
    field.fill(token)
    field.press("Enter")
    page.wait_for_url("**/approvals")


def accessibility_faults(page):
    """What axe-core finds on the page, as rule and element."""
    page.evaluate((node_project() / "node_modules/axe-core/axe.min.js").read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [(rule["id"], node["html"][:200]) for rule in found for node in rule["nodes"]]


def card(page, d):
    return page.locator(f'article[id$=":{d["id"]}"]')


def button(within, name):
    """A button, or a summary that looks like one."""
    return within.locator(f':is(button, summary):text-is("{name}")')


def wait_until_live(page):
    expect(page.locator("#pulse")).to_have_text("Live")
