import json
import sys

import pytest
from sites import assert_equal
from support import refused, run

import trustsql


def test_spark_sql_calls_a_model_as_a_function(site):
    site.wh.set_threshold("churn", 0.3)
    site.wh.spark_function("churn", reasons=2)
    found = site.spark.sql(
        "select id, answer.* from (select id, churn(struct(*)) as answer from"
        " (select * except (age), string(age) as AGE, 1 as prediction from people)) order by id"
    )
    expected = site.wh.session.engine.fetch(
        "select id, columns('^(predi|prob|posi|thresh|reason|model)')"
        " from trust.predict('churn', 'customers', reasons := 2) order by id limit 200"
    )
    assert_equal(found.toArrow().to_pylist(), expected)
    with pytest.raises(Exception, match="lacks 'age'"):
        site.spark.sql(
            "select churn(struct(spend, calls, usage, plan, region, paperless)) from people"
        ).collect()
    with refused("invalid_argument", "'a b'"):
        site.wh.spark_function("churn", "a b")


def test_the_command_line_reaches_spark_connect(site, connect_port, tmp_path):
    site.wh.configure(copy_rows=0)
    site.wh.set_outcomes("churn", "outcomes", "id", "churned")
    site.wh.close()
    site.spark.table("people").write.parquet(str(tmp_path / "people.parquet"))
    script = "call trust.score('churn', 'people.parquet', 'connected'); call trust.sweep(); select matched_rows from trust.evaluations limit 1"
    shown = run(
        sys.executable,
        "-m",
        "trustsql",
        "sql",
        script,
        "--json",
        "--db",
        site.path,
        "--spark",
        f"sc://127.0.0.1:{connect_port}",
    )
    assert json.loads(shown.splitlines()[-1]) == [{"matched_rows": 200}]
    assert len(site.read("connected", "id")) == 200


def test_what_needs_spark_says_so(shop):
    with refused("missing_dependency", "`spark`"):
        shop.spark_function("churn")
    with refused("invalid_argument", "`spark`"):
        trustsql.connect(":memory:", spark=7)
