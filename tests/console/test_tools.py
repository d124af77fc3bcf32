"""The simulator and the ledger, in a real browser."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.cast import AUDITOR, MAYA, RESTART, TRIAGE


def test_the_authority_preview_is_marked_as_a_hint(open_page):
    page = open_page("/simulate")
    page.get_by_label("Person").fill(AUDITOR)
    page.get_by_label("Scenario").select_option("devops-incident")
    button(page, "Preview").click()
    expect(page.locator(".verdict h2")).to_have_text("Not eligible Hint")
    expect(page.locator(".failed")).to_contain_text("outside_scenario_domain:devops-incident")

    page.get_by_label("Scenario").select_option("security")
    button(page, "Preview").click()
    expect(page.locator(".verdict h2")).to_have_text("Looks eligible Hint")


def test_the_live_decision_shows_each_step_and_spends_nothing(up, open_page, task):
    page = open_page("/simulate")
    page.get_by_role("link", name="Live decision").click()
    for name, value in {"actor": TRIAGE, "task": task, **RESTART}.items():
        page.locator(f"[name={name}]").fill(value)
    button(page, "Run the decision").click()
    expect(page.locator(".verdict")).to_contain_text("Would need approval")
    expect(page.locator(".failed")).to_contain_text("no_delegation")

    d = up.grant(task, maxUses=1)
    button(page, "Run the decision").click()
    expect(page.locator(".verdict")).to_contain_text("Would be allowed")
    expect(page.locator(".steps .passed")).to_have_count(10)
    assert up.show(d)["uses"] == 0

    page.get_by_text("Arguments, enforcing point").click()
    page.get_by_label("Arguments").fill('{"n":')
    button(page, "Run the decision").click()
    expect(page.get_by_role("alert")).to_contain_text("not valid JSON")
    expect(page.get_by_label("Arguments")).to_have_value('{"n":')


def test_the_ledger_is_filtered_charted_paged_and_exported(up, open_page, task):
    up.authz(task)
    up.grant(task)
    for _ in range(51):
        up.authz(task)
    page = open_page("/audit", AUDITOR)
    page.get_by_label("Task").fill(task)
    button(page, "Filter").click()
    expect(page.get_by_role("img", name="51 allowed and 1 denied")).to_be_visible()

    page.locator("[name=allow]").select_option("Allowed")
    button(page, "Filter").click()
    expect(page.locator(".ledger li")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".ledger li")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text().count('"decision"') == 51


def test_an_approver_reads_their_records_and_cannot_verify(up, open_page, task):
    up.pending(task)
    page = open_page(f"/audit?task={task}", MAYA)
    expect(page.locator(".ledger li")).to_have_count(1)
    expect(button(page, "Verify chain")).to_have_count(0)
    assert page.request.get("/audit/export").status == 403


@contextmanager
def forged(up, seq, forgery='"allow":true'):
    rewrite = "UPDATE ledger SET record = replace(record, '{}', '{}') WHERE seq = {}".format
    up.sql(rewrite('"allow":false', forgery, seq))
    try:
        yield
    finally:
        up.sql(rewrite(forgery, '"allow":false', seq))


def test_a_record_that_cannot_be_read_is_listed_as_damaged(up, open_page, task):
    seq = up.authz(task).headers["x-protem-audit-seq"]
    with forged(up, seq, "<garbage>"):
        page = open_page("/audit", AUDITOR)
    expect(page.locator(".ledger li", has_text=f"#{seq}")).to_contain_text("Damaged")


def test_verify_chain_is_green_only_when_it_checked_and_found_no_break(up, open_page, task):
    seq = up.authz(task).headers["x-protem-audit-seq"]
    page = open_page("/audit", AUDITOR)
    verdict, green = page.get_by_role("status"), page.locator(".good")
    with forged(up, seq):
        button(page, "Verify chain").click()
        expect(verdict).to_contain_text(f"broken at record {seq}")
        expect(green).to_have_count(0)

    checkpoint = page.get_by_label("A saved checkpoint")
    checkpoint.fill('{"checkpoint": "not signed"}')
    button(page, "Verify chain").click()
    expect(verdict).to_contain_text("Could not check")
    expect(green).to_have_count(0)

    with page.expect_download() as download:
        page.get_by_role("link", name="Save a checkpoint").click()
    checkpoint.fill(download.value.path().read_text())
    button(page, "Verify chain").click()
    expect(green).to_contain_text("The chain is intact")
