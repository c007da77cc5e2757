"""`method='shap'` on `score`, `explain` and the table functions."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from reference import outputs_of
from support import customers, frame_of, put, refused, snapshot, value_of

import trustsql

SHAP = "from trust.explain('churn', 'customers', method := 'shap')"


def effects_of(result):
    return {row["feature"]: row["effect"] for row in result.effects}


@pytest.mark.parametrize("target", ["churned", "plan", "spend"])
def test_base_plus_values_is_the_output_for_the_answer_given(wh, fit, target):
    twin, batch = fit(target), customers(40, seed=3)
    put(wh, "batch", batch)
    rows = frame_of(wh, "from trust.explain('m', 'batch', method := 'shap')").groupby("id")
    if target == "spend":
        expected = twin.predict(batch)
    else:
        trees = getattr(twin.trained.pipeline, "estimator", twin.trained.pipeline)
        raw = SimpleNamespace(predict_proba=trees.decision_function)
        scores = outputs_of(raw, twin.version_, batch)
        scores = np.column_stack([-scores, scores]) if target == "churned" else scores
        expected = scores[np.arange(40), twin.outputs(batch).argmax(axis=1)]
    np.testing.assert_allclose(rows.effect.sum() + rows.base_value.first(), expected, atol=1e-9)
    assert rows.units.first().str.endswith("prediction" if target == "spend" else "log-odds").all()


def test_every_interface_gives_the_same_reasons_and_the_run_records_how(shop, cli, shop_file):
    run = shop.score("churn", "customers", "scored", method="shap", toward="yes")
    assert not any("hidden" in note for note in run.notes)
    (note,) = (note for note in run.notes if "SHAP" in note)
    rows = value_of(shop, "select reference_rows from trust.versions")
    assert f"log-odds, against background 1 ({rows:,} rows" in note
    method, settings, notes = shop.sql("select method, settings, notes from trust.runs").fetchone()
    assert (method, json.loads(settings)["question"]["background"]) == ("shap", 1)
    assert note in notes

    columns = "select id, reason_1, reason_2, reason_1_effect"
    scored = frame_of(shop, f"{columns} from scored order by id")
    planned = "trust.predict('churn', 'customers', method := 'shap', toward := 'yes')"
    pd.testing.assert_frame_equal(frame_of(shop, f"{columns} from {planned} order by id"), scored)
    row = scored.dropna().iloc[0]
    first = shop.explain("churn", key=row.id).effects[0]
    assert (first["feature"], first["effect"]) == (row.reason_1, pytest.approx(row.reason_1_effect))
    shop.close()
    shown = cli("explain", "churn", "--key", row.id, "--db", shop_file).out
    assert "log-odds of 'yes', from a base of" in shown
    assert "Effects on the probability" not in shown


def test_either_of_two_features_is_enough_and_shap_names_both(wh, fit):
    flags = np.random.default_rng(0).random((1_500, 3)) < 0.2
    frame = pd.DataFrame(flags.astype(int), columns=["arrears", "bankrupt", "renter"])
    frame["decision"] = np.where(frame.arrears | frame.bankrupt, "decline", "approve")
    fit("decision", "forest", frame, {"max_features": None})
    put(wh, "batch", pd.DataFrame({"arrears": [1, 1, 0], "bankrupt": [1, 0, 0], "renter": 0}))

    plain = wh.score("m", "batch", "plain", toward="decline", method="typical")
    assert value_of(wh, "select reason_1 from plain where bankrupt = 1") is None
    for result in (plain, wh.explain("m", source="batch", toward="decline", method="typical")):
        (note,) = (note for note in result.notes if "no reason" in note)
        assert note.startswith("1 of the 2 rows given 'decline' has no reason")
        assert "method='shap'" in note

    shap = wh.score("m", "batch", "additive", toward="decline", method="shap")
    named = wh.sql("select reason_1, reason_2, reason_3 from additive where bankrupt = 1")
    assert set(named.fetchone()) == {"arrears", "bankrupt", None}
    assert not any("no reason" in note for note in shap.notes)


def test_a_chosen_background_is_recorded_and_used(shop):
    before = frame_of(shop, SHAP)
    chosen = shop.set_reasons("churn", background="from history where plan = 'pro'")
    after = frame_of(shop, SHAP)
    assert chosen.background == 2
    assert after.query("feature == 'plan' and plan == 'pro'").effect.abs().max() == 0
    assert before.query("feature == 'plan' and plan == 'pro'").effect.abs().min() > 0.1

    count = value_of(shop, "select count(*) from history where plan = 'pro'")
    listed = "select background, source_rows, row_count from trust.backgrounds where is_current"
    assert shop.sql(listed).fetchall() == [(2, count, count)]
    kept = frame_of(shop, "from trust.background_rows where background = 2")
    assert set(kept.value[kept.feature == "plan"]) == {"pro"}
    assert kept.value[kept.feature == "age"].str.isdigit().sum() == count
    assert kept.value[kept.feature == "region"].isna().any()

    shop.set_reasons("churn", clear=True)
    pd.testing.assert_frame_equal(frame_of(shop, SHAP), before)


def test_a_backgrounds_sample_does_not_depend_on_the_order_of_its_rows(shop):
    for order in ("id", "spend desc"):
        shop.set_reasons("churn", background=f"from history order by {order}")
    kept = shop.sql("select coded_columns from trust._backgrounds where background > 1").fetchall()
    np.testing.assert_array_equal(*kept)


def test_a_past_run_is_explained_against_the_background_that_it_used(shop):
    shop.set_reasons("churn", method="shap", background="from history where churned = 'no'")
    first = shop.score("churn", "customers", "scored")
    then = shop.explain("churn", key=10_001)
    shop.set_reasons("churn", background="from history where churned = 'yes'")
    shop.score("churn", "customers", "scored")
    past, now = (shop.explain("churn", key=10_001, run=run) for run in (first.run_id, None))
    assert effects_of(past) == pytest.approx(effects_of(then))
    assert effects_of(now) != pytest.approx(effects_of(then))
    assert "background 2" in past.notes[0]
    assert "background 3" in now.notes[0]


def test_a_new_version_says_that_it_lacks_the_chosen_background(shop):
    shop.set_reasons("churn", background="customers")
    with pytest.warns(trustsql.TrustWarning, match="background .* is not carried over"):
        shop.train("churn", "history", "churned", keys="id", algorithm="linear")


def test_two_databases_with_one_model_keep_their_own_backgrounds(shop_file):
    found = []
    for plan, file in {"pro": shutil.copy(shop_file, "copy.duckdb"), "basic": shop_file}.items():
        with trustsql.connect(file) as warehouse:
            warehouse.set_reasons("churn", background=f"from history where plan = '{plan}'")
            rows = frame_of(warehouse, f"{SHAP} where feature = 'plan' and effect = 0")
            found.append(set(rows.plan))
    assert found == [{"pro"}, {"basic"}]


@pytest.mark.parametrize(
    ("source", "code", "message"),
    [
        ("from history where false", "not_enough_data", "has no rows"),
        ("select * exclude (age) from history", "missing_column", "'age'"),
        ("select * replace ('old' as age) from history", "invalid_value", "'age'"),
    ],
)
def test_a_bad_background_changes_nothing(shop, source, code, message):
    before = snapshot(shop)
    with refused(code, message):
        shop.set_reasons("churn", background=source, method="shap")
    assert snapshot(shop) == before


def test_any_other_graph_is_sampled_with_a_stated_error_and_a_ceiling(shop):
    shop.sql("update trust._versions set path = 'general'")
    shop.sql("update trust._backgrounds set check_effects = null")
    result = shop.explain("churn", source="from customers limit 1", method="shap", top=20)
    first, total = result.effects[0], sum(effects_of(result).values())
    assert first["base_value"] + total == pytest.approx(first["probability"])
    assert "units of probability" in result.notes[0]
    (run,) = shop.explain_model("churn", methods="shap", rows=10).explanations
    assert f"sampled, with a standard error of {run['standard_error']:.2g}" in result.notes[0]
    assert 0 < run["standard_error"] < 0.01

    shop.configure(sampled_shap_rows=500)
    before = snapshot(shop)
    with refused("limit_exceeded", "500"):
        shop.score("churn", "customers", "scored", method="shap")
    assert snapshot(shop) == before
    assert shop.score("churn", "customers", "scored", method="shap", reasons=0).row_count == 600


def test_on_telco_shap_shows_the_contract_that_typical_values_hide(wh, real_data):
    source = real_data / "Telco-Customer-Churn.csv"
    wh.train("m", source, "Churn", algorithm="boosted", parameters={"max_iter": 30})
    notes = wh.score("m", source, "plain", toward="Yes", method="typical").notes
    assert any("'Contract'" in note and "method='shap'" in note for note in notes)
    wh.score("m", source, "additive", toward="Yes")
    churners = frame_of(wh, "select reason_1, reason_2 from additive where prediction = 'Yes'")
    assert (churners == "Contract").any(axis=1).mean() > 0.9
    assert (churners.reason_1 == "Contract").mean() > 0.6
