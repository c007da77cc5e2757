"""Values that a careless reading would merge, drop or rewrite."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import frame_of, put, refused, value_of, version_of

from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.sources.file_source import file_source
from trustsql.sources.files import open_file

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")
QUICK = {"algorithm": "linear", "parameters": {}, "calibrate": False}


def graded(labels, rows=600):
    """Rows whose label follows from x."""
    x = np.random.default_rng(0).uniform(0, len(labels), rows).round(3)
    return pd.DataFrame({"id": range(rows), "x": x, "y": [labels[int(each)] for each in x]})


def with_rates(rates, rows=2_000):
    random = np.random.default_rng(0)
    code = random.choice(list(rates), rows)
    is_event = random.random(rows) < pd.Series(code).map(rates)
    return pd.DataFrame({"id": range(rows), "code": code, "y": is_event.astype(int)})


def scores(wh, codes, column="positive_probability"):
    wh.score("m", pd.DataFrame({"code": codes}), "scored", reasons=0)
    return [each for (each,) in wh.sql(f"select {column} from scored")]


@pytest.mark.parametrize("labels", [["AA", "Aa", "B"], ["AA", "Aa"]])
def test_labels_that_differ_only_in_case_are_asked_about(wh, labels):
    with refused("ambiguous", "exact='y'.*ignore_case='y'"):
        wh.train("m", graded(labels), "y", **QUICK)


def test_labels_are_merged_on_request_and_spellings_of_yes_always(wh):
    result = wh.train("m", graded(["AA", "Aa", "B"]), "y", ignore_case="y", **QUICK)
    assert len(version_of(wh, "m").target.labels) == 2
    assert any("'AA'" in note and "'Aa'" in note for note in result.notes)
    wh.train("n", graded(["No", "no", "YES", "true"]), "y", **QUICK)
    assert version_of(wh, "n").target.column.match_keys == ("0", "1")


def test_exact_labels_stay_apart_through_scoring_and_evaluation(wh):
    put(wh, "rows", graded(["AA", "Aa", "B"]))
    wh.sql("""call trust.train('m', source := 'rows', target := 'y', keys := ['id'],
        exact := ['y'], algorithm := 'linear')""")
    version = version_of(wh, "m")
    assert version.target.labels == ("AA", "Aa", "B")
    assert set(version.baseline.output.categories) == {"AA", "Aa", "B"}
    wh.sql("create table later as select * replace (id + 1000 as id) from rows")
    wh.score("m", "select id, x from later", "scored")
    wh.set_outcomes("m", "later", "id", "y")
    wh.evaluate("m")
    right = value_of(wh, "select avg((prediction = y)::int) from scored join later using (id)")
    assert right > 0.95
    assert value_of(
        wh, "select value from trust.evaluations where metric = 'accuracy' and run_id = 1"
    ) == pytest.approx(right)
    wh.sql("update later set y = 'aa' where id = 1000")
    with refused("unknown_label", "know: 'aa'\\."):
        wh.evaluate("m")


def test_the_target_keeps_spellings_apart_and_mere_spellings_merge(wh):
    frame = with_rates({"a": 0.9, "A": 0.1, "north": 0.5, "North": 0.5})
    result = wh.train("m", frame, "y", keys="id", **QUICK)
    small, capital, *north = scores(wh, [" a", "A", "north", "North", "NORTH"])
    assert (small, capital) == pytest.approx((0.9, 0.1), abs=0.04)
    assert len(set(north)) == 1
    assert any("separate categories of 'code'" in note for note in result.notes)
    wh.train("m", frame, "y", keys="id", ignore_case="code", promote=True, **QUICK)
    assert len(set(scores(wh, ["a", "A"]))) == 1


def test_a_quantity_keeps_spellings_apart_too_in_any_row_order(wh):
    frame = with_rates({"a": 0.9, "A": 0.1, "b": 0.5})[["code", "y"]]
    wh.train("m", frame, "y", task="regression", **QUICK)
    wh.train("n", frame[::-1], "y", task="regression", **QUICK)
    assert scores(wh, ["a", "A"], "prediction") == pytest.approx([0.9, 0.1], abs=0.04)
    assert version_of(wh, "m").model_hash == version_of(wh, "n").model_hash


def test_exact_values_of_a_file_are_categories_as_written(wh):
    with_rates({"1.10": 0.9, "2.50": 0.1}).to_csv("a.csv", index=False)
    wh.train("m", "a.csv", "y", keys="id", exact="code", **QUICK)
    assert version_of(wh, "m").source.endswith("a.csv#text=code")
    assert scores(wh, ["1.10", "2.50", "1.1"])[:2] == pytest.approx([0.9, 0.1], abs=0.04)
    assert value_of(wh, "select unseen_rows from trust.drift") == 1


@pytest.mark.parametrize(
    "options", [{"exact": "id"}, {"ignore_case": "x"}, {"exact": "y", "ignore_case": "Y"}]
)
def test_an_option_that_would_have_no_effect_is_refused(wh, options):
    with refused("invalid_argument"):
        wh.train("m", graded(["a", "b"]), "y", keys="id", **options)


def test_zero_and_negative_zero_are_one_class(wh):
    wh.train("m", graded([-0.0, 0.0, 1.0]), "y", **QUICK)
    assert version_of(wh, "m").target.labels == ("0.0", "1.0")


def test_none_beside_numbers_is_a_class_in_a_file_as_in_a_table(wh):
    frame = graded(["None", "1", "2"])
    frame.to_csv("a.csv", index=False)
    frame.assign(id=frame.id + 1_000).to_csv("later.csv", index=False)
    result = wh.train("m", "a.csv", "y", keys="id", holdout="later.csv", **QUICK)
    assert version_of(wh, "m").target.labels == ("1", "2", "None")
    assert version_of(wh, "m").holdout_rows == 600
    assert any("'None'" in warning for warning in result.warnings)
    wh.score("m", "later.csv", "scored")
    wh.set_outcomes("m", "later.csv", "id", "y")
    assert wh.evaluate("m").matched_rows == 600


@pytest.mark.parametrize("labels", [["None", "0", "1"], ["NA", "1", "2"]])
def test_a_marker_beside_two_classes_is_still_missing(wh, labels):
    graded(labels).to_csv("a.csv", index=False)
    wh.train("m", "a.csv", "y", **QUICK)
    assert version_of(wh, "m").target.labels == tuple(labels[1:])


def test_a_marker_that_the_model_never_saw_is_missing(shop):
    clean = shop.score("churn", "customers", "clean")
    marked = r"""select * replace (coalesce(region, ['N/A', 'NA', 'NULL', '\N'][id % 4 + 1])
        as region) from customers"""
    shop.sql(f"create table marked as {marked}")
    assert shop.score("churn", "marked", "scored").features == clean.features
    expected = shop.sql("select probability from clean").fetchall()
    for rows in ("scored", "trust.predict('churn', 'marked')"):
        assert shop.sql(f"select probability from {rows}").fetchall() == expected


def test_a_marker_that_the_model_knows_is_a_category(wh):
    wh.train("m", with_rates({"NA": 0.9, "EU": 0.1}), "y", keys="id", **QUICK)
    assert scores(wh, ["NA", "na"]) == pytest.approx([0.9, 0.9], abs=0.04)


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_a_feature_that_one_of_many_files_lacks_is_refused(shop, kind):
    shop.sql(f"""
        copy (select *, 1 as extra from customers where id % 2 = 0) to 'part1.{kind}';
        copy (select * from customers where id % 2 = 1) to 'part2.{kind}';
        copy (select id from customers limit 0) to 'part3.{kind}'
    """)
    run = shop.score("churn", f"part*.{kind}", "scored")
    assert run.row_count == 600
    assert any("'extra'" in note for note in run.notes)
    shop.sql(f"copy (select * exclude (usage) from customers) to 'part4.{kind}'")
    with refused("missing_column", f"'usage'.*1 file.*part4.{kind}"):
        shop.score("churn", f"part*.{kind}", "scored")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.10", "2.5"], "", None),
        (["none", "5"], "", None),
        (["1.5", "N/A"], "", None),
        (["$5", "$6"], "", None),
        (["1'234", "(5)"], "", None),
        (["-5", "+5"], "", None),
        (["1.5", "1e5"], "", None),
        (["0.12345678901234567890123", "1"], "", None),
        (["true", "none"], "", None),
        (["2024-01-31", "-"], "", None),
        (["1.10", "2.25", ""], "", [Decimal("1.10"), Decimal("2.25"), None]),
        (["1,10", "1.200,25"], "", [Decimal("1.10"), Decimal("1200.25")]),
        (["1,5", "2"], "", [1.5, 2.0]),
        (["3", "0.7999999999999999", "1e-05"], "", [3.0, 0.1 + 0.7, 1e-5]),
        (["-3", " 4", ""], "", [-3, 4, None]),
        (["31/01/2024"], "", [date(2024, 1, 31)]),
        (["1.10", "2.5", "NA"], "#decimal=point", [1.1, 2.5, None]),
        (["12%"], "#percent=fraction", [0.12]),
        (["1", "2"], "#text=X", None),
    ],
)
def test_a_column_that_is_not_used_keeps_its_values(wh, cells, options, expected):
    Path("a.csv").write_text("n;x\n" + "".join(f"1;{cell}\n" for cell in cells))
    with open_file(DuckDBEngine(wh.connection), file_source("a.csv" + options), [], ["n"]) as rows:
        found = [each for (each,) in wh.sql(f"select x from {rows.table.sql}")]
    assert list(map(repr, found)) == list(map(repr, expected or cells))


def test_scoring_copies_a_files_other_columns_as_written(shop):
    frame = frame_of(shop, "from customers limit 2")
    frame.assign(release=["1.10", "2.5"], discount=["none", "5"]).to_csv("a.csv", index=False)
    shop.score("churn", "a.csv", "scored")
    assert shop.sql("select release, discount, spend from scored").fetchall() == [
        ("1.10", "none", frame.spend[0]),
        ("2.5", "5", frame.spend[1]),
    ]


def test_a_key_that_is_kept_as_written_still_finds_its_outcome(shop):
    frame = frame_of(shop, "from customers")
    frame.assign(id=frame.id.map("{:,}".format)).to_csv("a.csv", index=False)
    shop.score("churn", "a.csv", "scored")
    assert value_of(shop, "select min(id) from scored") == "10,000"
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    assert shop.evaluate("churn").matched_rows == 600


@pytest.mark.parametrize("first", ["5", "1.50"])
def test_appending_never_changes_a_value_to_fit_its_column(shop, first):
    frame = frame_of(shop, "from customers limit 2")
    frame.assign(discount=first).to_csv("a.csv", index=False)
    frame.assign(discount=["7", "none"]).to_csv("b.csv", index=False)
    shop.score("churn", "a.csv", "scored", as_of="2024-01-01")
    with refused("would_lose_data", "'discount'"):
        shop.score("churn", "b.csv", "scored", as_of="2024-01-02", append=True)
    shop.score("churn", "b.csv#decimal=point", "scored", as_of="2024-01-02", append=True)
    found = [each for (each,) in shop.sql("select discount from scored")]
    assert found == [float(first), float(first), 7, None]


def test_rows_without_data_are_counted(shop):
    header, *lines = frame_of(shop, "from customers").to_csv(index=False).splitlines()
    fillers = ["-" + ",-" * header.count(",")] * 2 + [header, "," * header.count(",")]
    Path("a.csv").write_text("\n".join([header, *lines[:9], *fillers, *lines[9:]]))
    for result in (shop.score("churn", "a.csv", "scored"), shop.drift("churn", source="a.csv")):
        assert result.row_count == 600
        assert result.notes[:3] == [
            f"Left out {what} in 'a.csv'."
            for what in (
                "2 rows of only dashes",
                "1 row repeating the header",
                "1 row of only empty cells",
            )
        ]
