"""Expressions that Spark would answer otherwise, unasked. DuckDB's answers are the reference."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sites import assert_equal
from support import refused

from trustsql.engines.quoting import Sql, identifier
from trustsql.engines.templates import macros
from trustsql.sources.opening import open_source

NAN, INF = float("nan"), float("inf")
TEXTS = [
    None,
    "",
    " 1.0\t",
    "12F",
    "1d",
    "0x1p3",
    "1_000",
    "-inf",
    "NaN",
    "1e3",
    "İZMİR ß",
    "ΟΔΟΣ",
    "a\\%",
    "${x}",
    "\xa0-3.00",
    "2024-01",
    "2024/01/31",
    "2024-03-01 01:30+02:00",
    "1/2/69",
    "'\"`",
]
NUMBERS = [
    None,
    NAN,
    INF,
    -INF,
    0.0,
    1.0,
    -2.5,
    0.5,
    1.5,
    0.35,
    1e7,
    123456789.125,
    9e15,
    1e16,
    -1.5e22,
    1e300,
    1e-3,
    2.5e-4,
    1e-5,
    1.5e-12,
]
ROWS = pa.table(
    {
        "n": range(len(TEXTS)),
        "t": TEXTS,
        "x": NUMBERS,
        "f": pa.array([None, NAN, 0.35, 1e7, -2.5] * 4, pa.float32()),
        "b": [None, True, False, True] * 5,
        "m": pa.array([None, Decimal("2.50"), Decimal("-0.35"), Decimal(7)] * 5),
        "d": [None, date(2024, 1, 31)] * 10,
        "z": [None, datetime(2024, 4, 6, 14, 30, 0, 500_000, UTC)] * 10,
    }
)


def expressions():
    text, keys = macros("sources/values/text"), macros("sources/features/keys")
    for column in "ntxfbmd":
        yield text.match_key(identifier(column))
        yield keys.as_number_or_null(column)
        yield f"cast(coalesce({column}, {column}) as varchar)"  # of a type that only Spark knows
    yield from [
        "case when abs(x) < 1e9 then cast(x as integer) end", "cast(m as integer)", "floor(x)",
        "ceil(x)", "n / (n % 3)", "isnan(x)", "isinf(x)", "f <= 0.35", "f in (0.35, 1)",
        "t like 'a\\%'", "t not like '%\\%'", "t ilike 'yes'", "[10, 20][n % 4]",
        "list_filter([5, 6, 7], lambda v, i: i = n)", "typeof(f) = 'FLOAT'",
        "cast('0x' || substr(md5(t), 1, 7) as integer)", "try_cast(t as timestamp)",
        "timezone('UTC', try_cast(t || '+00' as timestamptz))", "try_strptime(t, ['%d/%m/%y', '%Y-%m'])",
        "timezone('UTC', z)", "epoch(timezone('UTC', z))",
        "cast(d as timestamp) + to_months(1) + to_seconds(90)",
        "cast(date_trunc('week', cast(d as timestamp)) as date)",
        "{a: t, b: x} in (select {a: t, b: x} from ROWS where n < 9)",
        "row_number() over (order by x desc, n)", keys.as_number("t"),
        "(n * 0.35e0)::int", "(n * 0.5)::int", "try_cast(n || '.6' as integer)", "trim(t)", "lower(t)",
        r"regexp_replace(t, '(\d)\D', '$\1', 'g')",
        "upper(t)", "try_cast(nullif(t, '-inf') as date)", "[7, 8][n % 2 + 1]::int",
    ]  # fmt: skip


def test_expressions_mean_the_same(site):
    engine, found = site.wh.session.engine, []
    for source in (site.spark.createDataFrame(ROWS), ROWS):
        with open_source(engine, source) as rows:
            listed = [f"{each} as {identifier(str(at))}" for at, each in enumerate(expressions())]
            query = f"select {', '.join(listed)} from ROWS order by n"
            query = Sql(query.replace("ROWS", rows.table.sql)).naming([rows.table])
            columns = zip(*(row.values() for row in engine.fetch(query)), strict=True)
            found.append(dict(zip(map(str, expressions()), columns, strict=True)))
    assert any("AS `0`" in each for each in site.on_spark())
    assert_equal(*found)


def test_columns_are_picked_by_a_lambda(site):
    engine = site.wh.session.engine
    picked = Sql("select 1 as one, columns(lambda title: title like '%a_e%'), id from ")
    with open_source(engine, "people") as rows:
        assert list(engine.columns(Sql("(") + picked + rows.table.sql + Sql(")"))) == [
            *("one", "age", "usage", "paperless", "id")
        ]


def test_quantiles_are_exact_past_the_sketchs_accuracy(site):
    values = np.random.default_rng(0).normal(size=60_000)
    with open_source(
        engine := site.wh.session.engine, site.spark.createDataFrame(pa.table({"x": values}))
    ) as rows:
        cuts = "percentile_disc([0.1, 0.7]) within group (order by x) as cuts"
        (found,) = engine.fetch(Sql(f"select median(x) as middle, {cuts} from ") + rows.table.sql)
    assert found == {"middle": np.median(values), "cuts": np.sort(values)[[5_999, 41_999]].tolist()}


@pytest.mark.parametrize(
    "expression",
    ["round(spend)", "left(plan, -1)", "regexp_replace(plan, 'a', 'b')", "* replace (1 as id)"],
)
def test_what_might_mean_something_else_is_refused(site, expression):
    engine = site.wh.session.engine
    with (
        open_source(engine, "people") as rows,
        refused("unsupported", "on Spark"),
    ):
        engine.fetch(Sql(f"select {expression} from ") + rows.table.sql)
