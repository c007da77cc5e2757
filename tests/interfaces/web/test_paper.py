"""The app's forms: what they warn of and offer, and what is left of them on paper."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def test_a_tried_row_and_the_settings_are_printed(app, page):
    with app.open() as shop:
        shop.set_outcomes("churn", "outcomes", "id", "churned")
        shop.set_fairness("churn", ["plan"], "no")
    page.goto(f"{app.url}/try?model=churn")
    page.get_by_label("age", exact=True).fill("450")
    page.get_by_role("button", name="Get the answer").click()
    expect(page.locator("#answer .caution")).to_contain_text(["'age' is outside the range"])
    expect(page.locator("#answer .caution")).to_have_count(1)

    page.emulate_media(media="print")
    expect(page.get_by_label("age", exact=True)).to_be_visible()
    page.goto(f"{app.url}/settings?model=churn")
    expect(page.locator("select[name=outcome]")).to_be_visible()
    expect(page.locator("select[name=favourable]")).to_be_visible()
    expect(page.locator("button:visible")).to_have_count(0)


def test_an_empty_run_is_not_offered(app):
    with app.open() as shop:
        shop.score("churn", "customers", "scored", reasons=0)
        shop.score("churn", "from customers limit 0", "nothing", reasons=0)
    offered = app.client.get("/measure?model=churn").text
    assert ("Run 1: scored" in offered, "Run 2:" in offered) == (True, False)


def test_an_error_of_a_table_function_quotes_no_sql(app):
    row = dict.fromkeys(["age", "spend", "calls", "usage", "plan", "region", "paperless"])
    refused = app.client.post("/api/models/churn/predictions", json={"rows": [row], "toward": "z"})
    assert refused.json()["detail"].endswith("'no', 'yes'.")
