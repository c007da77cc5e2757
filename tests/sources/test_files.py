import csv

import pandas as pd
import pyarrow as pa
import pytest
from support import frame_of

from trustsql import TrustError
from trustsql.engines.duckdb_engine import Engine
from trustsql.sources.opening import open_source

CLEAN = 'id,name,amount,paid\n00123,Ann,1.5,Yes\n00124,"Lee, Bo",NA,No\n00125,Zoë,1200.25,Yes\n'
EXPECTED = [
    ("00123", "Ann", 1.5, "Yes"),
    ("00124", "Lee, Bo", None, "No"),
    ("00125", "Zoë", 1200.25, "Yes"),
]


def read(warehouse, source):
    with open_source(Engine(warehouse.connection), source) as relation:
        return list(relation.columns), warehouse.sql(f"from {relation.table.sql}").fetchall()


def separated(separator):
    return "".join(separator.join(cells) + "\n" for cells in csv.reader(CLEAN.splitlines()))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        separated("\t"),
        separated(" | "),
        separated(";").replace(".", ","),
        separated(";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200').replace(".25", '.25"'),
        "Payments, March\n\n" + CLEAN,
        "Payments,,,\n,,,\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("Yes\n", "Yes\n\n"),
        CLEAN.replace("\n", ",\n"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(wh, tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert read(wh, "a.csv") == (["id", "name", "amount", "paid"], EXPECTED)


def test_late_values_decide_a_columns_type_too(wh, tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + "1,1\n" * 30_000 + "1.6,01234\n")
    assert read(wh, "a.csv")[1][-1] == (1.6, "01234")


def test_brackets_in_a_name_are_not_a_pattern(wh, tmp_path):
    (tmp_path / "a1.csv").write_text("x,y\n1,1\n")
    (tmp_path / "a[1].csv").write_text("x,y\n2,2\n")
    assert read(wh, "a[1].csv")[1] == [(2, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((CLEAN + "Total: 3\n").encode(), "Line 5.*footer"),
        ((CLEAN + "Total,,1201.75,\n").encode(), "labelled 'Total'"),
        (b"a;b\n1,234;x\n2,345;y\n", "thousands or decimals"),
        (b"a,A\n1,2\n", "repeats 'a'"),
        (b"", "is empty"),
        (CLEAN.encode("utf-16"), "encoding"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(wh, tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(TrustError, match=message):
        read(wh, "a.csv")


def test_every_kind_of_source_scores_alike(shop, tmp_path):
    shop.sql("""
        copy customers to 'a.csv'; copy customers to 'a.parquet'; copy customers to 'a.json';
        create view a_view as from customers; create temp table "a temp" as from customers
    """)
    frame = frame_of(shop, "from customers")
    sources = [
        "a.csv",
        tmp_path / "a.parquet",
        "a.json",
        "a_view",
        "a temp",
        "-- all\nfrom customers;",
    ]
    expected = shop.sql(
        "select id, probability from trust.predict('churn', 'customers')"
    ).fetchall()
    for source in [*sources, frame, pa.table(frame), shop.connection.table("customers")]:
        shop.score("churn", source, "scored")
        assert shop.sql("select id, probability from scored").fetchall() == expected


def test_ids_that_look_like_numbers_stay_as_they_are(wh, tmp_path):
    (tmp_path / "a.csv").write_text("part,phone\n1.1,+4412345\n1.10,+4412346\n")
    assert read(wh, "a.csv")[1] == [("1.1", "+4412345"), ("1.10", "+4412346")]


def test_a_frames_index_and_its_late_fraction_are_kept(wh):
    frame = pd.DataFrame({"id": range(5_000), "x": pd.Series([1] * 4_998 + [1.6, 1], dtype=object)})
    assert read(wh, frame.set_index("id"))[1][-2] == (4_998, 1.6)


def test_a_repeated_name_is_refused_where_it_matters(shop):
    with pytest.raises(TrustError, match="more than one column named 'age'"):
        shop.score("churn", "select 5 as age, * from customers", "scored")
    assert shop.score("churn", "select id, * from customers", "scored").row_count == 600


def test_a_folders_name_does_not_change_a_files_column(wh, tmp_path):
    (tmp_path / "g=z").mkdir()
    wh.sql("copy (select 'a' as g) to 'g=z/a.parquet'")
    assert read(wh, "g=z/a.parquet")[1] == [("a",)]


def test_json_text_beside_numbers_has_no_quotes(wh, tmp_path):
    (tmp_path / "a.json").write_text('{"c": "a"}\n{"c": 1}\n')
    assert read(wh, "a.json")[1] == [("a",), ("1",)]
