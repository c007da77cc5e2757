"""Builds the nodes that are views of measurements: those of `monitor` and of `evaluate`."""

from trustsql.catalog import audit
from trustsql.catalog.dbt_nodes import is_isolated, save_run_source
from trustsql.catalog.dbt_views import (
    create_evaluations_view,
    create_runs_view,
    listed_runs,
    runs_of_node,
)
from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.runs import read_run
from trustsql.engines.engine import Found
from trustsql.engines.names import find_exactly, find_table, no_such_table, shown_name
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.interfaces.dbt.model_names import find_model_of, place_stream
from trustsql.interfaces.dbt.node import Node
from trustsql.interfaces.dbt.settings import apply_settings, split_settings
from trustsql.monitoring.evaluate import evaluate_run
from trustsql.monitoring.evaluation_grades import Grades
from trustsql.monitoring.fairness import recheck
from trustsql.results import Row
from trustsql.runs.stream_names import source_stream
from trustsql.runs.waiting import Calendar
from trustsql.sources.opening import open_source


def monitor(node: Node) -> None:
    """Record the node's rows as a run. The node is a view of the runs that it has recorded."""
    engine, view = node.engine, node.table
    run_ids = listed_runs(engine, view)
    options, settings = split_settings(node.options)
    model = find_model_of(engine, options.pop("model"), node.target_schema)
    if node.is_empty:
        node.bind("monitor", options, model=model.name, source=node.sql)
        engine.columns(node.subquery)  # fails if the SQL is not valid
    else:
        if not model.is_borrowed_by(node):
            apply_settings(node, model.name, settings, [options.get("version")])
        # The rows go by the node's name, so its runs are one stream however its SQL changes.
        with open_source(engine, node.sql) as rows:
            engine.run("interfaces/dbt.view_of", view=view, rows=rows.table)
            place_stream(node, model, source_stream(shown_name(engine, view)))
            run = node.perform("monitor", options, model=model.name, source=str(view.sql))
        save_run_source(engine, run.run_id, rows.description)
        node.report(run)
        run_ids.append(run.run_id)
    create_runs_view(engine, view, run_ids)


def evaluate(node: Node) -> None:
    engine, options = node.engine, dict(node.options)
    given = options.pop("scored")
    if isinstance(given, str):
        found = find_table(engine, given)
    else:
        found = find_exactly(engine, TableName(given["database"], given["schema"], given["name"]))
    if found is None:
        raise no_such_table(engine, given if isinstance(given, str) else given["name"])
    grades = options.pop("grades", None)
    if node.is_empty:
        node.bind("set_outcomes", options, model=found.table.name, source=node.sql)
        engine.columns(node.subquery)  # fails if the SQL is not valid
    else:
        _measure(node, found, options, grades)
    create_evaluations_view(engine, node.table, found)


def _measure(node: Node, scored: Found, options: Row, grades: Grades | None) -> None:
    """Measure the scored node's latest run, and earlier ones that still await outcomes."""
    engine, session = node.engine, node.warehouse.session
    runs = runs_of_node(engine, scored)
    if not runs:
        raise TrustError(
            f"'{scored.table}' has no run with rows to evaluate. Build it with trustsql.score or"
            " trustsql.monitor.",
            code="not_found",
        )
    latest = read_run(engine, runs[-1].model, runs[-1].run_id)
    model = find_model_of(engine, latest.model, node.target_schema)
    if not model.is_borrowed_by(node):
        node.report(node.perform("set_outcomes", options, source=node.sql, model=model.name))
    else:
        node.notes.append(
            f"'{model.name}' is made by another target, so its outcomes stay as that one set them."
        )
        is_own = latest.stream and is_isolated(engine, model.name, latest.stream)
        if not is_own or read_outcomes(engine, model.name) is None:
            return
    calendar, now = Calendar(engine), audit.now()
    for run_id, name, _ in runs:
        if run_id == latest.run_id or (
            name == model.name and calendar.awaits_outcomes(run_id, now)
        ):
            run = read_run(engine, name, run_id)
            node.report(evaluate_run(session, run, grades=grades, needs_a_match=False))
            if checked := recheck(session, run):
                node.report(checked)
