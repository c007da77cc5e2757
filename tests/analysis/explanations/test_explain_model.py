import json

import duckdb
import pytest
from support import refused, snapshot, value_of

from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.models.explanations import fill_missing, methods
from trustsql.models.explanations.curves import accumulated_local_effects
from trustsql.session import Session

LATER = ["shap", "expected_gradients", "pdp", "ale", "interactions"]
VIEWS = [
    *("importance", "effects", "individual_effects", "interactions", "interaction_effects"),
    *("explanations", "backgrounds", "background_rows"),
]


def fill(warehouse, version):
    return fill_missing(Session(DuckDBEngine(warehouse.connection), "sweeper"), "churn", version)


@pytest.fixture
def shop_of_two(shop):
    shop.train("churn", "history", "churned", keys="id", exclude="region", algorithm="linear")
    return shop


def test_filling_does_what_is_missing_once_for_any_version(shop_of_two):
    shop = shop_of_two
    shop.sql("drop table history")
    assert fill(shop, 2) == LATER
    before = snapshot(shop)
    assert fill(shop, 2) == []
    assert shop.explain_model("churn", version=2).computed == []
    assert snapshot(shop) == before
    logged = json.loads(
        value_of(shop, "select details from trust.audit where event = 'ml.explain'")
    )
    sizes = dict(shop.sql("select method, row_count from trust.explanations where version = 2"))
    assert logged["rows"] == {name: sizes[name] for name in LATER}

    shop.set_reasons("churn", background="customers", version=2)
    assert fill(shop, 2) == ["shap", "expected_gradients"]
    assert value_of(shop, "select count(*) from trust.importance where version = 2") == 3 * 6


def test_a_sweep_explains_every_version(shop_of_two):
    shop_of_two.sweep()
    counts = "select version, count(*) from trust.explanations group by version"
    assert dict(shop_of_two.sql(counts)) == {1: 6, 2: 6}


def test_results_repeat_whatever_the_threads(shop):
    shop.sql("set threads = 3")
    first = shop.explain_model("churn", rows=150)
    shop.sql("set threads = 1")
    again = shop.explain_model("churn", rows=150)
    assert {row["row_count"] for row in again.explanations} == {150, 0}
    for name in ("importance", "effects", "interactions", "interaction_effects"):
        assert getattr(again, name) == getattr(first, name) != []


def test_a_plain_client_reads_every_view(shop, shop_file):
    shop.sql("call trust.explain_model('churn', rows := 20)")
    shop.close()
    with duckdb.connect(shop_file, read_only=True) as client:
        for view in VIEWS:
            assert client.sql(f"from trust.{view} where model = 'churn' and version = 1").fetchall()


def test_a_failure_stores_nothing_but_does_not_hold_back_a_sweeps_other_methods(shop, monkeypatch):
    before = snapshot(shop)
    monkeypatch.setitem(methods.METHODS, "ale", lambda context: 1 / 0)
    with refused("unsupported_model", "'ale' failed on 'churn' version 1"):
        shop.explain_model("churn", rows=20)
    assert snapshot(shop) == before

    with refused("unsupported_model", "'ale' failed"):
        fill(shop, 1)
    monkeypatch.setitem(methods.METHODS, "ale", accumulated_local_effects)
    assert fill(shop, 1) == ["ale"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ({"methods": "shapp"}, "invalid_argument", "Did you mean 'shap'"),
        ({"features": "agee"}, "not_found", "Did you mean 'age'"),
        ({"rows": 10**6}, "invalid_argument", "from 10 to 10,000"),
        ({"against": 1}, "invalid_argument", "Name another"),
        ({"against": 9}, "not_found", "no version 9"),
    ],
)
def test_bad_arguments_are_refused(shop, arguments, code, message):
    with refused(code, message):
        shop.explain_model("churn", **arguments)


def test_the_terminal_shows_bars_and_curves(shop_file, cli):
    command = ("explain-model", "churn", "--db", shop_file)
    shown = cli(*command).out
    assert "Permutation importance (drop in f1_macro, " in shown
    assert "log-odds, 2,000 reference rows" in shown
    pdp = shown.partition("Partial dependence for 'yes'")[2].splitlines()
    curve = next(line for line in pdp if line.startswith("calls")).split()[4]
    assert list(curve) == sorted(curve)
    assert curve[0] == "▁" != curve[-1]
    detail = cli(*command, "--methods", "pdp", "--features", "PLAN").out
    assert all(word in detail for word in ("basic", "plus", "pro", "██"))
    assert "calls" not in detail
    effects = cli(*command, "--methods", "ale", "--json").json["effects"]
    assert {row["method"] for row in effects} == {"ale"}


def test_two_versions_are_shown_side_by_side(shop_of_two):
    result = shop_of_two.explain_model("churn", against=2, rows=40)
    tables = [part for part in result.summary() if not isinstance(part, str)]
    stored = {
        (row["version"], row["feature"]): row["importance"]
        for row in result.importance
        if row["method"] == "permutation"
    }
    lines = {line["feature"]: line for line in tables[0].rows}
    assert lines["calls"]["change"] == stored[1, "calls"] - stored[2, "calls"]
    assert (lines["region"]["v1"], lines["region"]["v2"]) == (stored[1, "region"], None)
    curves = next(table for table in tables if table.title.startswith("Partial"))
    assert [line["v"] for line in curves.rows if line["feature"] == "calls"] == [1, 2]
