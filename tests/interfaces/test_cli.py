import io
import sys

import duckdb
import pytest


@pytest.fixture
def in_shop(shop_file, monkeypatch):
    monkeypatch.setenv("TRUSTSQL_DB", str(shop_file))


def test_train_and_score(cli, in_shop):
    trained = cli(
        "train",
        "m",
        "--source",
        "history",
        "--target",
        "churned",
        "--features",
        "age,plan",
        "--algorithm",
        "linear",
        "--holdout",
        "0.5",
        "--json",
    )
    assert [row["feature"] for row in trained.json["features"]] == ["age", "plan"]
    assert 1_400 < trained.json["holdout_rows"] < 1_600
    scored = cli("score", "m", "--source", "customers", "--output", "scored", "--show-sql")
    assert "scored 600 rows" in scored.out
    assert "'yes' as the positive one" in scored.out
    assert "trustsql_answer(" in scored.err
    assert cli("--json", "sql", "select count(*) as n from scored").json == [{"n": 600}]


def test_explain_draws_signed_bars(cli, in_shop):
    row = '{"age": 70, "spend": 50, "calls": 4, "usage": null, "plan": "[red]", "region": "west", "paperless": true}'
    lines = {
        line.split()[0]: line
        for line in cli("explain", "churn", "--row", row).out.splitlines()
        if line.strip()
    }
    assert "│█" in lines["calls"]
    assert "█│" in lines["age"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["score", "chrun", "--source=customers", "--output=o"], 1, "Did you mean 'churn'"),
        (["score", "churn", "--source=customers"], 2, "--output"),
        (["score", "churn", "--source=customers", "--output=o", "--reasons=x"], 2, "whole number"),
        (["explain", "churn", "--row={"], 2, "JSON"),
        (["drift", "churn", "--source=customers", "--fail-on=drif"], 2, "Did you mean 'drift'"),
        (
            [
                "drift",
                "churn",
                "--source=select * replace (1 as age) from customers",
                "--fail-on=drift",
            ],
            3,
            "drift",
        ),
        (["run", "missing.sql"], 1, "Cannot read"),
    ],
)
def test_exit_status(cli, in_shop, arguments, code, message):
    finished = cli(*arguments)
    assert finished.code == code
    assert message in finished.err


def test_a_failure_leaves_no_new_database(cli, tmp_path):
    assert "no database" in cli("score", "m", "--source=a", "--output=b", "--db=typo.duckdb").err
    assert "no file" in cli("train", "m", "--source=a.csv", "--target=b").err
    assert not list(tmp_path.glob("*.duckdb*"))


def test_where_the_database_is(cli, tmp_path, monkeypatch):
    def name(*options):
        return cli("sql", "select current_database() as name", "--json", *options).json[0]["name"]

    assert name() == "warehouse"
    profile = (
        '{}:\n  target: a\n  outputs:\n    a: {{type: duckdb, path: "{{{{'
        " env_var('NOT_SET', '{}.duckdb') }}}}\"}}\n"
    )
    (tmp_path / "profiles.yml").write_text(
        profile.format("trustsql", "first") + profile.format("other", "second")
    )
    assert [name(), name("--profile", "other")] == ["first", "second"]
    monkeypatch.setenv("TRUSTSQL_DB", "third.duckdb")
    assert [name(), name("--db", "fourth.duckdb")] == ["third", "fourth"]


def test_run_stops_at_the_first_error(cli, in_shop, tmp_path):
    (tmp_path / "job.sql").write_text(
        "call trust.score('churn', 'customers', 'scored');\nfrom nowhere;\ndrop table scored"
    )
    finished = cli("run", "job.sql")
    assert (finished.code, "Line 2" in finished.err) == (1, True)
    assert cli("sql", "from scored").code == 0


def test_the_shell_goes_on_after_an_error(cli, in_shop, monkeypatch):
    typed = io.StringIO("from nowhere;\ncall trust.models(\n);\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    finished = cli("sql")
    assert (finished.code, "nowhere" in finished.err, "boosted" in finished.out) == (0, True, True)


def test_the_demo_finds_its_planted_drift_and_spares_other_databases(cli, shop_file):
    finished = cli("demo")
    assert (finished.code, "Try next" in finished.out) == (0, True)
    with duckdb.connect("demo.duckdb") as plain:
        shifted = plain.sql(
            "select feature from trust.drift where status = 'shifted' and run_id = 2"
        ).fetchall()
        assert sorted(shifted) == [("channel",), ("debt_ratio",), ("income",)]
        plain.sql("create table mine (a int)")
    assert "did not make" in cli("demo").err
    assert "not a demo's" in cli("demo", "--db", shop_file).err


def test_a_query_prints_whatever_its_column_is_named(cli):
    assert "7" in cli("sql", "select 7 as Count").out
    assert cli("sql", "create table t as select 1").out == ""


def test_an_optional_model_may_follow_the_command(cli, shop_file):
    assert cli("configure", "churn", "--drift-ignore", "region", "--db", shop_file).code == 0
    assert "region" in cli("configure", "--model", "churn", "--db", shop_file).out
    assert "region" not in cli("configure", "--db", shop_file).out
    assert cli("models", "churn", "--model", "other", "--db", shop_file).code == 2
