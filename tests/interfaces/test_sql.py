import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run, snapshot, value_of

import trustsql
from trustsql import TrustError
from trustsql.interfaces.script import split_script


def test_a_call_sees_what_its_script_has_just_made(shop):
    rows = shop.sql("""
        begin;
        create temp table recent as from customers limit 40;  -- a comment; with a semicolon
        set variable name = 'sco;red';
        CALL "trust".Score('churn', source := 'recent' /* , */, output => getvariable('name'), reasons = 1 + 1);
        select count(*), count(reason_2) > 0 from "sco;red";
    """)
    assert rows.fetchall() == [(40, True)]
    shop.sql("rollback")
    assert value_of(shop, "select count(*) from trust.runs") == 0


def test_a_call_returns_rows_and_takes_lists_and_structs(shop):
    trained = shop.sql(
        "call trust.train('m', 'history', 'churned', features := ['age', 'plan'], algorithm := 'linear', holdout := 0.3)"
    )
    assert trained.records()[0]["version"] == 1
    assert {
        row["feature"]
        for row in shop.sql("call trust.explain('m', row := {age: 19, plan: 'pro'})").records()
    } == {"age", "plan"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("call trust.scor('churn')", "Did you mean 'score'"),
        ("call trust.score('churn', source := 'customers')", "needs 'output'"),
        ("call trust.score('churn', 'customers', 'o', reason := 1)", "Did you mean 'reasons'"),
        ("call trust.score('churn', 'customers', 'o', reasons := 1.5)", "whole number"),
        ("call trust.score('churn', 'customers', 'o'", "Write the call as"),
        ("select 'é';\n\n-- next\nfrom nowhere", "Line 4: .*nowhere"),
        ("from trust.predict('chrun', 'customers')", "Did you mean 'churn'"),
        (
            "with t as (select *, 1 as prediction from customers) from trust.predict('churn', 't')",
            "'prediction'",
        ),
        (
            "with t as (select * replace ('x' as age) from customers) from trust.predict('churn', 't')",
            "'age'.*'x'.*600",
        ),
        (
            "with t as (select * replace ('x' as age) from customers) from trust.psi('churn', 't')",
            "'age'.*'x'.*600",
        ),
        (
            "with t as (select * exclude (age) from customers) from trust.predict('churn', 't')",
            "age",
        ),
    ],
)
def test_errors(shop, script, message):
    with pytest.raises(TrustError, match=message):
        shop.sql(script)


@given(
    st.lists(
        st.sampled_from(
            [
                "call trust.x",
                "(",
                ")",
                "'",
                '"',
                ";",
                ",",
                ":=",
                "--",
                "/*",
                "*/",
                "\n",
                "é",
                "$$",
                "[",
                " ",
            ]
        )
    )
)
def test_any_script_is_split_or_refused_cleanly(pieces):
    text = "".join(pieces)
    for statement in split_script(text):
        assert statement.sql in text
        try:
            statement.as_call()
        except TrustError:
            continue


def test_table_functions_take_any_name_and_write_nothing(shop):
    before = snapshot(shop)
    query = (
        "with source as (from customers where age > 50) select count(*) from"
        " trust.predict('churn', 'source', reasons := 1)"
    )
    assert value_of(shop, query) == value_of(
        shop, "select count(*) from main.customers where age > 50"
    )
    shop.sql(f"explain {query}")
    by_function = shop.sql(
        "select feature, psi, status from trust.psi('churn', 'main.customers')"
    ).fetchall()
    assert snapshot(shop) == before
    assert by_function == [
        (row["feature"], row["psi"], row["status"])
        for row in shop.drift("churn", "customers").features
    ]


def test_a_view_follows_the_production_version(shop):
    shop.sql("create view live as from trust.predict('churn', 'customers')")
    shop.train("churn", "history", "churned", algorithm="linear", parameters={}, promote=True)
    assert shop.sql("select distinct model_version from live").fetchall() == [(2,)]


def test_a_connection_outlives_the_one_that_attached_first(shop_file):
    first, second = trustsql.connect(shop_file), duckdb.connect(shop_file)
    trustsql.connect(second)
    first.close()
    del first
    gc.collect()
    assert second.execute(
        "select count(prediction) from trust.predict('churn', 'customers')"
    ).fetchone() == (600,)
    del second
    gc.collect()
    opened = subprocess.run(
        [sys.executable, "-c", f"import duckdb; duckdb.connect({str(shop_file)!r})"]
    )
    assert opened.returncode == 0, "the file's lock must go with its last connection"


def test_threads_with_their_own_connections_take_turns(shop):
    def score(number):
        return (
            trustsql.connect(shop.connection.cursor())
            .score("churn", "customers", f"scored_{number}")
            .run_id
        )

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(score, range(4))) == [1, 2, 3, 4]


@pytest.mark.parametrize(("prelude", "is_drawn"), [("", False), ("sys.ps1 = '>>> '", True)])
def test_duckdb_draws_its_progress_bar_only_at_a_prompt(prelude, is_drawn):
    code = f"""if True:
        import sys, trustsql
        {prelude}
        print(trustsql.connect().sql("select current_setting('enable_progress_bar')").fetchone()[0])
    """
    assert run(sys.executable, "-c", code) == f"{is_drawn}\n"
