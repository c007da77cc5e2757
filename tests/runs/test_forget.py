import re
import shutil
import struct
import warnings

import pandas as pd
import pytest
from sklearn.metrics import f1_score
from support import ROOT, customers, frame_of, put, refused, snapshot, value_of

import trustsql
from trustsql import TrustError, TrustWarning

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

SPEND = 98765.4321
CHECKS = {"huge": {"sql": "spend < 1000"}}


def people(rows, seed, first_id):
    frame = customers(rows, seed, first_id)
    return frame.assign(email=[f"person{each}@example.com" for each in frame.id])


@pytest.fixture(scope="module")
def _template(tmp_path_factory):
    """A catalog on which everything that keeps rows was used, and four people in it."""
    path = tmp_path_factory.mktemp("used") / "used.duckdb"
    history, batch = people(400, 1, 0), people(200, 2, 1_000)
    options = {"keys": "id", "exclude": "email", "algorithm": "linear"}
    with trustsql.connect(path) as wh, warnings.catch_warnings(action="ignore"):
        # Rows are split by their keys, so a trial shows who will be on each side.
        wh.train("trial", history, "churned", **options)
        fitted, held = (
            value_of(wh, f"select id from trust._{t}_1") for t in ("reference", "holdout")
        )
        batch.loc[5, "spend"] = history.loc[fitted, "spend"] = history.loc[held, "spend"] = SPEND
        put(wh, "history", history)
        put(wh, "batch", batch.drop(columns="churned"))
        wh.train("churn", "history", "churned", **options)
        first = value_of(wh, "select id from trust._reference_2")
        wh.explain_model("churn", methods="pdp,ale,interactions")
        wh.set_reasons("churn", background="from batch where id <= 1020")
        wh.set_fairness("churn", "region", favourable="no")
        wh.set_outcomes("churn", batch[["id", "email", "churned"]], "id", "churned")
        wh.set_threshold("churn", 0.4)
        wh.score("churn", "batch", "scored")
        wh.score("churn", "batch", "scored")
        wh.score("churn", f"select * from batch where id = 1005 and spend = {SPEND}", "single")
        wh.configure(copy_rows=0)
        for day in ("2024-01-01", "2024-01-02"):
            wh.score("churn", "batch", "large", append=True, as_of=day)
        wh.evaluate("churn")
        wh.proxies("churn", "region")
        wh.ablate("churn", checks=CHECKS, repeats=2, jobs=1)
        keyless = {"source": "history", "target": "churned", "exclude": "id,email"}
        wh.ablate("whole rows", **keyless, checks=CHECKS, algorithm="linear", repeats=2, jobs=1)
        wh.sql("drop table history; drop table batch")
    return path, [first, fitted, held, 1005]


@pytest.fixture
def used(_template, tmp_path):
    with trustsql.connect(shutil.copy(_template[0], tmp_path / "used.duckdb")) as warehouse:
        yield warehouse


@pytest.fixture
def ids(_template):
    return _template[1]


def holding(warehouse, ids):
    """Every table and view that has the planted value, an address, or a row with one of the ids."""
    pattern = "|".join([str(SPEND), *(rf"person{each}@|\bid\W+{each}\b" for each in ids)])
    listed = warehouse.sql("select table_schema, table_name from information_schema.tables")
    return {
        name
        for schema, name in listed.fetchall()
        if value_of(
            warehouse,
            f"select count(*) from {schema}.{name} t where regexp_matches(t::varchar, '{pattern}')",
        )
    }


def test_no_table_or_view_keeps_a_forgotten_value(used, ids):
    assert holding(used, ids) >= {
        *("scored", "single", "large", "_kept_1", "_runs", "_backgrounds"),
        *("_reference_2", "_holdout_2", "_fitted_2", "_curves", "_ablation_flags"),
    }
    before = snapshot(used)
    trial = used.forget("id", ids, dry_run=True)
    assert snapshot(used) == before
    result = used.forget("id", ids)
    assert holding(used, ids) == set()
    assert result.places == trial.places
    assert {place["place"] for place in result.places} == {
        *("output", "kept rows", "fitted keys", "reference", "holdout", "individual curves"),
        *("SHAP background", "SHAP background 2", "copied outcomes", "flagged rows", "query text"),
    }
    assert value_of(used, "select details from trust.audit where event = 'ml.forget'") == (
        f'{{"key_columns": ["id"], "key_count": 4, "found_keys": 4, "row_count": {result.row_count},'
        ' "unsearched_places": 0}'
    )


def test_everything_still_works_on_the_rows_that_are_left(used, ids):
    expected = used.sql("from large where id <> 1005 and run_id = 4 order by id").fetchall()
    used.forget("id", ids)
    assert used.sql("from trust.run_rows(4) order by id").fetchall() == expected
    counts = used.sql("select row_count from trust.runs order by run_id").fetchall()
    assert counts == [(199,), (199,), (0,), (199,), (199,)]
    for run in (1, 5):
        assert used.evaluate("churn", run=run).matched_rows == 199
    holdout = frame_of(used, "from trust._holdout_2")
    assert used.sql(
        "select holdout_rows, baseline from trust.versions where model = 'churn'"
    ).fetchone() == (
        len(holdout),
        pytest.approx(f1_score(holdout.churned, holdout._trust_prediction, average="macro")),
    )
    assert used.sql(
        "select distinct true_positives + false_positives + false_negatives + true_negatives, row_count"
        " from trust.thresholds where model = 'churn'"
    ).fetchall() == [(len(holdout),) * 2]
    used.explain_model("churn", methods="pdp,ale")
    assert holding(used, ids) == set()
    for output in ("scored", "large"):  # each is still known as unaltered
        assert not used.score("churn", people(20, 3, 5_000), output).warnings


def test_an_output_that_was_altered_loses_the_rows_and_stays_lost(used):
    used.sql("update large set age = 1 where id = 1006; alter table single rename to mine")
    result = used.forget("id", [1005])
    assert value_of(used, "select count(*) from large where id = 1005") == 0
    assert any("'single' was dropped, renamed" in warning for warning in result.warnings)
    with refused("rows_unavailable", "run 4"):
        used.evaluate("churn", run=4)


@pytest.mark.parametrize(
    "given",
    [
        {"keys": "ID", "values": " 1005.0"},
        {"keys": "email", "values": ["person1005@example.com"]},
        {"keys": "id,email", "values": [[1005, "person1005@example.com"], [1006, "another"]]},
        {"keys": "id,email", "values": [{"email": "person1005@example.com", "id": 1005}]},
        {"keys": "id", "source": "select id from scored where spend > 90000"},
        {"keys": "id", "source": pd.DataFrame({"id": [1005, None]})},
    ],
)
def test_ways_to_say_whom(used, given):
    assert used.forget(**given).found_keys == 1
    assert value_of(used, "select 1000 + sum(id - 1000) from scored") == 1000 + sum(range(200)) - 5


def test_every_interface_and_one_model(used, ids, cli, tmp_path):
    (row,) = used.sql(
        f"call trust.forget(keys := ['id'], values := {ids}, model := 'trial')"
    ).records()
    assert row["found_keys"] == 3
    used.close()
    done = cli("forget", "--keys", "id", "--values", "1005,999", "--db", "used.duckdb")
    assert "for 1 of 2 keys" in done.out
    assert "right one?" in cli("forget", "--keys", "id", "--values", "1", "--db", "typo.duckdb").err
    assert not (tmp_path / "typo.duckdb").exists()


def test_what_cannot_be_searched_or_rewritten_is_named(used):
    used.score("churn", customers(20, 3).drop(columns="id"), "nameless")
    used.set_threshold("churn", 0.3, note="after the complaint of person1005@example.com")
    used.set_outcomes("churn", "\nfrom (values (1005, 'yes')) t(id, churned)", "id", "churned")
    assert not value_of(used, "select count(*) from trust.audit where contains(details, '(1005')")
    with pytest.warns(TrustWarning):
        by_id = " ".join(used.forget("id", [1005]).warnings)
    assert "lack 'id': output of 'nameless'" in by_id
    assert "background 2 of 'churn' version 1" in by_id
    assert "given to `set_outcomes` quotes a key" in by_id
    by_email = " ".join(used.forget("email", ["person1005@example.com"]).warnings)
    assert "flagged rows of ablation 1" in by_email
    assert "'trust._audit.details'" in by_email


def test_a_small_key_in_a_query_counts_only_as_a_key(used):
    source = "select * exclude (run_id) from (select id, age, spend, calls, usage, plan, region, paperless, run_id from scored) where calls > 1"
    used.score("churn", source, "some")
    used.forget("id", [1])
    assert value_of(used, "select source from trust.runs order by run_id desc") == source


def test_a_version_outlives_all_of_its_rows(used):
    used.forget("id", source="select range as id from range(400)")
    assert used.sql("select distinct holdout_rows, baseline from trust.versions").fetchall() == [
        (0, None)
    ]
    assert used.evaluate("churn", run=1).status == "not measured"
    assert used.score("churn", people(20, 3, 5_000), "later").row_count == 20
    with pytest.raises(TrustError, match="background 1"):
        used.explain("trial", source=people(1, 3, 5_000), method="shap")


def test_a_damaged_version_stops_nothing(used, ids):
    used.sql("update trust._versions set details_hash = '' where model = 'churn'")
    used.forget("id", ids)
    assert holding(used, ids) == set()


def test_a_failure_removes_nothing(used, ids, monkeypatch):
    before = snapshot(used)
    for wrong in ({"keys": [1005]}, {"keys": "id"}, {"keys": "id,email", "values": [[1005]]}):
        with refused("invalid_argument", "`values`"):
            used.forget(**wrong)
    monkeypatch.setattr("trustsql.catalog.audit.record", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        used.forget("id", ids)
    assert snapshot(used) == before


MANUAL = (ROOT / "docs" / "personal-data.md").read_text(encoding="utf-8")


def bytes_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


TRACES = [f"spend = {SPEND}".encode(), struct.pack("<d", SPEND)]


def test_no_byte_of_a_forgotten_value_stays_in_the_file(used, ids, tmp_path):
    assert all(trace in bytes_in(tmp_path) for trace in TRACES)
    assert not used.forget("id", ids, dry_run=True).is_finished
    assert used.forget("id", ids).is_finished
    assert used.evaluate("churn", run=5).matched_rows == 199
    used.close()
    assert not any(trace in bytes_in(tmp_path) for trace in TRACES)


def test_it_says_when_it_is_not_finished_and_compact_finishes_it(used, ids, tmp_path):
    with used.connection.cursor():
        result = used.forget("id", ids)
    assert not result.is_finished
    assert any("not finished" in each and "`compact`" in each for each in result.warnings)
    assert holding(used, ids) == set()
    used.compact()
    used.close()
    assert not any(trace in bytes_in(tmp_path) for trace in TRACES)


@pytest.mark.parametrize("append", [False, True])
def test_a_renamed_output_is_named_after_its_name_is_reused(shop, append):
    shop.score("churn", "customers", "scored")
    assert not shop.forget("id", [10_005], dry_run=True).warnings
    shop.sql("alter table scored rename to mine")
    for day in ("2024-01-01", "2024-01-02"):
        shop.score("churn", "customers", "scored", append=append, as_of=day)
    shop.prune("0 days")
    assert any(
        "'scored' was dropped, renamed" in each for each in shop.forget("id", [10_005]).warnings
    )


def test_a_category_that_only_they_had_is_named(wh):
    history = customers(300, 1)
    options = {"keys": "id", "algorithm": "linear", "holdout": customers(100, 2, 1_000)}
    history.loc[[3], "region"], history.loc[[4, 5], "region"] = "Tristan da Cunha", "Pitcairn"
    wh.train("churn", history, "churned", **options)
    for dry_run in (True, False):
        (warning,) = wh.forget("id", [3, 4], dry_run=dry_run).warnings
        assert "keeps 'Tristan da Cunha' as a category of 'region'" in warning
    assert not wh.forget("id", [6]).warnings
    assert "'Pitcairn'" in wh.forget("id", [5]).warnings[0]


def test_a_group_that_only_they_were_in_is_named(shop):
    shop.sql("update customers set region = 'Pitcairn' where id = 10005")
    shop.set_fairness("churn", "region", favourable="no")
    shop.score("churn", "customers", "scored")
    assert not shop.forget("id", [10_006]).warnings
    assert "were in 'Pitcairn'," in shop.forget("id", [10_005]).warnings[0]


def test_the_manual_accounts_for_every_table_of_the_catalog(used):
    tables = used.sql("select table_name from duckdb_tables() where schema_name = 'trust'")
    stems = {re.sub(r"_[0-9a-f]*\d[0-9a-f]*$", "_N", name) for (name,) in tables}
    assert {stem for stem in stems if f"`{stem}`" not in MANUAL} == set()


@pytest.mark.parametrize("spelling", ["010007", "10007E0"])
def test_another_spelling_of_a_number_is_another_key(shop, spelling):
    shop.score("churn", "customers", "scored")
    shop.forget("id", [spelling])
    assert value_of(shop, "select count(*) from scored") == 600


def test_another_models_query_is_left_alone(shop):
    query = "select * from history where id <> 55"
    shop.train("other", query, "churned", keys="id", algorithm="linear", parameters={})
    shop.forget("id", [55], model="churn")
    assert value_of(shop, "select source from trust._versions where model = 'other'") == query


def test_copied_outcomes_are_found_while_another_database_is_in_use(shop):
    shop.set_outcomes("churn", frame_of(shop, "from outcomes"), "id", "churned")
    shop.sql("attach ':memory:' as dev; use dev")
    found = shop.forget("id", [10_003])
    assert [(each["place"], each["row_count"]) for each in found.places] == [("copied outcomes", 1)]
