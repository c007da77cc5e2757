"""What the nodes of one model, and the commands of one process, do to each other."""

import json
import shutil
import subprocess
import sys

import pytest
from forked_dbt import Project

LINEAR = "keys=['id'], algorithm='linear', parameters={}, promote=true"
ROWS = " select * from main.customers where id < 10050"


@pytest.fixture
def project(shop_file, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copy(shop_file, project.database)
    return project


def failed(project, *command):
    statuses = project.dbt(*command, fails=True)
    return {name for name, status in statuses.items() if status not in {"success", "pass"}}


def test_the_nodes_of_a_model_cannot_disagree_on_its_settings(project):
    project.use_models(
        risk=f"{{{{ trustsql.train('churned', {LINEAR}, threshold=0.3,"
        " settings={'decay_limit': 0.2}) }} from main.history",
        strict="{{ trustsql.score(ref('risk'), threshold=0.8) }}" + ROWS,
        lax="{{ trustsql.score(ref('risk'), settings={'decay_limit': 0.5}) }}" + ROWS,
        same="{{ trustsql.score(ref('risk'), threshold=0.3) }}" + ROWS,
        plain="-- {{ ref('same') }}\n{{ trustsql.score(ref('risk')) }}" + ROWS,
        early="{{ trustsql.score('churn') }}" + ROWS,
        late="-- {{ ref('early') }}\n{{ trustsql.score('churn', threshold=0.8) }}" + ROWS,
        rated="{{ config(materialized='ephemeral') }} select *, 25 * calls as points from history",
        recent="{{ config(materialized='ephemeral') }} from {{ ref('rated') }} order by id limit 400",
        vendor="{{ trustsql.register('churned', score='points', keys=['id'], threshold=60,"
        " holdout=ref('recent')) }} select * from {{ ref('rated') }}",
    )
    for _ in range(2):  # the second version is made when an earlier one has a threshold
        assert failed(project, "run", "--full-refresh") == {"strict", "lax", "late"}
        assert "'risk' was built with 0.3" in project.printed
        assert "has no threshold" not in project.printed
    wrong = "select count(*) filter (prediction <> (positive_probability >= 0.3)) from plain"
    assert project.rows(wrong) == [(0,)]
    assert project.rows("select holdout_rows from vendor") == [(400,), (400,)]


IN_ONE_PROCESS = """
import json
from dbt.cli.main import dbtRunner

quiet = ["-q", "--no-version-check", "--no-send-anonymous-usage-stats"]
results = [
    dbtRunner().invoke([*command, *quiet]).result
    for command in (["build", "--empty"], ["run"], ["run"])
]
errors = [[each.message for each in own if each.status == "error"] for own in results]
print(json.dumps(errors))
"""


def test_what_an_empty_run_guessed_ends_with_that_command(project):
    given = [{"input": "ref('plans')", "rows": []}]
    unit_test = {"name": "one", "model": "scored", "given": given, "expect": {"rows": []}}
    project.use_models(
        plans=f"{{{{ trustsql.train('kind', {LINEAR}, features=['calls']) }}}}"
        " select *, ['a', 'b', 'c'][1 + id % 3] as kind from main.history",
        scored="{{ config(unique_key='id', on_schema_change='sync_all_columns') }}"
        "{{ trustsql.score(ref('plans'), incremental=true) }}" + ROWS,
        tests={"unit_tests": [unit_test]},
    )
    printed = subprocess.check_output([sys.executable, "-c", IN_ONE_PROCESS], cwd=project.folder)
    (untrained,), *later = json.loads(printed.splitlines()[-1])
    assert "--exclude-resource-type unit_test" in untrained
    assert later == [[], []]
    assert project.rows("select count(*) from scored") == [(50,)]


def test_incremental_in_a_properties_file_is_refused_unless_the_node_is(project):
    entries = [
        {"name": name, "config": {"materialized": "incremental"}} for name in ("lost", "kept")
    ]
    project.use_models(
        lost="{{ trustsql.score('churn') }}" + ROWS,
        kept="{{ trustsql.score('churn', incremental=true) }}" + ROWS,
        plain="{{ trustsql.score('churn') }}" + ROWS,
        properties={"models": [*entries, {"name": "plain"}]},
    )
    for _ in range(2):  # the second time, dbt reuses its parse
        assert failed(project, "run", "--full-refresh") == {"lost"}
        assert "pass incremental=true" in project.printed
