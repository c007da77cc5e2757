"""The Evidence page in real Chromium: its pickers, on a phone, and on paper."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

PHONE, A4_WITHIN_MARGINS = 390, 688
RIGHT_EDGES = "found => found.map(each => each.getBoundingClientRect().right)"


def pick(page, what, option):
    page.locator(f"select[name={what}]").select_option(option)
    with page.expect_navigation():
        page.get_by_role("button", name=f"Show the {what}").click()


def test_the_pickers_a_phone_and_paper(app, page):
    with app.open() as shop:
        shop.set_outcomes("churn", "outcomes", "id", "churned")
        shop.set_fairness("churn", ["office"], "no")
        offices = "select *, repeat(plan, 12) || '_regional_office' as office from customers"
        shop.score("churn", offices, "scored", reasons=0)
        shop.evaluate("churn")
        shop.fairness("churn")
        shop.train(
            "churn",
            "from history limit 300",
            "churned",
            keys="id",
            features="calls,age",
            algorithm="linear",
        )
        shop.explain_model("churn", version=2, methods=["ale"], rows=50)
        shop.promote("churn", 1)
    page.set_viewport_size({"width": PHONE, "height": 800})
    page.goto(f"{app.url}/model?model=churn")

    expect(page.locator(".tile").first).to_contain_text("Groups review")
    expect(page.locator("#groups tbody tr").first).to_contain_text("review")
    statuses = page.locator("td:nth-child(2) .badge:first-child").evaluate_all(RIGHT_EDGES)
    assert len(statuses) > 5
    assert max(statuses) < PHONE
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE

    page.set_viewport_size({"width": A4_WITHIN_MARGINS, "height": 1000})
    page.emulate_media(media="print")
    assert max(page.locator("table").evaluate_all(RIGHT_EDGES)) <= A4_WITHIN_MARGINS
    page.emulate_media(media="screen")

    pick(page, "version", "2")
    expect(page.locator(".verdict")).to_contain_text("Version 2 is not in production")
    expect(page.locator("#accuracy table")).to_have_count(0)
    pick(page, "feature", "age")
    expect(page.locator("#feature figcaption")).to_have_text(["Accumulated local effects (ALE)"])
    expect(page.locator("#feature figure")).to_be_in_viewport()
    assert {text[:9] for text in page.locator(".origin").all_inner_texts()} == {"Version 2"}
    assert "has no version 9" in app.client.get("/model?model=churn&version=9").text

    with app.open() as shop:
        shop.retire("churn")
    page.goto(app.url)
    expect(page.locator("tbody tr")).to_contain_text("churnretired")
