"""Builds a scored node."""

import re
from contextlib import ExitStack
from types import SimpleNamespace
from typing import cast

from trustsql.catalog.dbt_nodes import save_run_source
from trustsql.catalog.kept_rows import output_columns
from trustsql.catalog.run_rows import read_run_rows
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, listed
from trustsql.interfaces.dbt.model_names import find_model_of, place_stream
from trustsql.interfaces.dbt.node import Node, Untrained
from trustsql.interfaces.dbt.rewritten_rows import following_findings
from trustsql.interfaces.dbt.settings import apply_settings, split_settings
from trustsql.interfaces.dbt.unique_key import replacing_keys, require_selected_keys
from trustsql.models.questions import ask
from trustsql.models.scored_columns import added_columns, is_added_column
from trustsql.results import Row
from trustsql.runs.kept_rows import ensure_copy
from trustsql.runs.recording import RunResult
from trustsql.runs.stream_names import output_stream
from trustsql.scoring.output import place_output
from trustsql.scoring.writing import Scoring
from trustsql.sources.features.binding import used_columns
from trustsql.sources.opening import open_source

_REBUILD = "Build the node with --full-refresh, which scores all of its rows again."
# What `score` advises when it cannot append. A dbt model has no other output to name.
_OTHER_ADVICE = re.compile(r"(Name another output|Use the same source columns|Widen it with).*")


def columns_added(
    engine: Engine, options: Row, target_schema: str, untrained: Untrained
) -> dict[str, Sql]:
    reasons = options.get("reasons")
    reasons = reasons if isinstance(reasons, int) else 3
    given = options["model"]
    if isinstance(given, dict) and (likely := untrained.get((given["schema"], given["name"]))):
        target, has_codes = likely
        only_target = cast(Version, SimpleNamespace(target=target))
        return added_columns(only_target, reasons, has_codes=has_codes)
    model = find_model_of(engine, given, target_schema).name
    version = read_version(engine, model, options.get("version"))
    question = ask(engine, version, reasons, options.get("toward"), options.get("method"))
    return Scoring.of(version, question, ()).added_columns


def shape(node: Node) -> Sql:
    """Apply the node's settings, and give a query with its columns and no rows."""
    engine = node.engine
    if place_output(engine, node.table).is_attached:  # dbt holds a transaction of its own
        raise UsageError(
            f"A scored node must be in the database '{engine.database}', so that it is saved"
            " together with its run. Select from it in an ordinary model to copy it elsewhere."
        )
    if node.incremental:
        require_selected_keys(node, node.incremental["unique_key"])
    options, settings = split_settings(node.options, has_reasons=False)
    model = find_model_of(engine, options["model"], node.target_schema)
    if not node.is_empty and not model.is_borrowed_by(node):
        apply_settings(node, model.name, settings, [options.get("version")])
    added = columns_added(engine, options, node.target_schema, node.untrained)
    return engine.render("interfaces/dbt.shape", columns=engine.columns(node.subquery) | added)


def keep_rows(node: Node) -> None:
    """Copy the runs whose rows are only in the node's table, before dbt changes that table."""
    for run in read_run_rows(node.engine, output=node.table):
        node.warnings += ensure_copy(node.engine, run)


def score(node: Node) -> bool:
    """Returns whether the table is new."""
    engine, incremental = node.engine, node.incremental
    options, _ = split_settings(node.options, has_reasons=False)
    model = find_model_of(engine, options.pop("model"), node.target_schema)
    place_stream(node, model, output_stream(node.table))
    columns = output_columns(engine, node.table)
    adding = incremental if columns and not node.is_refresh else None
    # A table with no rows, as --empty leaves it, need not be an earlier output.
    append = bool(adding and engine.count(node.table))
    if incremental and not append:
        options.pop("supersede", None)
    elif adding and (adding["unique_key"] or adding["strategy"]):
        options.setdefault("supersede", False)
    source, description = node.sql, None
    try:
        with ExitStack() as stack:
            stack.enter_context(following_findings(engine, model.name, node.table))
            if adding:
                version = read_version(engine, model.name, options.get("version"))
                source = _conformed(node, adding, version, columns)
            if adding and (adding["unique_key"] or not append):
                # The query may read the table, so it runs before that changes.
                batch = stack.enter_context(open_source(engine, source))
                source, description = str(batch.table.sql), batch.description
                if append:
                    stack.enter_context(replacing_keys(node, adding, model.name, batch))
            run: RunResult = node.perform(
                "score",
                options,
                model=model.name,
                source=source,
                output=str(node.table.sql),
                append=append,
                replace=not append,
            )
    except TrustError as error:
        raise TrustError(_OTHER_ADVICE.sub(_REBUILD, str(error)), code=error.code) from error
    if description:
        save_run_source(engine, run.run_id, description)
    node.report(run)
    return not append


def _conformed(node: Node, incremental: Row, version: Version, columns: dict[str, Sql]) -> str:
    """The model's SQL, with the columns that the table has once `on_schema_change` is applied."""
    given = {name_key(name): name for name in node.engine.columns(node.subquery)}
    held = {name_key(name): name for name in columns}
    new = [name for key, name in given.items() if key not in held]
    gone = {
        name: columns[name]
        for key, name in held.items()
        if key not in given and not is_added_column(name)
    }
    needed = set(map(name_key, [*used_columns(version), str(node.options.get("as_of"))]))
    if wanted := [name for name in new if name_key(name) in needed]:
        raise TrustError(
            f"'{node.table}' lacks {listed(wanted)}, which scoring needs. Set"
            " on_schema_change='append_new_columns', or build the node with --full-refresh.",
            code="missing_column",
        )
    if gone and incremental["on_schema_change"] == "ignore":
        raise TrustError(
            f"The model no longer selects {listed(gone)}, which '{node.table}' has. Set"
            " `on_schema_change`, or build the node with --full-refresh.",
            code="missing_column",
        )
    if new:
        node.notes.append(f"Left out {listed(new)}, since `on_schema_change` is 'ignore'.")
    if not new and not gone:
        return node.sql
    # A feature is not filled in: `score` must refuse its absence, and not read it as missing.
    nulls = {name: sql_type for name, sql_type in gone.items() if name_key(name) not in needed}
    kept = [name for name in given.values() if name not in new]
    return str(
        node.engine.render("interfaces/dbt.conformed", rows=node.subquery, kept=kept, nulls=nulls)
    )
