"""The app, the report, `publish` and `forget`, for versions whose scores are made elsewhere."""

from pathlib import Path

import pytest
from pages import Page

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

SCORES = "1 / (1 + exp(1 - calls + coalesce(usage, -1))) as p, round(700 - 200 * p) as points"
POINTS = {"score": "points", "lower_is_positive": True}


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"score": "p", "features": "age,plan"}, "predicts the more probable class"),
        (
            POINTS | {"threshold": 600, "features": []},
            "predicts 'yes' when 'points' is 600 or less",
        ),
        (POINTS, "ranks rows and decides nothing"),
    ],
)
def test_every_page_says_what_needs_a_predictor(app, options, rule):
    with app.open() as shop:
        shop.sql(f"create table past as select *, {SCORES} from history")
        shop.sql(f"create table today as select *, {SCORES} from customers")
        shop.register("vendor", source="past", target="churned", keys="id", **options)
        assert "trustsql monitor vendor" in Page(Path(shop.report().output).read_text()).text()
        shop.set_outcomes("vendor", "outcomes", "id", "churned")
        if options != POINTS:
            shop.set_fairness("vendor", "region", favourable="no")
        shop.monitor("vendor", "today", as_of="2024-01-01")
    app.client.post(
        "/measure/monitor?model=vendor", data={"source": "today", "as_of": "2024-01-02"}
    )

    def get(path):
        return app.client.get(f"/{path}?model=vendor")

    assert "Run 2: today, version 1, 600 rows, as of 2024-01-02" in Page(get("measure").text).text()
    measured = app.client.post("/measure?model=vendor")
    assert "notice failed" not in measured.text
    page = Page(measured.text)
    assert rule in page.text()
    assert "The model's output" in page.charts("drift")
    assert ("has no features" in page.text("drift")) == (options.get("features") == [])
    assert [row[0] for row in page.rows("accuracy")].count("gini") == 1
    assert "Outcomes matched 600" in page.text("accuracy")
    for section in ("reasons", "learned", "ablation"):
        assert "need a predictor" in page.text(section)
    assert ("not a probability" in page.text("calibration")) == (options["score"] == "points")
    picker = get("threshold").text
    assert rule in Page(picker).text()
    assert ('max="1"' in picker) == (options["score"] == "p")
    assert get("settings").status_code == get("causes").status_code == 200
    assert get("compare").status_code == 200
    diagnosed = app.client.post("/diagnose?model=vendor", data={"run": 2})
    assert "Run 2 of 'vendor' version 1." in Page(diagnosed.text).text("answer")
    predicted = app.client.post("/api/models/vendor/predictions", json={"rows": [{"age": 1}]})
    for refusal in (get("try"), predicted):
        assert (refusal.status_code, "needs a predictor" in refusal.text) == (400, True)
    with app.open() as shop:
        assert "fairness" in shop.publish("bi.duckdb").views
        forgotten = shop.forget("id", [5, 10_005], model="vendor")
        assert (forgotten.found_keys, forgotten.is_finished) == (2, True)
        assert shop.evaluate("vendor").matched_rows == 599
