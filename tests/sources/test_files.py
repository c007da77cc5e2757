import json
from datetime import date
from unicodedata import normalize

import pandas as pd
import pyarrow as pa
import pytest
from support import customers, frame_of, refused, value_of, version_of

import trustsql
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.sources.opening import open_source


def read(warehouse, source):
    with open_source(DuckDBEngine(warehouse.connection), source) as relation:
        return list(relation.columns), warehouse.sql(f"from {relation.table.sql}").fetchall()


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


def test_a_frames_index_and_its_late_fraction_are_kept(wh):
    frame = pd.DataFrame({"id": range(5_000), "x": pd.Series([1] * 4_998 + [1.6, 1], dtype=object)})
    assert read(wh, frame.set_index("id"))[1][-2] == (4_998, 1.6)


def test_a_repeated_name_is_refused_where_it_matters(shop):
    with refused("duplicate_column", "'age'"):
        shop.score("churn", "select 5 as age, * from customers", "scored")
    assert shop.score("churn", "select id, * from customers", "scored").row_count == 600


def test_a_folders_name_does_not_change_a_files_column(wh, tmp_path):
    (tmp_path / "g=z").mkdir()
    wh.sql("copy (select 'a' as g) to 'g=z/a.parquet'")
    assert read(wh, "g=z/a.parquet")[1] == [("a",)]


def test_json_text_beside_numbers_has_no_quotes(wh, tmp_path):
    (tmp_path / "a.json").write_text('{"c": "a"}\n{"c": 1}\n')
    assert read(wh, "a.json")[1] == [("a",), ("1",)]


@pytest.mark.parametrize("source", ["g=1/a.json", "g=1/*.json"])
def test_json_text_is_a_date_only_if_its_year_comes_first(wh, tmp_path, source):
    row = {"code": "10-11-12", "day": "01-02-2024", "iso": "2024-02-01", "parts": {"a b": [1]}}
    (tmp_path / "g=1").mkdir()
    (tmp_path / "g=1" / "a.json").write_text(json.dumps([row]))
    assert read(wh, source)[1][0][:4] == ("10-11-12", "01-02-2024", date(2024, 2, 1), {"a b": [1]})


def test_a_pattern_that_mixes_float_and_double_reads_each_file_as_it_would_alone(wh):
    wh.sql("copy (select 1 as id, 0.35::float as x, 0.1::double as y) to 'part1.parquet'")
    wh.sql(
        "copy (select 2 as id, 0.123456789012::double as X, 0.1::double as y) to 'part2.parquet'"
    )
    columns, rows = read(wh, "part*.parquet")
    assert columns == ["id", "x", "y"]
    assert sorted(rows) == [(1, 0.35, 0.1), (2, 0.123456789012, 0.1)]


def test_an_encoding_is_not_ignored_for_a_pattern(wh):
    with refused("invalid_argument", "#encoding"):
        read(wh, "*.json#encoding=windows-1252")


def test_options_pass_through_every_interface_and_are_kept_for_later(
    shop, shop_file, cli, tmp_path
):
    frame = frame_of(shop, "from customers join outcomes using (id)").assign(name="Zoë")
    frame.to_csv("a.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    source = "a.csv#encoding=windows-1252"
    shop.score("churn", "customers", "clean")
    shop.score("churn", source, "by_python")
    shop.sql(f"call trust.score('churn', source := '{source}', output := 'by_call')")
    shop.set_outcomes("churn", source, "id", "churned")
    assert shop.evaluate("churn").matched_rows == 600
    shop.close()
    cli("score", "churn", "--source", source, "--output", "by_shell", "--db", shop_file)
    with trustsql.connect(shop_file) as again:
        scored = [
            again.sql(f"select id, round(probability, 9) from {name} order by id").fetchall()
            for name in ("clean", "by_python", "by_call", "by_shell")
        ]
    assert scored == scored[:1] * 4


@pytest.mark.filterwarnings("ignore:The holdout score is near perfect")
def test_letter_case_never_makes_a_category_unseen(wh, tmp_path):
    towns = ["Große Straße", "οδός", "Ayd\u0131n", "Évry"]
    rows = [f"{towns[at % 4]},{at % 2}" for at in range(200)]
    rows += [row.upper() for row in rows[:40]]
    (tmp_path / "a.csv").write_text("town,y\n" + "\n".join(rows), encoding="utf-8")
    wh.train("m", "a.csv", "y", algorithm="linear")
    assert set(version_of(wh, "m").features[0].categories) == set(towns)
    others = [normalize("NFD", town.swapcase()).replace(" ", "\xa0") for town in towns]
    wh.score("m", pd.DataFrame({"town": others}), "scored")
    assert wh.sql("select prediction from scored").fetchall() == [(0,), (1,), (0,), (1,)]
    assert value_of(wh, "select unseen_rows from trust.drift") == 0


def test_training_asks_about_a_column_that_could_be_read_two_ways(wh):
    frame = customers(200, 1)
    frame.assign(share=[f"{each}%" for each in frame.spend]).to_csv("a.csv", index=False)
    with refused("ambiguous", "#percent=fraction"):
        wh.train("m", "a.csv", "churned")
    assert wh.train("m", "a.csv", "churned", exclude="share", algorithm="linear").version == 1


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",id\n0,C1\n1,C2\n", ["column0", "id"]),
        ("# of rooms,city\nNA,Paris\n3,Rome\n", ["# of rooms", "city"]),
        ("name,age,\nbob,NA,\nann,3,\n", ["name", "age"]),
        ("name,age,\nbob,,\nann,3,\n", ["name", "age"]),
    ],
)
def test_a_plain_header_is_not_taken_for_a_title(wh, tmp_path, text, names):
    (tmp_path / "a.csv").write_text(text)
    columns, rows = read(wh, "a.csv")
    assert (columns, len(rows)) == (names, 2)


def test_a_list_of_codes_does_not_turn_points_into_thousands(wh, tmp_path):
    (tmp_path / "a.csv").write_text('picks,ratio\n"1,2",1.250\n3,2.375\n')
    with (
        open_source(DuckDBEngine(wh.connection), "a.csv") as rows,
        refused("ambiguous", "#decimal"),
    ):
        rows.column("ratio")
    assert read(wh, "a.csv#decimal=point")[1] == [("1,2", 1.25), ("3", 2.375)]
    (tmp_path / "b.csv").write_text('picks,ratio\n"1,2",1.5\n3,2.375\n')
    assert read(wh, "b.csv")[1] == [("1,2", 1.5), ("3", 2.375)]


@pytest.mark.parametrize(
    "codes",
    [
        ["1234567890123456.01", "1234567890123456.02"],
        ["9007199254740993", "9007199254740992", "5.0"],
    ],
)
def test_long_codes_that_would_be_one_number_stay_text(wh, tmp_path, codes):
    (tmp_path / "a.csv").write_text("\n".join(["code", *codes]))
    assert read(wh, "a.csv")[1] == [(code,) for code in codes]
