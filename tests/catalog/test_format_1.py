"""A catalog that the first release wrote opens whole. See format_1/write.py for what is in it."""

import hashlib
import json
import lzma
import shutil
from importlib.resources import files
from pathlib import Path

import duckdb
import pytest
from sites import assert_equal
from support import refused

import trustsql
from trustsql.engines.templates import render

FOLDER = Path(__file__).with_name("format_1")
RELEASED = json.loads(lzma.decompress((FOLDER / "read.json.xz").read_bytes()))
RUNS = {run["run_id"]: run for run in RELEASED["views"]["runs"]["rows"]}
PRUNED, LOST, ON_SPARK = 1, 9, 12

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


@pytest.fixture(scope="module")
def _format_1(tmp_path_factory):
    path = tmp_path_factory.mktemp("format_1") / "shop.duckdb"
    path.write_bytes(lzma.decompress((FOLDER / "shop.duckdb.xz").read_bytes()))
    return path


@pytest.fixture
def old_file(_format_1, tmp_path):
    return shutil.copy(_format_1, tmp_path)


@pytest.fixture(scope="module")
def migrated_file(_format_1, tmp_path_factory):
    path = shutil.copy(_format_1, tmp_path_factory.mktemp("migrated"))
    trustsql.connect(path, actor="tester").close()
    return path


@pytest.fixture
def old(migrated_file, tmp_path):
    with trustsql.connect(shutil.copy(migrated_file, tmp_path)) as warehouse:
        yield warehouse


def rows_of(connection, query, columns=None):
    picked = ", ".join(f'"{name}"' for name in columns) if columns else "*"
    found = connection.sql(f"select to_json(r) from (select {picked} from ({query})) as r")
    return [json.loads(row) for (row,) in found.fetchall()]


def in_order(rows):
    return sorted(rows, key=json.dumps)


def read_again(connection, released):
    """Today's rows for one of the release's queries, in the columns and types that it had."""
    query, types = released["query"], released["types"]
    today = {row[0]: row[1] for row in connection.sql(f"describe {query}").fetchall()}
    assert {name: today.get(name) for name in types} == types, query
    return rows_of(connection, query, types)


def structure(connection):
    """The catalog's definitions, less the tables of one version's, run's or frame's rows."""
    ours = "schema_name = 'trust' and database_name = current_database()"
    return connection.sql(f"""
        select 'column', table_name, column_name || ' ' || data_type,
            [column_index::text, is_nullable::text, column_default, comment]
        from duckdb_columns() where {ours} and not regexp_matches(table_name, '_[0-9]+$|^_outcomes_[0-9a-f]+$')
        union all
        select 'view', view_name, sql, [comment] from duckdb_views() where {ours}
        union all
        select 'macro', function_name, '', parameters from duckdb_functions() where {ours}
        order by all
    """).fetchall()


def test_a_plain_client_reads_the_same_rows_from_every_view(migrated_file):
    with duckdb.connect(migrated_file, read_only=True) as connection:
        for name, released in RELEASED["views"].items():
            today = read_again(connection, released)
            if name == "runs":  # a migration may copy rows that were only in their output
                for run in today:
                    if RUNS[run["run_id"]]["row_storage"] == "in output":
                        assert run["row_storage"] in {"in output", "kept"}
                        run["row_storage"] = "in output"
            if name in {"causes", "health"}:  # derived anew: see the next test
                continue
            if name == "reason_counts":  # it now leaves out superseded runs
                counted = [
                    row for row in released["rows"] if RUNS[row["run_id"]]["status"] == "succeeded"
                ]
                released = released | {"rows": counted}
            assert released["rows"]
            assert in_order(today) == in_order(released["rows"]), name


def test_old_evidence_supports_the_old_causes(old):
    scope = ("cause_id", "model", "version", "kind", "feature", "opened_at")
    before, after = (
        RELEASED["views"]["causes"]["rows"],
        rows_of(old.connection, "from trust.causes"),
    )
    logged = [[row[name] for name in scope] for row in after]
    assert all([row[name] for name in scope] in logged for row in before)
    # Causes 4 and 5 were of a version that is not in production.
    assert sorted(row["cause_id"] for row in after if row["is_open"]) == [2, 3, 7]
    for name in ("accuracy_status", "drift_status", "fairness_status", "open_alerts"):
        was = {row["model"]: row[name] for row in RELEASED["views"]["health"]["rows"]}
        if name == "open_alerts":  # chance explains one of the two gaps
            was["churn"] -= 1
        assert dict(old.sql(f"select model, {name} from trust.health").fetchall()) == was


@pytest.mark.parametrize("name", ["shop.duckdb", "renamed.duckdb"])
def test_every_kept_run_has_the_same_rows(old_file, name):
    path = Path(old_file).rename(name)
    trustsql.connect(path).close()
    missing = {int(run) for run, released in RELEASED["run_rows"].items() if released is None}
    assert missing == {PRUNED, LOST, ON_SPARK}
    with duckdb.connect(path, read_only=True) as connection:
        for released in filter(None, RELEASED["run_rows"].values()):
            today = rows_of(connection, released["query"])
            assert in_order(today) == in_order(released["rows"]), released["query"]
            assert list(today[0]) == list(released["types"])
            assert len(read_again(connection, released)) == len(today)
        for run in missing:
            with pytest.raises(duckdb.Error, match="in Spark" if run == ON_SPARK else f"run {run}"):
                connection.sql(f"from trust.run_rows({run})").fetchall()


def test_every_version_gives_the_same_answers_and_reasons(old):
    assert len(RELEASED["answers"]) == 2 * len(RELEASED["views"]["versions"]["rows"])
    for released in RELEASED["answers"]:
        today = read_again(old.connection, released)
        expected = [with_true_letter(row) for row in released["rows"]]
        assert_equal(today, expected, released["query"])


def with_true_letter(row):
    """The release gave a missing value the code and the sentence of a value."""
    row = dict(row)
    for rank in (1, 2, 3):
        name = row.get(f"reason_{rank}")
        if row.get(f"reason_code_{rank}") and row[name] is None:
            row[f"reason_code_{rank}"] += "-missing"
            row[f"reason_sentence_{rank}"] = f"Information on {name} is missing."
    return row


def test_a_stored_version_keeps_its_method_and_its_background(old):
    assert old.set_reasons("tier").method == "typical"
    old.set_reasons("tier", background="history")
    assert old.sql("select max(row_count) from trust.backgrounds").fetchone() == (100,)
    scales = "select distinct method, units, toward from trust.runs where model = '{}' and method is not null"
    assert old.sql(scales.format("spend")).fetchall() == [("shap", "prediction", None)]
    assert ("typical", "probability", "yes") in old.sql(scales.format("churn")).fetchall()


def test_a_past_row_is_explained_as_it_was(old):
    for released in RELEASED["explained"]:
        today = old.sql(released["call"])
        places = [today.columns.index(name) for name in released["columns"]]
        rows = [[row[place] for place in places] for row in today.fetchall()]
        assert_equal(rows, released["rows"], released["call"])


def assert_measured_again(old, view, run, key, figures):
    released = [row for row in RELEASED["views"][view]["rows"] if row["run_id"] == run]
    today = rows_of(old.connection, f"from trust.{view} where run_id = {run}")
    by_key = {tuple(row[name] for name in key): row for row in today}
    assert released
    for was in released:
        now = by_key[tuple(was[name] for name in key)]
        assert now["measured_at"] != was["measured_at"]
        if was.get("metric") == "bias":  # it is now judged
            was = was | {"decay": now["decay"]}
        assert_equal([now[name] for name in figures], [was[name] for name in figures], str(was))


def test_old_runs_are_evaluated_to_the_same_figures(old):
    for run in (2, 3, 5, 6, 7, 8, 10):
        old.evaluate(RUNS[run]["model"], run)
        figures = ["value", "baseline", "decay", "matched_rows", "scored_rows", "fitted_rows"]
        assert_measured_again(old, "evaluations", run, ["metric"], figures)
    for run in (PRUNED, LOST):
        with refused("rows_unavailable", f"run {run}"):
            old.evaluate(RUNS[run]["model"], run)


def test_old_runs_are_checked_for_fairness_to_the_same_figures(old):
    for run in (5, 7):
        old.fairness(RUNS[run]["model"], run)
        figures = ["row_count", "selection_rate", "ratio", "false_positive_rate", "mae", "status"]
        assert_measured_again(old, "fairness", run, ["attribute", "group_value"], figures)


def test_sweep_runs_the_old_schedules_and_measures_the_old_runs(old):
    old.sql("update trust._schedules set due_at = '2025-01-01'")
    old.sql("update trust._sweeps set swept_at = '2025-01-01'")
    old.sql("update trust._evaluations set measured_at = '2025-01-01'")
    old.sql("insert into history select * replace (id + 20000 as id) from test")
    assert "failed" not in str(old.sweep().steps)
    new_runs = f"select model, output, row_count from trust.runs where run_id > {max(RUNS)}"
    assert old.sql(new_runs).fetchall() == [("spend", "marts.nightly", 240)]
    assert old.sql("select versions from trust.models where model = 'churn'").fetchall() == [(4,)]
    measured = "select distinct run_id from trust.evaluations where measured_at > '2025-01-01'"
    assert {(5,), (7,), (8,)} <= set(old.sql(measured).fetchall())


def test_old_outputs_are_still_known_and_their_rows_kept(old):
    old.score("tier", "customers", "marts.tiers")
    old.score("churn", "customers", "scored", as_of="2025-02-03", append=True)
    assert old.sql("select count(*) from scored").fetchall() == [(720,)]
    for run in ("5", "8"):
        released = RELEASED["run_rows"][run]
        assert in_order(read_again(old.connection, released)) == in_order(released["rows"])


def test_the_report_shows_the_old_results(old):
    old.report("report.html")
    page = Path("report.html").read_text()
    for text in ("churn", "tier", "spend", "remote", "few_calls", "selected at similar rates"):
        assert text in page


def test_a_migrated_catalog_is_defined_as_a_new_one_is(migrated_file):
    trustsql.connect("shop.duckdb").close()
    with (
        duckdb.connect("shop.duckdb", read_only=True) as new,
        duckdb.connect(migrated_file, read_only=True) as migrated,
    ):
        assert structure(migrated) == structure(new)


def test_opening_it_again_changes_nothing(migrated_file):
    path = Path(shutil.copy(migrated_file, "."))
    before = path.read_bytes()
    trustsql.connect(path).close()
    assert path.read_bytes() == before


def test_it_is_not_migrated_by_a_reader(old_file):
    with refused("catalog_format", "for writing"):
        trustsql.connect(old_file, read_only=True)


def test_a_failure_while_migrating_leaves_format_1_whole(old_file):
    def state():
        with duckdb.connect(old_file, read_only=True) as connection:
            tables = connection.sql("select schema_name, table_name from duckdb_tables()")
            digest = 'select count(*), sum(hash(t)) from "{}"."{}" as t'
            rows = {
                name: connection.sql(digest.format(*name)).fetchall() for name in tables.fetchall()
            }
            return rows, structure(connection), rows_of(connection, "from trust.run_rows(8)")

    statements = []
    trustsql.connect(shutil.copy(old_file, "trial.duckdb"), show_sql=statements.append).close()
    first, last = statements.index("begin"), statements.index("commit")
    before = state()
    for failing in ((3 * first + last) // 4, (first + last) // 2, last):
        seen = []

        def fail(sql, seen=seen, failing=failing):
            seen.append(sql)
            if len(seen) == failing + 1:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            trustsql.connect(old_file, show_sql=fail)
        assert state() == before
    with trustsql.connect(old_file) as warehouse:
        assert warehouse.sql("select count(*) from trust.runs").fetchall() == [(len(RUNS),)]


def test_the_released_migration_never_changes():
    """To change a table, add a migration. Catalogs that exist have already run this one."""
    folder = "catalog/migrations/001"
    names = sorted(file.name for file in (files("trustsql.sql") / folder).iterdir())
    text = "\n".join(render(f"{folder}/{name}", "shop") for name in names)
    assert (
        hashlib.sha256(text.encode()).hexdigest()
        == "27d107820d8c4ea8f598a8f89908335f64040b17e2977de5f2d7e20f4db2e401"
    )
