"""The cases on which every engine must give `score`'s rows. Each takes a warehouse and engines."""

import warnings
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from awkward import LINEAR, Names
from exported import exported, gate_rows, numbered, require_same
from registered import TABLES
from support import customers, put, refused

BOOSTED = {"algorithm": "boosted", "parameters": {"max_iter": 6, "max_leaf_nodes": 8}}
FOREST = {"algorithm": "forest", "parameters": {"n_estimators": 3, "max_leaf_nodes": 40}}
TYPICAL = {"reasons": 2, "method": "typical"}
REAL = {
    "telco": (LINEAR | {"calibrate": True}, {}),
    "adult": (BOOSTED, {"reasons": 0}),
    "german": (LINEAR | {"calibrate": True}, {"method": "typical", "toward": 2}),
    "hour": (FOREST, {"reasons": 0}),
    "housing": (BOOSTED, TYPICAL),
    "penguins": (LINEAR, {}),
}
DERIVED = {
    "per_call": "spend / calls",
    "capped": "least(spend / calls, 90) + greatest(usage, 0, -calls)",
    "decade": "age // 10 + (calls - age) % 7 + (age / 2)::int + round(spend, 1) + ceil(usage)",
    "curved": "ln(calls) + sqrt(spend) + coalesce(usage, 0) ** 2 + log(age) + exp(-calls)",
    "is_senior": "age >= 65 or not (usage between -1 and 1 and plan in ('pro', 'plus'))",
    "clock": "dayofweek(opened) + 7 * isodow(opened) + hour(opened) + minute(opened)",
    "calendar": "year(born) + quarter(born) + month(born) * day(born) + dayofyear(born)",
    "days": "(opened::date - born) + date_diff('month', born, opened) + (born > '1999-06-01')::int",
    "tier": "case when plan like 'pl%' then 'top' else upper(left(region, 1)) || calls // 2 end",
}


def train(wh, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return wh.train("m", *arguments, **options)


def real_table(wh, engines, folder, name):
    """As the file has them, so Telco's TotalCharges is text and Adult's labels start with a space."""
    (file, target, _), (recipe, options) = TABLES[name], REAL[name]
    rows = pd.read_csv(folder / file).sample(frac=1, random_state=0)
    rows = rows.drop(
        columns=["casual", "registered", "dteday", "instant", "customerID"], errors="ignore"
    )
    put(wh, "history", rows[:800])
    train(wh, "history", target, **recipe)
    if name == "german":
        wh.set_threshold("m", 0.3)
    has_gap = (rows.isna() | rows.isin([" ", " ?"])).any(axis=1)
    batch = pd.concat([rows[has_gap][:20], rows[-150:]]).drop(columns=target)
    require_same(wh, "m", pa.Table.from_pandas(batch, preserve_index=False), engines, **options)
    require_same(wh, "m", gate_rows(wh, "m", 300), engines, **options)


def awkward_names(wh, engines):
    names = Names("export")
    names.load(wh.connection)
    train(
        wh, names.rows(300, 1), names["churned"], features=[names["calls"], names["plan"]], **LINEAR
    )
    codes = {names[each]: [names[each], names["note"] + each] for each in ("calls", "plan")}
    wh.set_reasons("m", toward=names["yes"], codes=codes)
    rows = names.rows(60, 2).drop(columns=names["churned"])
    expected = require_same(wh, "m", rows, engines, table='order "by')
    assert expected.reason_code_1.notna().any()


def spellings(wh, engines):
    """Other types and spellings of the values that it was fitted on."""
    history = customers(400, 1)
    history["city"] = np.resize(["Zürich", "ÅRHUS", "Straße", "7", "10"], 400)
    history["is_new"] = history.id % 2
    features = ["spend", "usage", "plan", "paperless", "city", "is_new"]
    train(wh, history, "churned", features=features, **LINEAR)
    rows = {
        "spend": [" 12.5 ", "NA", "", "1e2", "-3", "nan", ".5", None, "none", "+7."],
        "usage": pa.array([0.375, np.nan, None, -1.5, 0, 1, 2, 3, 4, 5], pa.float32()),
        "plan": ["PRO", " plus\t", "\xa0basic", "n/a", "", "NaN", "none", None, "gold", "?"],
        "paperless": [True, False, None, True, False] * 2,
        "city": ["ZÜRICH", "århus", "STRASSE", "7.0", "10.00", "1.0", "7.", "70", "10.", "straße"],
        "is_new": ["Yes", "no", "TRUE", "1.0", "0", None, "false", "1", "NA", " yes"],
    }
    require_same(wh, "m", rows, engines, reasons=6)


def refused_values(wh, engines):
    derived = {"decade": "age // 10"}
    train(wh, customers(300, 1), "churned", features=["spend", "usage"], derived=derived, **LINEAR)
    rows = pa.table(
        {
            "spend": ["1", "abc", "12abc", "inf", "1,5", "1", "1", "1", "12F"],
            "usage": [1, 1, 1, 1, 1, np.inf, 1, 1, 1],
            "age": ["30", "30", "30", "30", "30", "30", "30.5", "old", "30"],
        }
    )
    for at in (1, 5):
        with refused("invalid_value"):
            wh.score("m", rows.slice(at, 1), "never")
    for dialect, engine in engines:
        found = exported(wh, "m", numbered(rows), dialect, engine)
        answers = found.loc[:, "prediction":"reason_3_effect"].drop(columns="threshold_applied")
        assert answers.notna().any(axis=1).tolist() == [True] + [False] * 8, dialect


def derived_features(wh, engines):
    rows = pa.table(customers(300, 1))
    opened = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=977 * at) for at in range(300)]
    born = [date(1999, 12, 20) + timedelta(days=at - 36_524 * (at % 2)) for at in range(299)]
    rows = rows.append_column("opened", pa.array(opened)).append_column(
        "born", pa.array([*born, None])
    )
    train(wh, rows, "churned", features=["usage"], derived=DERIVED, **LINEAR)
    require_same(wh, "m", rows, engines)
