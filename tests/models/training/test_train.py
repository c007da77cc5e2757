import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
import reference
from sklearn import metrics
from support import customers, frame_of, refused, snapshot, value_of, version_of

from trustsql import TrustWarning
from trustsql.engines.quoting import identifier
from trustsql.engines.templates import macros

LINEAR = {"algorithm": "linear", "parameters": {}}


def holdout_ids(warehouse, version_id, column="id"):
    return set(frame_of(warehouse, f"from trust._holdout_{version_id}")[column])


def test_a_seed_repeats_exactly_whatever_the_row_order(wh):
    frame = customers(300, 1)
    wh.train("m", frame, "churned")
    wh.train("m", frame.sample(frac=1, random_state=0), "churned")
    first, second = (version_of(wh, "m", number) for number in (1, 2))
    assert (first.model_hash, first.recipe) == (second.model_hash, second.recipe)
    assert {each["algorithm"] for each in first.recipe["search"]} == {"linear", "boosted", "forest"}


def test_the_holdout_has_no_say_in_the_model(wh):
    frame = customers(300, 1)
    wh.train("m", frame, "churned", keys="id", algorithm="boosted", calibrate=False)
    held = frame.id.isin(holdout_ids(wh, 1))
    spoiled = frame.assign(
        churned=frame.churned.mask(held, "no"), spend=frame.spend.mask(held, 0.5)
    )
    wh.train("m", spoiled, "churned", keys="id", algorithm="boosted", calibrate=False)
    assert value_of(wh, "select count(distinct model_hash) from trust.versions") == 1


@pytest.mark.parametrize("keys", [["id"], []])
def test_a_row_keeps_its_place_as_the_table_grows(wh, keys):
    frame = customers(1_000, 1)
    wh.train("m", frame[:500], "churned", keys=keys, **LINEAR)
    wh.train("m", frame.iloc[::-1, ::-1], "churned", keys=keys, seed=9, **LINEAR)
    assert holdout_ids(wh, 1) == {each for each in holdout_ids(wh, 2) if each < 500}
    assert 160 < len(holdout_ids(wh, 2)) < 240


def test_a_key_never_sits_on_both_sides(wh):
    frame = customers(600, 1).assign(person=lambda rows: rows.id // 4)
    wh.train("m", frame, "churned", keys="person", **LINEAR)
    wh.train("m", frame, "churned", keys="person", holdout=frame[:50], **LINEAR)
    for version_id in (1, 2):
        fitted = set(frame_of(wh, f"from trust._reference_{version_id}").person)
        assert not fitted & holdout_ids(wh, version_id, "person")


def test_a_forecasts_holdout_is_its_latest_rows(wh):
    frame = customers(500, 1).assign(
        day=lambda rows: pd.to_datetime("2024-01-01") + pd.to_timedelta(rows.id // 5, "D")
    )
    trained = wh.train("m", frame, "spend", time_column="day", algorithm="linear")
    assert holdout_ids(wh, 1) == set(range(400, 500))
    assert (trained.task, trained.primary_metric) == ("regression", "rmse")


def test_few_different_rows_still_give_a_fair_holdout(wh):
    trained = wh.train(
        "m", customers(1_000, 1)[["plan", "paperless", "churned"]], "churned", **LINEAR
    )
    assert 160 < trained.holdout_rows < 240


def test_keys_ids_and_dates_are_left_out_and_named(wh):
    frame = customers(200, 1).assign(
        email=lambda rows: "user" + rows.id.astype(str),
        row=np.arange(200),
        joined=pd.Timestamp("2024-01-01"),
        seen="31/01/2024",
        nothing=None,
        zip=["01234", "98765"] * 100,
    )
    notes = " ".join(wh.train("m", frame, "churned", keys="id", **LINEAR).notes)
    kinds = dict(wh.sql("select feature, kind from trust.features").fetchall())
    assert not kinds.keys() & {"id", "email", "row", "joined", "seen", "nothing"}
    assert kinds["zip"] == "category"
    for said in (
        "keys: 'id'",
        "ids: 'email', 'row'",
        "dates: 'joined', 'seen'",
        "`time_column`",
        "'nothing'",
    ):
        assert said in notes


def test_a_leak_is_named(wh):
    frame = customers(500, 1).assign(refund=lambda rows: (rows.churned == "yes") * 20.5)
    with pytest.warns(TrustWarning, match=r"near perfect.*given away by 'refund'\."):
        wh.train("m", frame, "churned", algorithm="boosted")


@pytest.mark.parametrize(
    ("labels", "sql_type", "positive"),
    [
        ((False, True), "BOOLEAN", "true"),
        ((9, 10), "BIGINT", "10"),
        ((0.0, 1.0), "DOUBLE", "1.0"),
        ((" bad", " good"), "VARCHAR", " good"),
    ],
)
def test_predictions_have_the_targets_own_labels_and_type(wh, labels, sql_type, positive):
    frame = customers(300, 1)
    frame["churned"] = frame.churned.map(dict(zip(["no", "yes"], labels, strict=True)))
    assert wh.train("m", frame, "churned", **LINEAR).positive == positive
    wh.score("m", frame, "scored")
    assert set(wh.sql("select prediction, typeof(prediction) from scored")) == {
        (label, sql_type) for label in labels
    }


@pytest.mark.parametrize("target", ["churned", "plan", "spend"])
def test_holdout_metrics_and_the_exported_graph_match_scikit_learn(wh, target, tmp_path):
    frame = customers(700, 1)
    trained = wh.train(
        "m", frame, target, keys="id", algorithm="boosted", parameters={"max_iter": 20}
    )
    version, held = version_of(wh, "m"), frame[frame.id.isin(holdout_ids(wh, 1))]
    outputs, actual = reference.outputs_of(trained.pipeline, version, held), held[target]
    if target == "spend":
        expected = {
            "rmse": metrics.root_mean_squared_error(actual, outputs),
            "r2": metrics.r2_score(actual, outputs),
        }
    else:
        given = np.array(version.target.labels)[outputs.argmax(axis=1)]
        expected = {"f1_macro": metrics.f1_score(actual, given, average="macro")}
    if target == "churned":
        expected["roc_auc"] = metrics.roc_auc_score(actual, outputs[:, 1])
    assert {name: trained.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert trained.baseline == trained.metrics[trained.primary_metric]

    wh.export("m", tmp_path / "m.onnx")
    feeds = {
        each.name: held[[each.name]].to_numpy(float)
        if each.kind == "number"
        else held[[each.name]].fillna("").to_numpy(object)
        for each in version.features
    }
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feeds)[-1], outputs, atol=1e-9
    )


@pytest.mark.parametrize(
    ("source", "options", "code", "message"),
    [
        ("history", {"target": "churn"}, "missing_column", "Did you mean 'churned'"),
        ("from history where churned = 'no'", {}, "not_enough_data", "'no'"),
        ("from history limit 12", {}, "not_enough_data", "12 rows"),
        (
            "select * replace (if(id = 5, 'ten', age::varchar) as age) from history",
            {},
            "invalid_value",
            "'age'.*'ten'.*: 1",
        ),
        (
            "select * rename (churned as prediction) from history",
            {"target": "prediction"},
            "duplicate_column",
            "'prediction'",
        ),
        ("history", {"positive": "maybe"}, "unknown_label", "'no', 'yes'"),
        ("history", {"algorithm": "boostd"}, "invalid_argument", "Did you mean 'boosted'"),
        ("history", {"features": ["age", "churned"]}, "invalid_argument", "'churned'"),
        ("history", {"holdout": 1.5}, "invalid_argument", "`holdout`"),
        (
            "history",
            {"holdout": "select * replace (churned || '.' as churned) from history limit 9"},
            "unknown_label",
            "'no.'",
        ),
        ("history", {"task": "regression"}, "invalid_value", "'churned'"),
        (
            "history",
            {"algorithm": "linear", "parameters": {"depth": 1}},
            "invalid_argument",
            "'depth'",
        ),
        ("select id, churned from history", {}, "not_enough_data", "'id'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(shop, source, options, code, message):
    before = snapshot(shop)
    with refused(code, message):
        shop.train("new", source, **{"target": "churned"} | options)
    assert snapshot(shop) == before


@pytest.mark.parametrize(
    ("label", "rows", "message"),
    [("NA", 50, "'NA' in 'churned' is taken as a class"), ("yse", 1, "under 5 rows.*'yse'")],
)
def test_a_class_that_looks_like_a_mistake_is_pointed_out(shop, label, rows, message):
    with pytest.warns(TrustWarning, match=message):
        shop.train(
            "m",
            f"select * replace (if(id < {rows}, '{label}', churned) as churned) from history",
            "churned",
            **LINEAR,
        )


def test_the_holdouts_hash_takes_shortcuts_that_change_no_value(wh):
    """A row must stay on the side where earlier releases put it."""
    texts = [
        "Plan B",
        "a",
        "a ",
        " a",
        "a\n",
        "YES",
        "nan",
        "NAN",
        "",
        "É",
        "aß",
        "1.0",
        "x.0",
        None,
    ]
    numbers = [1.0, -0.0, 1.5, 1e22, 1e-7, float("nan"), float("inf"), None]
    rows = pa.table({"t": texts * len(numbers), "x": [x for x in numbers for _ in texts]})
    wh.connection.from_arrow(rows).create("odd")
    digest = macros("models/training/split").digest({"t": False, "x": True, "d": True})
    key = macros("sources/values/text").match_key(identifier("t"))
    plain = [key, *(rf"regexp_replace({name}::varchar, '\.0+$', '')" for name in "xd")]
    joined = ", ".join(f"coalesce({each}, '')" for each in plain)
    same = f"bool_and({digest} = md5(concat_ws(chr(31), {joined})))"
    assert value_of(wh, f"select {same} from (select *, try_cast(x as decimal(9, 2)) d from odd)")
