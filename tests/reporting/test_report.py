import re
import subprocess
import sys
from pathlib import Path

import pytest
from pages import Page, markup, train_marked_up
from sklearn.metrics import f1_score
from support import frame_of

import trustsql

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def report_of(warehouse, **options):
    return Page(Path(warehouse.report("out/report.html", **options).output).read_text("utf-8"))


def test_what_was_not_measured_says_so_with_its_command(shop):
    page = report_of(shop)
    assert "Not confirmed" in page.text("answer")
    for section, command in {
        "drift": "drift churn --source",
        "accuracy": "set-outcomes churn --source",
        "reasons": "score churn --source",
        "groups": "set-fairness churn --attributes",
        "learned": "explain-model churn --methods pdp",
        "ablation": "ablate churn --spec",
    }.items():
        assert "Not measured" in page.text(section)
        assert f"trustsql {command}" in page.text(section)


def test_a_measured_model_shows_its_figures_and_no_rows(shop):
    shop.sql("update customers set region = 'isle' where id < 10005")
    shop.set_threshold("churn", 0.4)
    shop.configure(fairness_ratio=0.7)
    shop.set_fairness("churn", ["region"], "no")
    shop.set_outcomes("churn", "from outcomes where 'private' = 'private'", "id", "churned")
    shop.score("churn", "select *, 'private' as remark from customers", "scored")
    shop.evaluate("churn")
    shop.explain_model("churn", methods=["pdp", "ale", "interactions"], rows=100)
    shop.proxies("churn", "region")
    page, rows = report_of(shop), frame_of(shop, "from scored join outcomes using (id)")

    assert "it is holding" in page.text("answer")
    assert [
        "f1_macro",
        "stable",
        f"{f1_score(rows.churned, rows.prediction, average='macro'):.3f}",
    ] in [[*row[:2], row[2][:5]] for row in page.rows("accuracy")]
    name = rows.region.mode()[0]
    group = rows[rows.region == name]
    assert [name, f"{(group.prediction == 'no').mean():.1%}", str(len(group))] in [
        [row[0], *row[3:5]] for row in page.rows("groups")
    ]
    assert [[row[0], row[4]] for row in page.rows("groups", "small")] == [["(withheld)", "5"]]
    assert page.rows("calibration", "current")[0][0] == "0.4"
    assert f"{rows[rows.prediction == 'yes'].reason_1.count()} rows with a reason" in page.text(
        "reasons"
    )
    assert page.charts("groups") == ["Share given 'no'", "Features tied to 'region'"]
    assert (len(page.charts("drift")), page.charts("learned").count("calls")) == (6, 2)
    assert "ml.threshold.set" in page.text("audit")
    assert not re.search(r"private|\b10[0-5]\d\d\b|\b(un)?fair\b", page.text())

    assert not {tag for tag, _, _ in page.tags} & {"script", "img", "iframe", "image", "form"}
    links = [
        v for _, found, _ in page.tags for k, v in found.items() if k.endswith(("href", "src"))
    ]
    assert all(link.startswith(("#", "data:")) for link in links)

    moved = "select * replace (calls + 6 as calls) from customers"
    shop.drift("churn", moved)
    assert "it is holding" in report_of(shop).text("answer")
    shop.score("churn", moved, "scored")
    answer = report_of(shop).text("answer")
    assert "it needs attention" in answer
    assert "act The input 'calls' has changed. 'calls' has shifted in run 3" in answer

    for (kind,) in shop.sql("select distinct kind from trust.causes where is_open").fetchall():
        shop.acknowledge("churn", kind, note="a new call centre")
    answer = report_of(shop).text("answer")
    assert "it needs attention" not in answer
    assert "Acknowledged by tester: a new call centre" in answer


def test_the_answer_says_what_is_missing_and_that_a_model_is_retired(shop):
    assert "has no run" in report_of(shop).text("answer")
    shop.score("churn", "customers", "scored")
    assert "no outcomes are set. Run set_outcomes" in report_of(shop).text("answer")
    shop.retire("churn")
    assert "It is retired" in report_of(shop).text("answer")


def test_it_reads_only_aggregates(shop):
    shop.set_fairness("churn", ["plan"], "no")
    shop.score("churn", "customers", "scored")
    before = report_of(shop).rows("groups")
    for schema, table in shop.sql("select schema_name, table_name from duckdb_tables()").fetchall():
        if schema != "trust" or re.search(r"_\d+$", table):
            shop.sql(f"drop table {schema}.{table}")
    shop.sql("delete from trust._backgrounds; update trust._curves set individual = []")
    assert report_of(shop).rows("groups") == before != []


def test_other_tasks_and_several_models(shop):
    for model, target in (("plans", "plan"), ("spending", "spend")):
        shop.train(
            model,
            "from history limit 500",
            target,
            keys="id",
            features="age,calls,region",
            algorithm="linear",
        )
        shop.set_fairness(model, ["paperless"], "pro" if target == "plan" else "high")
        shop.set_outcomes(model, "customers", "id", target)
        shop.score(model, "customers", model)
        shop.evaluate(model)
        shop.fairness(model)
        shop.explain_model(model, methods=["pdp"])
    plans, spending = report_of(shop, model="plans"), report_of(shop, model="spending")
    assert "Only a two-class model has a threshold" in plans.text("calibration")
    assert plans.charts("calibration") == ["Reliability"]
    assert "A regression gives no probabilities" in spending.text("calibration")
    assert "RMSE is the size of a typical error" in spending.text("answer")
    assert "MAE" in spending.text("groups")
    assert {row[0] for row in report_of(shop).rows("answer")} == {"churn", "plans", "spending"}


def test_ablation_intervals_and_sweeps(shop):
    shop.train(
        "small", "from history limit 400", "churned", keys="id", algorithm="linear", promote=False
    )
    sweep = {"sweep_score": {"score": "spend", "shares": [0.1, 0.3]}}
    effects = shop.ablate(
        "small", version=1, variants=[sweep], metric="log_loss", repeats=3
    ).effects
    page = report_of(shop, model="small")
    assert page.charts("ablation") == ["Effect on log_loss", "spend: lowest …"]
    shown = [float(row[2]) for row in page.rows("ablation")]
    assert shown == pytest.approx(
        [row["effect"] for row in effects if row["metric"] == "log_loss"], abs=5e-4
    )
    assert "No version is in production" in page.text("answer")


def test_html_shows_as_text(wh):
    train_marked_up(wh)
    page = report_of(wh)
    assert not {tag for tag, _, _ in page.tags} & {"img", "u"}
    for text in (*map(markup, ("model", "column", "label", "note")), "<b>pro</b>", "<i>plan</i>"):
        assert text in page.text()


def test_the_command_spares_other_files(cli, shop_file):
    assert cli("report", "--db", shop_file, "--output", "a.html").code == 0
    assert Path("a.html").read_text("utf-8").startswith("<!doctype html>")
    assert "not an HTML file" in cli("report", "--db", shop_file, "--output", shop_file).err
    assert "Cannot write" in cli("report", "--db", shop_file, "--output", "a.html/b.html").err
    assert "Did you mean 'churn'" in cli("report", "--db", shop_file, "--model", "chrun").err
    assert sorted(path.name for path in Path().iterdir() if path.name[0] != ".") == [
        "a.html",
        "shop.duckdb",
    ]
    trustsql.connect(shop_file).close()
    trustsql.connect("empty.duckdb").close()
    assert "no models" in cli("report", "--db", "empty.duckdb").err


def test_other_commands_start_without_its_libraries():
    code = "import sys, trustsql.interfaces.cli; print({'matplotlib', 'fastapi', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_thin_evidence_never_reads_as_a_pass(shop):
    shop.set_fairness("churn", ["plan", "absent"], "no")
    shop.set_outcomes("churn", "outcomes", "id", "churned", horizon="90 days")
    shop.score("churn", "from customers limit 0", "none", reasons=0)
    assert "Not confirmed" in report_of(shop).text("answer")
    shop.score("churn", "from customers limit 5", "few", reasons=0)
    shop.evaluate("churn")
    page = report_of(shop)
    assert "Drift is not measured: there are under 10 recent rows" in page.text("answer")
    assert "Run 2 has met no outcome yet (immature)" in page.text("accuracy")
    assert "Run 2 gave no reasons" in page.text("reasons")
    assert "could not be grouped" in page.text("groups")
    passes = [at for _, found, at in page.tags if found.get("class") == "badge good"]
    assert set(passes) <= {"answer", "calibration"}  # the holdout's band, and its tile
    assert len(passes) <= 2
