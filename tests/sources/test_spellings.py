"""Files as people, Windows and spreadsheets save them."""

import csv
import gzip
import io
from datetime import date, datetime
from pathlib import Path

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from support import refused

from trustsql import TrustError
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.sources.features.times import read_time
from trustsql.sources.opening import open_source

CLEAN = 'id,name,amount,paid\n00123,Ann,1.5,Yes\n00124,"Lee, Bo",NA,No\n00125,Zoë,1200.25,Yes\n'
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {
    "id": ["00123", "00124", "00125"],
    "name": ["Ann", "Lee, Bo", "Zoë"],
    "amount": [1.5, None, 1200.25],
    "paid": ["Yes", "No", "Yes"],
}
ENGINE = DuckDBEngine(duckdb.connect())


def read(content, source="a.csv"):
    """Each column's values, as an operation that asks for every column gets them."""
    if content is not None:
        data = content.encode() if isinstance(content, str) else content
        Path(source.split("#")[0]).write_bytes(data)
    with open_source(ENGINE, source) as relation:
        table = ENGINE.connection.sql(f"from {relation.table.sql}").to_arrow_table()
        return {relation.column(name): values for name, values in table.to_pydict().items()}


def written(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def separated(separator):
    return "".join(separator.join(cells) + "\n" for cells in csv.reader(CLEAN.splitlines()))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, ""),
        (CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        (CLEAN.replace("\n", "\r\n", 2), ""),
        ("\ufeff" + CLEAN, ""),
        (separated("\t").encode("utf-16"), ""),
        (("\ufeff" + CLEAN).encode("utf-16-be"), ""),
        (CLEAN.encode("utf-16-le"), "#encoding=utf-16le"),
        (CLEAN.encode("cp1252"), "#encoding=windows-1252"),
        (separated(" | "), ""),
        (separated("\xa0;"), ""),
        (separated(";").replace(".", ","), ""),
        (separated(";").replace(".", ",").replace("1200", "1.200"), ""),
        ("Payments, March\n\n" + CLEAN, ""),
        ("Payments,,,\n,,,\n" + CLEAN + ",,,\n\n", ""),
        ('"a\nb",b,c,d\n' + CLEAN, "#header=2"),
        ('"Payments,\nMarch"\n' + CLEAN.replace("name", '"name\n"'), ""),
        (CLEAN.replace("Yes\n", "Yes\n\n  \n\t\n") + " ", ""),
        (CLEAN.replace("\n", ",\n"), ""),
        (f"{HEADER},\n{BODY}", ""),
        (f"{HEADER}\n--,----,-,====\n{BODY}", ""),
        (f"{HEADER}\n,,EUR,\n{BODY}", "#skip=1"),
        (CLEAN.replace("No\n", f"No\n{HEADER}\n"), ""),
        (CLEAN + "Total,,1201.75,\n\n(3 rows)\n,,,\n", "#footer=2"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(content, options):
    assert read(content, "a.csv" + options) == EXPECTED


def test_line_ends_and_letters_survive_the_edges_of_chunks(monkeypatch):
    monkeypatch.setattr("trustsql.sources.decoding._CHUNK_BYTES", 3)
    content = CLEAN.replace("Yes\n", "Yes\n    \n").replace("\n", "\r\n").encode("utf-16")
    assert read(gzip.compress(content), "a.csv.gz") == EXPECTED


def test_json_from_powershell():
    assert read('[{"name": "Zoë"}]'.encode("utf-16"), "a.json") == {"name": ["Zoë"]}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["\u22121.5", "(2.25)", "3.5-", "+4"], "", [-1.5, -2.25, -3.5, 4.0]),
        (["1,234", "12", "1,23,456", "NA"], "", [1234, 12, 123456, None]),
        (["1'234.5", "1\xa0234.5", "1 234.5"], "", [1234.5] * 3),
        (["$1,200.50", "($3.00)", "-$4", "$ 5"], "", [1200.5, -3.0, -4.0, 5.0]),
        (["1.200,5 €", "-0,25 €"], "", [1200.5, -0.25]),
        (["12.3%", "7 %"], "#percent=fraction", [0.123, 0.07]),
        (["12.3%", "7 %"], "#percent=number", [12.3, 7.0]),
        (["12.3%", "7 %"], "#percent=text", ["12.3%", "7 %"]),
        (["1.234", "5"], "#decimal=comma", [1234, 5]),
        (["1E-3", "2"], "", [0.001, 2.0]),
        (["31/01/2024", "01/02/2024"], "", [date(2024, 1, 31), date(2024, 2, 1)]),
        (
            ["1/31/2024 1:05 PM", "1/2/2024"],
            "",
            [datetime(2024, 1, 31, 13, 5), datetime(2024, 1, 2)],
        ),
        (["01/02/24", "?"], "#dates=month-first", [date(2024, 1, 2), None]),
        (["01.02.2024"], "", [date(2024, 2, 1)]),
        (["2 Feb 2024", "03-Feb-24"], "", [date(2024, 2, 2), date(2024, 2, 3)]),
        (["2024/01/31", "2024-02-01"], "", [date(2024, 1, 31), date(2024, 2, 1)]),
    ],
)
def test_spellings_of_numbers_and_dates(cells, options, expected):
    found = read(written([["x", "y"], *([cell, "a"] for cell in cells)]), "a.csv" + options)["x"]
    assert [(each, type(each)) for each in found] == [(each, type(each)) for each in expected]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.1", "1.10"],
        ["+4412345", "+4412346"],
        ["123 456 789", "234 567 890"],
        ["1234567890123456789", "1"],
        ["12E3", "1234"],
        ["$5", "€5"],
        ["1.2.10", "3.4.11"],
        ["10.100.200.250", "10.100.200.251"],
        ["01/02/2024", "03/04/2024"],
        ["05-Mar-68", "06-Mar-91"],
    ],
)
def test_what_only_looks_like_a_number_or_a_date_stays_as_it_is(cells):
    assert read(written([["x", "y"], *([cell, "a"] for cell in cells)]))["x"] == cells


@given(st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=8), st.booleans())
def test_amounts_in_either_convention(amounts, is_german):
    marks = str.maketrans(",.", ".," if is_german else ",.")
    cells = [f"{abs(each):,}".translate(marks) for each in amounts]
    rows = [
        ["a", f"({cell})" if each < 0 else cell] for each, cell in zip(amounts, cells, strict=True)
    ]
    assert read(written([["y", "x"], *rows], ";"))["x"] == list(map(float, amounts))


def test_late_values_decide_a_columns_type_too():
    found = read("a,b,c,d\n" + "1,1,,2024-01-01\n" * 30_000 + "1.6,01234,7,soon\n")
    assert [values[-1] for values in found.values()] == [1.6, "01234", 7, "soon"]


def test_an_ip_address_is_no_number_beside_decimal_commas():
    found = read("ip;sum;share\n10.100.200.250;1.100.200.750;0,5\n")
    assert found == {"ip": ["10.100.200.250"], "sum": [1_100_200_750], "share": [0.5]}


def test_dates_that_could_be_in_either_century_are_refused():
    Path("a.csv").write_text("born,due\n25/03/68,25/03/2068\n")
    with open_source(ENGINE, "a.csv") as relation:
        assert relation.columns == {"born": "VARCHAR", "due": "DATE"}
        with pytest.raises(TrustError, match=r"'25/03/68'.*four digits"):
            read_time(ENGINE, relation, "born")


def test_another_column_settles_the_decimal_mark():
    assert read("a;b\n1.234;0,5\n")["a"] == [1234]
    assert read("a;b\n1.234;0.5\n")["a"] == [1.234]


@pytest.mark.parametrize("note", ["Exported,2024,", "Exported,today", "# a, b, c"])
def test_a_note_above_a_narrow_table(note):
    assert read(f"{note}\nid,x,y\n1,2,3\n4,5,6\n") == {"id": [1, 4], "x": [2, 5], "y": [3, 6]}


def test_r_leaves_its_row_numbers_without_a_name():
    assert read('"a"\t"b"\n"1"\t5\t6\n"2"\t7\t8\n') == {"column0": [1, 2], "a": [5, 7], "b": [6, 8]}


def test_brackets_in_a_name_are_not_a_pattern():
    Path("a1.csv").write_text("x,y\n1,1\n")
    assert read("x,y\n2,2\n", "a[1].csv") == {"x": [2], "y": [2]}


NUMBERS = "id,a,b\n" + "".join(f"{at},1.5,2\n" for at in range(5))


@pytest.mark.parametrize(
    ("content", "options", "code", "message"),
    [
        (CLEAN + "Total: 3\n", "", "malformed_file", "Line 5 .*'a.csv#footer=1'"),
        (NUMBERS + "Total,7.5,10\n", "", "ambiguous", "'Total'.*#footer=1"),
        (NUMBERS + "Total,7.5,10\nSource: the CRM,,\n", "#footer=1", "ambiguous", "#footer=2"),
        (NUMBERS + "Source: the CRM,,\n", "", "ambiguous", "#footer=1"),
        (NUMBERS.replace("b\n", "b\n,kg,m\n"), "", "ambiguous", "'kg'.*#skip=1"),
        ("a;b\n1,234;x\n2,345;y\n", "", "ambiguous", "'1,234'.*#decimal="),
        ("a;b\n1.234;x\n", "", "ambiguous", "'1.234'.*#decimal="),
        (
            "a;b\n" + "".join(f"{at},5;x\n" for at in range(20)) + "k.A.;x\n",
            "",
            "invalid_value",
            "'k.A.'",
        ),
        ("a,b\n12%,x\n", "", "ambiguous", "#percent=fraction"),
        ("a,A\n1,2\n", "", "duplicate_column", "'a'.*#header=2"),
        ("a,b\nx,2,3\ny,4,5\n", "", "malformed_file", "2 cells.* 3"),
        (NUMBERS + '9,"1,2\n8,1,2\n', "", "malformed_file", "quote"),
        ("", "", "malformed_file", "empty"),
        ("7\n8\n", "", "ambiguous", "#header=1"),
        (CLEAN.encode("cp1252"), "", "malformed_file", "Line 4 .*'a.csv#encoding=windows-1252'"),
        (NUMBERS.encode("utf-16-le"), "", "malformed_file", "#encoding=utf-16le"),
        (CLEAN, "#encoding=ansi", "invalid_argument", "'ansi'"),
        (CLEAN, "#encodng=utf-8", "invalid_argument", "'encoding'"),
        (CLEAN, "#dates=dmy", "invalid_argument", "'day-first', 'month-first'"),
        (CLEAN, "#header=x", "invalid_argument", "#header"),
        (CLEAN, "#text=amont", "missing_column", "'amount'"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(content, options, code, message):
    with refused(code, message):
        read(content, "a.csv" + options)


def test_an_ambiguity_matters_only_for_a_column_that_is_used():
    Path("a.csv").write_text("share,day,n\n12%,01/02/2024,1\n")
    with open_source(ENGINE, "a.csv") as relation:
        assert relation.column("n") == "n"
        with pytest.raises(TrustError, match="#dates=day-first"):
            read_time(ENGINE, relation, "day")
    with open_source(ENGINE, "a.csv", as_text=["share"]) as relation:
        assert relation.columns[relation.column("share")] == "VARCHAR"


def test_a_workbook():
    book = Workbook()
    book.active.append(["Prepared by Finance"])
    sheet = book.create_sheet("March #1")
    for row in [
        ["Payments"],
        [],
        ["id", "team", "amount", "count", "day", "paid", "rate"],
        ["00123", "a\rb", 1.234, 3, date(2024, 1, 2), True, "#N/A"],
        [],
        ["00124", None, 0.1 + 0.7, 4.0, date(2024, 3, 4), False, "#DIV/0!"],
    ]:
        sheet.append(row)
    book.save("a.xlsx")
    expected = {
        "id": ["00123", "00124"],
        "team": ["a\nb", None],
        "amount": [1.234, 0.1 + 0.7],
        "count": [3, 4],
        "day": [date(2024, 1, 2), date(2024, 3, 4)],
        "paid": [True, False],
        "rate": ["#N/A", "#DIV/0!"],
    }
    assert read(None, "a.xlsx") == expected

    other = book.create_sheet("April")
    for row in [["team", "n"], ["a", 1], [None, 2]]:
        other.append(row)
    other.merge_cells("A2:A3")
    book.save("a.xlsx")
    with refused("ambiguous", r"'March #1', 'April'.*#sheet="):
        read(None, "a.xlsx")
    assert read(None, "a.xlsx#sheet=march #1") == expected
    assert read(None, "a.xlsx#sheet=April") == {"team": ["a", "a"], "n": [1, 2]}
    with refused("not_found", "'April'"):
        read(None, "a.xlsx#sheet=Apil")
    with refused("malformed_file", "b.xlsx"):
        read(CLEAN, "b.xlsx")
