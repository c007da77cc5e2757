"""`export` to SQL: a query, a dbt macro, or a DuckDB macro."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from trustsql.catalog import audit
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_table, name_parts, new_table, quoted_name
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, listed
from trustsql.models.compilation.check import require_same_answers
from trustsql.models.compilation.dbt_macro import SOURCE, dbt_macro
from trustsql.models.compilation.derived import translation_fault
from trustsql.models.compilation.dialects import DIALECTS, Dialect, dialect_named
from trustsql.models.compilation.effects import read_method
from trustsql.models.compilation.margins import Graph
from trustsql.models.compilation.scored_query import ScoredQuery
from trustsql.models.effect_basis import basis_of
from trustsql.models.export_file import ExportResult, SqlOptions, write_file
from trustsql.models.questions import ask, choose_method, no_reasons, require_reason_count
from trustsql.models.reason_codes import with_letter
from trustsql.models.scored_columns import added_columns
from trustsql.results import Table
from trustsql.session import Session
from trustsql.sources.features.binding import column_names
from trustsql.sources.opening import open_source
from trustsql.udfs.graph.nodes import UnrecognisedError

_REASONS = 3  # as `score` gives
_FEW_MARGINS = 16  # a network has more, and each effect would repeat all of its later layers
_LONG_QUERY = 50_000  # bytes
_LEAST_PER_SPLIT = 25  # bytes
_MANY_STEPS = 40
_MARK = "Written by trustsql"


@dataclass(kw_only=True)
class SqlExportResult(ExportResult):
    dialect: str
    macro: str | None
    reasons: int
    method: str | None
    size: int  # in bytes; for dbt, of the longest adapter's query

    def summary(self) -> Iterator[str | Table]:
        what = f"the macro {self.macro}" if self.macro else "a query"
        where = f"to {self.path}" if self.path else "to this database"
        yield (
            f"Wrote '{self.model}' version {self.version} {where}, as {what} for {self.dialect}"
            f" ({self.size:,} bytes)."
        )


def export_sql(
    session: Session, version: Version, file: Path | None, options: SqlOptions, *, replace: bool
) -> SqlExportResult:
    engine, predictor = session.engine, version.require_predictor()
    is_dbt = (options.dialect or "").lower() == "dbt"
    dialects = list(DIALECTS.values()) if is_dbt else [dialect_named(options.dialect or "duckdb")]
    macro = _macro_name(file, options, None if is_dbt else dialects[0])
    with _naming_the_step(version):
        query = _plan(engine, version, Graph(version), options)
    source = SOURCE if is_dbt else _source(engine, query, dialects[0], options.table)
    header, written, refused = _header(version), {}, {}
    for dialect in dialects:
        try:
            written[dialect] = _write(query, dialect, source, len(header.encode()))
        except TrustError as error:
            if dialect is dialects[0]:
                raise
            refused[dialect.name] = str(error)
    require_same_answers(engine, version, query.graph)
    size = max(len(each.encode()) for each in written.values())
    notes = _notes(engine, query, written)
    warnings = _never_run(list(written)) + _deep_for_spark(written)
    warnings += [f"The macro does not work on {name}. {why}" for name, why in refused.items()]

    sql = written[dialects[0]]
    if file is None:
        _store(session, version, str(macro), sql, replace=replace)
    else:
        if is_dbt:
            text = dbt_macro(str(macro), header, {d.name: q for d, q in written.items()}, refused)
        elif macro:
            created = engine.render(
                "models/compilation/query.create_macro", name=quoted_name(macro), query=sql
            )
            text = f"{header}\n{created}\n"
        else:
            text = f"{header}\n{sql}\n"
        write_file(file, text.encode(), replace=replace)
    return SqlExportResult(
        model=version.model,
        version=version.version,
        path=str(file) if file else None,
        model_hash=predictor.graph_hash,
        dialect="dbt" if is_dbt else dialects[0].name,
        macro=macro,
        reasons=query.question.reasons,
        method=query.question.method if query.method else None,
        size=size,
        notes=notes,
        warnings=warnings,
    )


@contextmanager
def _naming_the_step(version: Version) -> Iterator[None]:
    try:
        yield
    except UnrecognisedError as error:
        raise TrustError(
            f"{version} cannot be written as SQL: {error}. Use `score`, or export it as ONNX.",
            code="unsupported_model",
        ) from None


def _macro_name(file: Path | None, options: SqlOptions, dialect: Dialect | None) -> str | None:
    """`dialect` is None for dbt."""
    if (options.macro or dialect is None) and options.table:
        raise UsageError("A macro is given its table when it is called. Leave out `table`.")
    if dialect is None:
        if file is None:
            raise UsageError(
                "A dbt macro is a file. Pass a `path`, such as macros/score_churn.sql."
            )
        name = options.macro or file.stem
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise UsageError(
                f"dbt cannot call a macro '{name}'. Pass a `macro` of letters, digits and _."
            )
        return name
    if options.macro and dialect.name != "duckdb":
        raise UsageError(
            f"`macro` is for the dialects duckdb and dbt. For {dialect.title}, pass `table` and"
            " make a view of the query."
        )
    if not options.macro and not options.table:
        raise UsageError("A model as SQL needs `table`, the table that it will score, or `macro`.")
    return options.macro


def _plan(engine: Engine, version: Version, graph: Graph, options: SqlOptions) -> ScoredQuery:
    """An additive model has `score`'s reasons. Any other has typical ones, on request."""
    is_cheap = graph.is_additive and sum(graph.widths) <= max(
        _FEW_MARGINS, 5 * len(version.target.labels)
    )
    is_asked = options.method is not None or options.toward is not None
    reasons = _REASONS * (is_cheap or is_asked) if options.reasons is None else options.reasons
    require_reason_count(reasons)
    if is_asked and not reasons:
        raise UsageError("`method` and `toward` are about reasons. Leave them out with reasons=0.")
    method = options.method or (None if is_cheap else "typical")
    question = ask(engine, version, reasons, options.toward, method)
    if question.method != "typical" and not graph.is_additive:
        raise TrustError(
            f"The trees of {version} mix features, so in SQL its reasons can only be 'typical'"
            " ones. Leave out `method`, or use `score`.",
            code="unsupported",
        )
    question = with_letter(version, question, reasons)
    effects = read_method(engine, version, question) if question.has_effects else None
    faults = {
        each.name: translation_fault(engine, version, each, each.derivation)
        for each in version.features
        if each.derivation
    }
    return ScoredQuery(version, graph, question, effects, faults)


def _source(engine: Engine, query: ScoredQuery, dialect: Dialect, table: str | None) -> Sql:
    """The table need not be here. If it is, and the query is for here, its columns are checked."""
    if table is None:
        return engine.render("models/compilation/query.macro_source")
    if re.match(r"\s*(select|from|with)\s", table, re.IGNORECASE):
        raise UsageError(
            "`table` is a name, and not a query. Make a view of the query, and name that."
        )
    found = find_table(engine, table) if dialect.name == "duckdb" else None
    if found and not found.table.in_spark:
        version, question = query.version, query.question
        added = added_columns(version, question.reasons, has_codes=question.letter is not None)
        with open_source(engine, table) as rows:
            rows.require(column_names(version.features), str(version))
            if clashing := rows.among(name for name in added if name != "run_id"):
                raise TrustError(
                    f"'{table}' has {listed(clashing)}, which the query adds. Name a view that"
                    " renames each one or leaves it out.",
                    code="duplicate_column",
                )
    return Sql(".").join(map(dialect.identifier, name_parts(table)))


def _write(query: ScoredQuery, dialect: Dialect, source: Sql, header_size: int) -> Sql:
    def require_size(size: int, about: str = "") -> None:
        if dialect.most_bytes and size > dialect.most_bytes:
            without = "Pass reasons=0, or use" if query.method and not about else "Use"
            raise TrustError(
                f"The query for {query.version} has {about}{size:,} bytes, and {dialect.title}'s"
                f" limit is {dialect.most_bytes:,}. {without} a model with fewer or smaller trees.",
                code="limit_exceeded",
            )

    require_size(query.graph.split_count * _LEAST_PER_SPLIT, "over ")  # a forest is slow to write
    with _naming_the_step(query.version):
        sql = query.write(dialect, source)
    require_size(header_size + len(sql.encode()) + 2)
    return sql


def _header(version: Version) -> str:
    name = json.dumps(version.model).replace("$", "\\u0024")  # on one line, whatever it holds
    return (
        f"-- {_MARK} from the model {name}, version {version.version}.\n"
        "-- A row with a value that the model cannot score gets NULL as its prediction."
    )


def _notes(engine: Engine, query: ScoredQuery, written: dict[Dialect, Sql]) -> list[str]:
    version, question = query.version, query.question
    dialect, sql = next(iter(written.items()))
    notes = [
        "The SQL does not follow a later promotion, threshold or reason setting. Export it again."
    ]
    if basis := basis_of(engine, version, question, tuned=False):
        notes.append(str(basis))
    elif question.reasons:
        notes.append(no_reasons(version))
    elif not query.graph.is_additive and version.target.has_probabilities:
        notes.append(
            "It gives no reasons. Pass `reasons` for 'typical' ones, in a much longer query."
        )
    if query.method and (usual := choose_method(version, None)) != question.method:
        notes.append(f"These reasons are '{question.method}' ones, and `score` gives '{usual}'.")
    if query.method and not query.graph.is_additive:
        bare = replace(query, question=replace(question, reasons=0, letter=None), method=None)
        times = len(sql) / len(bare.write(dialect, SOURCE))
        notes.append(
            f"The reasons make the query {times:.1f} times as long, and it is slower by about as"
            " much. reasons=0 leaves them out."
        )
    if len(written.get(DIALECTS["postgres"], "")) > _LONG_QUERY:
        notes.append(
            "In PostgreSQL, run `set jit = off` first. Compiling so long a query takes far longer"
            " than running it."
        )
    return notes


def _never_run(dialects: list[Dialect]) -> list[str]:
    untested = ", ".join(each.title for each in dialects if not each.is_tested)
    warning = (
        f"trustsql's SQL has never been run on {untested}. Before you rely on it there, compare"
        " its answers for some rows with those of `score`."
    )
    return [warning] if untested else []


def _deep_for_spark(written: dict[Dialect, Sql]) -> list[str]:
    """Spark resolves a query in at most 100 passes, and each step takes two or more."""
    queries = [sql for dialect, sql in written.items() if dialect.is_spark]
    steps = max((sql.count("\n, _trust_step_") for sql in queries), default=0)
    warning = (
        f"The query has {steps} steps, which may be more than Spark resolves by default. If it says"
        f" so, run `set spark.sql.analyzer.maxIterations = {5 * steps}`, or ask for fewer reasons."
    )
    return [warning] if steps > _MANY_STEPS else []


def _store(session: Session, version: Version, macro: str, sql: Sql, *, replace: bool) -> None:
    """A macro that an earlier export of this model made is replaced without asking."""
    engine = session.engine
    name = new_table(engine, macro)
    if name.in_spark or name.database != engine.database or name.schema == "trust":
        raise UsageError(
            f"A macro cannot be stored as '{macro}'. Name one in a schema of your own in this"
            " database, or pass a `path` and run that file in the other."
        )
    with engine.transaction():
        for found in engine.rows("models/compilation/query.find_macro", name=name):
            # The comment has the model's name as it was then, and the audit trail as it is now.
            is_own = (found["comment"] or "").startswith(_MARK) and version.model == engine.value(
                "models/compilation/query.exporter", macro=str(name)
            )
            if found["is_built_in"] or not (replace or is_own):
                raise TrustError(
                    f"There is a function named '{macro}' that is not this model's. Choose another"
                    " name" + ("." if found["is_built_in"] else ", or pass `replace`."),
                    code="already_exists",
                )
        engine.run("models/compilation/query.create_macro", name=name, query=sql)
        engine.run(
            "models/compilation/query.comment_on_macro",
            name=name,
            comment=f"{_MARK} from the model '{version.model}', version {version.version}.",
        )
        audit.record(session, "ml.export", version.model, version=version.version, macro=str(name))
