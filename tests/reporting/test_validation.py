from pathlib import Path

import pytest
from pages import Page, markup
from scipy import stats
from support import frame_of, refused

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def document(warehouse, **options):
    written = warehouse.report("validation.html", validation=True, **options)
    return Page(Path(written.output).read_text(encoding="utf-8")), written


def test_the_document_of_a_measured_version(shop):
    shop.set_description("churn", purpose=markup("purpose"), limitations="Old words.")
    shop.set_description("churn", limitations="Not for business customers.", version=1)
    shop.set_fairness("churn", ["plan"], "no", decision="paperless", control={"plan": "pro"})
    shop.sql(
        "create view dated as select *, date '2026-01-01' + (id % 59)::int as day from customers"
    )
    shop.score("churn", "dated", "scored", reasons=0)
    shop.score("churn", "select * replace (calls + 2 as calls) from dated", "scored", reasons=0)
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.evaluate("churn", period="month", time_column="day", grades=[0.3, 0.6])
    shop.evaluate("churn", segment="plan", grades=[0.3, 0.6], from_run=1)
    shop.acknowledge("churn", "drift", feature="calls", note="The call centre reopened.")
    page, written = document(shop)

    assert written.notes == []
    assert "img" not in {tag for tag, *_ in page.tags}
    assert markup("purpose") in page.text("purpose")
    assert "Not for business customers." in page.text("purpose")
    assert "Old words" not in page.text()
    assert "from 'history'" in page.text("data")

    rows = frame_of(shop, "from scored inner join outcomes using (id) where plan = 'plus'")
    events, scores = (rows.churned == "yes").sum(), rows.positive_probability
    assert stats.beta.cdf(scores.mean(), events + 0.5, len(rows) - events + 0.5) > 0.999
    tests = {row[0]: row for row in page.rows("tests")}
    assert tests["plus"][-4:] == [f"{scores.sum():.1f}", str(events), "> 0.999", "0 of 3"]
    assert {"2026-01-01", "2026-02-01"} <= tests.keys()
    observed = frame_of(shop, "from trust.grades").observed
    assert [row[5] for row in page.rows("grades")[:3]] == [f"{each:.0f}" for each in observed]
    assert "Migration from run 1 to run 2" in page.text("grades")
    assert len(page.rows("overrides")) == 3
    still_open, accepted = page.text("causes").split("Acknowledged ")
    assert "calibration" in still_open
    assert "The call centre reopened." in accepted


def test_with_few_outcomes_it_says_what_is_missing(wh):
    wh.sql(
        "create table t as select i as id, i as points, i % 3 = 0 or i > 150 as bad from range(200) r(i)"
    )
    wh.register("m", source="t", target="bad", score="points", keys="id", features=[])
    wh.monitor("m", "t")
    wh.set_outcomes("m", "from t limit 12", "id", "bad")
    wh.evaluate("m")
    page, written = document(wh)
    assert "Run 1 has 12 outcomes" in page.text("accuracy")
    assert page.rows("accuracy") == page.rows("grades") == []
    assert page.text("purpose").count("Not given.") == 2
    assert "`set_description`" in written.notes[0]

    wh.register("other", source="t", target="points", score="id", features=[])
    with refused("invalid_argument", "validation document is of one model"):
        wh.report(validation=True)
    assert "Jeffreys" not in document(wh, model="other")[0].text()
    with refused("not_found", "no version 2"):
        wh.set_description("m", purpose="x", version=2)
