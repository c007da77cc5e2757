"""A model as a function of Spark SQL.

It takes a struct whose fields are not known in advance. So each worker has its own DuckDB, in which
it binds and encodes a batch as `score` does on one machine.
"""

import re
from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa

from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.engine import Engine
from trustsql.engines.functions import attach, running
from trustsql.engines.quoting import Sql
from trustsql.engines.spark.dialect import nearest_type
from trustsql.engines.spark.workers import connection
from trustsql.errors import UsageError
from trustsql.models.prediction import remote_job
from trustsql.models.questions import ask, require_reason_count
from trustsql.scoring.table_functions import plan
from trustsql.scoring.writing import Scoring
from trustsql.sources.features.binding import Label, bind, column_names, require_numbers
from trustsql.sources.opening import open_source
from trustsql.udfs.letters import scorer_for
from trustsql.udfs.question import Question
from trustsql.udfs.remote import RemoteJob


def define_function(
    engine: Engine,
    model: str,
    name: str,
    reasons: int,
    toward: Label | None,
    method: str | None,
    version: int | None,
) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise UsageError(f"'{name}' cannot name a function. Pass a `name` of letters and digits.")
    require_reason_count(reasons)
    stored = read_version(engine, model, version)
    scoring = Scoring.of(stored, ask(engine, stored, reasons, toward, method), ())
    job = remote_job(engine, stored, scoring.question)
    fields = {
        column: nearest_type(sql_type)
        for column, sql_type in scoring.added_columns.items()
        if column != "run_id"
    }
    portable = replace(
        stored, predictor=replace(stored.require_predictor(), read_graph=job.stored.read_graph)
    )
    engine.define_remote(name, _Function(portable, scoring.question, job, fields), fields)


@cache
def _worker_engine() -> Engine:
    engine = DuckDBEngine(connection())
    attach(engine, plan)
    return engine


@dataclass(frozen=True)
class _Function:
    version: Version
    question: Question
    job: RemoteJob
    fields: dict[str, Sql]

    def __call__(self, batch: pa.Array) -> pa.Array:
        if not pa.types.is_struct(batch.type):
            raise UsageError(f"{self.version} takes one struct of its features, as in struct(*).")
        engine = _worker_engine()
        given = pa.Table.from_struct_array(batch)
        names = set(map(name_key, column_names(self.version.features)))
        given = given.select(
            [at for at, name in enumerate(given.column_names) if name_key(name) in names]
        )
        with open_source(engine, given.append_column("_trust_row", pa.nulls(len(batch)))) as rows:
            bounds = bind(self.version.features, rows, self.version)
            require_numbers(engine, rows.table, bounds)
            scoring = Scoring(self.version, self.question, bounds)
            with running(scorer_for(self.job.model(), scoring.question)) as job:
                scored = Sql("(") + scoring.query(engine, rows.table, job, None) + Sql(")")
                query = engine.render(
                    "engines/spark/tables.shippable", table=scored, types=self.fields
                )
                return engine.arrow(query).to_struct_array().combine_chunks()
