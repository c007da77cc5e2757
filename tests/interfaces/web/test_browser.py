"""The app in real Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from pages import markup, train_marked_up
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")
PATIENCE = 120_000


@pytest.fixture
def page(app):
    """Signed in. The test fails if a page logs an error, opens a dialog or calls another host."""
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if program is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Chromium is not on the PATH, so the app is not tested in a browser.")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page, faults = (
            playwright.chromium.launch(executable_path=program, args=flags).new_page(),
            [],
        )
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        page.on("console", lambda message: faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda sent: sent.url.startswith((app.url, "file:")) or faults.append(sent.url),
        )
        page.goto(f"{app.url}/?token={app.token}")
        yield page
    assert faults == []


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).click()


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def test_try_it_a_threshold_change_and_measure_now(app, page):
    row = {
        "age": 22,
        "spend": 80,
        "calls": 4,
        "usage": None,
        "plan": "pro",
        "region": "west",
        "paperless": "No",
    }
    with app.open() as shop:
        shop.set_threshold("churn", 0.35)
        shop.train("churn", "history", "churned", keys="id", algorithm="linear", promote=True)
        shop.score("churn", "customers", "scored")
        effects = shop.explain("churn", row).effects
        changed = shop.set_threshold("churn", 0.35, dry_run=True).rows_changed
    follow(page, "churn")
    expect(page.locator(".verdict")).to_contain_text("Not confirmed")

    follow(page, "Try it")
    for name, value in row.items():
        field = page.locator(f"label:has(span:text-is('{name}')) > :last-child")
        field.select_option(value) if isinstance(value, str) else field.fill(str(value or ""))
    press(page, "Get the answer")
    first = effects[0]
    expect(page.locator(".verdict")).to_have_text(
        f"{first['prediction']}, with probability {first['probability']:.1%}"
    )
    shown = [float(text) for text in page.locator("#answer td.n").all_inner_texts()]
    assert shown == pytest.approx([each["effect"] for each in effects], abs=5e-4)
    assert min(shown) < 0 < max(shown)
    expect(page.locator("#answer svg")).to_have_count(1 + len(row))

    follow(page, "Threshold")
    follow(page, "0.2")
    expect(page.locator(".asking h2")).to_have_text("Set the threshold to 0.2?")
    follow(page, "Cancel")
    follow(page, "Version 1 had 0.35: try it again")
    expect(page.locator(".asking")).to_contain_text(f"the answer changes for {changed}.")
    line = "select threshold from trust.versions where is_production"
    assert app.sql(line) == [(None,)]
    page.get_by_label("Why").fill("As before")
    press(page, "Yes, apply it")
    expect(page.get_by_role("status")).to_contain_text("is 0.35 or more")
    assert app.sql(line) == [(0.35,)]
    assert app.sql("select count(*) from trust.audit where (details ->> 'note') = 'As before'") == [
        (1,)
    ]

    follow(page, "Settings")
    page.get_by_label("Table or view").select_option("outcomes")
    press(page, "Show its columns")
    press(page, "Save outcomes")
    page.get_by_role("checkbox", name="plan").check()
    page.get_by_label("would want").select_option("no")
    press(page, "Save groups")
    follow(page, "Measure")
    press(page, "Measure now")
    expect(page.get_by_role("status").first).to_contain_text("Outcomes matched 600 of 600")
    expect(page.locator("#groups tbody tr")).to_have_count(3)
    expect(page.locator("#learned .unmeasured")).to_have_count(0)
    assert app.sql("select distinct matched_rows from trust.evaluations") == [(600,)]


def test_html_shows_as_text_on_a_narrow_screen_and_in_the_report(app, page):
    with app.open() as shop:
        model = train_marked_up(shop)
        report = Path(shop.report("report.html").output).absolute()

    def require_text(*texts):
        assert page.locator("img, u, script, b:text-is('pro'), i:text-is('plan')").count() == 0
        assert all(text in page.text_content("main") for text in texts)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    require_text(model)
    follow(page, model)
    require_text(model, markup("column"), markup("label"), markup("note"), "<b>pro</b>")
    follow(page, "Try it")
    page.locator("input[name=value]").fill("5")
    page.locator("select").select_option("<b>pro</b>")
    press(page, "Get the answer")
    require_text(markup("column"), markup("label"), "Now: <b>pro</b>")
    for tab, text in (
        ("Threshold", markup("label")),
        ("Settings", "<u>late</u>"),
        ("Measure", "<u>late</u>"),
    ):
        follow(page, tab)
        require_text(text)
    page.goto(report.as_uri())
    require_text(model, markup("column"), "<i>plan</i>")
