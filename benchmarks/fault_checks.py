"""What must be true of a database after any fault."""

import duckdb

# What a job leaves, without times and numbering: so two ways to one result compare equal.
_RESULTS = {
    "versions": "select model, version, is_production, model_hash, baseline from trust.versions",
    "runs": "select run_id, model, version, output, row_count, max_psi from trust.runs",
    "drift": "select run_id, feature, psi from trust.drift",
    "evaluations": "select run_id, metric, round(value, 9) from trust.evaluations",
    "importance": "select model, version, method, feature from trust.importance",
    "ablations": "select ablation_id, variant, round(effect, 9) from trust.ablation_effects",
    "scored": "from scored",
}
# For each event, the numbers that the audit trail has, and those of the results.
_AUDITED = {
    "ml.train": ("version", "select version from trust.versions"),
    "ml.score": ("run_id", "select run_id from trust.runs where kind = 'score'"),
    "ml.monitor": ("run_id", "select run_id from trust.runs where kind = 'monitor'"),
    "ml.evaluate": ("run_id", "select run_id from trust._evaluations"),
    "ml.ablate": ("ablation_id", "select ablation_id from trust.ablations"),
}
# Each of these gives no rows.
_BROKEN = {
    "a version or run lacks its rows, or rows lack their owner": """
        select name from (
            select unnest(['_holdout_', '_reference_', '_fitted_']) || version_id as name,
            from trust._versions
            union all select distinct copy_table from trust._run_rows where copy_table is not null
            union all select table_name from duckdb_tables()
            where regexp_full_match(table_name, '_(holdout|reference|fitted|kept)_[0-9]+')
        ) group by name having count(*) <> 2""",
    "the output is not that of the last run": """
        select 1 from scored having (count(*), min(run_id), max(run_id)) is distinct from
            (select (row_count, run_id, run_id) from trust.runs where kind = 'score'
            order by run_id desc limit 1)
        """,
}
_DAMAGED_GRAPHS = """
    select version_id from trust._versions full join trust._graphs using (version_id)
    where sha256(graph) is distinct from model_hash"""


def read_state(file, *, is_damaged=False):
    """Open the file in a plain client, check that it agrees with itself, and give its results."""
    with duckdb.connect(file, read_only=True) as plain:

        def rows(query):
            return plain.execute(query).fetchall()

        for event, (detail, query) in _AUDITED.items():
            logged = rows(
                f"select (details ->> '{detail}')::int from trust.audit where event = '{event}'"
            )
            assert sorted(logged) == sorted(rows(query)), f"the audit differs on {event}"
        for fault, query in _BROKEN.items():
            assert not rows(query), fault
        assert is_damaged or not rows(_DAMAGED_GRAPHS), "a graph does not match its hash"
        state = {name: set(rows(query)) for name, query in _RESULTS.items()}
        state["audit"] = set(rows("select logged_at, actor, event, details from trust.audit"))
        state["run rows"] = set()
        for run_id, row_count in rows("select run_id, row_count from trust.runs"):
            kept = rows(f"from trust.run_rows({run_id})")
            assert len(kept) == row_count, f"run {run_id} has lost rows"
            state["run rows"].update(kept)
    return state


def read_any_format(file):
    """What both formats have, and the size of every table, so that half a migration would show."""
    with duckdb.connect(file, read_only=True) as plain:

        def rows(query):
            return set(plain.execute(query).fetchall())

        tables = rows("select schema_name, table_name from duckdb_tables()")
        return {
            "versions": rows(_RESULTS["versions"]),
            "runs": rows(_RESULTS["runs"]),
            "audit": rows("select logged_at, actor, event from trust.audit"),
            "tables": {
                (*table, *rows('select count(*) from "{}"."{}"'.format(*table))) for table in tables
            },
        }


def require_earlier_results(before, now):
    for name in before.keys() - {"scored", "tables"}:  # a run or a migration replaces these
        assert before[name] <= now[name], f"earlier {name} are changed or lost"


def failed_steps(state):
    return sum(event == "ml.sweep.failure" for _, _, event, *_ in state["audit"])


def same_results(first, second):
    return all(first[name] == second[name] for name in first.keys() - {"audit"})
