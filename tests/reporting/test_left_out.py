"""A page says what it leaves out, and a tile's figure is the one that its status rests on."""

from pathlib import Path

import pytest
from pages import Page
from support import customers, put

from trustsql import TrustError
from trustsql.reporting import charts

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


@pytest.fixture(autouse=True)
def _labels_for_charts(monkeypatch):
    for name in ("bars", "lines", "reliability"):
        monkeypatch.setattr(
            charts, name, lambda labels, *_, **__: charts.Drawing("|".join(map(str, labels)))
        )


def report_of(warehouse):
    return Page(Path(warehouse.report().output).read_text("utf-8"))


def test_calibration_of_more_classes(wh):
    put(wh, "people", customers(3_000, 1))
    tier = "case when age + 9 * calls < {} then 'a' when age + 9 * calls < {} then 'b' else 'c' end"
    wh.sql(f"create table history as select id, age, {tier.format(50, 70)} as tier from people")
    wh.sql(
        f"create table later as select id + 9000 as id, age, {tier.format(75, 90)} as tier from people"
    )
    wh.train("tier", "history", "tier", keys="id", algorithm="linear")
    wh.set_outcomes("tier", "later", "id", "tier")
    wh.score("tier", "select id, age from later", "scored", reasons=0)
    wh.evaluate("tier")
    (error,) = wh.sql(
        "select value from trust.evaluations where metric = 'calibration_error'"
    ).fetchone()
    counts = [count for (count,) in wh.sql("select row_count from trust.reliability").fetchall()]
    least, second = sorted(counts)[:2]
    assert error > 0.1
    assert least + 1 < second

    wh.configure(min_group_rows=least + 1)
    page = report_of(wh)
    assert (
        f"off by {100 * error:.1f} percentage points on average, on 3,000 outcomes" in page.text()
    )
    hidden = [row for row in page.rows("calibration") if row[1] == "withheld"]
    assert sorted(int(row[2]) for row in hidden) == [least, second]
    assert {row[0] for row in hidden} == {"\N{EN DASH}"}
    assert "It leaves out 2 bins" in page.text("calibration")

    wh.configure(min_group_rows=max(counts) + 1)
    assert "its reliability curve is withheld" in report_of(wh).text("calibration")


def test_withheld_groups_and_replaced_runs_are_mentioned(shop):
    side = "case when id % 200 = 0 then 'rare' when calls > 2 then 'busy' else 'calm' end"
    shop.set_fairness("churn", ["side"], "no")
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    for output in ("scored", "other", "scored"):
        shop.score("churn", f"select *, {side} as side from customers", output, reasons=0)
        shop.evaluate("churn", segment="side")
    page = report_of(shop)
    assert "By side, 'busy' gets it too seldom. Its figures are withheld" in page.text("answer")
    assert "For review, but withheld and so not drawn: 'busy'" in page.text("groups")
    assert "It leaves out 1 segment whose" in page.text("accuracy")
    assert "leaves out 1 run that a later run replaced" in page.text("drift")
    assert "run 2|run 3" in page.text("accuracy")  # they share a date


def test_a_cause_gives_large_figures_in_full(wh):
    put(wh, "people", customers(400, 1))
    wh.sql("create table history as select id, age, 1e4 * (age + calls) as price from people")
    wh.sql("create table later as select id + 900 as id, age, price + 3e5 as price from history")
    wh.train("price", "history", "price", keys="id", algorithm="linear")
    wh.set_outcomes("price", "later", "id", "price")
    wh.score("price", "select id, age from later", "scored", reasons=0)
    wh.evaluate("price")
    (rmse,) = wh.sql("select value from trust.evaluations where metric = 'rmse'").fetchone()
    (message,) = wh.sql("select message from trust.causes where kind = 'decay'").fetchone()
    assert f"rmse is {rmse:,.0f} against" in message


def test_groups_are_not_those_of_a_table_that_is_gone(shop):
    shop.set_fairness("churn", ["plan"], "no")
    for output in ("kept", "scratch"):
        shop.score("churn", "customers", output, reasons=0)
    shop.sql("drop table scratch")
    assert "Version 1, run 1, as of" in report_of(shop).text("groups")


def test_a_broken_view_is_named_as_the_outcomes(shop):
    shop.sql("create view late as from outcomes")
    shop.set_outcomes("churn", "late", "id", "churned")
    shop.score("churn", "customers", "scored", reasons=0)
    shop.sql("alter table outcomes rename to moved")
    with pytest.raises(TrustError, match=r"outcomes of 'churn' cannot be read.*does not exist"):
        shop.evaluate("churn")
