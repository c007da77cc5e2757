"""A week of builds, after each of which the scored nodes equal plain dbt models."""

import json
import shutil

import duckdb
import pytest
from forked_dbt import Project

import trustsql

# Synthetic loans: 1,500 on day 0, then 200 a day. Day 4's debts are wrong, `channel` appears on
# day 3, and each day's scores are corrected on the day after.
LOANS = """
{% set today = var('day') %}
with drawn as (
    select
        n as id,
        greatest(0, (n - 1300) // 200)::integer as number,
        {% for topic in ['debt', 'score', 'fate'] %}
        (cast('0x' || substr(md5(n || '{{ topic }}'), 1, 8) as bigint) + 0.5) / 4294967296 as {{ topic }},
        {% endfor %}
    from range(1500 + 200 * {{ today }}) as numbers (n)
)
select
    id,
    current_date - 8 + number as day,
    round(debt + if(number = 4, 0.9, 0), 3) as debt,
    round(score + if(number = {{ today }}, 0.001, 0), 3) as score,
    1 + id % 2 as importance,
    {% if today >= 3 %}'web' as channel,{% endif %}
    ln(1 / fate - 1) < 5 * drawn.debt - 4 * drawn.score - 1 as defaulted
from drawn
"""
LOOK_BACK = """{% if is_incremental() %}
where day >= (select coalesce(max(day), '2000-01-01') from {{ this }})
{% endif %}"""
NEW_DAYS = LOOK_BACK.replace(">=", ">")
# Each node's settings, its options for `score`, and the rows that it selects.
NODES = {
    "merged": (
        "unique_key='id', incremental_strategy='merge', on_schema_change='append_new_columns'",
        "as_of='day'",
        LOOK_BACK,
    ),
    "replaced": ("unique_key=['id', 'day'], on_schema_change='sync_all_columns'", "", LOOK_BACK),
    "appended": ("incremental_strategy='append'", "", NEW_DAYS),
    "whole": ("", "", ""),
}
RISK = (
    "{{ trustsql.train('defaulted', keys=['id'], algorithm='linear', parameters={},"
    " weight='importance', promote=true, threshold=0.4, reasons={'toward': true},"
    " settings={'decay_limit': 0.5}) }}"
    " select id, debt, score, importance, defaulted from {{ ref('loans') }}"
    " where id < {{ 1500 if target.name == 'prod' else 200 }}"
)


def models():
    gated = [{"name": name, "data_tests": ["trustsql.no_drift"]} for name in ("merged", "appended")]
    files = {
        "loans": LOANS,
        "applications": "{{ config(materialized='ephemeral') }}"
        " select * exclude (defaulted) from {{ ref('loans') }} where id >= 1500",
        "risk": RISK,
        "accuracy": "{{ trustsql.evaluate(ref('merged'), keys=['id'], outcome='defaulted') }}"
        " select id, defaulted from {{ ref('loans') }}",
        "mart": "select day, count(*) as loans from {{ ref('merged') }} group by day",
        "gates": {"models": gated},
    }
    for name, (settings, options, where) in NODES.items():
        kind = "incremental" if where else "table"
        config = (
            f"{{{{ config(materialized='{kind}',"
            f""" post_hook="select error('An outage') from main.outages", {settings}) }}}}\n"""
        )
        rows = f"select * from {{{{ ref('applications') }}}} {where}"
        files[name] = f"{config}{{{{ trustsql.score(ref('risk'), {options}) }}}}\n{rows}"
        files[f"plain_{name}"] = (
            f"{config}with batch as ({rows})"
            " select * from {{ trustsql.predict(ref('risk'), 'batch') }}"
        )
    # Not on the plain model: dbt-duckdb's threads collide when one renames a table with an index.
    files["merged"] += "{{ config(indexes=[{'columns': ['id'], 'unique': true}]) }}"
    return files


class Week(Project):
    def build(self, *command, **options):
        statuses = self.dbt(*command, **options)
        self.assert_same_as_plain("main")
        return {
            name[:26]: each for name, each in statuses.items() if each not in {"success", "pass"}
        }

    def assert_same_as_plain(self, schema, names=NODES):
        for name in names:
            ours, plain = (
                f"select * exclude (run_id) from {schema}.{name}",
                f"from {schema}.plain_{name}",
            )
            assert self.rows(f"describe {ours}") == self.rows(f"describe {plain}")
            assert self.rows(f"{ours} order by id") == [
                pytest.approx(row, abs=1e-9) for row in self.rows(f"{plain} order by id")
            ]

    def execute(self, statement):
        with duckdb.connect(self.database) as plain:
            plain.execute(statement)

    def catalog(self):
        with duckdb.connect(self.database, read_only=True) as plain:
            tables = plain.sql("select table_name from duckdb_tables() where schema_name = 'trust'")
            return {
                name: plain.sql(f"select count(*), sum(hash(t)) from trust.{name} as t").fetchall()
                for (name,) in tables.fetchall()
            }


def test_a_week_of_builds(tmp_path):
    week = Week(tmp_path / "project")
    week.use_models(**models())
    target = {
        "type": "duckdb",
        "path": "warehouse.duckdb",
        "threads": 4,
        "plugins": [{"module": "trustsql"}],
    }
    outputs = {"prod": target, "dev": target | {"schema": "dev"}}
    (week.folder / "profiles.yml").write_text(
        json.dumps({"trustsql": {"target": "prod", "outputs": outputs}})
    )
    week.execute("create table outages (at_all boolean)")
    blocked = {
        "trustsql_no_drift_merged_": "fail",
        "trustsql_no_drift_appended": "fail",
        "mart": "skipped",
        "accuracy": "skipped",
    }

    # With no model yet, --empty still gives each table the columns that it will have.
    assert week.build("build", "--empty", day=2) == {}
    assert week.rows("select count(*) from trust.audit") == [(0,)]
    columns = week.rows("describe whole")
    assert week.build("build", day=2) == {}
    assert week.rows("describe whole") == columns
    assert week.rows("select distinct threshold_applied from merged") == [(0.4,)]
    assert week.rows("select count(*) from duckdb_indexes() where table_name = 'merged'") == [(1,)]

    # A new column, and the look-back brings in day 2's corrections.
    assert week.build("build", day=3) == {}
    assert week.rows("select count(*), count(channel) from merged") == [(600, 400)]
    assert week.rows("select count(*) from merged group by run_id order by run_id") == [
        (200,),
        (400,),
    ]
    assert "'risk' is unchanged, at version 1." in week.printed
    assert "holdout of" not in week.printed
    assert week.rows("select count(*) from trust.audit where event = 'ml.threshold.set'") == [(1,)]

    assert week.build("build", day=4, fails=True) == blocked

    # A failed hook takes back the rows and the run. The retry is clean, but day 4 is still there.
    runs = week.rows("from trust.runs")
    week.execute("insert into outages values (true)")
    assert week.build("build", day=5, fails=True)["merged"] == "error"
    assert week.rows("from trust.runs") == runs
    week.execute("delete from outages")
    assert week.build("retry", day=5, fails=True) == blocked
    assert week.rows("select count(*) from merged") == [(1_000,)]

    # A full refresh pools day 4 with the others, and without `as_of` its run is not shifted.
    assert week.build("build", "--full-refresh", "--exclude", "risk", day=6, fails=True) == blocked
    assert week.rows(
        "select drift_status <> 'shifted' from trust.runs semi join appended using (run_id)"
    ) == [(True,)]

    with trustsql.connect(week.database) as wh:
        for (kind,) in wh.sql("select distinct kind from trust.findings").fetchall():
            wh.acknowledge("risk", kind, note="The debts of day 4 are right.")
    assert week.build("build", day=7) == {}
    assert week.rows("select count(*), sum(loans) from mart") == [(7, 1_400)]
    assert week.rows("select count(*) from duckdb_indexes() where table_name = 'merged'") == [(1,)]

    # Development may use production's model, and then trains its own. Production sees neither.
    def production():
        views = ("health", "versions", "causes", "outcome_sources")
        return [week.rows(f"from trust.{view} where model = 'risk' order by all") for view in views]

    before = production()
    shutil.copytree(week.folder / "target", week.folder / "state")
    dev = ("run", "--target", "dev", "--select", "merged", "plain_merged", "accuracy")
    week.build(*dev, "loans", "--defer", "--state", "state", day=4)
    week.assert_same_as_plain("dev", ["merged"])
    assert week.rows("select distinct model, matched_rows from dev.accuracy") == [("risk", 800)]
    assert production() == before
    week.build(*dev, "risk", "--full-refresh", day=4)
    week.assert_same_as_plain("dev", ["merged"])
    assert week.rows("select model, version from dev.risk") == [("risk__dev", 1)]
    assert production() == before

    catalog = week.catalog()
    assert week.build("build", "--empty", day=7) == {}
    assert week.catalog() == catalog
    assert week.rows("select (select count(*) from merged), count(*) from whole") == [(1_400, 0)]
