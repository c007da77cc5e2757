"""A derived feature over decimals and long whole numbers has the value that DuckDB gives it."""

import duckdb
import pytest

from trustsql import TrustError
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.sources.features.derived import read_derived, with_derived
from trustsql.sources.opening import open_source

ROWS = """
create table bills as
select card, price::decimal(10, 2) as price, fee::decimal(10, 2) as fee,
    paid::decimal(10, 2) as paid, 1 as y
from (values
    (4000123412341234567, 0.29, 0.10, 0.39),
    (9007199254740993, 1.15, 0.20, 1.35),
    (null, null, 0.20, 1.35)
) as listed(card, price, fee, paid)
"""


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        connection.execute(ROWS)
        yield connection


def computed(connection, expression, *later):
    """The values in each later source of a feature that was made on `bills`."""
    engine = DuckDBEngine(connection)
    with open_source(engine, "bills") as bills:
        features = read_derived(engine, bills, {"made": expression}, "y")
    found = []
    for source in later:
        with open_source(engine, source) as rows, with_derived(engine, rows, features) as view:
            found.append(connection.sql(f"select made from {view.table}").fetchall())
    return found


@pytest.mark.parametrize("expression", ["card % 10", "price + fee = paid", "floor(price * 100)"])
def test_it_is_exact_from_a_table_and_from_text(connection, expression):
    expected = connection.sql(f"select {expression} from bills").fetchall()
    as_text = "select columns(*)::varchar from bills"
    assert computed(connection, expression, "bills", as_text) == [expected, expected]


def test_more_decimal_places_are_refused_only_where_decimals_were_kept(connection):
    finer = "select 0.125::double as price, 0.5::double as fee, 1 as paid"
    assert computed(connection, "price / fee", finer) == [[(0.25,)]]
    with pytest.raises((TrustError, duckdb.Error), match=r"'price' as DECIMAL\(10,2\).*0\.125"):
        computed(connection, "price + fee = paid", finer)
