"""The app in real Chromium."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from pages import markup, train_marked_up
from playwright.sync_api import expect

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).click()


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def press_twice(app, page, name):
    """A double click whose first request is still at work when the second is sent."""
    button, sent = page.get_by_role("button", name=name, exact=True).first, []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    with page.expect_event("load"), app.database.visit():
        button.evaluate("button => { button.click(); setTimeout(() => button.click(), 300) }")
        while len(sent) < 2:
            page.wait_for_event("request")


def field(page, name):
    return page.locator(f"label:has(span:text-is('{name}')) > :last-child")


@contextmanager
def locked(app):
    code = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code, app.file], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        app.database.wait = 0
        try:
            yield
        finally:
            other.communicate(b"\n")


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
        assert effects[0]["prediction"] == "yes"  # so its effects are on the positive class
        changed = shop.set_threshold("churn", 0.35, dry_run=True).rows_changed
    follow(page, "churn")
    expect(page.locator(".verdict")).to_contain_text("Not confirmed")

    follow(page, "Try it")
    for name, value in row.items():
        own = field(page, name)
        own.select_option(value) if isinstance(value, str) else own.fill(str(value or ""))
    press(page, "Get the answer")
    first = effects[0]
    expect(page.locator(".verdict")).to_have_text(
        f"{first['prediction']}, with probability {first['probability']:.1%}"
    )
    shown = [float(text) for text in page.locator("#answer td.n").all_inner_texts()]
    assert shown == pytest.approx([each["effect"] for each in effects], abs=5e-4)
    assert min(shown) < 0 < max(shown)
    expect(page.locator("#answer svg")).to_have_count(1 + len(row))
    expect(page.locator("figure:has(figcaption:text-is('usage')) svg")).to_contain_text("(missing)")
    scales = [
        [text for text in chart.locator("text").all_text_contents() if text.endswith("%")]
        for chart in page.locator(".gallery svg").all()
    ]
    assert scales[0]
    assert scales == scales[:1] * len(row)

    follow(page, "Threshold")
    page.go_back()
    expect(page.locator(".verdict")).to_contain_text(f"{first['probability']:.1%}")
    expect(field(page, "age")).to_have_value("22")
    page.go_forward()
    follow(page, "0.2")
    expect(page.locator(".asking h2")).to_have_text("Set the threshold to 0.2?")
    follow(page, "Cancel")
    follow(page, "Version 1 had 0.35: try it again")
    expect(page.locator(".asking")).to_contain_text(f"the answer changes for {changed}.")
    line = "select threshold from trust.versions where is_production"
    assert app.sql(line) == [(None,)]
    page.get_by_label("Why").fill("As before")
    press_twice(app, page, "Yes, apply it")
    expect(page.get_by_role("status")).to_contain_text("is 0.35 or more")
    assert app.sql(line) == [(0.35,)]
    assert app.sql("select count(*) from trust.audit where (details ->> 'note') = 'As before'") == [
        (1,)
    ]
    page.go_back()
    expect(page.locator("main")).to_contain_text("there is nothing to apply")

    follow(page, "Settings")
    page.get_by_label("Table or view").select_option("outcomes")
    press(page, "Show its columns")
    press(page, "Save outcomes")
    page.get_by_role("checkbox", name="plan").check()
    page.get_by_label("would want").select_option("no")
    press(page, "Save groups")
    follow(page, "Measure")
    expect(field(page, "Run")).to_contain_text("Run 1: scored, version 2, 600 rows")
    field(page, "Also measure the drift of").select_option("customers")
    press_twice(app, page, "Measure now")
    expect(page.get_by_role("status").nth(1)).to_contain_text("Outcomes matched 600 of 600")
    assert app.sql("select count(*) from trust.runs where kind = 'drift'") == [(1,)]
    page.reload()
    expect(page.locator(".notice")).to_have_count(0)
    expect(page.locator("#groups tbody tr")).to_have_count(3)
    expect(page.locator("#learned .unmeasured")).to_have_count(0)
    assert app.sql("select distinct matched_rows from trust.evaluations") == [(600,)]


def test_try_it_with_odd_categories_and_reason_codes(app, page):
    with app.open() as shop:
        shop.sql(
            "create table odd as select calls, churned, replace(plan, 'basic', e'two\\nlines') as plan"
            " from history limit 600"
        )
        shop.sql("update odd set plan = null where calls > 2 and churned = 'yes'")
        shop.train("odd", "odd", "churned", algorithm="linear", parameters={}, calibrate=False)
        codes = {"calls": ["C1", "Too many calls."], "plan": ["P1", "A risky plan."]}
        shop.set_reasons("odd", toward="yes", codes=codes)

        def probability(calls, plan):
            return shop.explain("odd", {"calls": calls, "plan": plan}).effects[0]["probability"]

        wanted = {plan: probability(6, plan) for plan in ("two\nlines", "gold", None)}
        assert len({f"{each:.1%}" for each in wanted.values()}) == 3
        threshold = round(wanted["two\nlines"], 6) - 2e-6
        shop.set_threshold("odd", threshold)
    page.goto(f"{app.url}/try?model=odd")
    field(page, "calls").fill("6")
    field(page, "plan").select_option(label="two\N{SYMBOL FOR LINE FEED}lines")
    press(page, "Get the answer")
    expect(page.locator(".verdict")).to_contain_text(format(wanted["two\nlines"], ".1%"))
    expect(page.locator(".letter li").first).to_have_text("C1 Too many calls.")
    said = re.search(r"is ([\d.]+), against the threshold", page.inner_text("#answer"))
    assert threshold < float(said[1]) < threshold + 1e-3

    typed = page.get_by_label("Another value of plan")
    expect(typed).to_be_hidden()
    field(page, "plan").select_option("(another value)")
    typed.fill("gold")
    press(page, "Get the answer")
    expect(page.locator("#answer")).to_contain_text(f"'yes' is {wanted['gold']:.3f}")
    expect(page.locator(".caution")).to_contain_text("never seen this value of 'plan'")

    field(page, "calls").fill("0")
    field(page, "plan").select_option("pro")
    press(page, "Get the answer")
    expect(page.locator("#answer")).to_contain_text("'yes', which is not this row's answer")
    effects = [float(text) for text in page.locator("#answer td.n").all_inner_texts()]
    assert (len(effects), max(effects) < 0) == (2, True)


def test_settings_keep_what_was_entered_and_a_cause_is_acknowledged(app, page):
    with app.open() as shop:
        shop.sql(
            """
            create table gone as from outcomes; create view "late outcomes" as from gone;
            create table shifted as select * replace (calls + 4 as calls), id % 2 as branch from customers
            """
        )
        shop.set_outcomes("churn", '"late outcomes"', "id", "churned")
        shop.set_fairness("churn", ["plan"], "no")
        shop.score("churn", "shifted", "scored")
        shop.sql("drop table gone")
    saved = "select definition ->> 'source', definition ->> 'horizon' from trust.outcome_sources"
    page.goto(f"{app.url}/settings?model=churn")
    expect(field(page, "Table or view")).to_have_value("late outcomes")
    expect(page.locator("#outcomes .caution")).to_contain_text("'late outcomes' cannot be read")
    expect(page.locator("#outcomes h2")).to_have_text("Outcomes")

    field(page, "Table or view").select_option("outcomes")
    field(page, "Known after").fill("soon")
    press(page, "Save outcomes")
    expect(page.get_by_role("alert")).to_contain_text("horizon")
    expect(page.locator("#outcomes h2")).to_contain_text("not saved")
    expect(field(page, "Known after")).to_have_value("soon")
    field(page, "Known after").fill("3 days")
    with locked(app):
        press(page, "Save outcomes")
        expect(page.get_by_role("alert")).to_contain_text("locked")
    expect(field(page, "Known after")).to_have_value("3 days")
    with page.expect_navigation():
        field(page, "Known after").press("Enter")
    assert app.sql(saved) == [("outcomes", "3 days")]
    expect(field(page, "Table or view")).to_have_value("outcomes")

    for rows in ("run 1", "table shifted"):
        field(page, "Attribute").fill("branch")
        field(page, "In the rows of").select_option(rows)
        press(page, "Measure the ties")
        expect(page.locator("#proxies figure")).to_contain_text(rows.split()[-1] + ".")

    follow(page, "Causes")
    expect(page.locator(".cause h3").first).to_contain_text("act")
    page.get_by_label("Why it is accepted").first.fill("A new call centre")
    press_twice(app, page, "Acknowledge")
    expect(page.locator(".cause").last).to_contain_text("by tester: A new call centre")
    assert app.sql("select count(*) from trust.causes where is_acknowledged") == [(1,)]
    assert app.sql("select count(*) from trust.audit where event = 'ml.acknowledge'") == [(1,)]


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
    page.locator("select[name=value]").select_option("<b>pro</b>")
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


def test_measuring_with_broken_outcomes_still_gives_the_selection_rates(app, page):
    with app.open() as shop:
        shop.score("churn", "customers", "scored", reasons=0)
        shop.set_fairness("churn", ["plan"], "no")
        shop.set_outcomes("churn", "outcomes", "id", "churned")
        shop.sql("update outcomes set churned = 'perhaps' where id = 10001")
    page.goto(f"{app.url}/model?model=churn")
    follow(page, "Measure")
    press(page, "Measure now")
    expect(page.locator(".notice").filter(has_text="perhaps").first).to_be_visible()
    expect(page.locator("#groups tbody tr")).to_have_count(3)
