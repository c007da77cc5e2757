"""Each of dbt's settings is honoured on the package's nodes, or refused by name."""

import json
import shutil

import pytest
from forked_dbt import Project

import trustsql

ROWS = "select * from main.customers where id < {{ var('below', 10100) }}"
TRAIN = "trustsql.train('churned', keys=['id'], algorithm='linear', parameters={}"
INCREMENTAL = "trustsql.score('churn', incremental=true)"


@pytest.fixture
def project(shop_file, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copy(shop_file, project.database)
    return project


def model(macro, settings="tags=[]", rows=ROWS):
    return f"{{{{ config({settings}) }}}}{{{{ {macro} }}}}\n{rows}"


def built_by_an_earlier_release(project, *schemas):
    with trustsql.connect(project.database) as wh:
        for schema in schemas:
            wh.sql(f"create schema if not exists {schema}")
            wh.sql(f"create view {schema}.churn as from trust.versions where model = 'churn'")


def errors(project):
    results = json.loads((project.folder / "target" / "run_results.json").read_text())["results"]
    return {
        each["unique_id"].split(".")[2]: each["message"]
        for each in results
        if each["status"] not in {"success", "pass"}
    }


def test_what_cannot_be_honoured_is_refused_by_name(project):
    table = "trustsql.score('churn')"
    refused = {
        "grants": model(table, "grants={'select': ['reader']}"),
        "sorted_by": model(table, "sorted_by='id'"),
        "unique_key": model(table, "unique_key='id'"),
        "microbatch": model(INCREMENTAL, "incremental_strategy='microbatch'"),
        "merge_update_columns": model(INCREMENTAL, "unique_key='id', merge_update_columns=['a']"),
        "on_schema_change": model(INCREMENTAL, "on_schema_change='add'"),
        "indexes": model(f"{TRAIN})", "indexes=[{'columns': ['model']}]"),
        "materialized": f"{{{{ {table} }}}}{{{{ config(materialized='incremental') }}}}{ROWS}",
        "replace": model("trustsql.score('churn', replace=true)"),
        "fairness": model("trustsql.score('churn', fairness='region')"),
        "churn": model(f"{TRAIN})"),
    }
    built_by_an_earlier_release(project, "main", "dev")
    project.use_models(**refused)
    project.dbt("run", fails=True)
    found = errors(project)
    assert found.keys() == refused.keys()
    for name, message in found.items():
        assert name in message.splitlines()[1], message
    assert project.rows("select count(*) from trust.runs") == [(0,)]


def test_contracts_unit_tests_and_incremental_settings(project):
    def contracted(name, prediction="varchar", check="id > 0"):
        types = {
            "id": "bigint",
            "prediction": prediction,
            "model_version": "int",
            "run_id": "bigint",
        }
        types |= {"spend": "double", "usage": "double", "age": "bigint", "calls": "bigint"}
        types |= dict.fromkeys(
            ["probability", "positive_probability", "threshold_applied"], "double"
        )
        types |= dict.fromkeys(["plan", "region", "paperless"], "varchar")
        return {
            "name": name,
            "description": "Scored customers.",
            "config": {"contract": {"enforced": True}, "persist_docs": {"relation": True}},
            "constraints": [
                {"type": "check", "expression": check},
                {"type": "primary_key", "columns": ["id"]},
            ],
            "columns": [{"name": column, "data_type": each} for column, each in types.items()],
        }

    # Each has its own model, since dbt skips a model's other unit tests once one fails.
    def unit_test(name, tested, answers):
        rows = [{"id": 1, "calls": 9, "age": 20}, {"id": 2, "calls": 0, "age": 79, "usage": 3}]
        return {
            "name": name,
            "model": tested,
            "given": [
                {"input": "ref('risk')", "rows": []},
                {"input": "ref('batch')", "rows": rows},
            ],
            "expect": {"rows": [{"id": at, "prediction": each} for at, each in answers.items()]},
        }

    built_by_an_earlier_release(project, "main")
    bare = "trustsql.score('churn', reasons=0)"
    tested = model("trustsql.score(ref('risk'))", rows="with b as (from {{ ref('batch') }}) from b")
    keyed = "materialized='incremental', unique_key='id'"
    wider = ROWS.replace("*", "*{% if is_incremental() %}, 1 as extra{% endif %}")
    narrower = ROWS.replace("*", "*{% if not is_incremental() %}, 1 as extra{% endif %}")
    project.use_models(
        risk=model(f"{TRAIN})", rows="from main.history limit 600"),
        churn=model(f"{TRAIN})", rows="from main.history limit 600"),
        batch=ROWS,
        tested=tested,
        passed=tested,
        kept=model(bare, f"{keyed}, on_schema_change='fail'"),
        wrong_type=model(bare),
        broken=model(bare),
        strict=model(bare, f"{keyed}, on_schema_change='fail'", wider),
        synced=model(
            bare,
            f"{keyed}, on_schema_change='sync_all_columns', indexes=[{{'columns': ['id']}}]",
            narrower,
        ),
        lacking=model(bare, keyed, narrower),
        limited=model(
            bare,
            f"{keyed}, incremental_strategy='merge', incremental_predicates=['DBT_INTERNAL_DEST.id >= 10010']",
        ),
        fewer=model("trustsql.score('churn', incremental=true, reasons=var('reasons', 2))"),
        header=model(
            bare,
            "sql_header='set variable most = 10005;'",
            "from main.customers where id < getvariable('most')",
        ),
        schema={
            "models": [
                contracted("kept"),
                contracted("wrong_type", prediction="boolean"),
                contracted("broken", check="id < 10050"),
            ],
            "unit_tests": [
                unit_test("right", "passed", {1: "yes", 2: "no"}),
                unit_test("wrong", "tested", {1: "no", 2: "no"}),
            ],
        },
    )
    project.dbt("build", fails=True)
    found = errors(project)
    assert found.keys() == {"wrong_type", "broken", "tested"}, project.printed
    assert "contract" in found["wrong_type"]
    assert "CHECK" in found["broken"]
    assert "FAIL 1 tested::wrong" in project.printed.replace("\x1b[31m", "").replace("\x1b[0m", "")
    assert "PASS passed::right" in project.printed
    assert project.rows("select count(*) from trust.runs where output in ('broken', 'tested')") == [
        (0,)
    ]
    assert project.rows("select version from churn where not is_production") == [(2,)]
    assert "build the node with --full-refresh" in project.printed
    assert "trustsql promote" not in project.printed
    assert project.rows("select comment from duckdb_tables() where table_name = 'kept'") == [
        ("Scored customers.",)
    ]
    assert project.rows("select count(*) from header") == [(5,)]

    project.dbt("run", "--exclude", "wrong_type", "broken", fails=True, below=10_150, reasons=1)
    found = errors(project)
    assert found.keys() == {"strict", "lacking", "fewer"}, project.printed
    assert "out of sync" in found["strict"]
    assert "--full-refresh" in found["lacking"]
    assert "--full-refresh" in found["fewer"]
    assert "another output" not in found["fewer"]
    counts = {"kept": 150, "synced": 150, "limited": 160, "strict": 100}
    for name, count in counts.items():
        assert project.rows(f"select count(*) from {name}") == [(count,)]
    assert "extra" not in [row[0] for row in project.rows("describe synced")]
    assert project.rows(
        "select constraint_type from duckdb_constraints() where table_name = 'kept' order by all"
    ) == [("CHECK",), ("NOT NULL",), ("PRIMARY KEY",)]
    assert project.rows("select status from trust.runs where output = 'kept' order by run_id") == [
        ("replaced",),
        ("succeeded",),
    ]


def test_a_deployment_around_a_score_that_is_made_elsewhere(project):
    scored = "select id, calls, plan, {} 1 / (1 + exp(1.5 - calls)) as p from main.{}"
    codes = {"toward": "yes", "codes": {}}
    for name in ("age", "spend", "calls", "usage", "plan", "region", "paperless"):
        codes["codes"][name] = [name.upper(), f"Because of {name}."]
    project.use_models(
        vendor=model(
            "trustsql.register('churned', score='p', keys=['id'], threshold=0.4)",
            rows=scored.format("churned,", "history"),
        ),
        watched=model(
            "trustsql.monitor(ref('vendor'), as_of=var('day'), fairness={'attributes': ['plan'], 'favourable': 'no',"
            " 'decision': {'is_kept': true}, 'control': {'plan': 'pro'}})",
            rows=scored.format("calls < 3 as is_kept,", "customers")
            + " where id % 2 = {{ var('half') }}",
        ),
        judged=model(
            "trustsql.evaluate(ref('watched'), keys=['id'], outcome='churned', grades=[0.3])",
            rows="from main.outcomes",
        ),
        # The name of a model that was made outside dbt.
        churn=model(f"{TRAIN}, reasons={codes})", rows="from main.history limit 600"),
        letters=model("trustsql.score(ref('churn'))"),
        gates={
            "models": [
                {
                    "name": "watched",
                    "data_tests": ["trustsql.no_drift", "trustsql.selection_ratio"],
                },
                {"name": "judged", "data_tests": ["trustsql.no_decay"]},
            ]
        },
    )
    project.dbt("run", "--empty", day="2025-01-01", half=0)
    columns = project.rows("describe letters")
    for half in (0, 1):
        project.dbt("build", day=f"2025-01-0{half + 1}", half=half)
    assert project.rows("describe letters") == columns
    assert project.rows("select version, threshold from vendor") == [(1, 0.4)]
    assert project.rows("select count(*), count(distinct stream) from watched") == [(2, 1)]
    assert project.rows("select distinct matched_rows from judged") == [(300,)]
    assert project.rows("select distinct grade_cuts from trust.grades") == [([0.3],)]
    assert project.rows(
        "select distinct group_value from trust.fairness where is_control and override_rate > 0"
    ) == [("pro",)]
    assert project.rows("select count(*) > 0 from letters where reason_code_1 = 'CALLS'") == [
        (True,)
    ]
    with trustsql.connect(project.database) as wh:
        versions = wh.sql("select model, version from trust.versions order by all").fetchall()
    assert versions == [("churn", 1), ("churn__main", 1), ("vendor", 1)]
