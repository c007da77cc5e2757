"""`score` with exact SHAP, table to table, with three reasons and drift.

trustsql's time includes building its tables from the background, as the peers' includes theirs.
"""

from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from woodelf import WoodelfExplainer

from benchmarks import scoring_peers as peers
from benchmarks.bench_register import MODELS, as_taken, from_raw_rows, register
from benchmarks.harness import Line, in_turns, timed
from benchmarks.workload import FEATURES, TEXTS, make_warehouse, train
from trustsql.catalog.stored_versions import read_version
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.models.backgrounds import read_background
from trustsql.udfs.shap import loading

FOREST_ROWS = 245_760  # two of DuckDB's row groups, the fewest that it gives to two threads
CHECKED_ROWS = 10_000


def run(options):
    with make_warehouse(options) as warehouse:
        yield from against_lightgbm(warehouse, options)
        yield from against_woodelf(warehouse)
        yield from linear(warehouse)
        yield from deep_forest(warehouse)


def start_afresh(warehouse):
    warehouse.sql("drop table if exists scored; drop table if exists written; checkpoint")
    loading._shap.cache_clear()


def time_score(warehouse, model, *rivals, source="batch", rounds=3):
    """The seconds for `score` with SHAP, once its loops are compiled, and for each rival."""
    warehouse.score(model, f"from {source} limit 20000", "warm_up", method="shap", replace=True)
    ours = partial(warehouse.score, model, source, "scored", method="shap")
    *theirs, seconds = in_turns([*rivals, ours], rounds, partial(start_afresh, warehouse))
    return seconds, *theirs


def values_of(warehouse, model, source, count):
    """The first rows' SHAP values toward 'yes', and the base value."""
    query = f"with head as (from {source} limit {count}) from trust.explain('{model}', 'head'"
    found = warehouse.connection.sql(f"{query}, method := 'shap')").df()
    is_yes = found.prediction == "yes"
    found["effect"] = found.effect.where(is_yes, -found.effect)
    values = found.pivot(index="source_row", columns="feature", values="effect")[FEATURES]
    return values.to_numpy(), found.base_value[is_yes].iloc[0]


def require_reasons(warehouse, values):
    """The table `scored` starts with the largest of these values."""
    ours = warehouse.connection.sql("from scored").limit(len(values)).df()
    ours = ours[["reason_1_effect", "reason_2_effect", "reason_3_effect"]].abs()
    np.testing.assert_allclose(ours, -np.sort(-np.abs(values))[:, :3], 0, 1e-5)


def against_lightgbm(warehouse, options):
    connection, name = warehouse.connection, "LightGBM"
    register(warehouse, name)
    trip = partial(peers.round_trip, connection, from_raw_rows(name))
    query = f"create table written as from trust.predict('{name}', 'batch', method := 'shap')"
    ours, round_trip, in_sql = time_score(warehouse, name, trip, partial(warehouse.sql, query))
    yield Line("score, SHAP", "fetch, predict, write back", ours, round_trip, 2, 1)
    yield Line("trust.predict, SHAP", "fetch, predict, write back", in_sql, round_trip, 2, 1)

    frame = connection.sql("from batch").limit(options.peer_rows).df()
    rows = as_taken(name, frame)
    seconds, theirs = timed(lambda: MODELS[name].predict(rows, pred_contrib=True))
    values, base = values_of(warehouse, name, "batch", len(frame))
    # pred_contrib is path-dependent, so only the sums can be equal.
    np.testing.assert_allclose(base + values.sum(axis=1), theirs.sum(axis=1), 0, 1e-5)
    require_reasons(warehouse, values)
    seconds *= options.rows / len(frame)
    yield Line("score, SHAP", "LightGBM's pred_contrib", ours, seconds, 150, 75)


def against_woodelf(warehouse):
    """It does not read trees that split on sets of categories, so the texts become numbers."""
    connection = warehouse.connection
    codes = ", ".join(f"cast({name}[10:] as double) as {name}" for name in TEXTS)
    connection.execute(f"create table numbers as select * replace ({codes}) from batch")
    history = connection.sql(f"select * replace ({codes}) from history").df()
    fitted, held = history[:40_000], history[40_000:]
    trees = LGBMClassifier(**MODELS["LightGBM"].get_params())
    trees.fit(fitted[FEATURES], fitted.label == "yes")
    warehouse.register("numbers", trees, fitted, "label", holdout=held)
    (ours,) = time_score(warehouse, "numbers", source="numbers")

    engine, rows = DuckDBEngine(connection), connection.sql("from numbers").df()
    background = read_background(engine, read_version(engine, "numbers")).rows
    background = pd.DataFrame(background, columns=FEATURES)
    theirs, expected = timed(
        lambda: WoodelfExplainer(trees, background).shap_values(rows, verbose=False)
    )
    values, _ = values_of(warehouse, "numbers", "numbers", CHECKED_ROWS)
    np.testing.assert_allclose(values, expected[:CHECKED_ROWS], 0, 1e-5)
    require_reasons(warehouse, np.asarray(expected))
    work = f"score, SHAP, {len(background):,} background rows"
    yield Line(work, "woodelf-explainer, from memory", ours, theirs, 40, 20)


def linear(warehouse):
    train(warehouse, "linear")
    ours, copy = time_score(
        warehouse, "linear", partial(peers.copy, warehouse.connection), rounds=9
    )
    yield Line("score, SHAP, linear", "copying the table", ours, copy, 2.5, 4, as_cost=True)


def deep_forest(warehouse):
    _, pipeline = train(warehouse, "forest")
    warehouse.sql(f"create table part as from batch limit {FOREST_ROWS}")
    warehouse.score("forest", "from part limit 20000", "typical_warm_up", method="typical")
    typical = partial(warehouse.score, "forest", "part", "written", method="typical")
    ours, theirs = time_score(warehouse, "forest", typical, source="part", rounds=1)
    values, base = values_of(warehouse, "forest", "part", 1_000)
    rows = warehouse.connection.sql("from part limit 1000").df()
    expected = getattr(pipeline, "estimator", pipeline).predict_proba(rows)[:, 1]
    np.testing.assert_allclose(base + values.sum(axis=1), expected, 0, 1e-5)
    require_reasons(warehouse, values)
    work = "score, SHAP, deep forest"
    yield Line(work, "its own score by typical values", ours, theirs, 5, 20, as_cost=True)
