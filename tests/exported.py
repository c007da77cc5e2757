"""Runs a model's exported SQL in an engine, and compares its rows with those of `score`."""

import pickle
import sqlite3
import sys
import warnings
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from awkward import quoted
from support import run, version_of

from trustsql.models.conversion.probes import probe_rows, probe_values
from trustsql.sources.features.binding import bind_by_name, fetch_coded

_IN_OLD_DUCKDB = """
import pickle, sys, duckdb
assert duckdb.__version__.startswith("1.4.")
connection = duckdb.connect("old.duckdb", read_only=True, config={"threads": 1})
found = connection.execute(open(sys.argv[1], encoding="utf-8", newline="").read())
pickle.dump(([each[0] for each in found.description], found.fetchall()), open("old.pickle", "wb"))
"""
_POSTGRES_TYPES = {
    "double": "float8",
    "float": "float4",
    "bool": "boolean",
    "int64": "bigint",
    "int32": "integer",
    "date32[day]": "date",
    "timestamp[us]": "timestamp",
    "timestamp[us, tz=UTC]": "timestamptz",
}


def _fetched(cursor):
    return [each[0] for each in cursor.description], cursor.fetchall()


def in_duckdb(rows, name, query):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute(f"create table {quoted(name)} as from rows")
        return _fetched(connection.execute(query))


def in_old_duckdb(folder):
    def engine(rows, name, query):
        Path("old.duckdb").unlink(missing_ok=True)
        with duckdb.connect(
            "old.duckdb", config={"storage_compatibility_version": "v1.4.0"}
        ) as new:
            new.execute(f"create table {quoted(name)} as from rows")
        return query_old_duckdb(folder, query)

    return engine


def query_old_duckdb(folder, query):
    """On the file old.duckdb."""
    Path("old.sql").write_bytes(query.encode())
    run(sys.executable, "-c", _IN_OLD_DUCKDB, "old.sql", PYTHONPATH=str(folder))
    return pickle.loads(Path("old.pickle").read_bytes())


def _tuples(rows):
    return zip(*(column.to_pylist() for column in rows.columns), strict=True)


def in_sqlite(rows, name, query):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(
            f"create table {quoted(name)} ({', '.join(map(quoted, rows.column_names))})"
        )
        plain = (
            [str(each) if hasattr(each, "isoformat") else each for each in row]
            for row in _tuples(rows)
        )
        connection.executemany(
            f"insert into {quoted(name)} values ({', '.join('?' * rows.num_columns)})", plain
        )
        return _fetched(connection.execute(query))


def in_postgres(address, *statements):
    """`statements` are run on the filled table, before the query."""
    import psycopg

    def engine(rows, name, query):
        columns = (
            f"{quoted(each.name)} {_POSTGRES_TYPES.get(str(each.type), 'text')}"
            for each in rows.schema
        )
        with psycopg.connect(
            address, options="-c jit=off -c timezone=Pacific/Auckland"
        ) as connection:
            connection.execute(f"create temporary table {quoted(name)} ({', '.join(columns)})")
            with connection.cursor().copy(f"copy {quoted(name)} from stdin") as copy:
                for row in _tuples(rows):
                    copy.write_row(row)
            for statement in statements:
                connection.execute(statement)
            return _fetched(connection.execute(query))

    return engine


def in_spark(spark):
    def engine(rows, name, query):
        spark.createDataFrame(rows).createOrReplaceTempView("`" + name.replace("`", "``") + "`")
        found = spark.sql(query)
        return found.columns, list(map(tuple, found.collect()))

    return engine


def numbered(rows):
    rows = pa.table(rows)
    return rows.append_column("place", pa.array(range(len(rows))))


def gate_rows(warehouse, model, most):
    """The parity gate's rows: both sides of splits, every category, and unseen and missing values."""
    version, engine = version_of(warehouse, model), warehouse.session.engine
    features = version.features
    sample = fetch_coded(engine, version.row_table(engine, "reference"), bind_by_name(features), 20)
    values = probe_values(version.predictor.read_graph(), [each.input for each in features])
    random, each_most = np.random.default_rng(0), most // len(features)
    values = [np.r_[own[0], own[-2:], random.permutation(own)[:each_most]] for own in values]
    coded = probe_rows(
        sample, [own[each.takes(own)] for each, own in zip(features, values, strict=True)]
    )
    return pa.table(
        {
            each.name: pa.array(own, mask=np.isnan(own))
            if each.kind == "number"
            else pa.array(
                [[*each.categories, "never seen", None][int(code)] for code in own], pa.string()
            )
            for each, own in zip(features, coded.T, strict=True)
        }
    )


def scored(warehouse, model, rows, **options):
    """What `score` writes for rows from `numbered`, less its run."""
    with warnings.catch_warnings(action="ignore"):
        warehouse.score(model, rows, "expected", replace=True, **options)
    return warehouse.connection.sql("select * exclude (run_id) from expected order by place").df()


def exported(warehouse, model, rows, dialect, engine, table="batch", **options):
    warehouse.export(
        model, "model.sql", dialect=dialect, table=quoted(table), replace=True, **options
    )
    names, found = engine(rows, table, Path("model.sql").read_bytes().decode())
    return pd.DataFrame(found, columns=names).sort_values("place", ignore_index=True)


def assert_same(found, expected, tolerance=1e-9):
    assert list(found) == list(expected)
    for name in list(expected)[list(expected).index("prediction") :]:
        if expected[name].dtype.kind == "f":
            scale = max(1, np.nan_to_num(expected[name].abs().max()))
            np.testing.assert_allclose(
                found[name].astype(float), expected[name], 0, tolerance * scale, err_msg=name
            )
        else:
            ours, theirs = (
                [None if pd.isna(each) else each for each in own[name]] for own in (found, expected)
            )
            assert ours == theirs, name


def require_same(warehouse, model, rows, engines, tolerance=1e-9, table="batch", **options):
    """`engines` are pairs of a dialect and its engine. Gives the rows that `score` wrote."""
    rows = numbered(rows)
    expected = scored(warehouse, model, rows, **options)
    for dialect, engine in engines:
        found = exported(warehouse, model, rows, dialect, engine, table, **options)
        try:
            assert_same(found, expected, tolerance)
        except AssertionError as error:
            error.add_note(f"in {dialect}")
            raise
    return expected
