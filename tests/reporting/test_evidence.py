"""What a model's page shows in Chromium, through versions, settings and runs of every kind."""

import re
import shlex
from pathlib import Path

import pytest
from pages import Page
from sklearn.metrics import f1_score
from support import frame_of

import trustsql
from trustsql.reporting import charts, formats

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")
MOVED = "select * replace (calls + 6 as calls) from customers"
REMOVE_HIDDEN = """document.querySelectorAll('body *').forEach(
    each => getComputedStyle(each).display === 'none' && each.remove())"""
ORIGIN = r"Version (\d), (runs? \d( to \d)?, as of|measured on) \d{4}-\d\d-\d\d"


@pytest.fixture(autouse=True)
def _labels_for_charts(monkeypatch):
    """Drawing takes most of a page's time, and these tests read only a chart's labels."""
    for name in ("bars", "lines", "reliability"):
        monkeypatch.setattr(
            charts, name, lambda labels, *_, **__: charts.Drawing("|".join(map(str, labels)))
        )


@pytest.fixture
def report_of(browser):
    """Writes the report, and reads what a browser shows of it."""

    def read(warehouse, **options):
        tab.goto(Path(warehouse.report(**options).output).resolve().as_uri())
        tab.evaluate(REMOVE_HIDDEN)
        return Page(tab.content())

    with browser.new_page() as tab:
        yield read


def classes(page, section):
    return [found.get("class") for _, found, at in page.tags if at == section]


def test_a_page_is_about_one_version_and_every_figure_says_which(shop, report_of):
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    for output in ("first", "second"):
        shop.score("churn", "customers", output, toward="yes")
        shop.evaluate("churn")
    shop.train("churn", "from history limit 600", "churned", keys="id", algorithm="linear")
    shop.explain_model("churn", version=2, methods=["pdp"], rows=50)
    shop.promote("churn", 2)

    new = report_of(shop)
    assert (new.charts("accuracy"), new.rows("accuracy"), new.rows("drift")) == ([], [], [])
    assert "It takes a run of version 2" in new.text("accuracy")
    old = report_of(shop, version=1, feature="CALLS")
    assert "Version 1 is not in production" in old.text("answer")
    assert old.charts("accuracy") == ["F1 over time", "Gini over time", "Coverage"]
    assert "Rows given 'no': what pushes toward 'yes'" in old.charts("reasons")
    assert old.charts("feature") == ["Where the rows fall", "PSI by run"]
    assert "--methods pdp --version 1 --db shop.duckdb" in old.text("learned")
    for page, number in ((old, "1"), (new, "2")):
        tags = [(tag, found.get("class")) for tag, found, _ in page.tags]
        assert tags.count(("figure", None)) == tags.count(("p", "note origin")) > 5
        assert {found[1] for found in re.finditer(ORIGIN, page.text())} == {number}

    with pytest.raises(trustsql.TrustError, match=r"no version 3\. It has '2', '1'"):
        shop.report(version=3)
    with pytest.raises(trustsql.TrustError, match="Did you mean 'calls'"):
        shop.report(feature="cals")
    shop.train("other", "from history limit 200", "churned", keys="id", algorithm="linear")
    with pytest.raises(trustsql.TrustError, match="Name it with `model`"):
        shop.report(version=1)


def test_badges_follow_the_settings_as_the_answer_does(shop, report_of):
    shop.set_fairness("churn", ["plan"], "no")
    shop.sql(f"create table moved as {MOVED}")
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.score("churn", "moved", "moved_scores", reasons=0)
    shop.evaluate("churn")
    shop.score("churn", "customers", "scored", reasons=0)
    page = report_of(shop)
    assert re.search(r"calls [\d.]+ shifted act", page.text("drift"))
    assert ["f1_macro", "decayed"] in [row[:2] for row in page.rows("accuracy")]
    assert page.rows("groups")[0][1].startswith("review")

    shop.retire("churn", "scored")
    shop.configure(drift_shifted=50, decay_limit=5)
    page = report_of(shop)
    assert re.search(r"above 50(\.0)? shifted.*calls [\d.]+ moderate", page.text("drift"))
    assert "badge bad" not in classes(page, "drift")
    assert ["f1_macro", "stable"] in [row[:2] for row in page.rows("accuracy")]

    shop.score("churn", "customers", "moved_scores", reasons=0)
    shop.evaluate("churn")
    shop.configure(
        drift_ignore=["calls"], fairness_ratio=0.5, drift_moderate=1e-9, decay_limit=1e-9
    )
    page = report_of(shop)
    assert {row[1] for row in page.rows("groups")} == {"no flag"}
    assert re.search(r"age [\d.]+ inconclusive.*calls [\d.]+ \w+ ignored", page.text("drift"))
    assert ["f1_macro", "over the limit"] in [row[:2] for row in page.rows("accuracy")]


def test_segments_and_an_empty_run(shop, report_of):
    shop.set_fairness("churn", ["plan"], "no")
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.score("churn", "customers", "scored")
    shop.evaluate("churn", segment="plan")
    moved = "select * replace (calls + if(plan = 'pro', 6, 0) as calls) from customers"
    shop.drift("churn", moved, segment="plan")
    rows = frame_of(shop, "from scored join outcomes using (id)")
    shop.score("churn", "from customers limit 0", "nothing")
    shop.train("churn", "from history limit 200", "churned", keys="id", algorithm="linear")
    shop.promote("churn", 2)
    page = report_of(shop, version=1)

    assert "Run 3 had no rows" in page.text()
    for section in ("drift", "accuracy", "reasons", "groups"):
        assert "Version 1, run 1, as of" in page.text(section)
    worst = page.rows("drift")[0]
    assert (worst[:2], worst[3]) == (["pro", "shifted"], "calls")
    shown = {row[0]: row[2] for row in page.rows("accuracy")}
    for plan, part in rows.groupby("plan"):
        assert shown[plan] == f"{f1_score(part.churned, part.prediction, average='macro'):.3f}"


def test_the_group_chart_keeps_the_flagged_groups(shop, report_of):
    shop.set_fairness("churn", ["branch"], "no")
    shop.score(
        "churn",
        "select * replace (if(id % 40 = 39, 9, 0) + calls as calls),"
        " 'b' || lpad((id % 40)::varchar, 2, '0') as branch from history",
        "scored",
        reasons=0,
    )
    page = report_of(shop)
    flagged = {row[0] for row in page.rows("groups") if row[1].startswith("review")}
    drawn = re.search(r"b39(\|b\d\d){29} ", page.text("groups"))[0].strip().split("|")
    assert flagged <= set(drawn)
    assert (page.rows("groups")[0][0], len(page.rows("groups"))) == ("b39", 40)


def test_the_first_screen_is_plain_and_its_commands_run(shop, report_of, cli):
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.score("churn", "customers", "scored", reasons=0)
    assert "trustsql evaluate churn --db shop.duckdb" in report_of(shop).text("answer")
    shop.evaluate("churn")
    shop.score("churn", MOVED, "moved", reasons=0)
    page = report_of(shop)
    assert "PSI measures how far" in page.text("answer")
    assert re.search(r"\d% (worse|better)\)", page.text("answer"))
    assert not re.search(r"[-+][\d.]+%", page.text())

    commands = re.findall(r"trustsql (acknowledge .*? --db shop.duckdb)", page.text("answer"))
    shop.close()
    assert {cli(*shlex.split(command)).code for command in commands} == {0}
    with trustsql.connect("shop.duckdb") as again:
        page = report_of(again)
    assert "holding, but with reservations" in page.text("answer")
    assert "shifted, acknowledged" in page.text("answer")
    assert not {"answer good", "badge bad"} & set(classes(page, "answer"))


@pytest.mark.parametrize(
    ("labels", "shown"),
    [
        (
            ["(-inf, 0.123456]", "(0.123456, 52341.77]", "(52341.77, inf)", "(missing)"],
            ["≤ 0.123", ">0.123 to 52,300", "> 52,300", "(missing)"],
        ),
        (
            ["(-inf, 1.00011)", "= 1.00011", "(1.00011, 1.00019)", "[1.00019, inf)"],
            ["< 1.0001", "1.0001", ">1.0001 to <1.0002", "≥ 1.0002"],
        ),
        (["(-inf, 2011]", "(2011, inf)"], ["≤ 2011", "> 2011"]),
        (["= 1.23456", "(other)", "(missing)"], ["= 1.23456", "(other)", "(missing)"]),
    ],
)
def test_bin_edges_are_rounded_and_stay_apart(labels, shown):
    assert formats.bin_labels(labels) == shown


def test_a_command_keeps_names_as_text():
    assert shlex.split(formats.command("evaluate", "-a b", "--run 2", "my $x.duckdb")) == [
        *("trustsql", "evaluate", "--run", "2", "--db", "my $x.duckdb", "--", "-a b")
    ]


def test_groups_name_their_control_group_and_the_real_decisions(shop, report_of):
    shop.set_fairness("churn", ["plan"], "no", control={"plan": "plus"}, decision="decided")
    source = "select *, if(id % 4 = 0, 'yes', 'no') as decided from customers"
    shop.score("churn", source, "scored", reasons=0)
    page, rows = report_of(shop), frame_of(shop, f"from scored join ({source}) using (id, plan)")
    rows = rows[rows.plan == "pro"]
    assert "0.8 of the control group's rate ('plus')" in page.text("groups")
    assert "as often as the control group" in page.text("answer")
    shares = (rows.decided == "no", rows.prediction == "no", rows.decided != rows.prediction)
    (shown,) = [row for row in page.rows("groups") if row[0] == "pro"]
    assert [shown[3], *shown[5:7]] == [f"{share.mean():.1%}" for share in shares]
