"""What a notebook shows for a result, and the data frames that a result gives."""

import io
import sys
from importlib.metadata import version

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import trustsql
from trustsql.analysis.explanation_tables import curve_summary
from trustsql.display.text import as_text
from trustsql.engines.database_file import open_database
from trustsql.interfaces.cli import main
from trustsql.interfaces.rows import ArrowRows
from trustsql.results import Listing, Table


def test_a_large_query_is_shown_briefly_and_stays_whole(wh):
    columns = ", ".join(f"repeat('x', 300) as column_{at}" for at in range(80))
    rows = wh.sql(f"select range as id, {columns}, 0.25 as prediction from range(500)")
    text, page = repr(rows), rows._repr_html_()
    assert len(text) < 2_000
    assert all(each in text for each in ("id", "0.25", "500 rows and 82 columns", "Not shown"))
    assert page.count("<tr>") == 21
    assert len(rows.fetchall()) == 500


def test_a_long_result_is_cut_and_its_text_stays_text():
    name = "<script>[bold]$x$"
    result = Listing(records=[{name: name}] * 1_000, warnings=[name])
    assert repr(result).count(name) == 22
    assert "The first 20 of 1,000 rows." in str(result)
    assert "<script>" not in result._repr_html_()
    assert result._repr_html_().count("&lt;script&gt;") == 22


def test_results_have_charts_and_frames(shop):
    drift = shop.drift("churn", "customers")
    assert drift._repr_html_().count("<rect") == len(drift.rows())
    assert shop.sql("call trust.drift('churn', 'customers')")._repr_html_().count("<rect") > 1
    expected = [row["psi"] for row in drift.rows()]
    for frame in (drift.df(), drift.pl(), drift.arrow().to_pydict(), pl.DataFrame(drift)):
        assert list(frame["psi"]) == expected
    curves = shop.what_if("churn", source="from customers limit 1")
    assert "<polyline" in curves._repr_html_()


def test_a_curves_summary_gives_the_effect_of_a_missing_value():
    summary = curve_summary(["1", "2", None], [0.1, 0.2, 0.9], is_ordered=True)
    assert (summary["high"], summary["if_missing"]) == (0.2, 0.9)


def test_a_query_gives_each_kind_of_frame(wh):
    rows = wh.sql("select 1 as a, 2 as a, date '2025-01-02' as day, null as nothing")
    assert rows.arrow().to_pylist() == rows.pl().to_dicts() == rows.records()
    assert wh.sql("select 1 as a where false").pl().columns == ["a"]


@pytest.mark.parametrize("kind", [lambda frame: frame, pl.from_pandas, pa.table])
def test_predict_gives_what_the_table_function_does_and_writes_nothing(shop, kind):
    frame = shop.sql("from customers").df()
    audit = shop.sql("from trust.audit").fetchall()
    rows = shop.predict("churn", kind(frame), reasons=2, toward="yes")
    expected = shop.sql("from trust.predict('churn', 'customers', reasons := 2, toward := 'yes')")
    assert list(rows.df().probability) == list(expected.df().probability)
    assert rows.records() == expected.records()
    assert (rows.columns, rows.fetchmany(3)) == (expected.columns, expected.fetchmany(3))
    assert rows.pl().shape == (600, len(expected.columns))
    assert shop.sql("from trust.audit").fetchall() == audit


def test_predict_refuses_what_score_refuses(shop):
    frame = shop.sql("from customers limit 5").df()
    for code, bad in {
        "invalid_value": frame.assign(age=np.inf),
        "missing_column": frame.drop(columns="age"),
        "duplicate_column": frame.assign(prediction=1),
    }.items():
        with pytest.raises(trustsql.TrustError) as refusal:
            shop.predict("churn", bad)
        assert refusal.value.code == code


def test_the_version_is_printed(cli):
    assert cli("--version").out == f"trustsql {version('trustsql')}\n"


@pytest.mark.parametrize(("options", "expected"), [([], rb"\u65e5"), (["--json"], rb'"\u65e5"')])
def test_output_in_a_windows_code_page(shop_file, monkeypatch, options, expected):
    script = "call trust.drift('churn', 'customers'); select '日' as day, length('ü') as size"
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "cp1252", write_through=True))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script.encode()), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["trustsql", "sql", "--db", str(shop_file), *options])
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code
    assert expected in written.getvalue()
    assert written.getvalue().rstrip(b"}] \n").endswith(b" 1")
    assert rb"\u258" not in written.getvalue()  # bars are drawn in ASCII


def test_the_lock_of_windows_is_waited_for(shop_file, monkeypatch):
    def locked(*_, **__):
        raise duckdb.IOException(
            'IO Error: Cannot open file "shop.duckdb": Der Prozess kann nicht zugreifen.\n\n'
            "File is already open in \nC:\\Tools\\bi.exe (PID 72)"
        )

    monkeypatch.setattr(duckdb, "connect", locked)
    said = []
    with pytest.raises(trustsql.TrustError) as refusal:
        open_database(str(shop_file), read_only=False, wait=0.05, on_wait=said.append)
    assert refusal.value.code == "database_locked"
    assert "C:\\Tools\\bi.exe (PID 72)" in said[0]


def test_a_result_of_many_tables_is_cut(shop):
    found = shop.explain("churn", source="from customers limit 40")
    assert 5 < found._repr_html_().count("<table") <= 12
    assert "The rest is not shown" in repr(found)
    assert found.df().source_row.nunique() == 40


def test_a_null_does_not_round_large_keys_in_a_pandas_frame(wh):
    key = 2**53 + 1
    for rows in (
        wh.sql(f"select unnest([{key}, null]) as id"),
        Listing(records=[{"id": key}, {"id": None}]),
        ArrowRows(pa.table({"id": [key, None]})),
    ):
        assert int(rows.df().id[0]) == key
    assert wh.sql("select unnest([1, null]) as small").df().small.dtype == float


def test_a_value_that_is_not_finite_has_no_bar():
    lines = as_text([Table([{"a": np.inf}, {"a": np.nan}, {"a": 1.0}], bar="a")]).splitlines()
    assert ["█" in line for line in lines[-3:]] == [False, False, True]
