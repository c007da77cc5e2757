"""The SQL behind `trust.predict`, `trust.explain` and `trust.psi`.

It is written while DuckDB binds the caller's query, for `EXPLAIN` too, so nothing here may write.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import Settings, read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.table_functions import database_with
from trustsql.catalog.version import Version, hash_of
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.engine import Engine
from trustsql.engines.functions import Job, start_job
from trustsql.engines.names import quoted_name
from trustsql.engines.usual_sql import require_usual_sql
from trustsql.errors import UsageError
from trustsql.metrics.drift.comparison import compare
from trustsql.models.backgrounds import read_background
from trustsql.models.effect_basis import basis_of
from trustsql.models.prediction import model_for
from trustsql.models.questions import ask, require_reason_count
from trustsql.results import Row
from trustsql.scoring.explain import effects_query
from trustsql.scoring.writing import Scoring
from trustsql.sources.features.binding import Bound, bind_by_name
from trustsql.sources.features.counting import read_counts
from trustsql.sources.opening import is_name
from trustsql.udfs.letters import scorer_for

# A bound query may run at any later time, so its job stays. Equal requests share one.
_jobs: dict[Hashable, int] = {}


def plan(engine: Engine, request: dict[str, Any]) -> str:
    require_usual_sql(engine)
    function = request["function"]
    if not request.get("is_current"):
        engine = DuckDBEngine(
            engine.connection, database=database_with(engine, request.get("revision"))
        )
    if not isinstance(request["source"], str) or not is_name(request["source"]):
        raise UsageError(
            f"trust.{function} takes the name of a table, view or CTE. Put a query or file in a"
            " CTE."
        )
    version = read_version(engine, request["model"], request["version"])
    source, bounds = quoted_name(request["source"]), bind_by_name(version.features)
    if function == "psi":
        settings = read_settings(engine, version.model)
        job = _job((version.features, repr(settings)), lambda: partial(_psi, version, settings))
        weight = version.weight and Bound(Feature(version.weight, "number"), version.weight)
        return engine.render(
            "scoring/table_functions.psi", source=source, bounds=bounds, weight=weight, job=job
        )

    reasons = len(bounds) if function == "explain" else request["reasons"]
    if function == "predict":
        require_reason_count(reasons)
    question = ask(engine, version, reasons, request["toward"], request["method"])
    scoring = Scoring.of(version, question, bounds)
    question = replace(scoring.question, keeps_negative=function == "explain")
    # The background is identified by its rows, since its number is unique only in one database.
    background = question.needs_background and hash_of(
        read_background(engine, version).rows.tobytes()
    )
    effects = version.require_predictor().effects
    identity = (version.model_hash, version.features, tuple(version.typical), effects, background)
    job = _job(
        (identity, question), lambda: scorer_for(model_for(engine, version, question), question)
    )
    added = [name for name in scoring.added_columns if function == "predict" and name != "run_id"]
    checked = engine.render(
        "scoring/table_functions.checked", source=source, bounds=bounds, added=added
    )
    if function == "explain":
        basis = basis_of(engine, version, question)
        return effects_query(engine, version, checked, bounds, job, question, basis)
    return scoring.query(engine, checked, job, None)


def _job(identity: Hashable, make: Callable[[], Job]) -> int:
    if identity not in _jobs:
        _jobs[identity] = start_job(make())
    return _jobs[identity]


def _psi(version: Version, settings: Settings, counts: Row) -> list[Row]:
    drift = compare(version.features, read_counts(counts, version.features), settings)
    return [each.brief() | {"row_count": each.row_count} for each in drift]
