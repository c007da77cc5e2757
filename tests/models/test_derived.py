"""Derived features. The reference is a twin model, trained on columns that pandas computed."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import frame_of, put, refused, snapshot, value_of, version_of

import trustsql

DERIVED = {
    "ltv": "loan / value",
    "weekday": "dayofweek(opened)",
    "area": "upper(left(postcode, 1))",
}
PLAIN = ["loan", "age"]
FIT = {"keys": "id", "algorithm": "linear", "parameters": {}, "calibrate": False}


def loans(rows, seed, first_id=0):
    random = np.random.default_rng(seed)
    hours = pd.to_timedelta(random.integers(0, 24 * 300, rows), "h")
    frame = pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + rows),
            "loan": random.integers(50, 400, rows),
            "value": np.where(random.random(rows) < 0.04, 0, random.uniform(200, 600, rows)).round(
                1
            ),
            "age": random.integers(18, 80, rows),
            "opened": pd.Timestamp("2025-01-01") + hours,
            "postcode": random.choice(["n1", "N7", "e2", "s9"], rows),
            "sex": random.choice(["f", "m"], rows),
        }
    )
    own = by_pandas(frame)
    margin = 5 * own.ltv.fillna(0.6) + 0.3 * own.weekday + (own.area == "N") - 4.5
    return frame.assign(bad=(margin + random.logistic(size=rows) > 0).astype(int))


def by_pandas(frame):
    return frame.assign(
        ltv=frame.loan / frame.value.replace(0, np.nan),
        weekday=(frame.opened.dt.dayofweek + 1) % 7,
        area=frame.postcode.str[0].str.upper(),
    )


HISTORY, HELD, BATCH = loans(400, 1), loans(150, 2, 1_000), loans(150, 3, 2_000)
ROW = BATCH[BATCH.value > 0].drop(columns="bad").iloc[0].to_dict()
TWIN_ROW = by_pandas(pd.DataFrame([ROW])).iloc[0].to_dict()


@pytest.fixture(scope="module")
def _template(_empty_template, tmp_path_factory):
    path = shutil.copy(_empty_template, tmp_path_factory.mktemp("derived") / "loans.duckdb")
    with trustsql.connect(path, actor="tester") as wh:
        for name, frame in {"history": HISTORY, "held": HELD, "batch": BATCH}.items():
            put(wh, name, frame)
            put(wh, f"twin_{name}", by_pandas(frame))
        wh.train("m", "history", "bad", features=PLAIN, derived=DERIVED, holdout="held", **FIT)
        features = [*PLAIN, *DERIVED]
        wh.train("twin", "twin_history", "bad", features=features, holdout="twin_held", **FIT)
        wh.score("m", "batch", "scored", as_of="2026-01-01")
        wh.score("twin", "twin_batch", "twin_scored", as_of="2026-01-01")
    return path


@pytest.fixture
def file(_template, tmp_path):
    return shutil.copy(_template, tmp_path / "loans.duckdb")


@pytest.fixture
def bank(file):
    with trustsql.connect(file) as warehouse:
        warehouse.connection.execute("set threads = 1")
        yield warehouse


def assert_same(one, other):
    pd.testing.assert_frame_equal(
        pd.DataFrame(one), pd.DataFrame(other), rtol=1e-6, check_dtype=False
    )


def assert_as_twin(bank, rows):
    query = (
        "select id, positive_probability, reason_1, reason_1_effect, reason_2 from {} order by id"
    )
    assert_same(*(frame_of(bank, query.format(each)) for each in (rows, "twin_scored")))


def test_scores_reasons_and_drift_are_those_of_precomputed_columns(bank):
    assert_as_twin(bank, "scored")
    assert_as_twin(bank, "trust.predict('m', 'batch')")
    scored = frame_of(bank, "from scored")
    assert list(scored)[: BATCH.shape[1] + 1] == [*BATCH, "prediction"]
    assert {"ltv", "weekday"} <= set(scored.reason_1)
    for query in (
        "select feature, psi, missing_rows from trust.drift where model = '{0}' order by 1",
        "select feature, psi from trust.psi('{0}', '{1}batch') order by 1",
        "select id, feature, feature_value, effect from trust.explain('{0}', '{1}batch') where feature_value is distinct from 'nan' order by 1, 2",
        "select metric, value from trust.holdout_metrics where model = '{0}' order by 1",
    ):
        assert_same(
            frame_of(bank, query.format("m", "")), frame_of(bank, query.format("twin", "twin_"))
        )
    listed = bank.sql("select feature, expression from trust.features where model = 'm'").fetchall()
    assert dict(listed) == dict.fromkeys(PLAIN) | DERIVED


def test_files_text_and_time_zones_give_the_same_scores(bank):
    BATCH.to_csv("batch.csv", index=False)
    bank.score("m", "batch.csv", "from_file")
    assert_as_twin(bank, "from_file")
    bank.sql("create table texts as select id, cast(columns(* exclude id) as varchar) from batch")
    bank.sql(
        "create table zoned as select * replace (timezone('UTC', opened) as opened) from batch"
    )
    bank.sql("create table stale as select *, 99 as ltv from batch")
    bank.sql("set timezone = 'Pacific/Auckland'")
    for table in ("texts", "zoned", "stale"):
        assert_as_twin(bank, f"trust.predict('m', '{table}')")
        bank.score("m", table, f"from_{table}")
        assert_as_twin(bank, f"from_{table}")


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ("exclude (value)", "missing_column", "'value'"),
        (
            "replace (if(id = 2003, 'lots', value::varchar) as value)",
            "invalid_value",
            "'value'.*'lots'",
        ),
        ("replace ('03/04/2025' as opened)", "invalid_value", "'opened'.*'03/04/2025'"),
    ],
)
def test_a_column_that_cannot_be_read_is_refused(bank, change, code, named):
    before = snapshot(bank)
    with refused(code, named):
        bank.score("m", f"select * {change} from batch", "out")
    assert snapshot(bank) == before


def test_one_row_is_explained_and_varied(bank):
    ours, theirs = bank.explain("m", ROW).effects, bank.explain("twin", TWIN_ROW).effects
    assert_same(ours, theirs)
    past = bank.explain("m", key=int(ROW["id"])).effects
    assert_same([each | {"id": str(each["id"])} for each in past], theirs)
    ratios = {"features": "ltv", "values": [0.2, 1.5]}
    assert_same(
        bank.what_if("m", ROW, **ratios).profiles, bank.what_if("twin", TWIN_ROW, **ratios).profiles
    )
    # A larger loan is also a larger ratio.
    varied = bank.what_if("m", ROW, features="loan", values=[500]).profiles[-1]
    (larger, *_) = bank.explain("twin", TWIN_ROW | {"loan": 500, "ltv": 500 / ROW["value"]}).effects
    assert varied["probability"] == pytest.approx(larger["positive_probability"])


def test_outcomes_fairness_and_proxies(bank):
    found = []
    for model, prefix in (("m", ""), ("twin", "twin_")):
        bank.set_outcomes(model, f"select id, bad from {prefix}batch", outcome="bad", keys="id")
        bank.set_fairness(model, ["sex"], favourable=0)
        bank.evaluate(model)
        metrics = f"select metric, value from trust.evaluations where model = '{model}' order by 1"
        found.append((frame_of(bank, metrics), bank.proxies(model, "sex").ties))
        assert bank.fairness(model).rows()
    assert len(found[0][0])
    for ours, theirs in zip(*found, strict=True):
        assert_same(ours, theirs)
    assert "'postcode'" in " ".join(bank.set_fairness("m", ["postcode"], favourable=0).notes)


def test_a_schedule_retrains_with_the_expressions_and_compares(bank):
    bank.sql("insert into history select * from batch")
    bank.schedule("m", job="retrain", every="1 day")
    bank.sweep()
    second = version_of(bank, "m", 2)
    assert {each.name: each.derivation.expression for each in second.features[2:]} == DERIVED
    assert second.reference_rows == len(HISTORY) + len(BATCH)


def test_an_ablation_computes_them_from_the_changed_table(bank):
    def scores(model, column, changed):
        variants = [{"repair": {"check": "even", "column": column, "sql": changed}}]
        asked = {"checks": {"even": "id % 2 = 0"}, "metric": "log_loss", "max_removed": 1}
        (effect,) = bank.ablate(model, variants=variants, repeats=1, **asked).rows()
        return effect["mean"], effect["effect"]

    ours = scores("m", "value", "value * (1 + id % 5)")
    assert ours == pytest.approx(scores("twin", "ltv", "ltv / (1 + id % 5)"), rel=1e-4)
    assert abs(ours[1]) > 0.01


def test_forget_removes_a_row_from_the_kept_tables(bank):
    version = version_of(bank, "m")
    bank.forget(source="select * from history where id < 5", keys="id")
    kept = frame_of(bank, f"from trust._reference_{version.version_id}")
    assert (list(kept), kept.id.min()) == (list(HISTORY), 5)


def test_a_score_made_elsewhere_has_drift_in_them(bank):
    rows = "select *, loan / 400 as p from {}"
    for model, prefix, options in (
        ("ours", "", {"features": PLAIN, "derived": DERIVED}),
        ("theirs", "twin_", {"features": [*PLAIN, *DERIVED]}),
    ):
        bank.register(
            model, source=rows.format(f"{prefix}history"), target="bad", score="p", **options
        )
        bank.monitor(model, rows.format(f"{prefix}batch"))
    query = "select feature, psi from trust.drift where model = '{}' order by 1"
    assert len(frame_of(bank, query.format("ours"))) == 5
    assert_same(*(frame_of(bank, query.format(each)) for each in ("ours", "theirs")))


def test_whole_numbers_stay_whole_only_where_it_matters(file, cli):
    derived = {
        "decade": "age // 10",
        "share": "loan / 400",
        "hour in Paris": "hour(opened at time zone 'UTC' at time zone 'Europe/Paris') -- local",
        "é": "'é' || \"Postcode\"",
    }
    options = ["--derived", json.dumps(derived), "--algorithm", "linear", "--parameters", "{}"]
    assert (
        cli("--db", file, "train", "n", "--source", "history", "--target", "bad", *options).code
        == 0
    )
    with trustsql.connect(file) as bank:
        row = ROW | {
            "age": 47.0,
            "loan": 100.5,
            "opened": "2025-07-01 23:30:00-01",
            "postcode": "e2",
        }
        put(bank, "one", pd.DataFrame([row]))
        values = dict(
            bank.sql("select feature, feature_value from trust.explain('n', 'one')").fetchall()
        )
        assert [values[name] for name in derived] == ["4", "0.25125", "2", "ée2"]
        with refused("invalid_value", "'age' as whole numbers.*47.5"):
            bank.explain("n", row | {"age": 47.5})


def test_only_a_repeatable_expression_of_one_row_is_taken(bank):
    bank.sql("create macro doubled(x) as 2 * x")
    bank.connection.create_function("tripled", lambda x: 3 * x, ["DOUBLE"], "DOUBLE")
    for expression, named in {
        "loan * random()": "random",
        "date_diff('day', opened, now())": "now",
        "opened::date - current_date": "current_date",
        "year(age(opened))": "age",
        "loan * getvariable('rate')": "getvariable",
        "loan + len(current_setting('timezone'))": "current_setting",
        "loan / (select avg(loan) from history)": "subquery",
        "loan in (from 'loans.csv')": "subquery",
        "loan / sum(loan) over ()": "window",
        "loan / max(loan)": "aggregate",
        "doubled(loan)": "doubled",
        "tripled(loan)": "tripled",
        "unnest([loan, 1])": "unnest",
        "loan + ?": "parameter",
        "columns('loan')": "single SQL expression",
        "loan) + (1": "single SQL expression",
        "loan from history": "single SQL expression",
        "epoch(opened::timestamptz)": "time zone",
        "hour(to_timestamp(loan))": "time zone",
        "1 + 1": "no column",
        "bad + 1": "target",
        "dayofweek(postcode)": "postcode as VARCHAR",
    }.items():
        with refused("invalid_argument", named):
            bank.train("n", "history", "bad", derived={"x": expression})
    for code, named, options in [
        ("missing_column", "'laon'.*loan", {"derived": {"x": "laon / 2"}}),
        ("duplicate_column", "'loan'", {"derived": {"Loan": "loan / 2"}}),
        ("duplicate_column", "prediction", {"derived": {"prediction": "loan / 2"}}),
        ("invalid_value", "dates", {"derived": {"x": "opened::date"}}),
        ("invalid_argument", "exclude", {"derived": {"x": "loan / 2"}, "exclude": "x"}),
        ("invalid_argument", "SQL expression", {"derived": {"x": 2}}),
    ]:
        with refused(code, named):
            bank.train("n", "history", "bad", **options)
    assert value_of(bank, "select count(*) from trust.models") == 2
