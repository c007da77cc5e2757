"""A new version's default reasons name the real driver, and say what they are."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from support import customers, frame_of, put, refused, snapshot, value_of, version_of

import trustsql
from trustsql.catalog.backgrounds import Background
from trustsql.coded_rows import Input
from trustsql.engines.quoting import Sql
from trustsql.models.backgrounds import read_background
from trustsql.models.prediction import explainer, shap_model
from trustsql.sources.features.binding import bind_by_name, fetch_coded
from trustsql.udfs import explaining
from trustsql.udfs.averaged import representative_values
from trustsql.udfs.tuned import TunedModel

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FEATURES = ["monthly", "calls", "noise"]
REGISTERED = {
    "boosted": lambda: GradientBoostingClassifier(n_estimators=20, random_state=0),
    "network": lambda: MLPClassifier((8,), learning_rate_init=0.02, max_iter=60, random_state=0),
    "deep network": lambda: MLPClassifier(
        (8, 8), "tanh", learning_rate_init=0.02, max_iter=60, random_state=0
    ),
    "neighbours": lambda: KNeighborsClassifier(40),
}


def planted(rows=1_000):
    """`monthly` drives the outcome, and its risky value is also its typical one."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "monthly": (random.random(rows) < 0.6) * 3.0,
            "calls": random.normal(size=rows),
            "noise": random.normal(size=rows),
        }
    )
    margin = 2 * frame.monthly + 0.5 * frame.calls - 4.5
    return frame.assign(left=np.where(margin + random.logistic(size=rows) > 0, "yes", "no"))


def make(wh, kind, frame):
    put(wh, "batch", frame[FEATURES][:200])
    if kind.startswith("trained"):
        algorithm = kind.split()[1]
        parameters = {"boosted": {"max_iter": 20}, "forest": {"n_estimators": 20, "max_depth": 4}}
        wh.train("m", frame, "left", algorithm=algorithm, parameters=parameters.get(algorithm, {}))
        return None
    model = REGISTERED[kind]().fit(frame[FEATURES][:800], frame.left[:800])
    wh.register("m", model, frame[:800], "left", holdout=frame[800:])
    return model


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("trained boosted", "shap"),
        ("trained forest", "shap"),
        ("trained linear", "shap"),
        ("boosted", "shap"),
        ("network", "average"),
        ("deep network", "average"),
        ("neighbours", "average"),
    ],
)
def test_the_default_names_a_driver_that_sits_at_its_typical_value(wh, kind, method):
    make(wh, kind, planted())
    share = "select avg((reason_1 = 'monthly')::int) from scored where prediction = '{}'"
    wh.score("m", "batch", "scored")
    assert value_of(wh, "select method from trust.runs") == method
    assert min(value_of(wh, share.format(label)) for label in ("yes", "no")) > 0.9
    wh.score("m", "batch", "scored", method="typical")
    assert value_of(wh, share.format("yes")) == 0


@pytest.mark.parametrize("kind", ["network", "neighbours"])
def test_averaged_effects_equal_the_original_models(wh, kind):
    frame = planted()
    model, batch = make(wh, kind, frame), frame[FEATURES][:200]
    effects = frame_of(wh, "from trust.explain('m', 'batch')").sort_values("source_row")
    given = model.predict_proba(batch).argmax(axis=1)

    def probability(rows):
        return model.predict_proba(rows)[np.arange(200), given]

    for name in FEATURES:
        column = frame[name][:800]
        shares = dict.fromkeys(np.sort(column)[[100, 300, 500, 700]], 0.25)
        if name == "monthly":
            shares = column.value_counts(normalize=True).to_dict()
        mean = sum(
            share * probability(batch.assign(**{name: value})) for value, share in shares.items()
        )
        ours = effects.effect[effects.feature == name]
        np.testing.assert_allclose(ours, probability(batch) - mean, atol=1e-7)


def test_kernels_average_as_plain_predictions_do_where_values_are_missing(shop):
    version = version_of(shop, "churn")
    background = read_background(shop.session.engine, version)
    rows = background.rows[:300]
    tuned, plain = (
        explainer(version, "average", background, tuned=each).contrast(rows, 3).effects[-1]
        for each in (True, False)
    )
    assert np.isnan(rows).any()
    np.testing.assert_allclose(tuned, plain, atol=1e-9)


def test_representative_values_keep_rare_and_missing_values():
    rare = np.r_[np.zeros(91), np.arange(1.0, 10)]
    gaps = np.r_[np.full(20, np.nan), np.arange(80.0)]
    values, shares = representative_values([Input("a"), Input("b")], np.c_[rare, gaps])
    np.testing.assert_array_equal(values.T, [[0, 2, 5, 8, 0], [10, 30, 50, 70, np.nan]])
    np.testing.assert_allclose(shares.T, [[0.91, 0.03, 0.03, 0.03, 0], [0.2] * 5])


def test_a_deep_forest_says_that_its_values_are_path_dependent(wh):
    frame = planted().assign(left=lambda rows: rows.monthly + rows.calls / 4)
    forest = RandomForestRegressor(3, random_state=0).fit(frame[FEATURES], frame.left)
    wh.register("m", forest, frame, "left")
    assert "path-dependent" in " ".join(wh.score("m", frame[FEATURES], "scored").notes)
    assert value_of(wh, "select shap_definition from trust.runs") == "path-dependent"
    assert value_of(wh, "select avg((reason_1 = 'monthly')::int) from scored") > 0.95


def comment(wh, column="reason_1_effect"):
    where = f"table_name = 'scored' and column_name = '{column}'"
    return value_of(wh, f"select comment from duckdb_columns() where {where}")


def test_the_table_the_views_and_the_report_say_what_the_effects_are(shop, tmp_path):
    shop.score("churn", "customers", "scored", toward="yes")
    units = value_of(shop, "select units from trust.explain('churn', 'customers')")
    assert units.endswith("log-odds")
    for view in ("runs", "reason_counts"):
        found = shop.sql(f"select distinct method, units, toward from trust.{view}").fetchall()
        assert found == [("shap", units, "yes")]
    for column in ("reason_1", "reason_3_effect"):
        assert f"'shap', in units of {units}, toward 'yes'" in comment(shop, column)
    shop.report(tmp_path / "report.html")
    assert "Every reason pushes toward" in (tmp_path / "report.html").read_text()

    shop.score("churn", "customers", "scored", method="average")
    assert "'average', in units of probability. A positive effect pushes" in comment(shop)
    raised = "select sum(raised_rows) from trust.reason_counts where run_id = 2 and reason_rank = 1"
    positive = value_of(shop, "select count_if(reason_1_effect > 0) from scored")
    assert 0 < value_of(shop, raised) == positive < 600


def test_an_append_continues_the_tables_method_or_warns(shop):
    def append(day, **options):
        return shop.score("churn", "customers", "scored", append=True, as_of=day, **options)

    append("2025-01-01", method="typical")
    assert "as the earlier rows" in " ".join(append("2025-01-02").notes)
    assert shop.sql("select distinct method from trust.runs").fetchall() == [("typical",)]
    with pytest.warns(trustsql.TrustWarning, match="cannot be compared.*'shap'.*'typical'"):
        append("2025-01-03", method="shap")
    assert "differ between this table's runs" in comment(shop)
    assert not append("2025-01-03", method="typical").warnings  # it supersedes the odd run
    assert "'typical', in units of probability" in comment(shop)


def test_typical_values_are_never_ignored(shop):
    before = snapshot(shop)
    with refused("invalid_argument", "no effect on the method 'shap'"):
        shop.set_reasons("churn", typical={"plan": "pro"}, method="shap")
    assert snapshot(shop) == before
    assert shop.set_reasons("churn", typical={"plan": "pro"}).method == "typical"
    plans = frame_of(shop, "from trust.explain('churn', 'customers') where feature = 'plan'")
    assert set(plans.plan[plans.effect != 0]) == {"basic", "plus"}
    assert "apply only where" in shop.set_reasons("churn", method="shap").notes[0]
    assert shop.set_reasons("churn", clear=True).method == "shap"


def test_a_rare_answer_points_to_toward(shop):
    safe = "select * replace (0 as calls, 'pro' as plan) from customers"
    assert "pass toward='yes'" in " ".join(shop.score("churn", safe, "scored").notes)
    for source, toward in ((safe, "yes"), ("customers", None)):
        notes = shop.score("churn", source, "scored", toward=toward).notes
        assert "pass toward" not in " ".join(notes)


def test_a_background_is_drawn_by_weight(wh):
    frame = planted().assign(w=lambda rows: np.where(rows.monthly > 0, 1, 9))
    expected = np.average(frame.monthly, weights=frame.w)
    wh.train("m", frame, "left", weight="w", algorithm="linear", parameters={})
    wh.set_reasons("m", background=frame)
    means = "select avg(value::double) from trust.background_rows where feature = 'monthly'"
    found = wh.sql(f"{means} group by background order by background").fetchall()
    assert found == [(pytest.approx(expected, abs=0.05),), (pytest.approx(expected, abs=0.02),)]


def test_first_reasons_hold_still_when_a_large_sources_background_is_drawn_again(shop):
    history, version = customers(20_000, seed=5), version_of(shop, "churn")
    put(shop, "large", history)
    shop.set_reasons("churn", background="large")
    engine = shop.session.engine
    drawn = read_background(engine, version, 2)
    assert 9_000 <= len(drawn.rows) < 10_000
    rows = fetch_coded(engine, Sql("large"), bind_by_name(version.features))
    ours, ideal, plain = (
        shap_model(version, Background(0, "", each)).values(rows[:5_000])[0]
        for each in (drawn.rows, rows, rows[:10_000])
    )
    assert np.mean(np.abs(ours).argmax(axis=0) != np.abs(ideal).argmax(axis=0)) < 0.005
    assert np.abs(ours - ideal).mean() < np.abs(plain - ideal).mean() / 3


def test_changed_shap_values_are_refused_on_loading(shop):
    moved = "list_transform(check_effects, lambda effect: effect * 1.001)"
    shop.sql(f"update trust._backgrounds set check_effects = {moved}")
    with refused("parity_failed", "effects.*reasons=0"):
        shop.score("churn", "customers", "scored")
    assert shop.score("churn", "customers", "scored", reasons=0).row_count == 600


def test_changed_typical_effects_are_refused_on_loading(shop, monkeypatch):
    right = TunedModel.contrast

    def doubled(*arguments):
        found = right(*arguments)
        return found._replace(effects=2 * found.effects)

    monkeypatch.setattr(TunedModel, "contrast", doubled)
    monkeypatch.setattr(explaining, "_checked", {})
    with refused("parity_failed", "effects"):
        shop.score("churn", "customers", "scored", method="typical")


def test_forgetting_keeps_a_balanced_background_close_to_what_it_was(wh):
    put(wh, "history", customers(15_000, seed=5))
    wh.train("m", "history", "churned", keys="id", algorithm="linear", parameters={})
    put(wh, "batch", customers(50, seed=6, first_id=10**6))
    effects = "select effect from trust.explain('m', 'batch') order by id, feature"
    before = frame_of(wh, effects)
    wh.forget(keys="id", source="select id from trust._reference_1 limit 1")
    np.testing.assert_allclose(frame_of(wh, effects), before, atol=5e-4)


def test_forgetting_shrinks_the_background_and_keeps_its_check(shop):
    count = version_of(shop, "churn").reference_rows
    assert value_of(shop, "select row_count from trust.backgrounds") == count
    shop.forget(keys="id", source="select id from trust._reference_1 limit 200")
    assert value_of(shop, "select row_count from trust.backgrounds") == count - 200
    assert value_of(shop, "select check_effects from trust._backgrounds")
    assert shop.score("churn", "customers", "scored").reasons_error is None
