"""The example project, built by real dbt as a consumer of the package."""

import json
import shutil

import duckdb
import pytest
from awkward import SEEDS, Names, quoted
from forked_dbt import Project
from support import copy_repository

import trustsql


@pytest.fixture
def repository(tmp_path):
    copy_repository(tmp_path / "repository")
    return tmp_path / "repository"


def test_from_a_local_path(repository, tmp_path):
    project = Project(tmp_path / "project", {"local": str(repository)})
    project.dbt("compile")
    assert project.rows("select count(*) from duckdb_tables()") == [(0,)]

    statuses = project.dbt("build")
    assert sorted(statuses.values()) == ["pass"] * 4 + ["success"] * 8
    assert project.rows("select count(*), count(reason_1) > 1000 from decisions") == [(1_500, True)]
    assert project.rows(
        "select abs(mean_risk - (select avg(positive_probability) from decisions)) < 1e-12, max_psi < 0.1, roc_auc > 0.8, lowest_ratio > 0.9 from overview"
    ) == [(True,) * 4]
    parents = json.loads((project.folder / "target" / "manifest.json").read_text())["parent_map"]
    assert set(parents["model.lending.decisions"]) == {
        "model.lending.default_risk",
        "model.lending.applications",
    }
    assert set(parents["model.lending.accuracy"]) == {
        "model.lending.decisions",
        "model.lending.people",
    }

    audited = project.rows("select count(*) from trust.audit")
    project.dbt("docs", "generate")
    assert project.rows("select count(*) from trust.audit") == audited

    # A month more: the same model, one more run of new rows, and nothing from the build before.
    project.dbt("run", months=2)
    assert project.rows("select version from default_risk") == [(1,)]
    assert project.rows("select count(*) from decision_log group by run_id") == [(1_500,), (1_500,)]
    assert project.rows("select arg_max(matched_rows, run_id) from accuracy") == [(3_000,)]
    assert project.rows("select count(*) from trust.run_rows(1)") == [(1_500,)]

    project.dbt("run", "--select", "default_risk", "decision_log", months=2, trustsql_retrain=True)
    assert project.rows(
        "select max(version), (select count(*) from decision_log) from default_risk"
    ) == [(2, 3_000)]
    loans = project.folder / "models" / "loans.sql"
    loans.write_text(loans.read_text() + " and loan_id > 9")
    project.dbt("run", "--select", "loans", "default_risk")
    assert project.rows("select max(version) from default_risk") == [(3,)]


def test_from_a_git_url_each_gate_closes(repository, tmp_path):
    project = Project(
        tmp_path / "project",
        {"git": repository.as_uri(), "revision": "main", "warn-unpinned": False},
    )
    faults = {"bias": 0.4, "outcome_noise": 1, "max_error": 0.0001}
    project.dbt("run", **faults)
    assert (
        list(project.dbt("test", "--store-failures", fails=True, **faults).values()) == ["fail"] * 4
    )
    tables = {
        name: f'main_dbt_test__audit."{name}"'
        for (name,) in project.rows(
            "select table_name from duckdb_tables() where schema_name like '%audit'"
        )
    }

    def offending(gate, column):
        (table,) = (table for name, table in tables.items() if gate in name)
        return {value for (value,) in project.rows(f"select {column} from {table}")}

    assert offending("no_drift", "feature") == {"debt_ratio", None}
    assert offending("no_drift", "kind") == {"drift", "output_drift"}
    assert offending("selection_ratio", "group_value") == {"south"}
    assert offending("no_decay", "metric") == {"f1_macro", "gini", "observed_to_expected"}
    assert offending("calibrated", "version") == {1}

    # What was not measured does not pass, and a failure reads as trustsql's own message.
    (project.folder / "models" / "decisions.sql").write_text(
        "{{ trustsql.score(ref('default_risk')) }} select * from {{ ref('applications') }} limit 5"
    )
    (project.folder / "models" / "broken.sql").write_text(
        "{{ trustsql.score('default_rsk') }} select 1"
    )
    statuses = project.dbt("build", "--select", "decisions", "broken", fails=True)
    assert sorted(statuses.values()) == ["error", "fail", "fail", "success"]
    assert "Did you mean 'default_risk'" in project.printed


@pytest.mark.parametrize("seed", SEEDS)
def test_awkward_names_pass_through_the_macros(tmp_path, seed):
    n, project = Names(f"dbt {seed}"), Project(tmp_path / "project")
    with duckdb.connect(project.folder / "warehouse.duckdb") as plain:
        n.load(plain)
    rows = {
        table: f"select * from {{{{ {quoted(n[table])!r} }}}}" for table in ("history", "batch")
    }
    keys, groups = [n["id"]], {"attributes": [n["plan"]], "favourable": n["no"]}
    models = {
        "risk": (
            f"train({n['churned']!r}, keys={keys}, algorithm='linear', parameters={{}})",
            "history",
        ),
        "given": (f"score(ref('risk'), toward={n['no']!r}, fairness={groups})", "batch"),
        "judged": (f"evaluate(ref('given'), keys={keys}, outcome={n['churned']!r})", "batch"),
    }
    shutil.rmtree(folder := project.folder / "models")
    folder.mkdir()
    for name, (macro, table) in models.items():
        (folder / f"{name}.sql").write_text(f"{{{{ trustsql.{macro} }}}}\n{rows[table]}", "utf-8")
    asked = f"ref('risk'), {quoted(n['batch'])!r}, toward={n['no']!r}"
    (folder / "asked.sql").write_text(f"from {{{{ trustsql.predict({asked}) }}}}", "utf-8")

    assert set(project.dbt("--no-use-colors", "run").values()) == {"success"}
    assert "\x1b" not in project.printed
    given = project.rows("select #1, prediction, reason_1 from given order by all")
    assert given == project.rows("select #1, prediction, reason_1 from asked order by all")
    assert {cell for row in n.plain(given) for cell in row[1:]} == {
        "no",
        "yes",
        "calls",
        "plan",
        None,
    }
    assert project.rows("select distinct matched_rows from judged") == [(150,)]


def test_schemas_and_a_copied_file_keep_their_own_tables(shop_file, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copy(shop_file, project.folder / "warehouse.duckdb")
    shutil.rmtree(folder := project.folder / "models")
    folder.mkdir()
    score = "trustsql.score('churn', incremental=true, as_of='2025-01-01', **var('options', {}))"
    (folder / "scored.sql").write_text(
        f"{{{{ config(schema='marts', alias='customers') }}}}{{{{ {score} }}}}\n"
        "select * from main.customers where id < {{ var('below', 10100) }}"
    )
    (folder / "judged.sql").write_text(
        "{{ trustsql.evaluate(ref('scored'), keys=['id'], outcome='churned') }}\n"
        "select id, churned from {{ this.database }}.main.outcomes"
    )
    by_run = "select run_id, count(*) from main_marts.customers group by 1 order by 1"
    project.dbt("run", options={"supersede": True})
    project.dbt("run")
    assert project.rows(by_run) == [(2, 100)]
    project.dbt("run", options={"supersede": True}, below=10_050)
    assert project.rows(by_run) == [(3, 50)]

    copy = shutil.copy(project.folder / "warehouse.duckdb", tmp_path / "copy.duckdb")
    with trustsql.connect(copy) as warehouse:
        assert warehouse.evaluate("churn").matched_rows == 50
        assert warehouse.sql("select max(run_id) from judged").fetchall() == [(3,)]
