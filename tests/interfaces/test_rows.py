import pytest

from trustsql.interfaces.script import split_script


def test_fetching_advances(wh):
    rows = wh.sql("from range(5)")
    assert [rows.fetchone(), rows.fetchone(), rows.fetchmany(2)] == [(0,), (1,), [(2,), (3,)]]
    assert rows.fetchall() == list(rows) == [(4,)]
    assert [rows.fetchone(), rows.fetchone()] == [(4,), None]


def test_a_repeated_name_hides_no_column(wh):
    assert wh.sql("select 1 as a, 2 as a, 3 as a_1").records() == [{"a": 1, "a_2": 2, "a_1": 3}]


@pytest.mark.parametrize(
    ("sql", "is_query"),
    [
        ("select 7 as Count", True),
        ("select true as Success", True),
        ("insert into t values (1) returning a as Count", True),
        ("insert into t select 7 as Count", False),
        ("create table u as select 'returning'", False),
        ("set threads = 1", False),
        ("checkpoint", False),
    ],
)
def test_a_columns_name_does_not_make_a_query_a_status(wh, sql, is_query):
    wh.sql("create table t (a integer)")
    assert split_script(sql)[0].is_query(wh.sql(sql).columns) == is_query
