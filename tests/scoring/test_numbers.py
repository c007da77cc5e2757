"""Predictions, effects and PSI against scikit-learn and numpy."""

import numpy as np
import pytest
import reference
from support import customers, frame_of, put, version_of

QUICK = {
    "linear": {},
    "boosted": {"max_iter": 25},
    "forest": {"n_estimators": 15, "min_samples_leaf": 7},
}
TARGETS = {"binary": "churned", "multiclass": "plan", "regression": "spend"}


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("algorithm", QUICK)
def test_scored_table_equals_an_independent_computation(wh, algorithm, task):
    history, batch = customers(1_200, seed=3), customers(2_500, seed=4, first_id=5_000)
    batch.loc[::9, "region"] = "abroad"
    batch.loc[::11, "age"] = np.nan
    batch["calls"] *= 2
    put(wh, "batch", batch)
    trained = wh.train(
        "m", history, TARGETS[task], keys="id", algorithm=algorithm, parameters=QUICK[algorithm]
    )
    run = wh.score("m", "batch", "scored", method="typical")

    version, scored = version_of(wh, "m"), frame_of(wh, "from scored")
    holdout = history[history.id.isin(frame_of(wh, "from trust._holdout_1").id)]
    fitted = history.drop(holdout.index)
    outputs = reference.outputs_of(trained.pipeline, version, batch)
    assert (trained.task, list(scored.id)) == (task, list(batch.id))
    if task == "regression":
        np.testing.assert_allclose(scored.prediction, outputs[:, 0], rtol=1e-10)
    else:
        labels = np.sort(history[TARGETS[task]].unique())
        assert list(scored.prediction) == list(labels[outputs.argmax(axis=1)])
        np.testing.assert_allclose(scored.probability, outputs.max(axis=1), atol=1e-10)

    names, effects = reference.top_reasons(
        reference.effects_of(trained.pipeline, version, batch, fitted)
    )
    our_names, our_effects = reference.reasons_in(scored)
    np.testing.assert_allclose(our_effects, effects, atol=1e-9)
    np.testing.assert_array_equal(our_names, names)

    psi = dict(wh.sql("select feature, psi from trust.drift").fetchall())
    assert psi == pytest.approx(
        {name: reference.psi(fitted[name], batch[name]) for name in psi}, abs=1e-12
    )
    assert run.max_psi == max(psi.values())


def test_reasons_toward_a_label_are_its_positive_effects(wh):
    history = customers(1_000, seed=3)
    trained = wh.train(
        "m", history, "churned", keys="id", algorithm="boosted", parameters={"max_iter": 20}
    )
    wh.score("m", history, "scored", toward="NO", reasons=5, method="typical")
    fitted = history[~history.id.isin(frame_of(wh, "from trust._holdout_1").id)]
    effects = reference.effects_of(trained.pipeline, version_of(wh, "m"), history, fitted, about=0)
    names, values = reference.top_reasons(effects.clip(lower=0), 5)
    our_names, our_values = reference.reasons_in(frame_of(wh, "from scored"), 5)
    np.testing.assert_array_equal(our_names, names)
    np.testing.assert_allclose(our_values, values, atol=1e-9)


def test_output_psi_is_against_the_holdout_scores(shop):
    run = shop.score("churn", "select * replace (calls + 2 as calls) from customers", "scored")
    holdout = frame_of(shop, "from trust._holdout_1")["_trust_positive_probability"].astype(
        "float32"
    )
    now = frame_of(shop, "from scored").positive_probability.astype("float32")
    assert run.output_psi == pytest.approx(reference.psi(holdout, now))
    assert run.output_status == "shifted"


def test_every_interface_gives_the_same_effects(shop):
    shop.score("churn", "customers", "scored")
    assert not shop.sql(
        "select * exclude (run_id) from scored except from trust.predict('churn', 'customers')"
    ).fetchall()
    first = shop.sql(
        "select id, reason_1, reason_1_effect from scored where reason_1 is not null order by id"
    ).fetchall()
    by_function = (
        "select id, feature, effect from trust.explain('churn', 'customers') where effect_rank ="
        " 1 and effect <> 0 order by id"
    )
    assert shop.sql(by_function).fetchall() == first
    explained = shop.explain("churn", source="customers", top=1).effects
    assert [
        (row["id"], row["feature"], row["effect"]) for row in explained if row["feature"]
    ] == first
